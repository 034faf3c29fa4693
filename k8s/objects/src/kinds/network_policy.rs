use serde::Deserialize;
use sluice_proto::planner::v1;

use super::{Metadata, meta::LabelSelector, object};

/// A NetworkPolicy.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub struct NetworkPolicy {
    pub metadata: Metadata,
    spec: Spec,
}
object!(NetworkPolicy, "networking.k8s.io", "v1", "networkpolicies");

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    pod_selector: LabelSelector,
    ingress: Vec<Rule>,
    egress: Vec<Rule>,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
struct Rule {
    from: Vec<Peer>,
    to: Vec<Peer>,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Peer {
    pod_selector: Option<LabelSelector>,
    namespace_selector: Option<LabelSelector>,
}

impl From<NetworkPolicy> for v1::NetworkPolicy {
    fn from(NetworkPolicy { metadata, spec }: NetworkPolicy) -> Self {
        let mut policy = Self {
            namespace: metadata.namespace,
            name: metadata.name,
            local_selectors: vec![spec.pod_selector.into()],
            ..Default::default()
        };
        let rules = spec.ingress.into_iter().chain(spec.egress);
        for peer in rules.flat_map(|rule| rule.from.into_iter().chain(rule.to)) {
            match (peer.pod_selector, peer.namespace_selector) {
                (None, _) => {}
                (Some(pods), None) => policy.local_selectors.push(pods.into()),
                (Some(pods), Some(namespaces)) => {
                    policy.remote_selectors.push(pods.into());
                    policy.remote_namespace_selectors.push(namespaces.into());
                }
            }
        }
        // A peer with no entry reaches every namespace, as an empty selector does.
        if policy.remote_namespace_selectors.iter().all(|it| *it == v1::LabelSelector::default()) {
            policy.remote_namespace_selectors.clear();
        }
        policy
    }
}
