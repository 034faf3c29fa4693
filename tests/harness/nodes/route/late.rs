//! A stand-in for a cloud's balancer that sends straight to pods, and adds and removes each 15 s late.
//!
//! It has no health checks. The clouds' default ones would take longer than that to notice a dead pod.

use std::collections::VecDeque;
use std::net::SocketAddr;
use std::time::Duration;

use k8s_openapi::api::core::v1::{Node, Pod};
use k8s_openapi::api::discovery::v1::{Endpoint, EndpointSlice};
use kube::{Api, ResourceExt};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{Instant, interval};

use crate::Namespace;
use crate::nodes::mirror::Mirror;

const LATENESS: Duration = Duration::from_secs(15);
const PERIOD: Duration = Duration::from_millis(200);

/// What a balancer's controller knows of one Service.
pub(crate) struct Backends {
    pub(super) endpoints: Vec<Endpoint>,
    pub(super) pods: Vec<Pod>,
    pub(super) nodes: Vec<Node>,
}

impl Backends {
    pub(super) fn pod_of(&self, endpoint: &Endpoint) -> Option<&Pod> {
        let name = endpoint.target_ref.as_ref()?.name.as_ref()?;
        self.pods.iter().find(|pod| pod.name_any() == *name)
    }
}

pub(super) fn is_terminating(endpoint: &Endpoint) -> bool {
    endpoint.conditions.as_ref().and_then(|conditions| conditions.terminating) == Some(true)
}

pub(crate) fn ready(backends: &Backends) -> Vec<&Endpoint> {
    backends
        .endpoints
        .iter()
        .filter(|it| it.conditions.as_ref().is_some_and(|it| it.ready == Some(true)))
        .collect()
}

/// The pods that get the traffic of the namespace's one Service, from now on. Those that it has now count as
/// registered long ago.
pub(crate) async fn balance(
    ns: &Namespace,
    controller: fn(&Backends) -> Vec<&Endpoint>,
    tasks: &mut JoinSet<()>,
) -> watch::Receiver<Vec<SocketAddr>> {
    let slices = Mirror::<EndpointSlice>::of(ns.api()).await;
    let (pods, nodes) = (Mirror::of(ns.api()).await, Mirror::of(Api::all(ns.client())).await);
    let wanted = move || {
        let endpoints = slices.all().into_iter().flat_map(|slice| slice.endpoints).collect();
        let backends = Backends { endpoints, pods: pods.all(), nodes: nodes.all() };
        let address =
            |endpoint: &Endpoint| SocketAddr::new(endpoint.addresses[0].parse().expect("an address"), 8080);
        let mut addresses: Vec<_> = controller(&backends).into_iter().map(address).collect();
        addresses.sort();
        addresses
    };
    let (targets, receiver) = watch::channel(wanted());
    tasks.spawn(async move {
        let (mut clock, mut pending) = (interval(PERIOD), VecDeque::new());
        loop {
            clock.tick().await;
            pending.push_back((Instant::now(), wanted()));
            while let Some((_, addresses)) = pending.pop_front_if(|(seen, _)| seen.elapsed() >= LATENESS) {
                targets.send_replace(addresses);
            }
        }
    });
    receiver
}
