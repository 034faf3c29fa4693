//! Somebody moves applications' pods while they get traffic. The applications mostly wait, so they are moved side by
//! side, each in a namespace of its own.
//!
//! Upstream's controller publishes the slices, as on a managed cluster, and Sluice has its default settings.

use std::time::{Duration, Instant};

use futures::future::join_all;
use k8s_openapi::api::core::v1::{Namespace, Pod};
use sluice_names::{ADMISSION, DISABLED};

use super::RealNodes;
use super::app::{App, Server, Workload};
use super::client::Client;
use super::mover::Mover;
use super::route::{Proxies, Route};
use super::traffic::{Destination, Tally, Traffic};

/// Where a budget never allows an eviction, a drainer without Sluice would retry for ever, and a caller on an open
/// node is refused with Sluice too.
const GIVE_UP: Duration = Duration::from_secs(30);

/// A pod that exits at once has about four requests of each client in flight, or fifty slow ones.
fn requests_per_second(client: Client) -> u32 {
    if client == Client::Slow { 5 } else { 25 }
}

/// One application, and the traffic that it gets.
#[derive(Clone, Debug)]
pub struct Case {
    pub workload: Workload,
    pub server: Server,
    pub route: Route,
    pub clients: Vec<Client>,
    /// Its pods were created before Sluice was installed, so they have no stop delay.
    pub is_older: bool,
    /// Its namespace is left out of admission, which gives a control beside the other cases.
    pub is_opted_out: bool,
    /// It is rolled out while the others are moved, by somebody who leaves it alone.
    pub rolls_out: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Install {
    NoSluice,
    Admission,
}

#[derive(Debug)]
pub struct Outcome {
    pub namespace: String,
    /// Until the application was whole again. `None` if its pods never moved.
    pub time: Option<Duration>,
    /// One for each of the case's clients.
    pub tallies: Vec<Tally>,
    /// As they were before the move.
    pub pods: Vec<Pod>,
}

/// An application that serves, under its traffic.
struct Running {
    app: App,
    pods: Vec<Pod>,
    destination: Destination,
    traffic: Vec<Traffic>,
}

impl Case {
    /// An abrupt server, which gets new connections through its ClusterIP.
    pub fn of(workload: Workload) -> Self {
        let clients = vec![Client::NewConnections];
        Self {
            workload,
            server: Server::Abrupt,
            route: Route::ClusterIp,
            clients,
            is_older: false,
            is_opted_out: false,
            rolls_out: false,
        }
    }

    /// Before pods, the clouds' balancers keep pools of connections.
    pub fn behind(self, route: Route) -> Self {
        let has_pools = matches!(route, Route::Aws | Route::Neg);
        Self { route, clients: if has_pools { vec![Client::KeepAlive] } else { self.clients }, ..self }
    }

    pub fn server(self, server: Server) -> Self {
        Self { server, ..self }
    }

    pub fn clients(self, clients: &[Client]) -> Self {
        Self { clients: clients.into(), ..self }
    }

    pub fn older(self) -> Self {
        Self { is_older: true, ..self }
    }

    pub fn opted_out(self) -> Self {
        Self { is_opted_out: true, ..self }
    }

    pub fn rolled_out(self) -> Self {
        Self { rolls_out: true, ..self }
    }

    fn is_stuck(&self, mover: Mover, install: Install) -> bool {
        let is_refused = mover == Mover::AskOnce || (mover.evicts() && install == Install::NoSluice);
        self.workload == Workload::OneReplicaMinAvailable && is_refused
    }
}

/// Returns an outcome for each case.
pub async fn trial(nodes: &RealNodes, mover: Mover, cases: &[Case], install: Install) -> Vec<Outcome> {
    let failed_reviews = || nodes.api_server().log().matches("Failed calling webhook").count();
    let failed_before = failed_reviews();
    let _slices = nodes.controller_manager("endpointslice-controller", &[]);
    let mut proxies = Proxies::start(nodes, &Vec::from_iter(cases.iter().map(|case| case.route))).await;
    let apps = join_all(cases.iter().map(|case| App::declare(nodes, case.workload, case.route))).await;
    let start_pods = async |are_older| {
        for (case, app) in cases.iter().zip(&apps).filter(|(case, _)| case.is_older == are_older) {
            if case.is_opted_out {
                nodes.label::<Namespace>(app.ns.name(), ADMISSION, DISABLED).await;
            }
            app.start(case.server).await;
        }
    };
    let _sluice = nodes
        .on_n1(async {
            start_pods(true).await;
            let sluice = match install {
                Install::Admission => Some(nodes.sluice_with_admission(&[]).await),
                Install::NoSluice => None,
            };
            start_pods(false).await;
            sluice
        })
        .await;

    let mut running = Vec::new();
    for (case, app) in cases.iter().zip(apps) {
        app.serves_from("n1").await;
        let destination = proxies.open(case.route, &app.ns, app.cluster_ip()).await;
        let traffic = |&client| Traffic::to(destination.clone(), client, requests_per_second(client));
        let traffic = case.clients.iter().map(traffic).collect();
        running.push(Running { pods: app.pods().await, app, destination, traffic });
    }
    join_all(running.iter_mut().flat_map(|it| &mut it.traffic).map(Traffic::warm_up)).await;

    let drainer = mover.begin(nodes).await;
    join_all(running.iter_mut().map(|it| mover.prepare(&mut it.app, &it.destination))).await;
    let moves = cases.iter().zip(running).map(|(case, it)| {
        let mover = if case.rolls_out { Mover::Rollout } else { mover };
        it.measure(mover, case.is_stuck(mover, install))
    });
    let outcomes = join_all(moves).await;
    if let Some(drainer) = drainer {
        if outcomes.iter().all(|outcome| outcome.time.is_some()) {
            drainer.succeeds(nodes).await;
        }
        drainer.remove(nodes).await;
    }
    if let failed @ 1.. = failed_reviews() - failed_before {
        eprintln!(
            "{failed} reviews timed out or failed, so pods may have left unprotected. Is the machine starved?"
        );
    }
    outcomes
}

impl Running {
    async fn measure(mut self, mover: Mover, is_stuck: bool) -> Outcome {
        let (start, patience) = (Instant::now(), if is_stuck { GIVE_UP } else { Duration::MAX });
        let moved = tokio::time::timeout(patience, mover.moves(&mut self.app, &self.pods)).await;
        let time = moved.ok().map(|()| start.elapsed());
        // A late balancer loses requests after the pods have gone.
        join_all(self.traffic.iter().map(Traffic::settled)).await;
        let tallies = join_all(self.traffic.into_iter().map(Traffic::stop)).await;
        Outcome { namespace: self.app.ns.name().into(), time, tallies, pods: self.pods }
    }
}

impl Outcome {
    /// Sluice's webhook fails open, so on a starved machine a pod may get no stop delay.
    pub fn pods_with_a_hook(&self) -> usize {
        let has_hook =
            |pod: &&Pod| pod.spec.as_ref().is_some_and(|spec| spec.containers[0].lifecycle.is_some());
        self.pods.iter().filter(has_hook).count()
    }

    /// Two cells of a Markdown table: one client's losses, and the time.
    pub fn figures(&self, client: usize) -> String {
        let time = self.time.map_or("never moves".into(), |time| format!("{:.0} s", time.as_secs_f64()));
        format!("{} of {} | {time}", self.tallies[client].lost(), self.tallies[client].sent())
    }
}
