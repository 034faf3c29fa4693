//! Plays kubelet, and scheduler if asked, for nodes that are only API objects.

use std::collections::{BTreeMap, BTreeSet};
use std::net::Ipv4Addr;
use std::pin::pin;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use futures::StreamExt;
use k8s_openapi::api::core::v1::{Node, Pod};
use kube::api::{DeleteParams, Patch, PatchParams, PostParams, Preconditions};
use kube::runtime::{WatchStreamExt, reflector, watcher};
use kube::{Api, ResourceExt};
use serde_json::json;

use crate::Scope;
use crate::background::{self, Task};
use crate::objects::{ready_condition, running_status};

/// How often every pod is looked at again, for changed settings and failed calls.
const SWEEP: Duration = Duration::from_millis(250);
/// How often it tries to make a held pod Ready. Each try costs a webhook call, and a real kubelet waits 10 s.
const RESYNC: Duration = Duration::from_secs(2);

/// Until dropped, makes pending pods Running and Ready and removes terminating ones.
///
/// Like a real one, it makes a pod Ready again that Sluice has made unready. It gives a pod a second to show a status of the test's own, unless a controller made the pod.
pub struct FakeKubelet {
    settings: Arc<Mutex<Settings>>,
    _task: Task,
}

#[derive(Clone, Default)]
struct Settings {
    schedule_on: Vec<String>,
    stopped: BTreeSet<String>,
    start_unready: bool,
    hold_deletions: bool,
    start_delay: jiff::SignedDuration,
}

impl Scope {
    /// Plays kubelet for the pods in this scope.
    pub fn kubelet(&self) -> FakeKubelet {
        let settings = Arc::<Mutex<Settings>>::default();
        FakeKubelet { _task: background::spawn(run(self.clone(), settings.clone())), settings }
    }

    /// Plays scheduler for one pod.
    pub async fn bind(&self, pod: &Pod, node: &str) -> kube::Result<()> {
        let binding = json!({
            "apiVersion": "v1",
            "kind": "Binding",
            "metadata": {"name": pod.name_any(), "uid": pod.uid()},
            "target": {"kind": "Node", "name": node},
        });
        let api = self.within(&pod.namespace().unwrap_or_default()).api::<Pod>();
        let (name, params) = (pod.name_any(), PostParams::default());
        api.create_subresource::<_, serde_json::Value>("binding", &name, &params, &binding).await.map(drop)
    }
}

impl FakeKubelet {
    /// Binds pods without a node to the first of `nodes` that exists and is neither cordoned nor tainted.
    pub fn schedule_on(&self, nodes: &[&str]) -> &Self {
        self.set(|settings| settings.schedule_on = nodes.iter().map(ToString::to_string).collect())
    }

    /// Whether pods that start from now on become Ready. They do at first.
    pub fn start_pods_ready(&self, ready: bool) -> &Self {
        self.set(|settings| settings.start_unready = !ready)
    }

    /// How long after its creation a pod starts, give or take a second. At first it starts at once.
    pub fn start_pods_after(&self, seconds: i64) -> &Self {
        self.set(|settings| settings.start_delay = jiff::SignedDuration::from_secs(seconds))
    }

    /// Whether terminating pods are removed. They are at first.
    pub fn finish_deletions(&self, finish: bool) -> &Self {
        self.set(|settings| settings.hold_deletions = !finish)
    }

    /// Does nothing more for one node's pods.
    pub fn stop(&self, node: &str) -> &Self {
        self.set(|settings| settings.stopped.extend([node.to_owned()]))
    }

    pub fn resume(&self, node: &str) -> &Self {
        self.set(|settings| settings.stopped.retain(|stopped| stopped != node))
    }

    fn set(&self, change: impl FnOnce(&mut Settings)) -> &Self {
        change(&mut self.settings.lock().expect("settings"));
        self
    }
}

async fn run(scope: Scope, settings: Arc<Mutex<Settings>>) {
    let (pods, writer) = reflector::store();
    let changes = watcher(scope.api::<Pod>(), watcher::Config::default()).default_backoff().reflect(writer);
    let mut changes = pin!(changes.ready_chunks(1000));
    // Versions that the server has moved past. Trying them in every round would keep the watch from catching up.
    let mut outdated = BTreeSet::new();
    let mut resynced = BTreeMap::new();
    loop {
        let _ = tokio::time::timeout(SWEEP, changes.next()).await;
        let known = std::mem::take(&mut outdated);
        resynced.retain(|_, at: &mut Instant| at.elapsed() < RESYNC);
        for pod in pods.state() {
            if was_made_unready(&pod) && pod.metadata.deletion_timestamp.is_none() {
                if resynced.contains_key(&pod.resource_version()) {
                    continue;
                }
                resynced.insert(pod.resource_version(), Instant::now());
            }
            let (settings, version) = (settings.lock().expect("settings").clone(), pod.resource_version());
            // Every call is guarded, and one that fails otherwise is tried again in the next round.
            let is_outdated =
                |error| matches!(error, kube::Error::Api(status) if matches!(status.code, 404 | 409));
            if known.contains(&version) || tend(&scope, &pod, &settings).await.is_err_and(is_outdated) {
                outdated.insert(version);
            }
        }
    }
}

async fn tend(scope: &Scope, pod: &Pod, settings: &Settings) -> kube::Result<()> {
    let api = Api::<Pod>::namespaced(scope.client(), &pod.namespace().unwrap_or_default());
    let name = pod.name_any();
    let Some(node) = pod.spec.as_ref().and_then(|spec| spec.node_name.as_ref()) else {
        return schedule(scope, pod, &settings.schedule_on).await;
    };
    if settings.stopped.contains(node) {
        return Ok(());
    }
    if let Some(grace) = pod.metadata.deletion_grace_period_seconds {
        if grace > 0 && !settings.hold_deletions {
            let same_pod = Preconditions { uid: pod.uid(), resource_version: None };
            api.delete(&name, &DeleteParams::default().grace_period(0).preconditions(same_pod)).await?;
        }
    } else if awaits_start(pod, settings) {
        let status = running_status(&[&next_ip()], !settings.start_unready);
        let patch = json!({"metadata": {"resourceVersion": pod.resource_version()}, "status": status});
        api.patch_status(&name, &PatchParams::default(), &Patch::Merge(patch)).await?;
    } else if was_made_unready(pod) {
        let containers = json!({"type": "ContainersReady", "status": "True"});
        // Like a real one, it leaves the conditions that others have added.
        let status = json!({"conditions": ([ready_condition(true), containers].map(without_reason))});
        let patch = json!({"metadata": {"uid": pod.uid()}, "status": status});
        api.patch_status(&name, &PatchParams::default(), &Patch::Strategic(patch)).await?;
    }
    Ok(())
}

fn without_reason(mut condition: serde_json::Value) -> serde_json::Value {
    (condition["reason"], condition["message"]) = Default::default();
    condition
}

fn was_made_unready(pod: &Pod) -> bool {
    let mut conditions = pod.status.iter().flat_map(|status| status.conditions.iter().flatten());
    conditions.any(|it| it.type_ == "Ready" && it.reason.as_deref() == Some("Withdrawn"))
}

fn awaits_start(pod: &Pod, settings: &Settings) -> bool {
    let pending = pod.status.as_ref().and_then(|status| status.phase.as_deref()) == Some("Pending");
    let age = pod
        .creation_timestamp()
        .map(|created| jiff::Timestamp::now().duration_since(created.0))
        .unwrap_or_default();
    pending && age >= settings.start_delay && (age.as_secs() >= 1 || pod.metadata.generate_name.is_some())
}

async fn schedule(scope: &Scope, pod: &Pod, candidates: &[String]) -> kube::Result<()> {
    for name in candidates {
        let Some(node) = Api::<Node>::all(scope.client()).get_opt(name).await? else { continue };
        let spec = node.spec.unwrap_or_default();
        if spec.unschedulable != Some(true) && spec.taints.unwrap_or_default().is_empty() {
            return scope.bind(pod, name).await;
        }
    }
    Ok(())
}

/// A made-up address from the range reserved for benchmarks. Nothing may dial it.
fn next_ip() -> String {
    static NEXT: AtomicU32 = AtomicU32::new(Ipv4Addr::new(198, 18, 0, 1).to_bits());
    Ipv4Addr::from_bits(NEXT.fetch_add(1, Ordering::Relaxed)).to_string()
}
