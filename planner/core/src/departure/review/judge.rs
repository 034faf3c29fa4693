//! Runs the gates for one caller's eviction, and lets it through.

use jiff::{SignedDuration, Timestamp};
use sluice_names as names;
use sluice_proto::planner::v1::{self, Waiver};

use super::terms::{Eviction, Lookup, Next, Record, Review, Verdict};
use crate::{
    departure::{
        case::{self, Case},
        decision::{Change, Decision, Step},
        facts::{
            answer::{Answer, Refuser},
            ask::Ask,
            marks::Marks,
            node,
            pod::Pod,
            requests::{LetThrough, MAX_REQUESTERS, Requester, Requests},
            snapshot::Snapshot,
        },
        gate,
        ledger::{Ledger, budgets::NoRoom},
        request::{self, Asker, Request},
        write,
    },
    view::{clock, wording::short},
};

pub(super) struct Judged<'r, 'a> {
    pub review: &'r Review<'r>,
    /// Its `requests` include this caller's.
    pub case: Case<'a>,
    pub ledger: Ledger<'a>,
    pub request: Request,
    /// The first gate that is not open.
    pub closed: Option<Decision>,
    pub waivers: Vec<Waiver>,
}

impl<'r, 'a> Judged<'r, 'a> {
    pub(super) fn new(review: &'r Review<'r>, snapshot: &'a Snapshot<'a>, pod: &'a Pod<'a>) -> Self {
        let mut ledger = without_others(snapshot, pod, Asked::Leave);
        let mut case = Case::new(snapshot, pod, Ask::NOTHING, &mut ledger);
        // The API server knows better than the watch, except of the room that Sluice has promised.
        let has_room = review.found.dry_run.as_ref().is_some_and(|it| Answer::of(it) == Answer::Accepted);
        case.no_room.take_if(|it| has_room && !matches!(it, NoRoom::Claimed(_)));
        let requests = with_caller(&case, review);
        let request = request::of_caller(&case, &requests, Asker::Review);
        case.requests = Some(requests);

        let (staying, mut waived) = (without_others(snapshot, pod, Asked::Stay), Vec::new());
        let mut run = |gates, ledger| gate::first_closed(gates, (&case, &request, ledger), &mut waived);
        // Only the leader has seen the slices show the withdrawal, and the answers to its writes.
        let is_prepared = is_prepared(&case);
        let closed = run(&gate::IN_SERVICE[..], &ledger)
            .or_else(|| match is_prepared {
                true => None,
                false => run(&gate::CAN_WITHDRAW, &staying).or_else(|| run(&gate::OUT_OF_SERVICE, &staying)),
            })
            .or_else(|| run(&gate::BEFORE_EXIT, &ledger));
        let stored = pod.marks.waivers.iter().copied().filter(|_| is_prepared);
        let mut waivers: Vec<_> = waived.iter().map(|it| it.waiver).chain(stored).collect();
        waivers.sort();
        waivers.dedup();
        Self { review, case, ledger, request, closed, waivers }
    }

    pub(super) fn is_on_closed_node(&self) -> bool {
        is_on_closed_node(&self.case)
    }

    /// Whether an earlier eviction of the pod was answered yes.
    pub(super) fn is_promised(&self) -> bool {
        self.case.pod.marks.requests.as_ref().is_some_and(|it| it.promised.is_some())
    }

    /// Whether Sluice could evict the pod later in the caller's place, and take no right from anyone by that.
    /// The inner error says why not.
    pub(super) fn can_promise(&self) -> Result<Result<(), Waiver>, Lookup> {
        let found = self.review.found;
        if self.has_own_options() {
            return Ok(Err(Waiver::CallersOptions));
        }
        let (patch, eviction) = found.patch.as_ref().zip(found.dry_run.as_ref()).ok_or(Lookup::Promise)?;
        Ok(match (found.has_other_webhook, Answer::of(patch), Answer::of(eviction)) {
            (Some(true), ..) => Err(Waiver::OtherWebhook),
            (Some(false), Answer::Accepted, Answer::Accepted | Answer::Refused(Refuser::Budget)) => Ok(()),
            (_, Answer::Refused(_), _) => Err(Waiver::CannotPromise),
            (.., Answer::Refused(refuser)) if refuser != Refuser::Budget => Err(Waiver::CannotPromise),
            _ => Err(Waiver::Unavailable),
        })
    }

    /// Whether Sluice's own dry run has met a budget that the watch does not show as spent.
    pub(super) fn was_refused_by_budget(&self) -> bool {
        self.review
            .found
            .dry_run
            .as_ref()
            .is_some_and(|it| Answer::of(it) == Answer::Refused(Refuser::Budget))
    }

    pub(super) fn has_own_options(&self) -> bool {
        let Eviction { grace_seconds, resource_version, .. } = self.review.eviction;
        resource_version.is_some()
            || grace_seconds.is_some_and(|it| it >= 0 && it != self.case.pod.grace_seconds())
    }

    /// Allows the eviction. Another replica may be reviewing a pod that this one counts on, so each first writes on
    /// its pod that it is going, and then looks again once its watch has shown that. The later write sees the earlier.
    pub(super) fn let_through(&self, more: Option<Waiver>, if_unsure: Verdict) -> Next {
        let pod = self.case.pod;
        let allow = |last: Option<Waiver>| {
            let further = more.into_iter().chain(last.filter(|_| last != more));
            let waivers = self.waivers.iter().copied().chain(further.filter(|it| !self.waivers.contains(it)));
            Verdict::Allow(waivers.filter(|_| pod.is_member()).collect())
        };
        if self.review.found.recorded.is_some() || !(pod.is_endpoint() || pod.is_out_of_service()) {
            return Next::Answer(allow(None));
        }
        // The write would fail the caller's precondition.
        if self.review.eviction.resource_version.is_some() {
            return Next::Answer(allow(Some(Waiver::CallersOptions)));
        }
        let failed = match if_unsure {
            Verdict::Allow(_) => allow(Some(Waiver::Unavailable)),
            refusal => refusal,
        };
        let refused = allow(Some(Waiver::PatchesRefused));
        match self.claim(more.or(self.waivers.first().copied())) {
            Some(write) => {
                let remember = self.case.requests.clone().filter(|_| self.is_on_closed_node());
                Next::Record(Box::new(Record {
                    write,
                    landed: None,
                    refused,
                    unanswered: failed.clone(),
                    failed,
                    remember,
                }))
            }
            None => Next::Answer(allow(None)),
        }
    }

    /// The patch by which every other review and plan counts the pod as gone.
    pub(super) fn claim(&self, waiver: Option<Waiver>) -> Option<v1::TerminationWrite> {
        let (pod, now) = (self.case.pod, self.case.now());
        let stored = case::kept_requests(self.case.snapshot, pod);
        let stored = stored.unwrap_or(Requests { pod_uid: pod.message.uid.clone(), ..Requests::default() });
        let first =
            stored.let_through.filter(|_| stored.refused_until(now).is_none()).map_or(now, |it| it.first);
        // A pod that is prepared must stay so until the eviction has landed, so its request is refreshed too.
        let asked = stored.asked.map(|asked| if stored.stands(None, now) { now } else { asked });
        self.store(Requests { let_through: Some(LetThrough { first, last: now, waiver }), asked, ..stored })
    }

    /// These requests without the claim that this review made, now that the eviction does not go through.
    pub(super) fn unclaimed(&self, requests: Requests) -> Requests {
        let stored = case::kept_requests(self.case.snapshot, self.case.pod).and_then(|it| it.let_through);
        Requests { let_through: stored.filter(|it| Some(it.first) != self.review.found.recorded), ..requests }
    }

    /// `None` if the pod has these requests already.
    pub(super) fn store(&self, requests: Requests) -> Option<v1::TerminationWrite> {
        let pod = self.case.pod;
        // The sibling that it waits on may be gone by the time that the leader looks.
        let starts_waiting = matches!(&self.closed, Some(Decision::Do(steps, _))
            if steps.iter().any(|it| matches!(it, Step::Mark(Change::StartWaiting))));
        let is_asked = !requests.requesters.is_empty();
        let waiting_since = pod.marks.waiting_since.or((starts_waiting && is_asked).then(|| self.case.now()));
        let requests = Some(requests).filter(|it| is_asked || it.let_through.is_some());
        write::patch(&self.case, &Marks { requests, waiting_since, ..pod.marks.clone() })
    }

    /// Refuses the eviction, and takes back the claim if this review made one.
    pub(super) fn refuse(&self, verdict: Verdict) -> Next {
        let stored = self.case.pod.marks.requests.clone().filter(|_| self.review.found.recorded.is_some());
        match stored.and_then(|it| self.store(self.unclaimed(it))) {
            Some(write) => Next::Record(Box::new(Record::regardless(write, verdict))),
            None => Next::Answer(verdict),
        }
    }
}

impl Record {
    /// A write that leaves the answer the same, whatever becomes of it.
    pub(super) fn regardless(write: v1::TerminationWrite, verdict: Verdict) -> Self {
        let [landed, refused, failed, unanswered] = std::array::repeat(verdict);
        Self { write, landed: Some(landed), refused, failed, unanswered, remember: None }
    }
}

fn is_on_closed_node(case: &Case) -> bool {
    case.snapshot.node_of(case.pod).is_some_and(node::is_closed)
}

/// What is assumed of the other pods that somebody has asked for, and that still serve.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Asked {
    /// The leader may take them out of service at any moment, so none of them keeps a floor.
    Leave,
    /// They may also serve on, so none of them makes this pod a last endpoint, which is not withdrawn.
    Stay,
}

/// The ledger less the other pods that are leaving. A pod that the leader itself has found free to go counts only
/// those that are out of service.
fn without_others<'a>(snapshot: &'a Snapshot<'a>, pod: &Pod, asked: Asked) -> Ledger<'a> {
    let mut ledger = Ledger::new(snapshot);
    for other in snapshot.pods.iter().filter(|other| other.name() != pod.name()) {
        let (node, requests) = (snapshot.node_of(other), case::kept_requests(snapshot, other));
        let is_promised = requests.as_ref().is_some_and(|it| it.promised.is_some());
        let is_asked = requests.is_some_and(|it| it.stands(node, snapshot.now))
            || node.is_some_and(|it| node::taint(it, names::DRAINING_TAINT).is_some());
        match pod.marks.evicting {
            _ if other.is_out_of_service() || other.is_committed() => ledger.take(other),
            _ if asked == Asked::Stay => {}
            None if is_promised => ledger.take(other),
            None if is_asked || other.is_released() => ledger.take_from_floors(other),
            _ => {}
        }
    }
    ledger
}

/// Whether the leader has left the pod for its caller, and that still holds.
fn is_prepared(case: &Case) -> bool {
    let marks = &case.pod.marks;
    let relies_on_stop_delay = marks.withdrawn.is_none() && marks.waivers.is_empty();
    let cuts_stop_delay = case.requests.as_ref().is_some_and(|it| it.cuts_stop_delay);
    // Another pod may have begun to serve since, and the gates can tell that on any replica.
    let was_last = marks.withdrawn.is_none() && marks.waivers.contains(&Waiver::LastEndpoint);
    let has_lapsed = was_last || case.pod.has_served_again() || (relies_on_stop_delay && cuts_stop_delay);
    marks.evicting.is_some() && !has_lapsed
}

/// The pod's record as it would be with this caller's request.
fn with_caller(case: &Case, review: &Review) -> Requests {
    let (Case { snapshot, pod, .. }, now) = (case, case.now());
    let let_through =
        case.requests.as_ref().and_then(|it| it.let_through).filter(|_| is_on_closed_node(case));
    let mut requests = case.standing_requests().cloned().unwrap_or_else(|| Requests {
        pod_uid: pod.message.uid.clone(),
        start: start_of_new_attempt(case, review.remembered),
        ..Requests::default()
    });
    let user = short(review.eviction.user);
    if requests.requesters.len() < MAX_REQUESTERS && requests.requesters.iter().all(|it| it.user != user) {
        let node = snapshot.node_of(pod).filter(|it| node::is_closed(it));
        let node_marks = node.into_iter().flat_map(node::closed_by).map(String::from).collect();
        let node_version = node.and_then(|it| Some(it.lifecycle.as_ref()?.resource_version.clone()));
        requests.requesters.push(Requester {
            user,
            time: now,
            node_marks,
            node_version: node_version.unwrap_or_default(),
        });
    }
    let grace = review.eviction.grace_seconds.filter(|&it| it >= 0 && it < pod.lifecycle.stop_delay_seconds);
    requests.cuts_stop_delay |=
        grace.is_some_and(|it| SignedDuration::from_secs(it) < snapshot.longest_delay(pod));
    if requests.needs_refresh(now) || requests.asked.is_none() {
        requests.asked = Some(now);
    }
    Requests { let_through, ..requests }
}

/// Counts what earlier attempts have waited, so that a drainer that keeps coming back succeeds in the end.
fn start_of_new_attempt(case: &Case, remembered: Option<&Requests>) -> Option<Timestamp> {
    let now = case.now();
    let earlier = [case.pod.marks.requests.as_ref(), remembered].into_iter().flatten();
    let waited = earlier.filter(|it| it.pod_uid == case.pod.message.uid).map(|it| it.waited(now)).max();
    let waited = waited.filter(|it| it.is_positive() && is_on_closed_node(case))?;
    // It has had its whole time, and may ask too seldom to ever find the pod prepared.
    let is_over = waited >= request::give_way(case.snapshot.policy);
    Some(clock::after(now, if is_over { -request::LONGEST_REFUSAL } else { -waited }))
}
