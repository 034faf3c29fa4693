//! Where the gauges are, and what they have shown.

use std::{collections::BTreeMap, net::SocketAddr};

use jiff::Timestamp;
use sluice_names::Selector;
use sluice_objects::{delays::Delays, history::Evidence};
use sluice_proto::planner::v1;

use super::Pods;

const PORT_NAME: &str = "grpc";
const USUAL_PORT: u16 = 50052;

#[derive(Debug)]
pub enum Gauges {
    /// A host and a port. It sees every pod.
    One(String),
    Pods {
        namespace: String,
        selector: Selector,
    },
}

#[derive(Debug, Default)]
pub struct Gauged {
    pub gauges: Option<Gauges>,
    pub delays: Delays,
    /// The latest reading of each pod that is being read, by its UID.
    pub traffic: BTreeMap<String, v1::Traffic>,
    /// The same for pods that have been told to stop. It is `None` until they have.
    pub evidence: BTreeMap<String, Option<Evidence>>,
}

impl Gauged {
    /// The gauge that speaks for a node's pods, which is never one on another node.
    pub fn address(&self, pods: &Pods, node: &str) -> Option<String> {
        let (namespace, selector) = match self.gauges.as_ref()? {
            Gauges::One(address) => return Some(address.clone()),
            Gauges::Pods { namespace, selector } => (namespace, selector),
        };
        let mut on_node = pods.on_node(node);
        let gauge = on_node
            .find(|it| it.in_service && *it.key.namespace == **namespace && it.labels.satisfy(selector))?
            .endpoint_facts();
        let port = gauge
            .ports
            .iter()
            .find(|it| it.name == PORT_NAME)
            .map_or(Ok(USUAL_PORT), |it| it.port.try_into());
        Some(SocketAddr::new(gauge.ips.first().unwrap_or(&gauge.ip).parse().ok()?, port.ok()?).to_string())
    }

    /// What bears on a snapshot that has only the leaving pods so far.
    pub fn around(
        &self,
        pods: &Pods,
        request: &v1::PlanDeparturesRequest,
        now: Timestamp,
    ) -> Option<v1::Gauged> {
        self.gauges.as_ref()?;
        let nodes = request.nodes.iter().map(|it| it.name.clone());
        Some(v1::Gauged {
            nodes: nodes.filter(|it| self.address(pods, it).is_some()).collect(),
            traffic: request.pods.iter().filter_map(|it| self.traffic.get(&it.uid)).cloned().collect(),
            delays: request.services.iter().filter_map(|it| self.delays.message(&it.uid, now)).collect(),
        })
    }
}
