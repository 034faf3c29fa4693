//! A machine ends, and its Node goes, only once nothing is left on it. A drain finishes, or is undone.

use jiff::{SignedDuration, Timestamp};

use crate::simulation::{
    cluster::{Json, Kind, Object, Store},
    scenario::{Landed, Violation, require},
};

pub(crate) const DRAIN: &str = "sluice.dev/drain";
pub(crate) const DEADLINE: &str = "sluice.dev/deadline";
/// The taints with which other drainers close a node.
pub(crate) const OTHERS_TAINTS: [&str; 2] = ["karpenter.sh/disrupted", "ToBeDeletedByClusterAutoscaler"];
const STUCK_POD_MARGIN: SignedDuration = SignedDuration::from_secs(60);

pub(crate) fn has_taint(node: &Object, keys: &[&str]) -> bool {
    node.spec()["taints"].items().iter().any(|taint| keys.contains(&taint["key"].text()))
}

/// Every deadline that a node has had. A late watch may still show one that was removed.
pub(super) fn deadlines<'a>(store: &'a Store, node: &'a str) -> impl Iterator<Item = Timestamp> {
    let versions = store
        .log
        .iter()
        .map(|entry| &entry.object)
        .filter(move |it| it.kind == Kind::Node && it.name == node);
    versions.filter_map(|node| node.annotation(DEADLINE)?.parse().ok())
}

pub(crate) fn judge(store: &Store, write: &Landed) -> Result<(), Violation> {
    let name = &write.request.name;
    match (write.request.kind, store.get(Kind::Node, "", name)) {
        (Kind::Instance, node) => {
            let may_end = node.is_none_or(|node| node.is_deleting) && is_clear(store, name);
            require(may_end, || format!("the instance of {name} went early"))
        }
        (Kind::Node, None) => {
            require(is_clear(store, name), || format!("the finalizer of {name} went early"))?;
            require(store.get(Kind::Instance, "", name).is_none(), || {
                format!("{name} went before its instance")
            })
        }
        _ => Ok(()),
    }
}

fn is_clear(store: &Store, node: &str) -> bool {
    // A pod that is still terminating long after its grace is not waited for, and neither is its volume.
    let is_stuck = |pod: &Object| {
        pod.metadata()["deletionTimestamp"].time().is_some_and(|end| end + STUCK_POD_MARGIN <= store.now())
    };
    let waits_for_volumes = store.on_node(Kind::Pod, node).next().is_none()
        && deadlines(store, node).all(|end| store.now() < end);
    store.on_node(Kind::Pod, node).all(|pod| is_stuck(pod) || is_as_young_as_the_cordon(store, pod))
        && !(waits_for_volumes && store.on_node(Kind::Attachment, node).next().is_some())
}

/// The model's pods are born on their nodes, so Sluice cannot tell such a pod from one that came back.
fn is_as_young_as_the_cordon(store: &Store, pod: &Object) -> bool {
    let nodes =
        store.log.iter().map(|it| &it.object).filter(|it| it.kind == Kind::Node && it.name == pod.node);
    let mut conditions = nodes.map(|node| node.condition("Drained"));
    let born = &pod.metadata()["creationTimestamp"];
    conditions.any(|it| it["status"] == "False" && it["lastTransitionTime"] == *born)
}

pub(crate) fn judge_end(store: &Store) -> Result<(), Violation> {
    for node in store.all(Kind::Node) {
        let drains = node.annotation(DRAIN).is_some();
        require(!node.is_deleting, || format!("{node} never went"))?;
        let marks = [
            node.condition("Drained")["status"] == "True",
            node.spec()["unschedulable"] == true,
            node.annotation("sluice.dev/drain-state").is_some(),
        ];
        require(marks == [drains; 3] && !has_taint(node, &["sluice.dev/draining"]), || {
            format!("{node} ended as {}", node.json)
        })?;
        let is_empty = store
            .on_node(Kind::Pod, &node.name)
            .all(|pod| pod.owner_kind() == "DaemonSet" || is_as_young_as_the_cordon(store, pod));
        require(is_empty || !drains, || format!("{node} is called drained but has pods"))?;
        require(is_empty || !has_taint(node, &OTHERS_TAINTS), || {
            format!("another drainer never emptied {node}")
        })?;
    }
    Ok(())
}
