//! Where each drain stands, and which drains may start.

use jiff::{SignedDuration, Timestamp};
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

/// How long a pod with a volume waits for pods that have not begun to stop. Their budgets may be waiting for its volume.
const VOLUME_PODS_WAIT: SignedDuration = SignedDuration::from_secs(10);

pub(crate) struct Drain<'s, 'a> {
    pub(super) node: &'s Node<'a>,
    pub(super) goal: Goal,
    pub(super) claim: Option<&'a v1::NodeClaim>,
    pub(super) deadline: Option<Timestamp>,
    /// Since when it has had that deadline.
    pub(super) deadline_set: Timestamp,
    /// The pods that stay until the machine ends, and that are endpoints.
    pub(super) servers: Vec<&'s Pod<'a>>,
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
        let goal = Goal::of(node.lifecycle, &snapshot.policy)?;
        let claim = snapshot.claim_of(node);
        let groups = Groups::of(snapshot, node, goal);
        let is_server = |pod: &&Pod| {
            goal == Goal::Terminate
                && pod.is_live()
                && (pod.message.ready || pod.has_departure())
                && snapshot.traffic.is_selected(pod)
        };
        Some(Drain {
            deadline_set: node.record.started.max(snapshot.deadline_set_time(node)).unwrap_or(snapshot.now),
            servers: groups.staying.iter().copied().filter(is_server).collect(),
            node,
            goal,
            claim,
            deadline: deadline::of(&snapshot.policy, node, claim)
                .filter(|_| goal != Goal::Cancel && node.record.drained.is_none()),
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

    /// What the drain asks of each pod. It asks nothing until the node is closed.
    pub(super) fn asks(&self, now: Timestamp) -> Vec<v1::Ask> {
        let may_ask = self.goal != Goal::Cancel && !self.machine_is_gone && self.node.options.is_ok();
        let Some(start) = self.node.record.started.filter(|_| may_ask) else { return Vec::new() };
        let current = self.groups.current().filter(|_| !self.daemons_wait_for_volumes(now));
        let is_blocked = self.volume_pods_turn().is_some_and(|time| time <= now)
            && self.pods().iter().any(|(group, pod)| Some(*group) == current && pod.is_live());
        let terms = self.terms();
        let leaving = self.pods().iter().map(|&(group, pod)| {
            let goes_early = group.has_volumes() && (is_blocked || pod.is_out_of_service());
            let is_due =
                (Some(group) == current || goes_early) && groups::earliest_eviction(pod, start) <= now;
            let turn = if is_due { Turn::Now } else { Turn::Later };
            v1::Ask { pod: Some(pod.reference()), turn: turn.into(), ..terms.clone() }
        });
        let staying = self.servers.iter().filter(|_| self.servers_may_stop(now)).map(|pod| v1::Ask {
            pod: Some(pod.reference()),
            turn: Turn::Withdraw.into(),
            start_time: terms.start_time,
            ..Default::default()
        });
        leaving.chain(staying).collect()
    }

    /// The part of an ask that is the same for every pod.
    pub(crate) fn terms(&self) -> v1::Ask {
        let options = self.node.options.clone().unwrap_or_default();
        v1::Ask {
            start_time: self.node.record.started.map(clock::message),
            deadline: self.deadline.map(clock::message),
            deadline_set_time: self.deadline.map(|_| clock::message(self.deadline_set)),
            node_unreachable: self.node.is_unreachable(),
            grace_seconds: options.grace_seconds.map(Into::into),
            disable_eviction: options.disable_eviction,
            ..Default::default()
        }
    }

    /// From this time on, pods with volumes no longer wait for earlier pods that have not begun to stop.
    pub(super) fn volume_pods_turn(&self) -> Option<Timestamp> {
        let start =
            self.node.record.started.filter(|_| self.pods().iter().any(|(it, _)| it.has_volumes()))?;
        Some(clock::after(start, VOLUME_PODS_WAIT))
    }

    /// The pods that leave may need those that stay, such as a DNS daemon, so these serve to the last.
    fn servers_may_stop(&self, now: Timestamp) -> bool {
        self.pods().is_empty() && (self.volumes.left_behind.is_empty() || self.is_past_deadline(now))
    }

    /// The last moment at which the drain can start and still give each pod its own grace.
    pub(super) fn latest_start(&self) -> Option<Timestamp> {
        let deadline = self.deadline?;
        self.pods().iter().map(|(_, pod)| departure::delete_time(pod, deadline)).min().or(Some(deadline))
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
