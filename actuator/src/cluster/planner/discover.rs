//! Finds ready planner pods with a watch of its own.
//!
//! A Service or a DNS name would lead through slices that this actuator writes, and it needs a planner
//! to repair them.

use std::{collections::BTreeMap, net::SocketAddr, pin::pin, sync::Arc};

use futures::StreamExt;
use http::uri::Authority;
use kube::{Api, Client, runtime::watcher};
use sluice_objects as objects;
use sluice_proto::planner::v1::{self, PodPhase};

use super::replicas::Replicas;
use crate::cluster::target::Pods;
use crate::{index::Change, watch};

const PORT_NAME: &str = "grpc";
const USUAL_PORT: u16 = 50051;

pub(super) async fn follow(client: Client, pods: Pods, replicas: Arc<Replicas>) {
    let config = watcher::Config::default().labels(&pods.selector);
    let mut changes =
        pin!(watch::changes::<objects::Pod>(Api::namespaced_with(client, &pods.namespace, &()), config));
    let (mut known, mut listing) = (BTreeMap::new(), true);
    while let Some(change) = changes.next().await {
        match change.map(v1::Pod::from) {
            Change::ListStarted => (known, listing) = (BTreeMap::new(), true),
            Change::Put(pod) => drop(known.insert(pod.name.clone(), address(&pod))),
            Change::Deleted(pod) => drop(known.remove(&pod.name)),
            Change::ListDone => listing = false,
        }
        // The old set stays in use while the API server is away.
        if !listing {
            replicas.set(known.values().flatten().cloned().collect());
        }
    }
}

fn address(pod: &v1::Pod) -> Option<Authority> {
    if !pod.ready
        || pod.deletion_time.is_some()
        || matches!(pod.phase(), PodPhase::Succeeded | PodPhase::Failed)
    {
        return None;
    }
    let ip = pod.ips.first().unwrap_or(&pod.ip).parse().ok()?;
    let named = pod.ports.iter().find(|port| port.name == PORT_NAME);
    let port = named.map_or(Ok(USUAL_PORT), |port| port.port.try_into()).ok()?;
    SocketAddr::new(ip, port).to_string().parse().ok()
}
