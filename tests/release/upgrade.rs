//! A rolling upgrade from the released commit's own programs. `make test-upgrade` runs it.

use std::path::{Path, PathBuf};

use k8s_openapi::api::{
    core::v1::{ConfigMap, Pod, Service},
    discovery::v1::EndpointSlice,
};
use kube::ResourceExt;
use serde_json::json;
use sluice_tests::{
    Cluster, Launch, ServerLaunch, check, deployment, eventually,
    field::{Field, is_untouched},
    object, planner, service, stateful_set,
};

fn released(launch: ServerLaunch) -> ServerLaunch {
    launch.from_folder(&released_tree().join("target/debug"))
}

fn released_tree() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../.cache/released")
}

/// Its Services' slices are Sluice's.
async fn field<'c>(cluster: &'c Cluster, prefix: &str) -> Field<'c> {
    let field = Field::on(cluster, prefix).await;
    field.delete::<Service>("web").await;
    field
        .create(service("own").sluice_selector("app=web").annotation("sluice.dev/withdraw-delay", "1s"))
        .await;
    field
}

async fn is_marked(field: &Field<'_>, text: &str) {
    eventually(&format!("a pod has {text}"), async || {
        check!(json!(field.pods().await).to_string().contains(text));
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn the_new_actuator_finishes_the_old_ones_drains_and_rewrites_no_slice() {
    let cluster = Cluster::start().await;
    let (_controllers, old_planner) = (cluster.workload_controllers(), released(planner()).start().await);
    let old = released(cluster.actuator()).planner(&old_planner).start().await;
    let (replacing, withdrawn, idle) = (
        field(&cluster, "replacing").await,
        field(&cluster, "withdrawn").await,
        field(&cluster, "idle").await,
    );
    let first = replacing.run(deployment(replacing.pod("web"), 1), 1).await;
    replacing.kubelet.start_pods_ready(false);
    withdrawn.run(stateful_set(withdrawn.pod("web"), 2), 2).await;
    withdrawn.annotate::<Service>("own", "sluice.dev/withdraw-delay", "1h").await;
    idle.run(deployment(idle.pod("web"), 3), 3).await;
    replacing.drain().await;
    withdrawn.drain().await;
    is_marked(&replacing, "templateHash").await;
    is_marked(&withdrawn, "sluice.dev/withdrawn").await;
    assert!(old.terminate().await.success());

    let versions =
        async || Vec::from_iter(idle.list::<EndpointSlice>("").await.iter().map(|it| it.resource_version()));
    let (before, new_planner) = (versions().await, planner().start().await);
    let _new = cluster.actuator().planner(&new_planner).start().await;
    withdrawn.annotate::<Service>("own", "sluice.dev/withdraw-delay", "1s").await;
    withdrawn.drained().await;
    assert!(replacing.removals().is_empty(), "the released pod must wait for its replacement");
    let replacement = replacing.pods().await.iter().map(Pod::name_any).find(|name| *name != first[0]);
    replacing.set_ready(&replacement.expect("the ReplicaSet has made one"), true).await;
    replacing.drained().await;
    for field in [&replacing, &withdrawn] {
        assert!(field.pods().await.iter().all(|pod| is_untouched(&json!(pod))));
        field.cancel().await;
        field.reopened().await;
    }
    assert_eq!(versions().await, before);
}

/// `scripts/released.sh` has built their released source against today's crates and Go module.
#[tokio::test]
async fn the_released_examples_run_unchanged() {
    let (cluster, planner) = (Cluster::start().await, planner().start().await);
    let example = |name: &str| Launch::new(released_tree().join("examples").join(name));
    let mut python =
        tokio::process::Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../proto/python/run.sh"));
    python.arg(released_tree().join("proto/python/example.py")).arg(planner.address().to_string());
    for output in [
        example("plan_in_process").stdout().await,
        example("plan_over_grpc").arg(planner.url()).stdout().await,
        String::from_utf8_lossy(&python.output().await.expect("run Python").stdout).into(),
    ] {
        assert!(output.starts_with("SLICE_OPERATION_CREATE"), "{output}");
    }

    let controller = example("controller").flag("planner", planner.address().to_string());
    let (_controller, ns) =
        (controller.env("KUBECONFIG", cluster.kubeconfig()).spawn(), cluster.namespace("go").await);
    ns.create(service("db")).await;
    let machines = object::<ConfigMap>("db").label("example.com/machines", "");
    ns.create(machines.with(json!({"data": {"a": "192.0.2.1"}}))).await;
    eventually("the machine is published", async || {
        check!(json!(ns.list::<EndpointSlice>("").await).to_string().contains("192.0.2.1"));
        Ok(())
    })
    .await;
}
