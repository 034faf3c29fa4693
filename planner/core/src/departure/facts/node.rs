//! What a node's cordon and taints say of whoever evicts its pods.

use jiff::Timestamp;
use sluice_names as names;
use sluice_proto::planner::v1;

use crate::view::clock;

/// Stands for a cordon among the keys of taints.
const CORDON: &str = "unschedulable";

/// The cordon and the taints by which drainers have closed the node.
pub(crate) fn closed_by(node: &v1::Node) -> impl Iterator<Item = &'static str> {
    let keys = names::DRAINER_TAINTS.into_iter().chain(names::SPOT_NOTICES.map(|(key, _)| key));
    let is_cordoned = node.lifecycle.as_ref().is_some_and(|it| it.unschedulable);
    is_cordoned.then_some(CORDON).into_iter().chain(keys.filter(|key| taint(node, key).is_some()))
}

/// Whether a drainer has closed the node. Such a caller retries, and any other asks once.
pub fn is_closed(node: &v1::Node) -> bool {
    closed_by(node).next().is_some()
}

pub(crate) fn taint<'a>(node: &'a v1::Node, key: &str) -> Option<&'a v1::Taint> {
    node.lifecycle.as_ref()?.taints.iter().find(|taint| taint.key == key)
}

/// When a spot machine ends. Few taints say when they were added. A drainer evicts just after it has tainted, so the
/// others are taken to be as old as `asked` says that the request is, given the taint's key.
pub(crate) fn spot_end(node: &v1::Node, asked: impl Fn(&str) -> Timestamp) -> Option<Timestamp> {
    let end = |(key, notice)| {
        let added = clock::read(taint(node, key)?.added_time);
        Some(clock::after_seconds(added.unwrap_or_else(|| asked(key)), notice))
    };
    names::SPOT_NOTICES.into_iter().filter_map(end).min()
}
