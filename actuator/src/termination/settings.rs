//! The settings that drains and departures share.

use sluice_proto::planner::v1;

#[derive(Debug, Clone, Default)]
pub struct Settings {
    pub policy: v1::TerminationPolicy,
    /// Whether Karpenter's NodeClaims are watched and written.
    pub node_claims: bool,
    /// The namespaces that admission's webhooks do not see.
    pub left_out: Vec<String>,
    /// The value of `--stop-delay`, for the status.
    pub stop_delay: String,
    /// The namespace in which the leader publishes its status. `None` publishes none.
    pub status_namespace: Option<String>,
    /// The same for the history. `None` records no outcomes.
    pub history_namespace: Option<String>,
}

impl Settings {
    pub(crate) fn policy_for(&self, namespace: &str) -> v1::TerminationPolicy {
        let admission = self.policy.admission && self.left_out.iter().all(|it| it != namespace);
        v1::TerminationPolicy { admission, ..self.policy.clone() }
    }
}
