//! Which pods ingress-gce attaches to a network endpoint group, as read in its `pkg/neg`.

use k8s_openapi::api::discovery::v1::Endpoint;

use super::late::{Backends, is_terminating};

/// Readiness plays no part: a pod's readiness gate opens only once it is attached.
pub(super) fn targets(backends: &Backends) -> Vec<&Endpoint> {
    let is_attached = |endpoint: &&Endpoint| !is_terminating(endpoint) && backends.pod_of(endpoint).is_some();
    backends.endpoints.iter().filter(is_attached).collect()
}
