//! Who asks for the pod to go, by when, and who evicts it.

use jiff::{SignedDuration, Timestamp};
use sluice_proto::planner::v1::Turn;

use super::{
    case::Case,
    facts::{answer, node, requests::Requests, workloads::wants_no_pods},
    ledger::{budgets::NoRoom, surge::State},
};
use crate::view::{clock, policy::Policy};

/// Some drainers give up after 15 minutes, so Sluice stops refusing well before that.
pub(super) const LONGEST_REFUSAL: SignedDuration = SignedDuration::from_mins(10);
/// The longest pause between two evictions by kubectl, Karpenter or cluster-autoscaler.
const CALLERS_RETRY: SignedDuration = SignedDuration::from_secs(10);
/// A request for a measurement lapses after this time, so that a pod is never left out of service for one.
const LONGEST_MEASUREMENT: SignedDuration = SignedDuration::from_mins(10);
/// For a withdrawal's writes to land and show in the slices.
const WRITES: SignedDuration = SignedDuration::from_secs(5);
/// A budget's status follows its pods late, so its first refusals may be over nothing.
const REFUSALS_TO_BELIEVE: u32 = 4;

pub(super) enum Demand {
    /// Its node's drain has not been planned yet.
    Unknown,
    Nobody,
    Asked(Request),
}

#[derive(Clone, Copy)]
pub(super) struct Request {
    pub asker: Asker,
    pub exit: Exit,
    /// From when its wait for other pods counts. `None` is from when that wait began.
    pub start: Option<Timestamp>,
    /// For how long it waits for any one pod.
    pub patience: SignedDuration,
    /// When all waits for other pods end, so that there is still time to withdraw it.
    pub last_wait: Timestamp,
    /// When it must be told to stop.
    pub finish_by: Timestamp,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Asker {
    /// One of Sluice's own drains.
    Drain,
    /// A caller on an open node, who was told yes.
    Promise,
    /// A caller on a closed node, who retries.
    Caller,
    /// The caller whose eviction is being reviewed. Other webhooks judge it at the same time, so it needs no dry run.
    Review,
    /// Nobody any more, but the pod is released and can no longer simply go back.
    Surplus,
    /// Its Deployment is gone or wants no pods.
    Owner,
    /// Its machine is about to end with the pod still on it.
    Shutdown,
    /// A user, who wants to know how long its traffic takes to stop.
    Measurement,
}

/// How the pod comes to stop, once every gate is open.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Exit {
    Evict,
    /// Its caller's own retry evicts it.
    ByCaller,
    /// Its drain asks for a delete in place of an eviction.
    Delete,
    /// It cannot be evicted, and is deleted when its node's deadline calls for that.
    AtDeadline,
    /// Its ReplicaSet wants no pods, and deletes it on getting it back.
    HandBack,
    /// It stops with its machine.
    Remain,
    /// It does not stop, and is put back.
    Return,
}

pub(super) fn of(case: &Case) -> Demand {
    let (pod, now) = (case.pod, case.now());
    let is_protected = pod.do_not_disrupt(case.snapshot.policy, now).is_some();
    let (turn, requests) = (case.ask.turn, case.standing_requests());
    let drain = of_drain(case, is_protected);
    Demand::Asked(match (turn, case.replacement.state, requests) {
        (Turn::Unspecified, _, None) => return Demand::Unknown,
        (Turn::Withdraw, _, None) => Request::untimed(Asker::Shutdown, Exit::Remain),
        (_, State::Unwanted, _) if pod.home.is_none() => Request::untimed(Asker::Owner, Exit::Evict),
        (_, State::Unwanted, _) => Request::untimed(Asker::Owner, Exit::HandBack),
        (_, State::Disowned, _) => return Demand::Nobody,
        _ if drain.exit == Exit::AtDeadline => drain,
        (Turn::Now, _, None) => drain,
        // `do-not-disrupt` blocks only Sluice's own drains.
        (Turn::Now, _, Some(_)) if !is_protected => drain,
        (.., Some(requests)) if requests.promised.is_some() => of_caller(case, requests, Asker::Promise),
        (.., Some(requests)) => of_caller(case, requests, Asker::Caller),
        (_, State::Warming | State::Ready | State::Retired, None) => return of_surplus(case, is_protected),
        _ => return of_measurement(case),
    })
}

fn of_measurement(case: &Case) -> Demand {
    let Case { snapshot, pod, .. } = case;
    let can_be_made = snapshot.is_gauged(pod) && !snapshot.policy.undoes_all && !pod.is_released();
    let asked =
        pod.marks.measure.filter(|&it| can_be_made && it < clock::after(case.now(), LONGEST_MEASUREMENT));
    match asked.map(|it| clock::after(it, LONGEST_MEASUREMENT)).filter(|&end| case.now() < end) {
        Some(end) => Demand::Asked(Request {
            last_wait: end,
            finish_by: end,
            ..Request::untimed(Asker::Measurement, Exit::Return)
        }),
        None => Demand::Nobody,
    }
}

/// The times at which the request changes what the pod may wait for, at whichever gate it stands.
pub(super) fn turning_points(case: &Case) -> Vec<Timestamp> {
    let asked = case.standing_requests().map(|it| of_caller(case, it, Asker::Caller));
    let requests = asked.into_iter().chain([of_drain(case, false)]).filter(|_| case.pod.is_live());
    // A spot notice can end the request's time before that.
    let forced = case.ask.deadline.map(|it| it.force_time(case.pod)).filter(|_| case.pod.is_live());
    requests.flat_map(|it| [it.last_wait, it.finish_by]).chain(forced).collect()
}

fn of_drain(case: &Case, is_protected: bool) -> Request {
    let (pod, ask, now) = (case.pod, case.ask, case.now());
    // If Sluice evicted a pod whose name is used again, the caller's next eviction would hit its successor.
    let has_caller = case.standing_requests().is_some_and(|it| it.promised.is_none());
    let exit = match () {
        () if ask.disable_eviction => Exit::Delete,
        () if has_caller && pod.may_pass_on_its_name() => Exit::ByCaller,
        () => Exit::Evict,
    };
    let patience = case.snapshot.policy.replacement_timeout;
    let mut request = Request { patience, ..Request::untimed(Asker::Drain, exit) };
    if let Some(deadline) = ask.deadline {
        request.limit(case, deadline.set, deadline.force_time(pod), WRITES);
        let is_blocked = ask.turn != Turn::Now
            || is_protected
            || case.no_room.is_some()
            || pod.failed_eviction().is_some();
        if request.last_wait <= now && is_blocked {
            request.exit = Exit::AtDeadline;
        }
    }
    request.keep_to_spot_notice(case, ask.start.unwrap_or(now));
    request
}

pub(super) fn of_caller(case: &Case, requests: &Requests, asker: Asker) -> Request {
    let (now, policy) = (case.now(), case.snapshot.policy);
    let (start, give_way) = (clock::after(now, -requests.waited(now)), give_way(policy));
    let lead = lead(case, WRITES + CALLERS_RETRY);
    let exit = if asker == Asker::Promise { Exit::Evict } else { Exit::ByCaller };
    let patience = (give_way - lead).max(give_way / 2);
    let mut request = Request { start: Some(start), patience, ..Request::untimed(asker, exit) };
    match asker {
        Asker::Promise if policy.undoes_all => request.limit(case, now, now, WRITES),
        // Its caller has had its answer, and waits for nothing.
        Asker::Promise => {}
        // Pods that were not replaced in time go one by one, which takes the second half.
        _ => {
            let span = (give_way.max(lead) * 2).min(LONGEST_REFUSAL);
            request.limit(case, start, clock::after(start, span), WRITES + CALLERS_RETRY);
        }
    }
    request.keep_to_spot_notice(case, requests.first_time().unwrap_or(now));
    request
}

/// For how long Sluice refuses a caller's eviction to wait for one other pod.
pub(super) fn give_way(policy: &Policy) -> SignedDuration {
    policy.replacement_timeout.min(LONGEST_REFUSAL)
}

/// One of the pod and its replacement must go. It is the pod only if Sluice has the right to evict that.
fn of_surplus(case: &Case, is_protected: bool) -> Demand {
    let pod = case.pod;
    let is_refused = pod.failed_eviction().is_some_and(|(kind, answer)| {
        let has_lasted = answer.refusals >= REFUSALS_TO_BELIEVE;
        answer::says_no(answer)
            || (has_lasted && (kind.is_refusal() || case.no_room.as_ref().is_some_and(NoRoom::is_lasting)))
    });
    let is_left_to_caller = pod.marks.release.as_ref().is_some_and(|it| it.left_to_caller);
    let exit = match pod.home {
        // Had it not been released, it would have gone with its ReplicaSet.
        None => Exit::Evict,
        Some(_) if !is_left_to_caller && !is_refused && !is_protected => Exit::Evict,
        Some(set) if wants_no_pods(set) => Exit::HandBack,
        Some(_) => return Demand::Nobody,
    };
    // With nobody asking, a pod that is not replaced is in no hurry.
    let patience =
        if case.replacement.is_ready() { case.snapshot.policy.patience() } else { SignedDuration::MAX };
    Demand::Asked(Request { patience, ..Request::untimed(Asker::Surplus, exit) })
}

/// How long before it must stop the pod's withdrawal has to begin.
fn lead(case: &Case, slack: SignedDuration) -> SignedDuration {
    if case.pod.is_member() { case.snapshot.longest_delay(case.pod) + slack } else { SignedDuration::ZERO }
}

impl Request {
    fn untimed(asker: Asker, exit: Exit) -> Self {
        let never = Timestamp::MAX;
        Self { asker, exit, start: None, patience: SignedDuration::MAX, last_wait: never, finish_by: never }
    }

    /// Counts back from an end. A long withdraw delay gets at most half of the time, or no replacement could start.
    fn limit(&mut self, case: &Case, start: Timestamp, end: Timestamp, slack: SignedDuration) {
        let lead = lead(case, slack).min(end.duration_since(start) / 2).max(SignedDuration::ZERO);
        self.last_wait = self.last_wait.min(clock::after(end, -lead));
        self.finish_by = self.finish_by.min(end);
    }

    fn keep_to_spot_notice(&mut self, case: &Case, asked: Timestamp) {
        // A caller that found the taint there knows better than a drain or a caller that may have come long before it.
        let noticed =
            |key: &str| case.requests.as_ref().and_then(|it| it.first_time_under(key)).unwrap_or(asked);
        if let Some(end) = case.snapshot.node_of(case.pod).and_then(|it| node::spot_end(it, noticed)) {
            let stop = clock::after_seconds(end, -case.pod.grace_seconds().max(0));
            self.limit(case, asked, clock::after(stop, -CALLERS_RETRY), WRITES);
        }
    }

    /// Whether a budget has a say in how the pod goes.
    pub(super) fn ends_in_eviction(&self) -> bool {
        matches!(self.exit, Exit::Evict | Exit::ByCaller)
    }
}
