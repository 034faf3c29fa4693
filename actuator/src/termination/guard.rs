//! Refuses a plan that reaches outside its snapshot. The planner has no rights of its own, and must not
//! be able to borrow the actuator's for anything but a drain that somebody asked for.

use std::collections::{BTreeMap, BTreeSet};

use sluice_names as names;
use sluice_objects::requests::{Request, RequestError, termination_request};
use sluice_proto::planner::v1::{self, termination_write::Action};

/// Why a plan is not applied.
#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error("the write to {target:?} {fault}")]
    Forbidden { target: String, fault: &'static str },
    #[error(transparent)]
    Malformed(#[from] RequestError),
}

type Verdict = Result<(), &'static str>;

pub(super) fn requests<'p>(
    snapshot: &v1::PlanTerminationRequest,
    plan: &'p v1::TerminationPlan,
) -> Result<Vec<(&'p v1::TerminationWrite, Option<Request>)>, Refusal> {
    let known = Known {
        nodes: snapshot
            .nodes
            .iter()
            .filter_map(|node| Some((&*node.name, node.lifecycle.as_deref()?)))
            .collect(),
        pods: snapshot.pods.iter().map(|pod| ((&*pod.namespace, &*pod.name), pod)).collect(),
        claims: snapshot.node_claims.iter().map(|claim| (&*claim.name, claim)).collect(),
    };
    let mut written = BTreeSet::new();
    let check = |write: &'p v1::TerminationWrite| {
        let request = termination_request(write)?;
        let (Some(target), Some(action)) = (&write.target, &write.action) else {
            return Err(RequestError::Lacks("target").into());
        };
        let verdict = require(written.insert(&target.uid), "is not its only one")
            .and_then(|()| known.check(write, target, action));
        let target = format!("{} {}/{}", target.kind, target.namespace, target.name);
        verdict.map(|()| (write, request)).map_err(|fault| Refusal::Forbidden { target, fault })
    };
    plan.writes.iter().map(check).collect()
}

struct Known<'a> {
    nodes: BTreeMap<&'a str, &'a v1::NodeLifecycle>,
    pods: BTreeMap<(&'a str, &'a str), &'a v1::Pod>,
    claims: BTreeMap<&'a str, &'a v1::NodeClaim>,
}

impl Known<'_> {
    fn check(&self, write: &v1::TerminationWrite, target: &v1::ObjectRef, action: &Action) -> Verdict {
        const OUTSIDE: &str = "is outside the snapshot";
        let preconditions = |uid: &str, version: &str| {
            require(
                uid == target.uid && version == write.resource_version,
                "lacks the snapshot's preconditions",
            )
        };
        match target.kind.as_str() {
            "Pod" => {
                let pod = self.pods.get(&(&*target.namespace, &*target.name)).ok_or(OUTSIDE)?;
                let lifecycle = pod.lifecycle.as_deref().ok_or(OUTSIDE)?;
                preconditions(&pod.uid, &lifecycle.resource_version)?;
                let draining = self.nodes.get(&*pod.node_name).is_some_and(|node| is_asked_to_drain(node));
                check_pod(pod, lifecycle, draining, action)
            }
            "Node" => {
                let node = self.nodes.get(&*target.name).ok_or(OUTSIDE)?;
                preconditions(&node.uid, &node.resource_version)?;
                check_node(node, action)
            }
            _ => {
                let claim = self.claims.get(&*target.name).ok_or(OUTSIDE)?;
                preconditions(&claim.uid, &claim.resource_version)?;
                let node =
                    self.nodes.get(&*write.node_name).filter(|node| node.provider_id == claim.provider_id);
                match action {
                    Action::ClaimConditions(all) => {
                        let theirs = |it: &&v1::Condition| !names::CONDITIONS.contains(&&*it.r#type);
                        let kept = all.items.iter().filter(theirs).eq(claim.conditions.iter().filter(theirs));
                        require(kept, "changes someone else's conditions")
                    }
                    _ => require(
                        node.is_some_and(|node| is_terminating(node)),
                        "deletes the claim of a Node that stays",
                    ),
                }
            }
        }
    }
}

fn check_pod(pod: &v1::Pod, lifecycle: &v1::PodLifecycle, draining: bool, action: &Action) -> Verdict {
    // A cancelled drain still has to finish with, or put back, the pods that it marked.
    let marked = names::POD_MARKS.iter().any(|key| pod.annotations.contains_key(*key));
    require(draining || marked, "is for a pod on a node that is not draining")?;
    match action {
        Action::Patch(patch) => {
            let mut annotations = patch.set_annotations.keys().chain(&patch.remove_annotations);
            let was_removed = |key: &String| marked && !pod.labels.contains_key(key);
            require(
                annotations.all(|key| names::POD_MARKS.contains(&&**key)),
                "changes someone else's annotation",
            )?;
            require(patch.set_labels.keys().all(was_removed), "sets a label that no drain removed")?;
            require(patch.finalizers.is_none(), "changes a pod's finalizers")?;
            require(patch.taints.is_none() && patch.unschedulable.is_none(), "changes a pod's spec")
        }
        Action::Evict(eviction) => {
            require(eviction.grace_seconds.or(lifecycle.grace_seconds) != Some(0), "has grace 0")
        }
        Action::Delete(deletion) => {
            require(draining, "deletes a pod on a node that is not draining")?;
            require(deletion.grace_seconds.is_some(), "names no grace")
        }
        _ => Err("is not a write to a pod"),
    }
}

fn check_node(node: &v1::NodeLifecycle, action: &Action) -> Verdict {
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

fn check_node_patch(node: &v1::NodeLifecycle, patch: &v1::Patch) -> Verdict {
    let mut labels = patch.set_labels.keys().chain(&patch.remove_labels);
    require(labels.all(|key| key == names::EXCLUDE_FROM_LOAD_BALANCERS), "changes someone else's label")?;
    require(
        patch.set_annotations.keys().all(|key| key == names::DRAIN_STATE)
            && patch.remove_annotations.iter().all(|key| key == names::DRAIN_STATE || key == names::DRAIN),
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

fn is_terminating(node: &v1::NodeLifecycle) -> bool {
    node.deletion_time.is_some() && node.finalizers.iter().any(|finalizer| finalizer == names::FINALIZER)
}

fn is_asked_to_drain(node: &v1::NodeLifecycle) -> bool {
    is_terminating(node)
        || node.annotations.get(names::DRAIN).is_some_and(|it| it.eq_ignore_ascii_case("true"))
}

fn require(holds: bool, fault: &'static str) -> Verdict {
    if holds { Ok(()) } else { Err(fault) }
}
