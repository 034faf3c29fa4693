//! What happens to a pod when a wait has run out. Each text goes on from "Then".

use jiff::Timestamp;
use sluice_proto::planner::v1::{Blocker, Severity};

use crate::view::clock;

pub(crate) const WITHOUT_REPLACEMENT: &str = "it goes without a replacement, and requests may be lost";
pub(crate) const WITHOUT_WAITING: &str = "it goes without waiting for other pods";
pub(crate) const WITHOUT_WITHDRAWAL: &str = "it goes as it is, and requests may be lost";
pub(crate) const MAY_STOP: &str = "it may be told to stop";
pub(crate) const UNLESS_BUSY: &str = "it may be told to stop, unless it still gets traffic";
pub(crate) const GOES_ON: &str = "its departure goes on";
pub(crate) const DELETED: &str = "it is deleted for its node's deadline, whatever holds it";
pub(crate) const NONE: &str = "it stays for as long as this lasts";

/// Gives the blockers an end, unless they have an earlier one.
pub(crate) fn set(blockers: &mut [Blocker], time: Timestamp, afterwards: &str) {
    // Whole seconds are enough for people, and keep the published status from changing with every plan.
    let seconds = time.as_second() + i64::from(time.subsec_nanosecond() > 0);
    let is_later =
        |it: &&mut Blocker| time < Timestamp::MAX && it.end_time.is_none_or(|end| seconds < end.seconds);
    for blocker in blockers.iter_mut().filter(is_later) {
        blocker.end_time = Some(sluice_proto::Timestamp { seconds, nanos: 0 });
        blocker.afterwards = afterwards.into();
    }
}

/// Says of each lasting wait without an end that it has none.
pub(crate) fn set_none(blockers: &mut [Blocker]) {
    let endless = blockers.iter_mut().filter(|it| it.end_time.is_none() && it.severity() > Severity::Detail);
    endless.for_each(|blocker| blocker.afterwards = NONE.into());
}

/// The sentence that ends a refusal's message.
pub(crate) fn sentence(blocker: &Blocker) -> String {
    match clock::read(blocker.end_time) {
        Some(time) => format!("The wait ends by {time}. Then {}", blocker.afterwards),
        None => format!("The wait has no time limit: {NONE}"),
    }
}
