//! Which nodes are draining, and which of them may start.

use jiff::Timestamp;
use sluice_names as names;
use sluice_proto::planner::v1;

use super::{deadline, groups::Groups, instance, node::Node, snapshot::Snapshot, volumes::Volumes};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Goal {
    /// Empty the node and keep it.
    Drain,
    /// Empty the node, stop its daemons, end its instance and let it go.
    Terminate,
    /// Undo what was done.
    Cancel,
}

pub(super) struct Drain<'s, 'a> {
    pub node: &'s Node<'a>,
    pub goal: Goal,
    pub claim: Option<&'a v1::NodeClaim>,
    pub deadline: Option<Timestamp>,
    pub groups: Groups<'s, 'a>,
    pub volumes: Volumes<'a>,
    /// Whether it waits for other drains to finish.
    pub queued: bool,
    /// Whether the machine is gone, so that there is nothing left to be careful of.
    pub machine_is_gone: bool,
}

/// In the order of the nodes' names.
pub(super) fn find<'s, 'a>(snapshot: &'s Snapshot<'a>) -> Vec<Drain<'s, 'a>> {
    let drain = |node: &'s Node<'a>| {
        let goal = goal(snapshot, node)?;
        let claim = snapshot.claim_of(node);
        let groups = Groups::of(snapshot, node, goal);
        Some(Drain {
            node,
            goal,
            claim,
            deadline: deadline::of(snapshot, node, claim).filter(|_| goal != Goal::Cancel),
            volumes: Volumes::of(snapshot, node, &groups),
            groups,
            queued: false,
            machine_is_gone: goal == Goal::Terminate
                && !node.message.ready
                && instance::is_gone(snapshot, node),
        })
    };
    let mut drains: Vec<_> = snapshot.nodes.iter().filter_map(drain).collect();
    queue_the_excess(snapshot, &mut drains);
    drains
}

fn goal(snapshot: &Snapshot, node: &Node) -> Option<Goal> {
    let asked = node.annotation(names::DRAIN).is_some_and(|value| value.eq_ignore_ascii_case("true"));
    let begun = node.annotation(names::DRAIN_STATE).is_some();
    let deleted = node.deletion_time().is_some();
    match () {
        () if snapshot.policy.uninstall => (asked || begun || node.has_finalizer()).then_some(Goal::Cancel),
        () if deleted && node.has_finalizer() => Some(Goal::Terminate),
        () if asked => Some(Goal::Drain),
        // A deleted Node that other finalizers still hold must not open to new pods.
        () if begun && !deleted => Some(Goal::Cancel),
        () => None,
    }
}

/// First come, first served, except that a deadline goes ahead and is never missed for the queue's sake.
fn queue_the_excess(snapshot: &Snapshot, drains: &mut [Drain]) {
    let (started, mut waiting): (Vec<_>, Vec<_>) = (drains.iter_mut())
        .filter(|drain| drain.goal != Goal::Cancel && !drain.machine_is_gone)
        .partition(|drain| drain.node.record.started.is_some());
    let busy = started.iter().filter(|drain| !drain.node.is_drained()).count();
    waiting.sort_by_key(|drain| {
        (drain.deadline.unwrap_or(Timestamp::MAX), drain.node.record.queued.unwrap_or(snapshot.now))
    });
    for drain in waiting.into_iter().skip(snapshot.policy.max_draining_nodes.saturating_sub(busy)) {
        drain.queued = deadline::latest_start(drain).is_none_or(|start| snapshot.now < start);
    }
}

impl Drain<'_, '_> {
    /// When pods began to leave. `None` while none may.
    pub(super) fn start_time(&self) -> Option<Timestamp> {
        self.node.record.started.filter(|_| self.goal != Goal::Cancel && !self.machine_is_gone)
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
