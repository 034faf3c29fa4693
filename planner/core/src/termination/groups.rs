//! Which of a node's pods must leave, and in what order.

use foldhash::HashSet;
use jiff::Timestamp;
use sluice_proto::planner::v1::Stage;

use super::{clock, drain::Goal, node::Node, pod::Pod, snapshot::Snapshot, volumes};

/// Pods that leave together. Each group starts when the one before it is gone.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Group {
    kind: Kind,
    /// Sluice's own pods go last of their kind, so that they see the others off.
    own: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Kind {
    Workloads,
    /// These need the CSI daemon to unmount.
    CriticalWorkloadsWithVolumes,
    Daemons,
    CriticalWorkloads,
    CriticalDaemons,
}

impl Group {
    pub(super) fn stage(self) -> Stage {
        match self.kind {
            Kind::Workloads => Stage::DrainingWorkloads,
            Kind::Daemons => Stage::DrainingDaemons,
            Kind::CriticalWorkloadsWithVolumes | Kind::CriticalWorkloads => Stage::DrainingCriticalWorkloads,
            Kind::CriticalDaemons => Stage::DrainingCriticalDaemons,
        }
    }

    /// The reason of the Drained condition while this group leaves.
    pub(super) fn reason(self) -> &'static str {
        match self.kind {
            Kind::Workloads => "DrainingWorkloads",
            Kind::Daemons => "DrainingDaemons",
            Kind::CriticalWorkloadsWithVolumes | Kind::CriticalWorkloads => "DrainingCriticalWorkloads",
            Kind::CriticalDaemons => "DrainingCriticalDaemons",
        }
    }

    pub(super) fn is_of_daemons(self) -> bool {
        matches!(self.kind, Kind::Daemons | Kind::CriticalDaemons)
    }
}

#[derive(Default)]
pub(super) struct Groups<'s, 'a> {
    /// The pods that the drain waits for, in order.
    pub waiting: Vec<(Group, &'s Pod<'a>)>,
    /// Pods that should have stopped long ago.
    pub stuck: Vec<&'s Pod<'a>>,
    /// Pods that are not asked to leave.
    pub staying: Vec<&'s Pod<'a>>,
}

impl<'s, 'a> Groups<'s, 'a> {
    pub(super) fn of(snapshot: &'s Snapshot<'a>, node: &Node<'a>, goal: Goal) -> Self {
        let mut groups = Self::default();
        if goal == Goal::Cancel {
            return groups;
        }
        let attached: HashSet<_> =
            snapshot.attachments_on(node).iter().map(|it| it.volume_name.as_str()).collect();
        for pod in snapshot.pods_on(node) {
            if stays(pod, node, goal) {
                groups.staying.push(pod);
            } else if stuck_time(snapshot, pod).is_some_and(|time| time <= snapshot.now) {
                groups.stuck.push(pod);
            } else {
                let has_volume = || volumes::of_pod(snapshot, pod).any(|volume| attached.contains(volume));
                let kind = match (pod.is_critical(), pod.is_daemon()) {
                    (false, false) => Kind::Workloads,
                    (false, true) => Kind::Daemons,
                    (true, false) if has_volume() => Kind::CriticalWorkloadsWithVolumes,
                    (true, false) => Kind::CriticalWorkloads,
                    (true, true) => Kind::CriticalDaemons,
                };
                groups.waiting.push((Group { kind, own: pod.is_part_of_sluice() }, pod));
            }
        }
        groups.waiting.sort_by_key(|(group, _)| *group);
        groups
    }

    pub(super) fn current(&self) -> Option<Group> {
        self.waiting.first().map(|(group, _)| *group)
    }
}

fn stays(pod: &Pod, node: &Node, goal: Goal) -> bool {
    let came_back = || pod.creation_time().zip(node.record.started).is_some_and(|(born, start)| born > start);
    pod.is_mirror()
        || (pod.is_finished() && pod.deletion_time().is_none())
        || (pod.is_daemon() && goal == Goal::Drain)
        // Evicting these would only bring them back.
        || (pod.tolerates_the_taint() && (pod.is_daemon() || came_back()))
}

/// When a terminating pod stops being waited for.
pub(super) fn stuck_time(snapshot: &Snapshot, pod: &Pod) -> Option<Timestamp> {
    Some(clock::after(pod.deletion_time()?, snapshot.policy.stuck_pod_margin))
}

/// Creation times are whole seconds. A pod that may come straight back is therefore not evicted in the
/// drain's first second, or its successor would look older than the drain.
pub(super) fn earliest_eviction(pod: &Pod, start: Timestamp) -> Timestamp {
    clock::after_seconds(start, pod.tolerates_the_taint().into())
}
