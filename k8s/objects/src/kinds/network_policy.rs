use serde::{Deserialize, de::IgnoredAny};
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
    namespace_selector: Option<IgnoredAny>,
}

impl From<NetworkPolicy> for v1::NetworkPolicy {
    fn from(NetworkPolicy { metadata, spec }: NetworkPolicy) -> Self {
        let mut local_selectors = vec![spec.pod_selector.into()];
        let mut remote_selectors = Vec::new();
        let rules = spec.ingress.into_iter().chain(spec.egress);
        for peer in rules.flat_map(|rule| rule.from.into_iter().chain(rule.to)) {
            let selectors = match peer.namespace_selector {
                Some(_) => &mut remote_selectors,
                None => &mut local_selectors,
            };
            selectors.extend(peer.pod_selector.map(v1::LabelSelector::from));
        }
        Self { namespace: metadata.namespace, name: metadata.name, local_selectors, remote_selectors }
    }
}
