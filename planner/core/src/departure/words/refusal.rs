//! What a caller is told when its eviction is refused, where no blocker says it better.

use crate::{departure::facts::pod::Pod, view::wording::title};

/// The API server's own words, which callers match on.
pub(crate) const NO_ROOM: &str = "Cannot evict pod as it would violate the pod's disruption budget.";

pub const NOT_NOW: &str = "The pod stays, since Sluice could not record its eviction just now. Ask again";

pub(crate) fn being_prepared(pod: &Pod) -> String {
    format!("{} is being taken out of service first. Ask again to evict it", title(&pod.reference()))
}

pub(crate) fn already_promised(pod: &Pod) -> String {
    format!("{} is being taken out of service for an earlier eviction", title(&pod.reference()))
}

pub(crate) fn ask_again(pod: &Pod) -> String {
    format!(
        "{} stays, since Sluice could not make sure of its eviction just now. Ask again",
        title(&pod.reference())
    )
}

pub(crate) fn may_be_promised(pod: &Pod) -> String {
    format!("Sluice could not learn whether it has recorded the eviction of {}", title(&pod.reference()))
}
