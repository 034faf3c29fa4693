//! Recognises GKE's network endpoint groups (NEGs) of pods.

use std::collections::BTreeMap;

use serde::{Deserialize, de::IgnoredAny};
use sluice_names as names;

use super::sources::{Evidence, Front, annotation};

pub(super) const READINESS_GATE: &str = "cloud.google.com/load-balancer-neg-ready";
/// The port under which the status lists a passthrough balancer's group. That one holds nodes.
const PORT_OF_NODES: &str = "0";

/// The Service's two annotations. Each has only some of these fields.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Groups {
    ingress: bool,
    exposed_ports: BTreeMap<String, IgnoredAny>,
    network_endpoint_groups: BTreeMap<String, IgnoredAny>,
}

pub(super) fn has_neg(evidence: &Evidence) -> bool {
    let [wanted, status] = [names::NEG, names::NEG_STATUS].map(|key| {
        serde_json::from_str::<Groups>(annotation(&evidence.service.annotations, key)).unwrap_or_default()
    });
    status.network_endpoint_groups.keys().any(|port| port != PORT_OF_NODES)
        || !wanted.exposed_ports.is_empty()
        // `ingress: true` makes no group until one of GKE's own Ingresses names the Service.
        || evidence.fronts.iter().any(|it| (wanted.ingress && is_gke_ingress(it)) || is_gke_gateway(it))
}

/// Its controller goes by the annotation, and takes an Ingress that names no class in either way.
fn is_gke_ingress(Front { source, .. }: &Front) -> bool {
    source.kind == "Ingress"
        && match annotation(&source.annotations, names::INGRESS_CLASS) {
            "" => source.class_name.is_empty(),
            class => matches!(class, "gce" | "gce-internal" | "gce-regional-external"),
        }
}

fn is_gke_gateway(front: &Front) -> bool {
    front.has_controller("networking.gke.io/gateway") || front.has_class(|it| it.starts_with("gke-l7-"))
}
