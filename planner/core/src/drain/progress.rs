//! Where each drain stands, and which drains may start.

use jiff::Timestamp;
use sluice_proto::planner::v1::{self, Turn};

use super::{
    deadline,
    goal::Goal,
    groups::{self, Group, Groups},
    node::{Node, Place},
    snapshot::Snapshot,
    volumes::Volumes,
};
use crate::{
    departure::{self, Pod},
    view::clock,
};

pub(crate) struct Drain<'s, 'a> {
    pub(super) node: &'s Node<'a>,
    pub(super) goal: Goal,
    pub(super) claim: Option<&'a v1::NodeClaim>,
    pub deadline: Option<Timestamp>,
    pub(super) groups: Groups<'s, 'a>,
    pub(super) volumes: Volumes<'a>,
    /// Whether it waits for other drains to finish.
    pub(super) queued: bool,
    /// Whether the machine is gone, so that there is nothing left to be careful of.
    pub(super) machine_is_gone: bool,
}

/// Every drain in the snapshot, in the order of the nodes' names.
pub(crate) fn find<'s, 'a>(snapshot: &'s Snapshot<'a>) -> Vec<Drain<'s, 'a>> {
    let drain = |node: &'s Node<'a>| {
        let goal = Goal::of(node.lifecycle, snapshot.policy.uninstall)?;
        let claim = snapshot.claim_of(node);
        let groups = Groups::of(snapshot, node, goal);
        Some(Drain {
            node,
            goal,
            claim,
            deadline: deadline::of(&snapshot.policy, node, claim).filter(|_| goal != Goal::Cancel),
            volumes: Volumes::of(snapshot, node, &groups),
            groups,
            queued: false,
            machine_is_gone: goal == Goal::Terminate
                && !node.message.ready
                && snapshot.instance_is_gone(node),
        })
    };
    let mut drains: Vec<_> = snapshot.nodes.iter().filter_map(drain).collect();
    queue_the_excess(snapshot, &mut drains);
    drains
}

/// First come, first served, except that a deadline goes ahead and is never missed for the queue's sake.
fn queue_the_excess(snapshot: &Snapshot, drains: &mut [Drain]) {
    let (started, mut waiting): (Vec<_>, Vec<_>) = (drains.iter_mut())
        .filter(|drain| drain.goal != Goal::Cancel && !drain.machine_is_gone)
        .partition(|drain| drain.node.record.started.is_some());
    let busy = started.iter().filter(|drain| drain.node.place() == Place::Busy).count()
        + snapshot.other_draining_nodes;
    waiting.sort_by_key(|drain| {
        (drain.deadline.unwrap_or(Timestamp::MAX), drain.node.record.queued.unwrap_or(snapshot.now))
    });
    for drain in waiting.into_iter().skip(snapshot.policy.max_draining_nodes.saturating_sub(busy)) {
        drain.queued = drain.latest_start().is_none_or(|start| snapshot.now < start);
    }
}

impl<'s, 'a> Drain<'s, 'a> {
    /// The pods that the drain waits for, in the order in which they go.
    pub(crate) fn pods(&self) -> &[(Group, &'s Pod<'a>)] {
        &self.groups.waiting
    }

    /// What the drain asks of each of those pods. It asks nothing until the node is closed.
    pub(super) fn asks(&self, now: Timestamp) -> Vec<v1::Ask> {
        let begun = self.node.record.started.filter(|_| self.goal != Goal::Cancel && !self.machine_is_gone);
        let Some(start) = begun else { return Vec::new() };
        let current = self.groups.current().filter(|_| !self.daemons_wait_for_volumes(now));
        let ask = |&(group, pod): &(Group, &Pod)| {
            let is_due = Some(group) == current && groups::earliest_eviction(pod, start) <= now;
            v1::Ask {
                pod: Some(pod.reference()),
                turn: if is_due { Turn::Now } else { Turn::Later }.into(),
                start_time: Some(clock::message(start)),
                deadline: self.deadline.map(clock::message),
            }
        };
        self.pods().iter().map(ask).collect()
    }

    /// The last moment at which the drain can start and still give each pod its own grace.
    pub(super) fn latest_start(&self) -> Option<Timestamp> {
        let deadline = self.deadline?;
        Some(
            self.pods()
                .iter()
                .map(|(_, pod)| departure::delete_time(pod, deadline))
                .min()
                .unwrap_or(deadline),
        )
    }

    pub(super) fn is_past_deadline(&self, now: Timestamp) -> bool {
        self.deadline.is_some_and(|deadline| deadline <= now)
    }

    /// CSI daemons do the unmounting, so daemons stay until the volumes of the pods before them are off.
    pub(super) fn daemons_wait_for_volumes(&self, now: Timestamp) -> bool {
        self.groups.current().is_some_and(|group| group.is_of_daemons())
            && !self.volumes.left_behind.is_empty()
            && !self.is_past_deadline(now)
    }
}
