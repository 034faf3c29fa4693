//! Finds a node for each replacement in turn, and blocks the pods whose replacements find none.

use std::collections::{BTreeMap, BTreeSet};

use kube::api::ListParams;
use sluice_objects as objects;
use sluice_proto::planner::v1::{self, PodStep, Severity};

use super::placed::{Amounts, Node, Pod};
use crate::{Error, cluster::Cluster, output::count};

/// The reason of the blocker of a pod whose replacement would find no node.
pub(crate) const NO_ROOM: &str = "NoRoom";
/// Sums of tenths of a core are not exact.
const ROUNDING: f64 = 1e-6;

struct Room<'a> {
    node: &'a Node,
    is_open: bool,
    free: Amounts,
    /// The pods that stay, and the replacements that it has been given.
    pods: Vec<&'a Pod>,
}

pub(super) async fn check(
    cluster: &Cluster,
    open: &BTreeSet<&str>,
    forecast: &mut v1::Forecast,
) -> Result<(), Error> {
    if forecast.steps.len() == forecast.pods_without_controller.len() {
        return Ok(());
    }
    let nodes = cluster.list_as::<objects::Node, Node>("", ListParams::default()).await?;
    let running = ListParams::default().fields("status.phase!=Succeeded,status.phase!=Failed");
    let pods = cluster.list_as::<objects::Pod, Pod>("", running).await?;

    let room = |node| Room {
        node,
        is_open: open.contains(&*node.metadata.name),
        free: node.allocatable(),
        pods: Vec::new(),
    };
    let mut rooms: BTreeMap<_, _> =
        nodes.iter().map(|node| (node.metadata.name.as_str(), room(node))).collect();
    let uids: BTreeSet<_> =
        forecast.steps.iter().filter_map(|step| Some(step.pod.as_ref()?.uid.clone())).collect();
    let (leaving, staying): (Vec<_>, Vec<_>) = pods.iter().partition(|pod| uids.contains(&pod.metadata.uid));
    for pod in staying {
        rooms.get_mut(&*pod.spec.node_name).into_iter().for_each(|room| room.take(pod));
    }

    let leaving: BTreeMap<_, _> =
        leaving.into_iter().filter(|pod| is_replaced(pod)).map(|it| (&it.metadata.uid, it)).collect();
    for step in forecast.steps.iter_mut().filter(|step| step.step() != PodStep::Terminating) {
        let Some(pod) = step.pod.as_ref().and_then(|pod| leaving.get(&pod.uid)) else { continue };
        if let Err(why) = place(pod, &mut rooms) {
            step.blockers.push(v1::Blocker {
                reason: NO_ROOM.into(),
                severity: Severity::Warning.into(),
                pod: step.pod.clone(),
                message: format!("No node has room for the replacement of {}/{}: {why}", pod.metadata.namespace, pod.metadata.name),
                remedy: "Add or open a node, unless an autoscaler will. The drain would evict the pod all the same".into(),
                ..Default::default()
            });
        }
    }
    Ok(())
}

/// A DaemonSet starts its pod again only on the same node.
fn is_replaced(pod: &Pod) -> bool {
    pod.metadata.owner_references.iter().any(|owner| owner.controller() && owner.kind != "DaemonSet")
}

/// The error counts the nodes by what rules them out.
fn place<'a>(pod: &'a Pod, rooms: &mut BTreeMap<&str, Room<'a>>) -> Result<(), String> {
    let mut avoided = BTreeSet::new();
    for term in pod.aversions() {
        let taken = rooms.values().filter(|room| room.pods.iter().any(|other| pod.is_averse_to(term, other)));
        avoided.extend(taken.filter_map(|room| room.node.metadata.labels.get_key_value(&term.topology_key)));
    }
    let (requests, mut causes) = (pod.requests(), BTreeMap::<String, usize>::new());
    for room in rooms.values_mut() {
        let lacking =
            requests.iter().find(|(name, amount)| room.free.get(*name).unwrap_or(&0.0) + ROUNDING < **amount);
        let cause = match lacking {
            _ if !room.is_open => "cordoned, draining or not ready".into(),
            _ if !pod.tolerates(room.node) => "with a taint that it does not tolerate".into(),
            _ if !pod.selects(room.node) => "outside its node selector or affinity".into(),
            _ if room.node.metadata.labels.iter().any(|it| avoided.contains(&it)) => {
                "ruled out by its anti-affinity".into()
            }
            Some((name, _)) => format!("short of {name}"),
            None => {
                room.take(pod);
                return Ok(());
            }
        };
        *causes.entry(cause).or_default() += 1;
    }
    Err(causes
        .iter()
        .map(|(cause, nodes)| format!("{} {cause}", count(*nodes, "node")))
        .collect::<Vec<_>>()
        .join("; "))
}

impl<'a> Room<'a> {
    fn take(&mut self, pod: &'a Pod) {
        for (name, amount) in pod.requests() {
            self.free.entry(name).and_modify(|free| *free = (*free - amount).max(0.0));
        }
        self.pods.push(pod);
    }
}
