//! Keeps a drain's plan from reaching outside its snapshot.

use std::collections::BTreeMap;

use sluice_names as names;
use sluice_plan::shared::{DrainOptions, is_asked_to_drain, is_terminating};
use sluice_proto::planner::v1::{self, termination_write::Action};

use crate::termination::{
    Forbidden, Guarded,
    guard::{self, Check, OUTSIDE, preconditions, require},
};

/// The annotations that go when a drain ends.
const OURS: [&str; 4] = [names::DRAIN_STATE, names::DRAIN, names::DEADLINE, names::DRAIN_OPTIONS];

pub(super) struct Verdict<'a> {
    pub writes: Vec<Guarded>,
    /// By the name of the node.
    pub asks: BTreeMap<&'a str, Vec<v1::Ask>>,
    pub forbidden: Vec<Forbidden>,
}

pub(super) fn check<'a>(snapshot: &'a v1::PlanDrainsRequest, plan: &v1::DrainPlan) -> Verdict<'a> {
    let known = Known {
        nodes: snapshot
            .nodes
            .iter()
            .filter_map(|node| Some((&*node.name, node.lifecycle.as_deref()?)))
            .collect(),
        pods: snapshot.pods.iter().map(|pod| ((&*pod.namespace, &*pod.name), pod)).collect(),
        claims: snapshot.node_claims.iter().map(|claim| (&*claim.name, claim)).collect(),
        every_drain_has_a_deadline: snapshot
            .policy
            .as_ref()
            .is_some_and(|it| it.termination_grace_period.is_some()),
    };
    let (writes, mut forbidden) =
        guard::each(&plan.writes, |write, target, action| known.write(write, target, action));
    let mut asks = BTreeMap::<_, Vec<_>>::new();
    for (ask, pod) in plan.asks.iter().filter_map(|ask| Some((ask, ask.pod.as_ref()?))) {
        match known.ask(ask, pod) {
            Ok(node) => asks.entry(node).or_default().push(ask.clone()),
            Err(fault) => forbidden.push(guard::overreach(pod, fault)),
        }
    }
    Verdict { writes, asks, forbidden }
}

struct Known<'a> {
    nodes: BTreeMap<&'a str, &'a v1::NodeLifecycle>,
    pods: BTreeMap<(&'a str, &'a str), &'a v1::Pod>,
    claims: BTreeMap<&'a str, &'a v1::NodeClaim>,
    every_drain_has_a_deadline: bool,
}

impl<'a> Known<'a> {
    /// Returns the name of the pod's node.
    fn ask(&self, ask: &v1::Ask, target: &v1::ObjectRef) -> Result<&'a str, &'static str> {
        let pods: &BTreeMap<(&str, &str), &'a v1::Pod> = &self.pods;
        let pod = *pods
            .get(&(&*target.namespace, &*target.name))
            .filter(|it| it.uid == target.uid)
            .ok_or(OUTSIDE)?;
        let node = self.nodes.get(&*pod.node_name).ok_or(OUTSIDE)?;
        require(is_asked_to_drain(node), "asks for a pod on a node that is not draining")?;
        // A deleted Node may have had its deadline from a NodeClaim that is gone by now.
        let may_have_deadline = self.every_drain_has_a_deadline
            || node.annotations.contains_key(names::DEADLINE)
            || node.deletion_time.is_some();
        require(ask.deadline.is_none() || may_have_deadline, "names a deadline that nobody set")?;
        let options = DrainOptions::of(node).unwrap_or_default();
        require(
            !ask.disable_eviction || options.disable_eviction,
            "passes budgets by, which nobody asked for",
        )?;
        require(
            ask.grace_seconds == options.grace_seconds.map(Into::into) || ask.grace_seconds.is_none(),
            "names a grace that nobody set",
        )?;
        Ok(&pod.node_name)
    }

    fn write(&self, write: &v1::TerminationWrite, target: &v1::ObjectRef, action: &Action) -> Check {
        let node = self.nodes.get(&*write.node_name).ok_or(OUTSIDE)?;
        if target.kind == "Node" && target.name == write.node_name {
            preconditions(write, &node.uid, &node.resource_version)?;
            return check_node(node, action);
        }
        let is_its_claim =
            |it: &&&v1::NodeClaim| target.kind == "NodeClaim" && it.provider_id == node.provider_id;
        let claim = self.claims.get(&*target.name).filter(is_its_claim).ok_or(OUTSIDE)?;
        preconditions(write, &claim.uid, &claim.resource_version)?;
        match action {
            Action::ClaimConditions(all) => {
                let theirs = |it: &&v1::Condition| !names::CONDITIONS.contains(&&*it.r#type);
                let kept = all.items.iter().filter(theirs).eq(claim.conditions.iter().filter(theirs));
                require(kept, "changes someone else's conditions")
            }
            _ => require(is_terminating(node), "deletes the claim of a Node that stays"),
        }
    }
}

fn check_node(node: &v1::NodeLifecycle, action: &Action) -> Check {
    match action {
        Action::Patch(patch) => check_node_patch(node, patch),
        Action::NodeConditions(change) => {
            let mut types = change.set.iter().map(|condition| &condition.r#type).chain(&change.remove);
            require(
                types.all(|r#type| names::CONDITIONS.contains(&&**r#type)),
                "changes someone else's conditions",
            )
        }
        Action::TerminateInstance(call) => require(
            is_terminating(node) && call.provider_id == node.provider_id,
            "ends an instance that should stay",
        ),
        _ => Err("is not a write to a Node"),
    }
}

fn check_node_patch(node: &v1::NodeLifecycle, patch: &v1::Patch) -> Check {
    let mut labels = patch.set_labels.keys().chain(&patch.remove_labels);
    require(labels.all(|key| key == names::EXCLUDE_FROM_LOAD_BALANCERS), "changes someone else's label")?;
    require(
        patch.set_annotations.keys().all(|key| key == names::DRAIN_STATE)
            && patch.remove_annotations.iter().all(|key| OURS.contains(&&**key)),
        "changes someone else's annotation",
    )?;
    require(patch.owners.is_none(), "changes a Node's owners")?;
    require(
        patch.unschedulable != Some(true) || is_asked_to_drain(node),
        "cordons a node that is not draining",
    )?;

    let other_finalizer = |it: &&String| *it != names::FINALIZER;
    let finalizers = patch.finalizers.as_ref().map_or(&node.finalizers, |list| &list.items);
    let kept = finalizers.iter().filter(other_finalizer).eq(node.finalizers.iter().filter(other_finalizer));
    require(kept, "changes someone else's finalizer")?;

    let other_taint = |it: &&v1::Taint| it.key != names::DRAINING_TAINT || it.effect != "NoSchedule";
    let taints = patch.taints.as_ref().map_or(&node.taints, |list| &list.items);
    require(
        taints.iter().filter(other_taint).eq(node.taints.iter().filter(other_taint)),
        "changes someone else's taint",
    )
}
