//! Act four: a deleted node is emptied in order before it goes.

use anyhow::Context;
use k8s_openapi::api::core::v1::{Node, PersistentVolumeClaim, Pod};
use k8s_openapi::api::storage::v1::VolumeAttachment;
use kube::ResourceExt;
use serde_json::json;
use sluice_tests::{Cluster, Scope, check, daemon_set, eventually, object, pod};

use crate::{screen, stage::Stage};

/// Each pod, and the reason that the node's Drained condition gives while it leaves.
const ORDER: [(&str, &str); 4] = [
    ("worker", "DrainingWorkloads"),
    ("log-agent", "DrainingDaemons"),
    ("dns", "DrainingCriticalWorkloads"),
    ("network-agent", "DrainingCriticalDaemons"),
];

pub(crate) async fn stage_by_stage(Stage { cluster, ns, kubelet }: &Stage) {
    screen::title("4. A node is terminated, stage by stage");
    screen::say("n3 runs a workload, a daemon, a critical workload and a critical daemon with a volume.");
    let daemons = ns.create(daemon_set(pod("agents"))).await;
    attach_volume(cluster, ns, "cache").await;
    let pods = [
        pod("worker"),
        pod("log-agent").owned_by(&daemons),
        pod("dns").critical(),
        pod("network-agent").critical().owned_by(&daemons).claim("cache"),
    ];
    for (index, pod) in pods.into_iter().enumerate() {
        ns.create(pod.on("n3").ready_at(&format!("192.0.2.3{index}"))).await;
    }
    // Each pod stays terminating until its stage has been shown.
    kubelet.stop("n3");
    eventually("Sluice manages the node", async || {
        check!(!cluster.get::<Node>("n3").await.finalizers().is_empty());
        Ok(())
    })
    .await;
    screen::kubectl(cluster, "delete node n3 --wait=false").await;
    screen::say("Sluice's finalizer holds the Node. Each group starts when the one before it is gone.\n");

    for (name, reason) in ORDER {
        let condition = condition(cluster, "Drained", reason).await;
        eventually(&format!("{name} is evicted"), async || {
            ns.get::<Pod>(name).await.metadata.deletion_timestamp.context("it runs")
        })
        .await;
        screen::show(&format!("{condition:<50} evicted {name}")).await;
        ns.delete_now::<Pod>(name).await;
    }

    let condition = condition(cluster, "VolumesDetached", "AwaitingVolumeDetachment").await;
    screen::show(&format!("{condition:<50} waiting for the volume `cache`")).await;
    cluster.delete::<VolumeAttachment>("cache").await;
    eventually("the node is gone", async || {
        let node = cluster.find::<Node>("n3").await;
        check!(node.is_none(), "it has the finalizers {:?}", node.as_ref().map(Node::finalizers));
        Ok(())
    })
    .await;
    screen::say("The volume detaches, Sluice removes its finalizer, and the Node goes.");
    screen::kubectl(cluster, "get nodes --output=name").await;
}

async fn attach_volume(cluster: &Cluster, ns: &Scope, name: &str) {
    let size = json!({"requests": {"storage": "1Gi"}});
    let claim = json!({"accessModes": ["ReadWriteOnce"], "resources": size, "volumeName": name});
    ns.create(object::<PersistentVolumeClaim>(name).spec(claim)).await;
    let attachment = json!({"attacher": "demo", "nodeName": "n3", "source": {"persistentVolumeName": name}});
    cluster.create(object::<VolumeAttachment>(name).spec(attachment)).await;
}

/// Waits until one of `n3`'s conditions has this reason, and describes it.
async fn condition(cluster: &Cluster, kind: &str, reason: &str) -> String {
    eventually(&format!("{kind} has the reason {reason}"), async || {
        let conditions = cluster.get::<Node>("n3").await.status.and_then(|status| status.conditions);
        let condition =
            conditions.into_iter().flatten().find(|it| it.type_ == kind).context("it is not set")?;
        check!(condition.reason.as_deref() == Some(reason), "it is {condition:?}");
        Ok(format!("{kind}={}  {reason}", condition.status))
    })
    .await
}
