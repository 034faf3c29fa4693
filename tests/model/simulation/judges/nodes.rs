//! A machine ends, and its Node goes, only once nothing is left on it. A drain finishes, or is undone.

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

use super::view::{DEADLINE, DRAIN};
use crate::simulation::{
    cluster::{Actor, Json, Kind, Object, Store},
    scenario::{Landed, Violation, require},
};

const STUCK_POD_MARGIN: SignedDuration = SignedDuration::from_secs(60);

pub(super) fn has_taint(node: &Object, key: &str) -> bool {
    node.spec()["taints"].items().iter().any(|taint| taint["key"] == key)
}

/// Every version of a node from this place in the log on, with the one that stood there.
fn versions<'a>(store: &'a Store, node: &'a str, position: usize) -> impl Iterator<Item = Arc<Object>> {
    let later = store.since(Kind::Node, position).map(|entry| entry.object.clone());
    store.all_at(Kind::Node, position).into_iter().chain(later).filter(move |it| it.name == node)
}

pub(crate) fn judge(store: &Store, write: &Landed) -> Result<(), Violation> {
    let name = &write.request.name;
    match (write.request.kind, store.get(Kind::Node, "", name)) {
        (Kind::Instance, node) => {
            let may_end = node.is_none_or(|node| node.is_deleting) && is_clear(store, name, write);
            require(may_end, || format!("the instance of {name} went early"))
        }
        (Kind::Node, None) => {
            require(is_clear(store, name, write), || format!("the finalizer of {name} went early"))?;
            require(store.get(Kind::Instance, "", name).is_none(), || {
                format!("{name} went before its instance")
            })
        }
        _ => Ok(()),
    }
}

fn is_clear(store: &Store, node: &str, write: &Landed) -> bool {
    // A pod that is still terminating long after its grace is not waited for, and neither is its volume.
    let is_stuck = |pod: &Object| {
        pod.metadata()["deletionTimestamp"].time().is_some_and(|end| end + STUCK_POD_MARGIN <= store.now())
    };
    let mut deadlines = versions(store, node, write.decision.watched[Kind::Node as usize])
        .filter_map(|node| node.annotation(DEADLINE)?.parse::<Timestamp>().ok());
    let waits_for_volumes =
        store.on_node(Kind::Pod, node).next().is_none() && deadlines.all(|end| store.now() < end);
    store.on_node(Kind::Pod, node).all(|pod| is_stuck(pod) || is_as_young_as_the_cordon(store, pod))
        && !(waits_for_volumes && store.on_node(Kind::Attachment, node).next().is_some())
}

/// The model's pods are born on their nodes, so Sluice cannot tell such a pod from one that came back.
fn is_as_young_as_the_cordon(store: &Store, pod: &Object) -> bool {
    let nodes = store.since(Kind::Node, 0).map(|it| &it.object).filter(|it| it.name == pod.node);
    let mut conditions = nodes.map(|node| node.condition("Drained"));
    let born = &pod.metadata()["creationTimestamp"];
    conditions.any(|it| it["status"] == "False" && it["lastTransitionTime"] == *born)
}

fn is_cordoned_by_sluice(store: &Store, node: &Object) -> bool {
    let since_cordon = store.history(node).rev().take_while(|it| it.object.spec()["unschedulable"] == true);
    since_cordon.last().is_some_and(|entry| matches!(entry.actor, Actor::Leader(_)))
}

/// `has_drainer` says whether other software is still emptying a node.
pub(crate) fn judge_end(store: &Store, has_drainer: impl Fn(&str) -> bool) -> Result<(), Violation> {
    for node in store.all(Kind::Node) {
        let drains = node.annotation(DRAIN).is_some();
        require(!node.is_deleting, || format!("{node} never went"))?;
        let marks = [
            node.condition("Drained")["status"] == "True",
            if drains { node.spec()["unschedulable"] == true } else { is_cordoned_by_sluice(store, node) },
            node.annotation("sluice.dev/drain-state").is_some(),
        ];
        require(marks == [drains; 3] && !has_taint(node, "sluice.dev/draining"), || {
            format!("{node} ended as {}", node.json)
        })?;
        let is_empty = store
            .on_node(Kind::Pod, &node.name)
            .all(|pod| pod.owner_kind() == "DaemonSet" || is_as_young_as_the_cordon(store, pod));
        require(is_empty || !drains, || format!("{node} is called drained but has pods"))?;
        require(is_empty || !has_drainer(&node.name), || format!("another drainer never emptied {node}"))?;
    }
    Ok(())
}
