//! Whether a pod is an endpoint of a Service, and whether it takes traffic.
//!
//! The slices are built by these rules, and a floor counts by them, so the two cannot disagree.

pub(crate) mod address;
mod admit;
mod member;
mod network;

pub(crate) use admit::{Addresses, FAMILIES, LeftOut, Membership, Oddity};
pub use admit::{is_finished, is_live};
pub(crate) use member::Member;
pub(crate) use network::Network;
use sluice_names::{self as names, Selector};
use sluice_proto::planner::v1::{Pod, Service};

/// A withdrawn pod looks exactly like a terminating one, which every consumer of slices already understands.
pub(crate) fn is_leaving(pod: &impl Member) -> bool {
    pod.is_deleted() || pod.annotation(names::WITHDRAWN).is_some()
}

/// Whether a pod that is an endpoint is fit for new connections.
pub fn takes_traffic(pod: &impl Member) -> bool {
    pod.is_ready() && !is_leaving(pod)
}

/// Whether the Service selects the pod, can publish it, and has it fit for new connections.
pub fn is_ready_endpoint(service: &Service, pod: &Pod) -> bool {
    pod.namespace == service.namespace
        && Selector::of_service(service).and_then(Result::ok).is_some_and(|it| it.matches(&pod.labels))
        && Membership::new(service, Network::unrestricted(service)).admit(pod, false, |_| ()).is_ok()
        && takes_traffic(pod)
}
