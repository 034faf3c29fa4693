//! Keeps a namespace's plan from touching a pod that nobody asked for, and from giving a pod any label or owner
//! that it did not have.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use sluice_names as names;
use sluice_objects::requests::pods_of;
use sluice_plan::shared::{Marks, Release, Requests, is_marked, undoes_all};
use sluice_proto::planner::v1::{self, Turn, termination_write::Action};

use super::holds::starts_hold;
use crate::termination::guard::{Check, OUTSIDE, preconditions, require};

pub(super) struct Guard<'a> {
    snapshot: &'a v1::PlanDeparturesRequest,
    policy: v1::TerminationPolicy,
    pods: BTreeMap<&'a str, &'a v1::Pod>,
    asks: BTreeMap<&'a str, &'a v1::Ask>,
    workloads: BTreeMap<&'a str, &'a v1::Workload>,
    /// The UIDs of the ReplicaSets that a marked pod belongs to or was released from.
    homes: BTreeSet<String>,
    /// The UIDs of the pods that an earlier write of the plan holds.
    newly_held: BTreeSet<String>,
}

impl<'a> Guard<'a> {
    pub(super) fn new(snapshot: &'a v1::PlanDeparturesRequest) -> Self {
        Self {
            snapshot,
            policy: snapshot.policy.clone().unwrap_or_default(),
            pods: snapshot.pods.iter().map(|pod| (&*pod.name, pod)).collect(),
            asks: snapshot.asks.iter().filter_map(|ask| Some((&*ask.pod.as_ref()?.uid, ask))).collect(),
            workloads: snapshot.workloads.iter().map(|workload| (&*workload.uid, workload)).collect(),
            homes: snapshot.pods.iter().filter(|pod| is_marked(pod)).filter_map(home).collect(),
            newly_held: BTreeSet::new(),
        }
    }

    /// Takes note of a write that has passed, for those that follow it.
    pub(super) fn passed(&mut self, write: &v1::TerminationWrite) {
        self.newly_held.extend(starts_hold(write).map(|pod| pod.uid.clone()));
    }

    /// The snapshot does not show what the earlier writes do, and only these two can be judged without that.
    pub(super) fn check_follow_up(
        &self,
        write: &v1::TerminationWrite,
        target: &v1::ObjectRef,
        action: &Action,
    ) -> Check {
        require(
            matches!(action, Action::Reserve(_) | Action::SetUnready(_)),
            "may not follow another write",
        )?;
        self.check(write, target, action)
    }

    pub(super) fn pod(&self, pod: &v1::ObjectRef) -> Option<&'a v1::Pod> {
        self.pods.get(&*pod.name).copied().filter(|it| it.namespace == pod.namespace && it.uid == pod.uid)
    }

    fn sets_of(&self, uid: &str) -> Vec<&'a v1::Workload> {
        let is_its = |set: &&v1::Workload| set.controller.as_ref().is_some_and(|it| it.uid == uid);
        self.snapshot.workloads.iter().filter(is_its).collect()
    }

    pub(super) fn ask(&self, pod: &v1::ObjectRef) -> Option<&'a v1::Ask> {
        self.asks.get(&*pod.uid).copied()
    }

    pub(super) fn check(
        &self,
        write: &v1::TerminationWrite,
        target: &v1::ObjectRef,
        action: &Action,
    ) -> Check {
        if let Action::Reserve(reservation) = action {
            return self.check_reservation(write, target, reservation);
        }
        let pod = self.pod(target).filter(|_| target.kind == "Pod").ok_or(OUTSIDE)?;
        let lifecycle = pod.lifecycle.as_deref().ok_or(OUTSIDE)?;
        preconditions(write, &pod.uid, &lifecycle.resource_version)?;
        let (ask, mut marks) = (self.ask(target), marks(pod));
        let has_home =
            marks.vet(pod, |uid| self.workloads.get(uid).copied(), |uid| self.sets_of(uid)).is_some();
        let requests = Requests::of(pod)
            .filter(|_| self.policy.admission || undoes_all(&self.policy))
            .unwrap_or_default();
        // A released pod that cannot go back must leave, even after its drain is cancelled.
        let may_evict = ask.is_some_and(|ask| ask.turn() == Turn::Now)
            || requests.promised.is_some()
            || marks.release.as_ref().is_some_and(|it| !it.left_to_caller || !has_home);
        let may_leave = may_evict || !requests.requesters.is_empty() || marks.release.is_some();
        let may_withdraw = may_leave
            || pod.annotations.contains_key(names::MEASURE)
            || ask.is_some_and(|ask| ask.turn() == Turn::Withdraw || ask.deadline.is_some());
        match action {
            Action::Patch(patch) => {
                let withdraws = patch.set_annotations.contains_key(names::WITHDRAWN)
                    && !pod.annotations.contains_key(names::WITHDRAWN);
                let may_mark = is_marked(pod) || self.makes_spare(pod, patch);
                require(may_withdraw || (may_mark && !withdraws), NOT_ASKED)?;
                let puts_back =
                    patch.owners.is_some() || patch.set_labels.keys().any(|it| it != names::HELD_UNREADY);
                require(
                    !puts_back || marks.release.is_none() || has_home,
                    "puts back what no release removed",
                )?;
                self.check_patch(pod, &marks, patch, may_leave)
            }
            Action::Evict(eviction) => {
                require(
                    may_evict || (may_leave && eviction.dry_run),
                    "evicts a pod that nobody asked Sluice to evict",
                )?;
                require(eviction.grace_seconds.or(lifecycle.grace_seconds) != Some(0), "has grace 0")
            }
            Action::Delete(deletion) => {
                let is_asked = |ask: &v1::Ask| {
                    ask.deadline.is_some() || (ask.disable_eviction && ask.turn() == Turn::Now)
                };
                require(ask.is_some_and(is_asked), "deletes a pod that has no deadline")?;
                require(deletion.grace_seconds.is_some(), "names no grace")
            }
            Action::SetUnready(_) => {
                require(may_withdraw, NOT_ASKED)?;
                let is_held =
                    pod.labels.contains_key(names::HELD_UNREADY) || self.newly_held.contains(&pod.uid);
                require(self.policy.admission && is_held, "makes a pod unready that is not held")
            }
            _ => Err("is not a write to a pod"),
        }
    }

    /// Whether the patch only has the pod deleted first, and a sibling may be going back to their ReplicaSet.
    fn makes_spare(&self, pod: &v1::Pod, patch: &v1::Patch) -> bool {
        let is_home = |set: &v1::OwnerRef| set.controller() && self.homes.contains(&set.uid);
        patch.set_annotations.keys().eq([names::DELETION_COST, names::DRAIN_STATE])
            && patch.set_annotations[names::DELETION_COST] == names::LOWEST_COST
            && patch.set_labels.is_empty()
            && owners(pod).iter().any(is_home)
    }

    fn check_reservation(
        &self,
        write: &v1::TerminationWrite,
        target: &v1::ObjectRef,
        reservation: &v1::Reservation,
    ) -> Check {
        let is_target = |it: &&v1::Budget| it.name == target.name && it.namespace == target.namespace;
        let budget = self.snapshot.budgets.iter().find(is_target).ok_or(OUTSIDE)?;
        preconditions(write, &budget.uid, &budget.resource_version)?;
        for pod in pods_of(write) {
            let is_leaving = self.pod(pod).ok_or(OUTSIDE)?.annotations.contains_key(names::DRAIN_STATE);
            require(is_leaving || self.newly_held.contains(&pod.uid), NOT_ASKED)?;
        }
        require(
            (0..=budget.disruptions_allowed).contains(&reservation.disruptions_allowed),
            "gives a budget more room",
        )
    }

    fn check_patch(&self, pod: &v1::Pod, before: &Marks, patch: &v1::Patch, may_leave: bool) -> Check {
        let may_add = |(key, value): (&String, &String)| {
            names::ADDED_ANNOTATIONS.contains(&(key, value))
                && (!pod.annotations.contains_key(key) || before.added.contains(key))
        };
        let is_mark = |key: &String| names::POD_MARKS.contains(&&**key);
        require(
            patch.set_annotations.iter().all(|it| is_mark(it.0) || may_add(it))
                && patch
                    .remove_annotations
                    .iter()
                    .all(|key| is_mark(key) || key == names::MEASURE || before.added.contains(key)),
            "changes someone else's annotation",
        )?;
        require(patch.finalizers.is_none(), "changes a pod's finalizers")?;
        require(patch.taints.is_none() && patch.unschedulable.is_none(), "changes a pod's spec")?;

        // The marks say what a later patch may put back, so they must be true too.
        let mut patched =
            v1::Pod { uid: pod.uid.clone(), annotations: pod.annotations.clone(), ..Default::default() };
        patched.annotations.retain(|key, _| !patch.remove_annotations.contains(key));
        patched.annotations.extend(patch.set_annotations.clone());
        let after = marks(&patched);
        let [known, recorded] = [pod, &patched].map(|it| Requests::of(it).unwrap_or_default());
        require(
            recorded.requesters.iter().all(|it| known.requesters.contains(it))
                && recorded.promised.is_none_or(|it| Some(it) == known.promised)
                && recorded.could_promise <= known.could_promise,
            "makes up a request",
        )?;
        let released = after.release.as_ref().filter(|_| after.release != before.release);
        require(
            released.is_none_or(|it| may_leave && self.is_true(it, pod)),
            "records a release that is not the pod's",
        )?;
        let may_remove = may_leave && self.policy.withdraw_by_label;
        let is_true = |(key, value): (&String, &String)| {
            before.removed_labels.get(key) == Some(value)
                || (may_remove && pod.labels.get(key) == Some(value))
        };
        require(after.removed_labels.iter().all(is_true), "records a label that it may not remove")?;

        let returned = before.release.as_ref().filter(|_| after.release.is_none());
        let may_go = |key: &String| {
            key == names::HELD_UNREADY
                || after.removed_labels.contains_key(key)
                || released.is_some_and(|it| it.key() == key)
        };
        require(patch.remove_labels.iter().all(may_go), "removes a label without recording it")?;
        let may_come = |(key, value): (&String, &String)| {
            let was_removed = before.removed_labels.get(key) == Some(value)
                || returned.is_some_and(|it| it.key() == key && it.template_hash == *value);
            (was_removed && !pod.labels.contains_key(key))
                || (key == names::HELD_UNREADY && self.policy.admission)
        };
        require(patch.set_labels.iter().all(may_come), "sets a label that no departure removed")?;

        let controller = released.map(|it| &it.deployment).or(returned.and_then(Release::replica_set));
        patch.owners.as_ref().map_or(Ok(()), |list| check_owners(pod, &list.items, controller))
    }

    /// Whether a release records the pod's own label and owners, and names the controller above its ReplicaSet.
    fn is_true(&self, release: &Release, pod: &v1::Pod) -> bool {
        let set = release.replica_set().and_then(|set| self.workloads.get(&*set.uid));
        let identity = |it: &v1::OwnerRef| (it.kind.clone(), it.name.clone(), it.uid.clone());
        names::is_template_hash(release.key())
            && pod.labels.get(release.key()) == Some(&release.template_hash)
            && owners(pod) == release.owners
            && set.and_then(|set| set.controller.as_ref()).map(identity)
                == Some(identity(&release.deployment))
    }
}

const NOT_ASKED: &str = "is for a pod that nobody asked to leave";

fn check_owners(pod: &v1::Pod, wanted: &[v1::OwnerRef], controller: Option<&v1::OwnerRef>) -> Check {
    let controller = controller.ok_or("changes owners without a release")?;
    let others = owners(pod).iter().filter(|it| !it.controller() && it.uid != controller.uid);
    require(
        wanted.iter().eq([controller].into_iter().chain(others)),
        "sets an owner that the pod did not have",
    )
}

fn home(pod: &v1::Pod) -> Option<String> {
    let recorded = marks(pod).release.map(|it| it.owners);
    Some(recorded.as_deref().unwrap_or(owners(pod)).iter().find(|it| it.controller())?.uid.clone())
}

fn owners(pod: &v1::Pod) -> &[v1::OwnerRef] {
    pod.lifecycle.as_deref().map_or(&[], |lifecycle| &lifecycle.owners)
}

/// The guard looks at no time in the marks, so any clock will do.
fn marks(pod: &v1::Pod) -> Marks {
    Marks::read(pod, Timestamp::UNIX_EPOCH)
}
