//! Starts a pod's replacement first, by releasing the pod from its ReplicaSet.
//!
//! The ReplicaSet sees a pod missing and starts another, while the old one keeps serving. The Deployment
//! becomes its controller, so budgets still count it and it is collected with the Deployment.

use foldhash::HashMap;
use jiff::Timestamp;
use sluice_proto::planner::v1;

use super::{
    clock,
    marks::{Release, TEMPLATE_HASH},
    pod::Pod,
    snapshot::Snapshot,
    volumes,
};

/// Why a pod cannot be released.
pub(super) enum Obstacle {
    /// The Deployment's surge is in use by other released pods.
    SurgeInUse,
    /// A replacement could not be created. It is tried again at this time.
    Failed(Timestamp),
    Lasting(&'static str),
}

impl Obstacle {
    pub(super) fn describe(&self) -> &'static str {
        match self {
            Self::SurgeInUse => "its Deployment's maxSurge is in use",
            Self::Failed(_) => "its ReplicaSet could not create one (see its ReplicaFailure Events)",
            Self::Lasting(why) => why,
        }
    }
}

/// How things stand for a released pod.
#[derive(Clone, Copy, Default)]
pub(super) struct Standing {
    /// Its Deployment is gone or wants no pods.
    pub unwanted: bool,
    /// Someone has given it another controller, or none.
    pub disowned: bool,
    /// Its Deployment has enough other pods in service.
    pub replaced: bool,
    /// Its Deployment has moved on to another template.
    pub outdated: bool,
    /// On getting it back, its ReplicaSet would delete a ready pod, unwithdrawn.
    pub has_no_way_back: bool,
    pub replacement_failed: bool,
}

/// The pods of each workload, less what this plan takes.
pub(super) struct Replicas<'s, 'a> {
    snapshot: &'s Snapshot<'a>,
    counts: HashMap<&'a str, Count>,
}

#[derive(Clone, Copy, Default)]
struct Count {
    live: i64,
    /// Ready and in service, released pods aside.
    ready: i64,
    /// Ready but out of service, released pods aside. Their ReplicaSet still counts them.
    withdrawn: i64,
    released: i64,
    /// Released pods whose standing has been told.
    told: i64,
    newest_ready: Option<Timestamp>,
}

impl<'s, 'a> Replicas<'s, 'a> {
    pub(super) fn new(snapshot: &'s Snapshot<'a>) -> Self {
        let mut counts = HashMap::<_, Count>::default();
        for pod in snapshot.pods.iter().filter(|pod| pod.is_live()) {
            let Some(workload) = snapshot.workload_of(pod) else { continue };
            let count = counts.entry(workload.uid.as_str()).or_default();
            count.live += 1;
            if pod.is_released() {
                count.released += 1;
            } else if pod.is_ready() && pod.is_withdrawn() {
                count.withdrawn += 1;
            } else if pod.is_ready() {
                count.ready += 1;
                count.newest_ready = count.newest_ready.max(pod.creation_time());
            }
        }
        Self { snapshot, counts }
    }

    fn count(&self, pod: &Pod<'a>) -> Option<(&'a v1::Workload, Count)> {
        let workload = self.snapshot.workload_of(pod)?;
        Some((workload, *self.counts.get(workload.uid.as_str())?))
    }

    pub(super) fn owner_wants_more(&self, pod: &Pod<'a>) -> bool {
        self.count(pod).is_some_and(|(workload, count)| !workload.deleting && replicas(workload) > count.live)
    }

    /// When the youngest ready pod of the pod's workload was created.
    pub(super) fn last_progress(&self, pod: &Pod<'a>) -> Option<Timestamp> {
        self.count(pod)?.1.newest_ready
    }

    /// Call once for each released pod: one ready replacement stands in for only one.
    ///
    /// This counts pods, since a ReplicaSet's status still includes a pod just after its release.
    pub(super) fn standing(&mut self, pod: &Pod<'a>, release: &Release) -> Standing {
        let workloads = &self.snapshot.workloads;
        if pod.controller().is_none_or(|owner| owner.uid != release.deployment.uid) {
            return Standing { disowned: true, ..Standing::default() };
        }
        let Some((deployment, count)) = self.count(pod).filter(|(it, _)| !it.deleting && replicas(it) > 0)
        else {
            return Standing { unwanted: true, ..Standing::default() };
        };
        let surplus = count.ready + count.released - count.told - replicas(deployment);
        self.counts.entry(&deployment.uid).or_default().told += 1;
        let set = release.replica_set().and_then(|owner| workloads.get(owner.uid.as_str()));
        Standing {
            replaced: surplus > 0,
            outdated: set.is_none_or(|set| set.revision != deployment.revision),
            has_no_way_back: surplus + count.withdrawn > 0
                || set.is_none_or(|set| set.deleting || replicas(set) == 0),
            replacement_failed: set.is_some_and(|set| set.replica_failure.is_some())
                || deployment.replica_failure.is_some(),
            ..Standing::default()
        }
    }

    /// The release of a pod, if it is safe.
    pub(super) fn release(&self, pod: &Pod<'a>) -> Result<Release, Obstacle> {
        use Obstacle::Lasting;
        let snapshot = self.snapshot;
        let set = pod.controller().and_then(|owner| snapshot.workloads.get(owner.uid.as_str()));
        let (Some(set), Some((deployment, count)), Some(hash)) = (
            set.filter(|set| set.kind == "ReplicaSet"),
            self.count(pod).filter(|(workload, _)| workload.kind == "Deployment"),
            pod.message.labels.get(TEMPLATE_HASH),
        ) else {
            return Err(Lasting("it does not belong to a Deployment"));
        };
        let selected_by_hash = snapshot.selectors.guard_label(pod, TEMPLATE_HASH)
            || pod.services.iter().any(|&service| snapshot.services[service].selector.reads(TEMPLATE_HASH));
        let retry = (pod.marks.release_failed)
            .map(|time| clock::after(time, snapshot.policy.replacement_timeout))
            .filter(|&time| snapshot.now < time);
        let obstacle = match () {
            () if pod.replace_first() == Some(false) => Lasting("it has sluice.dev/replace-first: \"false\""),
            () if [set, &deployment].iter().any(|it| it.deleting || replicas(it) == 0) => {
                Lasting("its owner is removing it")
            }
            () if max_surge(deployment) == 0 => Lasting("its Deployment's strategy allows no surge"),
            () if volumes::has_single_writer(snapshot, pod) => Lasting("it has a single-writer volume"),
            () if selected_by_hash => {
                Lasting("a Service, budget or NetworkPolicy selects on pod-template-hash")
            }
            () if set.replica_failure.is_some() || deployment.replica_failure.is_some() => {
                Lasting("its ReplicaSet cannot create pods (see its ReplicaFailure condition)")
            }
            () => match retry {
                Some(time) => Obstacle::Failed(time),
                None if count.released >= max_surge(deployment) => Obstacle::SurgeInUse,
                None => return Ok(describe(pod, hash, deployment)),
            },
        };
        Err(obstacle)
    }

    /// Counts a release that this plan makes.
    pub(super) fn take_surge(&mut self, pod: &Pod<'a>) {
        if let Some(deployment) = self.snapshot.workload_of(pod) {
            let count = self.counts.entry(&deployment.uid).or_default();
            count.released += 1;
            count.ready -= 1;
        }
    }
}

fn describe(pod: &Pod, hash: &str, deployment: &v1::Workload) -> Release {
    Release {
        pod_uid: pod.message.uid.clone(),
        template_hash: hash.into(),
        owners: pod.lifecycle.owners.clone(),
        deployment: v1::OwnerRef {
            api_version: "apps/v1".into(),
            kind: "Deployment".into(),
            name: deployment.name.clone(),
            uid: deployment.uid.clone(),
            controller: Some(true),
            // Setting this takes a right to the Deployment's finalizers on some clusters.
            block_owner_deletion: None,
        },
    }
}

fn replicas(workload: &v1::Workload) -> i64 {
    workload.replicas.unwrap_or(1).max(0).into()
}

/// A percentage rounds up, as it does in a rollout.
fn max_surge(deployment: &v1::Workload) -> i64 {
    if !matches!(deployment.strategy.as_str(), "" | "RollingUpdate") {
        return 0;
    }
    let text = if deployment.max_surge.is_empty() { "25%" } else { &deployment.max_surge };
    let number = |text: &str| text.parse::<u32>().map_or(0, i64::from);
    match text.strip_suffix('%') {
        Some(percent) => (number(percent) * replicas(deployment) + 99) / 100,
        None => number(text),
    }
}
