//! Answers another caller's eviction, by the same gates as a plan. A refusal means that the pod stays, and a yes that
//! it goes.
//!
//! | The pod | Closed node, whose caller retries | Open node, whose caller asks once |
//! | --- | --- | --- |
//! | passes every gate | allow | allow |
//! | must be prepared first | 429, and the retry evicts it | yes, and Sluice evicts it later |
//! | has no room in its budget | 429 | the API server's own refusal |
//!
//! `terms` has what goes in and comes out. `judge` runs the gates, and `closed` and `open` are the two columns. A
//! review does no I/O: it names its [`Next`] step, and is run again once that is done. `prospect` only
//! reports what the gates say.

mod closed;
mod judge;
mod open;
mod prospect;
mod terms;

pub use prospect::{Prospect, prospect};
use sluice_proto::planner::v1::Waiver;
pub use terms::{Deferral, Eviction, Found, Lookup, Next, Record, Review, Verdict};

use self::judge::Judged;
use super::facts::snapshot::{Cluster, Snapshot};

/// The mutating phase, which writes nothing. `Err` names what must be looked up first.
pub fn defer(review: &Review) -> Result<Deferral, Lookup> {
    let decide = |judged: Judged| match () {
        // If this caller were told to retry, it could hit a successor of the same name once Sluice has kept its word.
        () if judged.is_promised() && !judged.has_own_options() => Ok(Deferral::Later),
        () if judged.is_on_closed_node() || judged.closed.is_none() => Ok(Deferral::Now),
        () => open::defer(&judged),
    };
    with_gates(review, decide, |_| Ok(Deferral::Now))
}

/// The validating phase.
pub fn review(review: &Review) -> Next {
    let is_deferred = review.eviction.deferral == Some(Deferral::Later);
    let decide = |judged: Judged| match () {
        () if is_deferred => open::promise(&judged),
        () if judged.is_on_closed_node() => closed::decide(&judged),
        () => open::decide(&judged),
    };
    with_gates(review, decide, |passed| {
        Next::Answer(match passed {
            Passed::NoSuchPod => Verdict::Allow(Vec::new()),
            // It is a dry run by now, so to allow it would be a yes that nobody acts on.
            _ if is_deferred => Verdict::Wait(super::words::refusal::NOT_NOW.into()),
            Passed::Waived(waiver) => Verdict::Allow(vec![waiver]),
        })
    })
}

/// Why the gates are not run.
enum Passed {
    /// The pod is not the one that the caller means, or is going already.
    NoSuchPod,
    Waived(Waiver),
}

fn with_gates<T>(review: &Review, decide: impl FnOnce(Judged) -> T, pass: impl FnOnce(Passed) -> T) -> T {
    let cluster = Cluster::of_one_namespace(review.snapshot);
    let Some(snapshot) = cluster.as_ref().ok().and_then(|(cluster, name)| Snapshot::of(cluster, name).ok())
    else {
        return pass(Passed::Waived(Waiver::Unavailable));
    };
    let Eviction { name, uid, .. } = review.eviction;
    match snapshot.named(name).filter(|pod| pod.is_live() && uid.is_none_or(|uid| uid == pod.message.uid)) {
        None => pass(Passed::NoSuchPod),
        Some(pod) if !snapshot.admits(pod) => pass(Passed::Waived(Waiver::OptedOut)),
        Some(pod) => decide(Judged::new(review, &snapshot, pod)),
    }
}
