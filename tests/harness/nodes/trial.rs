//! One cell of the table of lost requests: somebody moves an application's pods while it gets traffic.
//!
//! Upstream's controller publishes the slices, as on a managed cluster.

use std::collections::BTreeSet;
use std::fmt;
use std::time::{Duration, Instant};

use k8s_openapi::api::core::v1::{Namespace, Node, Pod};
use kube::ResourceExt;
use serde_json::json;
use sluice_names::{ENABLED, STOP_DELAY};

use super::RealNodes;
use super::app::{App, Workload};
use super::karpenter::Karpenter;
use super::traffic::{Client, Tally};
use crate::{check, eventually};

/// Where a budget never allows an eviction, a drainer without Sluice would retry for ever, and a caller on an open
/// node is refused with Sluice too.
const GIVE_UP: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Mover {
    KubectlDrain,
    Karpenter,
    /// Asks once for each pod, on an open node, as descheduler does.
    AskOnce,
    SluiceDrain,
    Rollout,
    ScaleDown,
    DeletePod,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Install {
    NoSluice,
    Admission,
}

#[derive(Debug)]
pub struct Outcome {
    /// Until the application was whole again. `None` if its pods never moved.
    pub time: Option<Duration>,
    pub new_connections: Tally,
    pub kept_alive: Tally,
}

pub async fn trial(nodes: &RealNodes, mover: Mover, workload: Workload, install: Install) -> Outcome {
    let _slices = nodes.controller_manager("endpointslice-controller", &[]);
    let _sluice = match install {
        Install::Admission => Some(nodes.sluice_with_admission(&[]).await),
        Install::NoSluice => None,
    };
    let ns = nodes.namespace("app").await;
    if !mover.evicts() {
        nodes.label::<Namespace>(ns.name(), STOP_DELAY, ENABLED).await;
    }
    let mut app = App::deploy_in(nodes, ns, workload).await;
    let karpenter = match mover {
        Mover::Karpenter => Some(Karpenter::adopt(nodes, &nodes.kubeconfig(), &["n1".into()]).await),
        _ => None,
    };

    let (new_connections, kept_alive) = (app.traffic(Client::NewConnections), app.traffic(Client::KeepAlive));
    let is_stuck = workload == Workload::OneReplicaMinAvailable
        && (install == Install::NoSluice || mover == Mover::AskOnce);
    let start = Instant::now();
    let patience = if is_stuck { GIVE_UP } else { Duration::MAX };
    let time =
        tokio::time::timeout(patience, mover.moves(nodes, &mut app)).await.ok().map(|()| start.elapsed());
    let (new_connections, kept_alive) = tokio::join!(new_connections.stop(), kept_alive.stop());
    if let Some(karpenter) = karpenter {
        karpenter.remove(nodes, "n1").await;
    }
    Outcome { time, new_connections, kept_alive }
}

impl Mover {
    /// The others send no eviction, so only the stop delay can help.
    pub fn evicts(self) -> bool {
        matches!(self, Self::KubectlDrain | Self::Karpenter | Self::AskOnce | Self::SluiceDrain)
    }

    /// Returns once the application is whole again.
    async fn moves(self, nodes: &RealNodes, app: &mut App) {
        let before = app.pods().await;
        let old: BTreeSet<_> = before.iter().map(Pod::uid).collect();
        let new = |pods: &[Pod]| pods.iter().filter(|pod| !old.contains(&pod.uid())).count();
        let namespace = app.ns.name().to_owned();
        let kubectl =
            async |line: &str| nodes.kubectl(&["-n", &namespace]).args(line.split(' ')).stdout().await;
        match self {
            Self::KubectlDrain => {
                kubectl("drain n1").await;
                app.serves_from("n2").await;
            }
            Self::Karpenter => {
                nodes.delete::<Node>("n1").await;
                eventually("Karpenter has ended the node", async || {
                    check!(nodes.find::<Node>("n1").await.is_none());
                    Ok(())
                })
                .await;
                app.serves_from("n2").await;
            }
            Self::AskOnce => {
                // The node stays open, so a successor may start on it. The UID keeps the caller off that one.
                let mut accepted = 0;
                for pod in &before {
                    let options = json!({"deleteOptions": {"preconditions": {"uid": pod.uid()}}});
                    accepted += usize::from(app.ns.evict_with(&pod.name_any(), "", options).await.is_ok());
                }
                let have_moved = |pods: &[Pod]| new(pods) == accepted.max(1);
                app.serves_once("as many pods are new as were accepted, and one at least", have_moved).await;
            }
            Self::SluiceDrain => {
                nodes.kubectl_sluice(&["drain", "n1", "--timeout=2m"]).stdout().await;
                app.serves_from("n2").await;
            }
            Self::Rollout => {
                kubectl("rollout restart deployment/web").await;
                app.serves_once("every pod has been replaced", |pods| new(pods) == pods.len()).await;
            }
            Self::ScaleDown => {
                kubectl("scale deployment/web --replicas=1").await;
                app.replicas = 1;
                app.serves_once("one pod is left", |_| true).await;
            }
            Self::DeletePod => {
                kubectl(&format!("delete pod {}", before[0].name_any())).await;
                app.serves_once("the pod has been replaced", |pods| new(pods) == 1).await;
            }
        }
    }
}

impl fmt::Display for Mover {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(match self {
            Self::KubectlDrain => "kubectl drain",
            Self::Karpenter => "Karpenter",
            Self::AskOnce => "A caller that asks once",
            Self::SluiceDrain => "kubectl sluice drain",
            Self::Rollout => "A rollout",
            Self::ScaleDown => "A scale-down",
            Self::DeletePod => "kubectl delete pod",
        })
    }
}
