//! A snapshot whose pods are chosen but not all decoded. A Service may have very many, so that is done outside the
//! state's lock.

use std::{collections::BTreeSet, sync::Arc};

use sluice_proto::planner::v1;
use tokio::time::Instant;

use crate::index::Pod;

#[derive(Debug)]
pub struct Draft {
    /// Its pods are those that leave. Its histories and departed nodes are all that are known.
    pub(super) request: v1::PlanDeparturesRequest,
    /// The pods that the leaving ones are counted with. They may repeat, and may include those.
    pub(super) siblings: Vec<Arc<Pod>>,
    pub(super) taken: Instant,
}

/// What one sync plans from.
#[derive(Debug)]
pub struct NamespaceSnapshot {
    pub request: Arc<v1::PlanDeparturesRequest>,
    pub taken: Instant,
}

impl Draft {
    /// At least as many as the snapshot will hold.
    pub fn pod_count(&self) -> usize {
        self.request.pods.len() + self.siblings.len()
    }

    pub fn complete(self) -> NamespaceSnapshot {
        let Self { mut request, siblings, taken } = self;
        add_pods(&mut request, siblings);
        let uids: BTreeSet<_> = request.pods.iter().map(|pod| &pod.uid).collect();
        request.histories.retain(|history| uids.contains(&history.uid));
        let nodes: BTreeSet<_> = request.pods.iter().map(|pod| &pod.node_name).collect();
        request.departed_nodes.retain(|node| nodes.contains(node));
        NamespaceSnapshot { request: request.into(), taken }
    }
}

/// Adds those of the pods that the request lacks.
pub(super) fn add_pods(request: &mut v1::PlanDeparturesRequest, mut pods: Vec<Arc<Pod>>) {
    let present: BTreeSet<_> = request.pods.iter().map(|pod| pod.name.as_str()).collect();
    pods.retain(|pod| !present.contains(&*pod.key.name));
    pods.sort_by(|a, b| a.key.name.cmp(&b.key.name));
    pods.dedup_by(|a, b| a.key.name == b.key.name);
    request.pods.extend(pods.iter().map(|pod| pod.message()));
}
