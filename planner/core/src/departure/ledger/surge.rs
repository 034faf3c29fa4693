//! Starts a pod's replacement first, by releasing the pod from its ReplicaSet.
//!
//! The ReplicaSet sees a pod missing and starts another, while the old one keeps serving. The ReplicaSet's
//! own controller, usually a Deployment, becomes the pod's, so budgets still count it and it is collected with that.

use foldhash::HashMap;
use jiff::{SignedDuration, Timestamp};
use sluice_proto::planner::v1;

use super::{spread, trouble::is_in_trouble};
use crate::{
    departure::facts::{
        marks::Release,
        pod::{Pod, lost_readiness_time, replace_first},
        snapshot::Snapshot,
        workloads::{replicas, wants_no_pods},
    },
    view::clock,
};

/// For so long after a pod's creation, the watches may not show the owner that wanted it.
const OWNERS_LAG: SignedDuration = SignedDuration::from_mins(1);
/// A condition's time is cut to whole seconds.
const ROUNDING: SignedDuration = SignedDuration::from_secs(1);

/// Why a pod cannot be released.
pub(crate) enum Obstacle {
    /// The Deployment's surge is in use by other released pods.
    SurgeInUse,
    /// A replacement could not be created. It is tried again at this time.
    Failed(Timestamp),
    /// The pod is new, and its owners are missing or want no pods. Until this time, that may be a late watch.
    OwnerUnseen(Timestamp),
    Lasting(&'static str),
}

impl Obstacle {
    /// Whether the release is only put off.
    pub(crate) fn passes(&self) -> bool {
        matches!(self, Self::SurgeInUse | Self::OwnerUnseen(_))
    }

    pub(crate) fn describe(&self) -> &'static str {
        match self {
            Self::SurgeInUse => "its Deployment's maxSurge is in use",
            Self::Failed(_) => "its ReplicaSet could not create one (see its ReplicaFailure Events)",
            Self::OwnerUnseen(_) => "its ReplicaSet or Deployment is not known to want it",
            Self::Lasting(why) => why,
        }
    }
}

/// How things stand with a pod's replacement.
#[derive(Clone, Copy, Default)]
pub(crate) struct Replacement {
    pub state: State,
    /// The pod is released, and its Deployment has moved on to another template.
    pub outdated: bool,
    /// If the pod went back, its ReplicaSet might delete one that has served and is unready now, this one included.
    /// Until this time, proxies may not have heard of that.
    pub served_until: Option<Timestamp>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum State {
    /// The pod is not released.
    #[default]
    None,
    /// Someone has given the released pod another controller, or none.
    Disowned,
    /// Its Deployment is gone or wants no pods.
    Unwanted,
    Starting,
    /// The ReplicaSet cannot create it.
    Failed,
    /// It is not ready, and the ReplicaSet is full all the same: it counts a withdrawn pod, or has yet to follow its
    /// Deployment. If the released pod went back now, the ReplicaSet would delete a pod that serves.
    Crowded,
    /// It is not ready, and the pod's own ReplicaSet is gone or wants no pods, as after a rollout.
    Retired,
    /// It is ready, and has not been for long enough.
    Warming,
    /// The Deployment has enough other pods in service.
    Ready,
}

impl Replacement {
    pub(crate) fn is_ready(self) -> bool {
        self.state == State::Ready
    }

    /// Whether the pod can go back with no other pod that has served being deleted, and without being deleted itself.
    pub(crate) fn goes_back_freely(self) -> bool {
        !self.takes_its_place() && self.served_until.is_none()
    }

    /// Whether a pod that serves would be deleted if this one went back.
    pub(crate) fn takes_its_place(self) -> bool {
        matches!(self.state, State::Crowded | State::Retired | State::Warming | State::Ready)
    }
}

/// The pods of each workload, less what this plan takes.
pub(crate) struct Surge<'a> {
    snapshot: &'a Snapshot<'a>,
    counts: HashMap<&'a str, Count>,
    /// A ReplicaSet goes by its own size, which in a rollout or just after a scale is not its Deployment's.
    sets: HashMap<&'a str, SetCount>,
}

#[derive(Clone, Copy, Default)]
struct SetCount {
    live: i64,
    ready: i64,
    /// The pods that were released from it, less those that [`Surge::replacement`] has been asked about.
    released: i64,
    served_until: Option<Timestamp>,
}

impl SetCount {
    fn add(&mut self, snapshot: &Snapshot, pod: &Pod) {
        if pod.is_released() {
            self.released += 1;
            return;
        }
        self.live += 1;
        self.ready += i64::from(pod.is_ready());
        self.served_until = self.served_until.max(served_until(snapshot, pod));
    }
}

/// Until when proxies may not have heard that the pod has turned unready.
fn served_until(snapshot: &Snapshot, pod: &Pod) -> Option<Timestamp> {
    let lost =
        lost_readiness_time(pod.message).filter(|&it| pod.is_member() && clock::has_come(it, snapshot.now));
    lost.map(|it| clock::after(it, snapshot.longest_delay(pod) + ROUNDING))
}

#[derive(Clone, Copy, Default)]
struct Count {
    live: i64,
    /// Ready and in service, released pods aside.
    ready: i64,
    /// Those of them that are not available yet.
    warming: i64,
    /// Ready but out of service, released pods aside. Their ReplicaSet still counts them.
    withdrawn: i64,
    released: i64,
    /// On a node and staying there, yet not about to serve. Waiting for them is in vain.
    stuck: i64,
    /// Released pods that [`Surge::replacement`] has been asked about.
    told: i64,
    newest_ready: Option<Timestamp>,
}

impl<'a> Surge<'a> {
    pub(crate) fn new(snapshot: &'a Snapshot<'a>) -> Self {
        let (mut counts, mut sets) = (HashMap::<_, Count>::default(), HashMap::<_, SetCount>::default());
        for pod in snapshot.pods.iter().filter(|pod| pod.is_live()) {
            if let Some(set) = snapshot.replica_set_of(pod) {
                sets.entry(set.uid.as_str()).or_default().add(snapshot, pod);
            }
            let Some(workload) = snapshot.workload_of(pod) else { continue };
            let count = counts.entry(workload.uid.as_str()).or_default();
            count.live += 1;
            count.stuck += i64::from(is_stuck(snapshot, pod));
            if pod.is_released() || pod.is_being_released() {
                count.released += 1;
            } else if pod.is_ready() && (pod.is_out_of_service() || pod.is_committed() || !pod.message.ready)
            {
                count.withdrawn += 1;
            } else if pod.is_ready() {
                count.ready += 1;
                count.warming += i64::from(pod.warming_until.is_some());
                count.newest_ready = count.newest_ready.max(pod.creation_time());
            }
        }
        Self { snapshot, counts, sets }
    }

    fn count(&self, pod: &Pod<'a>) -> Option<(&'a v1::Workload, Count)> {
        let workload = self.snapshot.workload_of(pod)?;
        Some((workload, *self.counts.get(workload.uid.as_str())?))
    }

    pub(crate) fn owner_wants_more(&self, pod: &Pod<'a>) -> bool {
        self.count(pod).is_some_and(|(workload, count)| !workload.deleting && replicas(workload) > count.live)
    }

    /// How many of the workload's other pods will serve, once those that are leaving have their successors.
    pub(crate) fn others_to_expect(&self, pod: &Pod<'a>) -> i64 {
        self.count(pod).map_or(0, |(workload, count)| replicas(workload) - 1 - count.stuck)
    }

    pub(crate) fn has_stuck_pod(&self, pod: &Pod<'a>) -> bool {
        self.count(pod).is_some_and(|(_, count)| count.stuck > 0)
    }

    /// Whether the pod's owners have yet to delete a pod, now that this one is theirs again.
    pub(crate) fn has_too_many(&self, pod: &Pod<'a>) -> bool {
        // In a rollout, one ReplicaSet can have too many while its Deployment has not.
        let is_over = |set: &v1::Workload| {
            wants_no_pods(set) || self.sets.get(set.uid.as_str()).is_some_and(|it| it.live > replicas(set))
        };
        // Another leader may have given the pod back to a ReplicaSet that this one's watch has yet to show.
        self.snapshot.replica_set_of(pod).is_none_or(is_over)
            || self.count(pod).is_some_and(|(workload, count)| {
                workload.deleting || count.live - count.released > replicas(workload)
            })
    }

    /// When the youngest ready pod of the pod's workload was created.
    pub(crate) fn last_progress(&self, pod: &Pod<'a>) -> Option<Timestamp> {
        self.count(pod)?.1.newest_ready
    }

    /// Call once for each pod: one ready replacement stands in for only one released pod.
    ///
    /// This counts pods, since a ReplicaSet's status still includes a pod just after its release.
    pub(crate) fn replacement(&mut self, pod: &Pod<'a>) -> Replacement {
        let only = |state| Replacement { state, ..Replacement::default() };
        let Some(release) = pod.marks.release.as_ref().filter(|_| pod.is_live()) else {
            return only(State::None);
        };
        if pod.controller().is_none_or(|owner| owner.uid != release.deployment.uid) {
            return only(State::Disowned);
        }
        let Some((deployment, count)) = self.count(pod).filter(|(it, _)| !it.deleting) else {
            return only(State::Unwanted);
        };
        if wants_no_pods(deployment) {
            return only(if pod.home.is_none_or(wants_no_pods) { State::Unwanted } else { State::Crowded });
        }
        let surplus = count.ready + count.released - count.told - replicas(deployment);
        self.counts.entry(&deployment.uid).or_default().told += 1;
        let set = pod.home;
        let own = set.and_then(|it| self.sets.get_mut(it.uid.as_str())).map(|own| {
            own.released -= 1;
            *own
        });
        let own = own.unwrap_or_default();
        let is_full = |pods: i64| set.is_some_and(|it| pods + own.released >= replicas(it));
        let state = match set {
            _ if surplus > count.warming => State::Ready,
            _ if surplus > 0 => State::Warming,
            None => State::Retired,
            Some(set) if wants_no_pods(set) => State::Retired,
            _ if surplus + count.withdrawn > 0 || is_full(own.ready) => State::Crowded,
            Some(set) if set.replica_failure.is_some() || deployment.replica_failure.is_some() => {
                State::Failed
            }
            Some(_) => State::Starting,
        };
        let outdated = set.is_none_or(|set| set.revision != deployment.revision);
        // The pod's own time counts before its replacement is seen, since that may exist already.
        let served_until =
            own.served_until.filter(|_| is_full(own.live)).max(served_until(self.snapshot, pod));
        Replacement { state, outdated, served_until }
    }

    /// The release of a pod, if it is safe.
    pub(crate) fn release(&self, pod: &Pod<'a>) -> Result<Release, Obstacle> {
        use Obstacle::Lasting;
        let snapshot = self.snapshot;
        if let Some(until) = owner_unseen_until(snapshot, pod) {
            return Err(Obstacle::OwnerUnseen(until));
        }
        let (Some(set), Some((deployment, count))) = (snapshot.replica_set_of(pod), self.count(pod)) else {
            return Err(Lasting("it does not belong to a ReplicaSet"));
        };
        let lacks_deployment =
            |it: &Release| it.deployment.kind == "Deployment" && it.deployment.uid != deployment.uid;
        let release = Release::of(pod.message, set)
            .filter(|it| !lacks_deployment(it) && pod.message.labels.contains_key(it.key()))
            .ok_or(Lasting("its ReplicaSet has no Deployment or the like above it"))?;
        let key = release.key();
        let selected_by_hash =
            pod.pinned.contains(key) || snapshot.services_of(pod).any(|service| service.selector.reads(key));
        // Such a budget adds up the replicas of each pod's controller, and sees through no owner but a Deployment.
        let is_miscounted = deployment.kind != "Deployment"
            && pod.budgets.iter().any(|&it| !snapshot.budgets[it].has_fixed_minimum);
        // Where each replacement may land is worked out for one at a time.
        let most_released = if spread::counts_released(pod, key) { 1 } else { max_surge(deployment) };
        let retry = (pod.marks.release_failed)
            .map(|time| clock::after(time, snapshot.policy.patience()))
            .filter(|&time| snapshot.now < time);
        let others_released = count.released - i64::from(pod.is_being_released());
        let single_writer = snapshot.has_single_writer(pod);
        let obstacle = match lasting_obstacle(pod.message, deployment, single_writer, selected_by_hash) {
            _ if [set, deployment].into_iter().any(wants_no_pods) => Lasting("its owner is removing it"),
            Some(why) => Lasting(why),
            None if pod.do_not_disrupt(snapshot.policy, snapshot.now).is_some() => {
                Lasting("it has a do-not-disrupt annotation")
            }
            None if is_miscounted => {
                Lasting("its budget would count it twice. Give the budget a fixed minAvailable")
            }
            None if set.replica_failure.is_some() || deployment.replica_failure.is_some() => {
                Lasting("its ReplicaSet cannot create pods (see its ReplicaFailure condition)")
            }
            None => match retry {
                Some(time) => Obstacle::Failed(time),
                None if others_released >= most_released => Obstacle::SurgeInUse,
                None if !spread::survives_release(snapshot, pod, key) => Lasting(
                    "that could break its topology spread. Add pod-template-hash to the constraint's matchLabelKeys",
                ),
                None => return Ok(release),
            },
        };
        Err(obstacle)
    }

    /// Counts a release that this plan makes.
    pub(crate) fn take(&mut self, pod: &Pod<'a>) {
        if let Some(deployment) = self.snapshot.workload_of(pod).filter(|_| !pod.is_being_released()) {
            let count = self.counts.entry(&deployment.uid).or_default();
            count.released += 1;
            let was_counted = pod.message.ready && !pod.is_out_of_service() && !pod.is_committed();
            count.ready -= i64::from(was_counted);
            count.warming -= i64::from(was_counted && pod.warming_until.is_some());
        }
    }
}

fn owner_unseen_until(snapshot: &Snapshot, pod: &Pod) -> Option<Timestamp> {
    let set = pod.controller().filter(|it| it.kind == "ReplicaSet")?;
    let above =
        snapshot.workload(set).and_then(|it| it.controller.as_ref()).filter(|it| it.kind == "Deployment");
    let is_unseen = above.into_iter().chain([set]).any(|it| snapshot.workload(it).is_none_or(wants_no_pods));
    let created = pod.creation_time().filter(|&it| is_unseen && clock::has_come(it, snapshot.now))?;
    Some(clock::after(created, OWNERS_LAG)).filter(|&until| snapshot.now < until)
}

/// What keeps a Deployment's pod from being released for as long as the workload is declared as it is.
fn lasting_obstacle(
    pod: &v1::Pod,
    deployment: &v1::Workload,
    has_single_writer: bool,
    is_selected_by_hash: bool,
) -> Option<&'static str> {
    Some(match () {
        () if replace_first(pod) == Some(false) => "it has sluice.dev/replace-first: \"false\"",
        () if max_surge(deployment) == 0 => "its Deployment's strategy allows no surge",
        () if has_single_writer => "it has a single-writer volume",
        () if is_selected_by_hash => "a Service, budget or NetworkPolicy selects on pod-template-hash",
        () => return None,
    })
}

/// A pod that no node takes does not count, since a replacement would find none either.
fn is_stuck(snapshot: &Snapshot, pod: &Pod) -> bool {
    match pod.is_ready() {
        true => pod.is_member() && !pod.is_endpoint(),
        false => {
            !pod.message.node_name.is_empty() && !pod.is_out_of_service() && is_in_trouble(snapshot, pod)
        }
    }
}

/// How many pods a Deployment may have too many. A percentage rounds up, as it does in a rollout.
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
