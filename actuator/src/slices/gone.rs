//! Finds the Nodes that were deleted before this actuator started, and whose pods are not collected yet.
//!
//! A pod on a Node that was never seen is published, so that a late Node watch delays no endpoint. After a restart a
//! deleted Node looks the same, and the slices are the only record that tells the two apart.

use sluice_names::syntax::is_later;
use sluice_plan::shared::is_finished;
use sluice_proto::planner::v1;

use crate::index::{Index, Key, Pod};

/// For a Node that does not exist: whether the slices show that it once did.
pub(crate) fn show_deleted(index: &Index, node: &str) -> bool {
    let is_endpoint = |pod: v1::Pod| !is_finished(&pod) && (!pod.ip.is_empty() || !pod.ips.is_empty());
    let pods = index.pods.on_node(node).filter(|pod| is_endpoint(pod.endpoint_facts()));
    let signs: Vec<_> = pods
        .flat_map(|pod| {
            index.services.selecting(pod).into_iter().filter_map(move |it| sign(index, &it.key, pod))
        })
        .collect();
    signs.contains(&Sign::Deleted) && !signs.contains(&Sign::NeverSeen)
}

#[derive(PartialEq)]
enum Sign {
    /// The pod has a zone, which only its Node could give, or was left out of slices that are newer than it is.
    Deleted,
    /// The pod is published without a zone.
    NeverSeen,
}

fn sign(index: &Index, service: &Key, pod: &Pod) -> Option<Sign> {
    let mut slices = index.slices.of(service);
    if let Some(endpoint) = slices.clone().find_map(|slice| slice.endpoints_of(&pod.key.name).next()) {
        return Some(if endpoint.message().zone.is_some() { Sign::Deleted } else { Sign::NeverSeen });
    }
    let version = pod.lifecycle().resource_version;
    slices.any(|slice| is_later(&slice.header.resource_version, &version)).then_some(Sign::Deleted)
}
