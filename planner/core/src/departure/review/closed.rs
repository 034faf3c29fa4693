//! On a closed node the caller retries. Sluice prepares the pod meanwhile, and the caller's own eviction takes it.

use jiff::SignedDuration;
use sluice_proto::planner::v1::{Blocker, PodStep, Severity, Waiver};

use super::{
    judge::Judged,
    terms::{Next, Record, Verdict},
};
use crate::{
    departure::{
        decision::Decision,
        facts::requests::Requests,
        gate::{method, replaced},
        ledger::budgets::NoRoom,
        words::{blocker, end, refusal},
    },
    view::wording::short,
};

const LOOKUPS_PATIENCE: SignedDuration = SignedDuration::from_secs(30);

pub(super) fn decide(judged: &Judged) -> Next {
    let Judged { case, review, request, ledger, .. } = judged;
    let pod = case.pod;
    let is_under_way =
        pod.marks.requests.as_ref().is_some_and(|it| it.stands(case.snapshot.node_of(pod), case.now()));
    let Some(decision) = &judged.closed else {
        // A prepared pod already counts as gone. To refuse it now would look like somebody else's refusal, and put it back.
        let if_unsure = match case.now() < request.last_wait && pod.marks.evicting.is_none() {
            true => Verdict::Wait(refusal::ask_again(pod)),
            false => Verdict::Allow(Vec::new()),
        };
        return judged.let_through(None, if_unsure);
    };
    // The API server will refuse this one. Once a request is on record, Sluice's own writes are the cause.
    if !is_under_way
        && review.eviction.resource_version.is_some_and(|it| it != pod.lifecycle.resource_version)
    {
        return Next::Answer(Verdict::Allow(vec![Waiver::CallersOptions]));
    }
    match case.no_room.as_ref().filter(|_| !is_under_way && !replaced::makes_room(case, request, ledger)) {
        // The API server's own error says it best, and makes a drainer stop.
        Some(NoRoom::Several(_)) if pod.is_member() => {
            Next::Answer(Verdict::Allow(vec![Waiver::AttemptAccepted]))
        }
        // On record, the pod is withdrawn as soon as there is room, and so is ready for the retry after that. One that
        // needs only the room costs no write until then.
        Some(NoRoom::Claimed(_) | NoRoom::Spent(_)) if pod.is_endpoint() && needs_withdrawal(judged) => {
            record(judged, decision)
        }
        Some(no_room) if pod.is_member() || matches!(no_room, NoRoom::Claimed(_)) => {
            let blocker = blocker::budget(pod, no_room);
            let message = format!("{} {}. {}", refusal::NO_ROOM, blocker.message, end::sentence(&blocker));
            judged.refuse(Verdict::NoRoom(message))
        }
        Some(_) => Next::Answer(Verdict::Allow(Vec::new())),
        None => record(judged, decision),
    }
}

fn needs_withdrawal(Judged { case, request, ledger, .. }: &Judged) -> bool {
    !method::of(case, request, ledger).services.is_empty()
}

/// Refuses, once the request is on the pod for the leader to see.
fn record(judged: &Judged, decision: &Decision) -> Next {
    let (case, pod) = (&judged.case, judged.case.pod);
    let mut requests = judged.unclaimed(case.requests.clone().unwrap_or_default());
    let wait = match decision {
        Decision::Wait(wait) | Decision::Do(_, wait) => Some(wait),
        Decision::Open | Decision::Waived(_) => None,
    };
    // If the caller gives up on a pod that has been replaced, this decides whether Sluice may evict it.
    let is_first = requests.first_time() == Some(case.now());
    if is_first && case.no_room.is_none() && wait.is_some_and(|it| it.step == PodStep::Replacing) {
        match judged.can_promise() {
            // Nothing begins on a guess while the next retry may yet find out.
            Ok(Err(Waiver::Unavailable)) if requests.waited(case.now()) < LOOKUPS_PATIENCE => {
                return Next::Refuse(Verdict::Wait(refusal::ask_again(pod)), requests.into());
            }
            Ok(can) => requests.could_promise = can.is_ok() && !judged.was_refused_by_budget(),
            Err(lookup) => return Next::Find(lookup),
        }
    }
    let message = explain(judged, &requests, wait.and_then(|it| it.blockers.first()));
    let verdict = match case.no_room {
        Some(_) => Verdict::NoRoom(format!("{} {message}", refusal::NO_ROOM)),
        None => Verdict::Wait(message),
    };
    let remember = Requests { asked: Some(case.now()), ..requests.clone() };
    // A retry writes only what is new in the request. The rest of the marks are the leader's to keep up.
    match judged.store(requests.clone()).filter(|_| Some(&requests) != pod.marks.requests.as_ref()) {
        Some(write) => Next::Record(Box::new(Record {
            refused: Verdict::Allow(vec![Waiver::PatchesRefused]),
            remember: Some(remember),
            ..Record::regardless(write, verdict)
        })),
        None => Next::Refuse(verdict, remember.into()),
    }
}

/// What the pod waits for, and until when. The leader knows more of the first, as it has the API server's answers.
fn explain(judged: &Judged, requests: &Requests, own: Option<&Blocker>) -> String {
    let (case, own) = (&judged.case, own.filter(|it| it.severity() > Severity::Detail));
    let leaders = requests.waits_for.as_deref().filter(|_| !case.pod.is_out_of_service()).map(short);
    let message =
        leaders.or(own.map(|it| it.message.clone())).unwrap_or_else(|| refusal::being_prepared(case.pod));
    let mut timed = [own.filter(|it| message.starts_with(&it.message)).cloned().unwrap_or_default()];
    match case.no_room.is_some() || requests.paused.is_some() {
        true => timed[0].end_time = None,
        false => end::set(&mut timed, judged.request.finish_by, end::WITHOUT_WITHDRAWAL),
    }
    format!("{}. {}", message.trim_end_matches('.'), end::sentence(&timed[0]))
}
