//! Who makes the pods on `n1` leave.

use std::collections::BTreeSet;
use std::fmt;

use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::{Node, Pod};
use kube::ResourceExt;
use serde_json::json;
use sluice_names::DELETION_COST;

use super::RealNodes;
use super::app::{App, is_on};
use super::client::{Client, Connections};
use super::karpenter::Karpenter;
use super::traffic::Destination;
use crate::{Process, check, eventually};

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Mover {
    KubectlDrain,
    Karpenter,
    /// Asks once for each pod, on an open node, as descheduler does
    AskOnce,
    SluiceDrain,
    /// The new pods start on the other node
    Rollout,
    /// To one pod, which has been added on the other node
    ScaleDown,
    DeletePod,
}

/// A program that empties the whole node.
pub(super) enum Drainer {
    Command(Process),
    Karpenter(Karpenter),
}

impl Mover {
    /// The others send no eviction, so only the stop delay can help.
    pub fn evicts(self) -> bool {
        matches!(self, Self::KubectlDrain | Self::Karpenter | Self::AskOnce | Self::SluiceDrain)
    }

    /// Does what is done once for all applications.
    pub(super) async fn begin(self, nodes: &RealNodes) -> Option<Drainer> {
        match self {
            Self::KubectlDrain => Some(Drainer::Command(nodes.kubectl(&["drain", "n1"]).spawn())),
            Self::SluiceDrain => Some(Drainer::Command(nodes.kubectl_sluice(&["drain", "n1"]).spawn())),
            Self::Karpenter => {
                let karpenter = Karpenter::adopt(nodes, &nodes.kubeconfig(), &["n1".into()]).await;
                nodes.delete::<Node>("n1").await;
                Some(Drainer::Karpenter(karpenter))
            }
            // A node that loses its last pod is the hard case for a `Local` traffic policy.
            Self::Rollout | Self::ScaleDown => {
                nodes.patch::<Node>("n1", json!({"spec": {"unschedulable": true}})).await;
                None
            }
            Self::AskOnce | Self::DeletePod => None,
        }
    }

    /// Gives a scale-down the pod that will stay. The clients are connected by then, and so to pods that will leave.
    pub(super) async fn prepare(self, app: &mut App, destination: &Destination) {
        if self != Self::ScaleDown {
            return;
        }
        app.scale(app.replicas + 1).await;
        app.is_whole_once("a pod has been added", |pods| pods.iter().any(|pod| is_on(pod, "n2"))).await;
        let added =
            app.pods().await.into_iter().find(|pod| is_on(pod, "n2")).expect("it is there").name_any();
        app.ns.annotate::<Pod>(&added, DELETION_COST, "1").await;
        let mut turn = 0;
        eventually("the route has the added pod", async || {
            turn += 1;
            check!(destination.send(Connections::of(Client::NewConnections), turn).await? == added);
            Ok(())
        })
        .await;
    }

    /// Returns once the application is whole again.
    pub(super) async fn moves(self, app: &mut App, before: &[Pod]) {
        let old: BTreeSet<_> = before.iter().map(Pod::uid).collect();
        let mut replaced = before.len();
        match self {
            Self::KubectlDrain | Self::Karpenter | Self::SluiceDrain => {}
            Self::AskOnce => {
                // The node stays open, so a successor may start on it. The UID keeps the caller off that one.
                let mut accepted = 0;
                for pod in before {
                    let options = json!({"deleteOptions": {"preconditions": {"uid": pod.uid()}}});
                    accepted += usize::from(app.ns.evict_with(&pod.name_any(), "", options).await.is_ok());
                }
                replaced = accepted.max(1);
            }
            Self::Rollout => {
                let restart =
                    json!({"annotations": {"kubectl.kubernetes.io/restartedAt": jiff::Timestamp::now()}});
                app.ns.patch::<Deployment>("web", json!({"spec": {"template": {"metadata": restart}}})).await;
            }
            Self::ScaleDown => {
                app.scale(1).await;
                replaced = 1;
            }
            Self::DeletePod => {
                app.ns.delete::<Pod>(&before[0].name_any()).await;
                replaced = 1;
            }
        }
        let new = |pods: &[Pod]| pods.iter().filter(|pod| !old.contains(&pod.uid())).count();
        app.is_whole_once(&format!("{replaced} pods are new"), |pods| new(pods) == replaced).await;
    }
}

impl Drainer {
    pub(super) async fn succeeds(&self, nodes: &RealNodes) {
        match self {
            Self::Command(command) => assert!(command.exit().await.success(), "{}", command.log()),
            Self::Karpenter(_) => {
                eventually("Karpenter has ended the node", async || {
                    check!(nodes.find::<Node>("n1").await.is_none());
                    Ok(())
                })
                .await;
            }
        }
    }

    pub(super) async fn remove(self, nodes: &RealNodes) {
        if let Self::Karpenter(karpenter) = self {
            karpenter.remove(nodes, "n1").await;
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
