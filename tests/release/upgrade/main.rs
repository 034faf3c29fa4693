//! This build finishes or undoes what a released commit's programs began. `make test-upgrade` runs it.

mod chart;

use std::path::{Path, PathBuf};

use k8s_openapi::api::{
    core::v1::{ConfigMap, Pod, Service},
    discovery::v1::EndpointSlice,
};
use kube::ResourceExt;
use serde_json::json;
use sluice_names::{HELD_UNREADY, WITHDRAW_DELAY, WITHDRAWN};
use sluice_tests::{
    Cluster, Launch, ServerLaunch, Sluice, check, deployment, eventually,
    field::{Field, is_untouched, serves},
    object, planner, service, stateful_set,
};

/// The folders that `scripts/released.sh` makes. Only the second release has admission.
const FORMAT_1: &str = "format-1";
const FORMAT_2: &str = "format-2";
/// What a released pod has in its `sluice.dev/drain-state`.
const RELEASED: &str = "templateHash";

fn tree(release: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../.cache/released").join(release)
}

async fn start(release: &str, actuator: ServerLaunch) -> Sluice {
    let programs = tree(release).join("bin");
    let planner = planner().from_folder(&programs).start().await;
    Sluice { actuator: actuator.from_folder(&programs).planner(&planner).start().await, planner }
}

/// A workload with a pod on the node `old` that is about to leave.
struct Case<'c> {
    field: Field<'c>,
    /// The pods that it began with.
    pods: Vec<String>,
}

impl<'c> Case<'c> {
    /// A single replica, whose replacement does not turn ready by itself.
    async fn awaiting_a_replacement(cluster: &'c Cluster, name: &str) -> Self {
        let field = Field::on(cluster, name).await;
        let pods = field.run(deployment(field.pod("web"), 1), 1).await;
        field.kubelet.start_pods_ready(false);
        Self { field, pods }
    }

    /// Two replicas, whose withdrawal lasts until [`Self::end_the_delay`].
    async fn awaiting_the_delay(cluster: &'c Cluster, name: &str) -> Self {
        let field = Field::on(cluster, name).await;
        field.annotate::<Service>("web", WITHDRAW_DELAY, "2m").await;
        let pods = field.run(stateful_set(field.pod("web"), 2), 2).await;
        Self { field, pods }
    }

    /// Has Sluice publish the slices, so that a pod is withdrawn without admission.
    async fn published(self) -> Self {
        let patch = json!({"metadata": {"annotations": {"sluice.dev/selector": "app=web"}}, "spec": {"selector": null}});
        self.field.patch::<Service>("web", patch).await;
        for slice in
            self.field.list::<EndpointSlice>("endpointslice.kubernetes.io/managed-by!=sluice.dev").await
        {
            self.field.delete::<EndpointSlice>(&slice.name_any()).await;
        }
        self
    }

    async fn has_a_pod_with(&self, mark: &str) {
        eventually(&format!("a pod in {} has {mark}", self.field.name()), async || {
            check!(json!(self.field.pods().await).to_string().contains(mark));
            Ok(())
        })
        .await;
    }

    async fn drain_until(self, mark: &str) -> Self {
        self.field.drain().await;
        self.has_a_pod_with(mark).await;
        self
    }

    /// Another caller asks once for the first pod, and is told 429.
    async fn evict_until(self, mark: &str, cordon: bool) -> Self {
        self.field.set_cordon(&self.field.old, cordon).await;
        self.is_whole().await;
        let answer = self.field.evict(&self.pods[0]).await;
        assert!(answer.as_ref().is_err_and(|it| it.is_sluices()), "{}: {answer:?}", self.field.name());
        self.has_a_pod_with(mark).await;
        self
    }

    async fn end_the_delay(&self) {
        self.field.annotate::<Service>("web", WITHDRAW_DELAY, "1s").await;
    }

    async fn ready_the_replacement(&self) {
        let replacement = eventually("the replacement runs", async || {
            let is_new =
                |pod: &Pod| pod.name_any() != self.pods[0] && pod.status.iter().any(|it| it.pod_ip.is_some());
            self.field.pods().await.into_iter().find(is_new).ok_or(anyhow::anyhow!("there is none"))
        });
        self.field.set_ready(&replacement.await.name_any(), true).await;
    }

    async fn is_retried_until_it_goes(&self) {
        eventually("the caller's own eviction is accepted", async || {
            let answer = self.field.evict(&self.pods[0]).await;
            check!(answer.is_ok(), "{answer:?}");
            Ok(())
        })
        .await;
        assert!(self.field.removals().is_empty(), "only its caller evicts the pod");
        self.is_whole().await;
    }

    /// Waits until the workload has its number of pods, all in service and with nothing of Sluice's on them.
    async fn is_whole(&self) -> Vec<String> {
        eventually(&format!("{} is whole", self.field.name()), async || {
            let pods = self.field.pods().await;
            let is_plain = |pod: &Pod| serves(pod) && is_untouched(&json!(pod));
            check!(pods.len() == self.pods.len() && pods.iter().all(is_plain), "{}", json!(pods));
            check!(self.field.endpoints().await == pods.len());
            Ok(pods.iter().map(Pod::name_any).collect())
        })
        .await
    }

    async fn is_undone(&self) {
        assert_eq!(self.is_whole().await, self.pods);
        assert!(self.field.removals().is_empty());
    }
}

async fn drains_are_finished_or_undone(release: &str) {
    let cluster = Cluster::start().await;
    let (_controllers, old) = (cluster.workload_controllers(), start(release, cluster.actuator()).await);
    let released = async |name| {
        Case::awaiting_a_replacement(&cluster, name).await.published().await.drain_until(RELEASED).await
    };
    let withdrawn = async |name| {
        Case::awaiting_the_delay(&cluster, name).await.published().await.drain_until(WITHDRAWN).await
    };
    let idle = Case::awaiting_the_delay(&cluster, "idle").await.published().await;
    let (replacing, waiting) = tokio::join!(released("replacing"), withdrawn("waiting"));
    let cancelled: [_; 2] = tokio::join!(released("given-back"), withdrawn("put-back")).into();
    idle.is_whole().await;
    assert!(old.actuator.terminate().await.success());

    let versions = async || {
        Vec::from_iter(idle.field.list::<EndpointSlice>("").await.iter().map(|it| it.resource_version()))
    };
    let before = versions().await;
    for case in &cancelled {
        case.field.cancel().await;
    }
    let _new = cluster.sluice(&[]).await;
    for case in &cancelled {
        case.field.reopened().await;
        case.is_undone().await;
    }
    assert!(replacing.field.removals().is_empty(), "the released pod must wait for its replacement");
    waiting.end_the_delay().await;
    replacing.ready_the_replacement().await;
    for case in [&replacing, &waiting] {
        case.field.drained().await;
        case.is_whole().await;
        case.field.cancel().await;
        case.field.reopened().await;
    }
    assert_eq!(versions().await, before, "an upgrade rewrites no slice");
}

#[tokio::test]
async fn the_first_releases_drains_are_finished_or_undone() {
    drains_are_finished_or_undone(FORMAT_1).await;
}

#[tokio::test]
async fn the_second_releases_drains_are_finished_or_undone() {
    drains_are_finished_or_undone(FORMAT_2).await;
}

#[tokio::test]
async fn the_second_releases_held_and_released_pods_leave_only_if_somebody_still_asks() {
    let cluster = Cluster::start().await;
    let (_controllers, old) =
        (cluster.workload_controllers(), start(FORMAT_2, cluster.actuator().admission()).await);
    cluster.webhooks_answer().await;
    let held = async |name, cordon| {
        Case::awaiting_the_delay(&cluster, name).await.evict_until(HELD_UNREADY, cordon).await
    };
    let released = async |name, cordon| {
        Case::awaiting_a_replacement(&cluster, name).await.evict_until(RELEASED, cordon).await
    };
    let own = async { Case::awaiting_the_delay(&cluster, "own").await.drain_until(HELD_UNREADY).await };
    let (own, open_held, open_released, silent_held, silent_released, retried_held, retried_released) = tokio::join!(
        own,
        held("open-held", false),
        released("open-released", false),
        held("silent-held", true),
        released("silent-released", true),
        held("retried-held", true),
        released("retried-released", true),
    );
    // A clean stop could put the held pods back first.
    drop(old);

    let _new = cluster.sluice_with_admission(&[sluice_tests::OLDER_PODS]).await;
    let refusal = retried_released.field.evict(&retried_released.pods[0]).await;
    assert!(refusal.is_err_and(|it| it.is_sluices()), "the released pod must wait for its replacement");
    own.end_the_delay().await;
    retried_held.end_the_delay().await;
    retried_released.ready_the_replacement().await;
    tokio::join!(retried_held.is_retried_until_it_goes(), retried_released.is_retried_until_it_goes());
    own.field.drained().await;
    own.is_whole().await;
    // A caller on an open node was told 429, and so believes that its pod stays.
    for case in [open_held, open_released, silent_held, silent_released] {
        case.is_undone().await;
    }
}

/// `scripts/released.sh` has built their released source against today's crates and Go module.
#[tokio::test]
async fn the_released_examples_run_unchanged() {
    for release in [FORMAT_1, FORMAT_2] {
        examples_run(&tree(release)).await;
    }
}

async fn examples_run(tree: &Path) {
    let (cluster, planner) = (Cluster::start().await, planner().start().await);
    let example = |name: &str| Launch::new(tree.join("examples").join(name));
    let mut python =
        tokio::process::Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../proto/python/run.sh"));
    python.arg(tree.join("proto/python/example.py")).arg(planner.address().to_string());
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
