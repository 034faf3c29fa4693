//! A node's way from the trigger to the end.

use k8s_openapi::api::core::v1::{Node, PersistentVolumeClaim, Pod};
use k8s_openapi::api::storage::v1::VolumeAttachment;
use kube::ResourceExt;
use serde_json::json;
use sluice_tests::{Cluster, Launch, binary, check, daemon_set, eventually, node, object, pod, service};

use crate::termination::scene::{FINALIZER, Scene, conditions};

/// Attaches the claim `data` to the node.
async fn attach_volume(scene: &Scene<'_>) {
    let name = &scene.node;
    let claim = json!({"volumeName": name, "accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    scene.create(object::<PersistentVolumeClaim>("data").spec(claim)).await;
    let attachment =
        json!({"attacher": "csi.test", "nodeName": name, "source": {"persistentVolumeName": name}});
    scene.cluster.create(object::<VolumeAttachment>(name).spec(attachment)).await;
}

#[tokio::test]
async fn a_deleted_node_loses_its_pods_group_by_group_and_then_its_volumes() {
    let scene = Scene::new("groups").await;
    let daemons = scene.create(daemon_set(pod("agent"))).await;
    attach_volume(&scene).await;
    let pods = [
        (scene.pod("workload").grace(600).claim("data"), "Workloads"),
        (scene.pod("daemon").grace(600).owned_by(&daemons), "Daemons"),
        (scene.pod("critical").grace(600).critical(), "CriticalWorkloads"),
        (scene.pod("critical-daemon").grace(600).critical().owned_by(&daemons), "CriticalDaemons"),
    ];
    let mut created = Vec::new();
    for (pod, group) in pods {
        created.push((scene.create(pod).await, group));
    }
    scene.create(scene.pod("tolerant").owned_by(&daemons).tolerates_everything()).await;
    scene.terminate().await;

    for (turn, (pod, group)) in created.iter().enumerate() {
        let name = pod.name_any();
        scene.reaches(&format!("Drained=False/Draining{group}")).await;
        if name == "daemon" {
            scene.events("AwaitingVolumeDetachment").await;
            assert!(!scene.is_terminating("daemon").await, "a daemon must outlive the volume");
            scene.cluster.delete::<VolumeAttachment>(&scene.node).await;
        }
        let eviction = scene.evictions(&name, 201, 1).await.remove(0);
        assert_eq!(eviction.body["deleteOptions"]["preconditions"], json!({"uid": pod.uid()}));
        for (later, _) in &created[turn + 1..] {
            assert!(!scene.is_terminating(&later.name_any()).await);
        }
        assert_eq!(
            scene.node().await["spec"]["taints"],
            json!([{"key": "sluice.dev/draining", "effect": "NoSchedule"}])
        );
        scene.delete_now::<Pod>(&name).await;
    }
    assert_eq!(
        scene.conditions_written().await[5..],
        ["Drained=True/Drained", "DrainInProgress=False/Drained", "VolumesDetached=True/VolumesDetached"]
    );
    assert!(!scene.is_terminating("tolerant").await);
}

#[tokio::test]
async fn a_managed_node_gets_the_finalizer_and_when_empty_is_never_undrained() {
    let scene = Scene::new("empty").await;
    let unguarded = json!({"metadata": {"finalizers": null, "labels": {"managed": ""}}});
    scene.cluster.patch::<Node>(&scene.node, unguarded).await;
    eventually("the Node has the finalizer", async || {
        check!(scene.node().await["metadata"]["finalizers"] == json!([FINALIZER]));
        Ok(())
    })
    .await;
    scene.terminate().await;
    assert_eq!(
        scene.conditions_written().await,
        ["Drained=True/Drained", "DrainInProgress=False/Drained", "VolumesDetached=True/VolumesDetached"]
    );
}

#[tokio::test]
async fn a_stuck_pod_is_named_and_left_as_it_is_while_its_node_goes() {
    let scene = Scene::new("stuck").await;
    scene.create(scene.pod("stuck").grace(0).finalizer("example.com/never")).await;
    scene.terminate().await;
    scene.node_goes().await;
    assert!(scene.events("StuckPod").await[0].contains("example.com/never"));
    let pod = scene.get::<Pod>("stuck").await.metadata;
    assert_eq!(
        (pod.deletion_grace_period_seconds, pod.finalizers),
        (Some(1), Some(vec!["example.com/never".into()]))
    );
}

#[tokio::test]
async fn a_passed_deadline_lets_the_node_go_but_does_not_call_its_volumes_detached() {
    let scene = Scene::new("passed").await;
    attach_volume(&scene).await;
    scene.create(scene.pod("held").annotation("sluice.dev/do-not-disrupt", "true")).await;
    scene.terminate().await;
    assert!(scene.events("DoNotDisrupt").await[0].contains("/held has sluice.dev/do-not-disrupt"));
    scene.cluster.annotate::<Node>(&scene.node, "sluice.dev/deadline", "2020-01-01T00:00:00Z").await;
    let written = scene.conditions_written().await;
    assert_eq!(written.last().unwrap(), "VolumesDetached=False/TerminationGracePeriodElapsed");
    assert_eq!(scene.get::<Pod>("held").await.metadata.deletion_grace_period_seconds, Some(1));
}

#[tokio::test]
async fn a_week_of_grace_is_cut_to_end_at_the_deadline() {
    let scene = Scene::new("cut").await;
    scene.create(scene.pod("slow").grace(7 * 86_400)).await;
    scene.drain().await;
    scene.is_told_to_stop("slow").await;
    let deadline = jiff::Timestamp::now() + jiff::SignedDuration::from_hours(1);
    scene.cluster.annotate::<Node>(&scene.node, "sluice.dev/deadline", &*deadline.to_string()).await;
    eventually("its grace ends at the deadline", async || {
        let end = scene.get::<Pod>("slow").await.metadata.deletion_timestamp.unwrap().0;
        check!(end.as_second() == deadline.as_second(), "it ends at {end}");
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn cancelling_leaves_the_node_as_it_was() {
    let scene = Scene::new("cancel").await;
    let taint =
        json!({"key": "theirs", "value": "x", "effect": "NoExecute", "timeAdded": "2020-01-01T00:00:00Z"});
    scene.cluster.patch::<Node>(&scene.node, json!({"spec": {"taints": [taint]}})).await;
    scene.create(scene.pod("held").annotation("sluice.dev/do-not-disrupt", "true")).await;
    let before = scene.node().await;
    scene.drain().await;
    scene.reaches("Drained=False/DrainingWorkloads").await;
    scene.cancel().await;
    scene.events("DrainCancelled").await;
    let after = scene.node().await;
    for part in ["/spec", "/status", "/metadata/labels", "/metadata/annotations", "/metadata/finalizers"] {
        assert_eq!(after.pointer(part), before.pointer(part), "{part}");
    }
}

#[tokio::test]
async fn a_conflict_on_a_node_loses_nobodys_write_and_the_node_is_counted_once() {
    let cluster = Cluster::start().await;
    let proxy = cluster.proxy();
    let planner = sluice_tests::planner().start().await;
    let actuator = cluster.actuator().planner(&planner).kubeconfig(proxy.kubeconfig()).start().await;
    let scene = Scene::on(&cluster, "conflict").await;
    let daemons = scene.create(daemon_set(pod("agent"))).await;
    scene.create(scene.pod("daemon").grace(600).owned_by(&daemons)).await;
    assert!(cluster.calls().iter().all(|call| call.resource != "replicasets"), "nothing is draining yet");

    for (resource, key) in [("nodes", "first"), ("nodes/status", "second")] {
        let mut hold = proxy.hold(move |request| request.writes(resource));
        scene.drain().await;
        let write = hold.next().await;
        let mut taints = scene.node().await["spec"]["taints"].as_array().cloned().unwrap_or_default();
        taints.push(json!({"key": key, "effect": "NoSchedule"}));
        cluster.patch::<Node>(&scene.node, json!({"spec": {"taints": taints}})).await;
        assert_eq!(write.forward().await, 409);
    }
    scene.reaches("Drained=True/Drained").await;
    // Sluice takes its own taint off in a write that follows the condition.
    eventually("only the others' taints are left", async || {
        let taints = scene.node().await["spec"]["taints"].clone();
        check!(
            taints == json!(["first", "second"].map(|key| json!({"key": key, "effect": "NoSchedule"}))),
            "{taints}"
        );
        Ok(())
    })
    .await;

    scene.terminate().await;
    scene.reaches("Drained=False/DrainingDaemons").await;
    scene.delete_now::<Pod>("daemon").await;
    scene.node_goes().await;
    let metrics = eventually("the termination is counted", async || {
        let metrics = actuator.metrics().await;
        check!(metrics.sum("sluice_nodes_terminated_total", &[]) == 1.0);
        Ok(metrics)
    })
    .await;
    assert_eq!(metrics.sum("sluice_nodes_drained_total", &[]), 1.0);
    assert!(metrics.sum("sluice_drain_writes_total", &[("result", "conflict")]) >= 2.0);
}

#[tokio::test]
async fn uninstalling_undoes_drains_and_releases_finalizers_without_a_planner() {
    let cluster = Cluster::start().await;
    let sluice = cluster.sluice(&[]).await;
    let (drained, deleted) = (Scene::on(&cluster, "drained").await, Scene::on(&cluster, "deleted").await);
    cluster.create(node("idle").finalizer(FINALIZER).finalizer("example.com/theirs")).await;
    for scene in [&drained, &deleted] {
        scene.create(scene.pod("held").annotation("sluice.dev/do-not-disrupt", "true")).await;
        scene.drain().await;
        scene.reaches("Drained=False/DrainingWorkloads").await;
    }
    deleted.terminate().await;
    drop(sluice);

    let uninstall = Launch::new(binary("sluice-actuator")).env("KUBECONFIG", cluster.sluice_kubeconfig());
    uninstall.arg("--uninstall").stdout().await;
    assert!(cluster.find::<Node>(&deleted.node).await.is_none());
    assert_eq!(cluster.get::<Node>("idle").await.finalizers(), ["example.com/theirs"]);
    let node = drained.node().await;
    assert!(conditions(&node).is_empty());
    for part in ["/spec/taints", "/spec/unschedulable", "/metadata/annotations", "/metadata/finalizers"] {
        assert_eq!(node.pointer(part), None, "{part}");
    }
}

#[tokio::test]
async fn a_pod_that_the_watch_has_not_shown_keeps_its_node_and_the_next_node_queues() {
    let cluster = Cluster::start().await;
    let (proxy, planner) = (cluster.proxy(), sluice_tests::planner().start().await);
    let pod_watches = proxy.hold(|request| request.is_watch() && request.resource == "pods");
    let actuator = cluster.actuator().planner(&planner).kubeconfig(proxy.kubeconfig());
    let actuator = actuator.arg("--max-draining-nodes=1").start().await;
    let (first, second) = (Scene::on(&cluster, "unseen").await, Scene::on(&cluster, "queued").await);
    for scene in [&first, &second] {
        scene.create(scene.pod("db-0").grace(600)).await;
    }

    first.terminate().await;
    actuator.logged("the watches have not shown everything on the node").await;
    assert_eq!(conditions(&first.node().await), [""; 0]);
    drop(pod_watches);
    first.is_told_to_stop("db-0").await;

    second.drain().await;
    second.events("DrainQueued").await;
    assert!(!second.is_terminating("db-0").await);
    first.delete_now::<Pod>("db-0").await;
    first.node_goes().await;
    second.is_told_to_stop("db-0").await;
}

#[tokio::test]
async fn a_floor_does_not_rest_on_a_pod_that_failed_behind_the_watchs_back() {
    let cluster = Cluster::start().await;
    let scene = Scene::on(&cluster, "witness").await;
    cluster.create(sluice_tests::node("elsewhere")).await;
    scene.create(service("web").sluice_selector("app=web")).await;
    scene.create(scene.pod("web-0").label("app", "web")).await;
    scene.create(scene.pod("web-1").label("app", "web").on("elsewhere").ready_at("198.18.255.2")).await;
    let (proxy, planner) = (cluster.proxy(), sluice_tests::planner().start().await);
    let pod_watches = proxy.hold(|request| request.is_watch() && request.resource == "pods");
    let actuator = cluster.actuator().planner(&planner).kubeconfig(proxy.kubeconfig()).start().await;

    scene.set_ready("web-1", false).await;
    scene.drain().await;
    actuator.logged("the watch has not shown that the pod left service").await;
    assert_eq!(scene.get::<Pod>("web-0").await.metadata.annotations, None);
    drop(pod_watches);
    scene.events("EndpointFloor").await;
}
