//! Which of a node's pods must leave, and in what order.

use std::cmp::Ordering;

use foldhash::HashSet;
use jiff::{SignedDuration, Timestamp};
use sluice_names as names;
use sluice_proto::planner::v1::Stage;

use super::{goal::Goal, node::Node, snapshot::Snapshot};
use crate::{departure::Pod, view::clock};

const CLOCK_SKEW: SignedDuration = SignedDuration::from_mins(1);
/// The API server works on no request for longer.
const LONGEST_WRITE: SignedDuration = SignedDuration::from_mins(1);

/// Pods that leave together. Each group starts when the one before it is gone.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Group {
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
    /// The stage, and the reason of the Drained condition, while this group leaves.
    pub(super) fn stage_and_reason(self) -> (Stage, &'static str) {
        match self.kind {
            Kind::Workloads => (Stage::DrainingWorkloads, "DrainingWorkloads"),
            Kind::Daemons => (Stage::DrainingDaemons, "DrainingDaemons"),
            Kind::CriticalDaemons => (Stage::DrainingCriticalDaemons, "DrainingCriticalDaemons"),
            Kind::CriticalWorkloadsWithVolumes | Kind::CriticalWorkloads => {
                (Stage::DrainingCriticalWorkloads, "DrainingCriticalWorkloads")
            }
        }
    }

    pub(crate) fn stage(self) -> Stage {
        self.stage_and_reason().0
    }

    pub(super) fn has_volumes(self) -> bool {
        self.kind == Kind::CriticalWorkloadsWithVolumes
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
    /// Those of them that have taken the place of a pod that left.
    pub came_back: Vec<&'s Pod<'a>>,
}

impl<'s, 'a> Groups<'s, 'a> {
    pub(super) fn of(snapshot: &'s Snapshot<'a>, node: &Node<'a>, goal: Goal) -> Self {
        let mut groups = Self::default();
        if goal == Goal::Cancel {
            return groups;
        }
        let attached: HashSet<_> =
            snapshot.attachments_on(node).iter().map(|it| it.volume_name.as_str()).collect();
        let successors = node.record.pods.successors(snapshot.pods_on(node));
        let selector = node.options.as_ref().ok().and_then(|options| options.selector());
        for pod in snapshot.pods_on(node) {
            if stays(pod, goal) || selector.as_ref().is_some_and(|it| !pod.is_selected_by(it)) {
                groups.staying.push(pod);
            } else if is_late(snapshot, node, pod)
                && (tolerates_the_taint(pod) || successors.contains(&*pod.message.uid))
            {
                groups.staying.push(pod);
                groups.came_back.push(pod);
            } else if stuck_time(snapshot, node, pod).is_some_and(|time| time <= snapshot.now) {
                groups.stuck.push(pod);
            } else if node.record.drained.is_some() {
                groups.staying.push(pod);
            } else {
                let has_volume = || snapshot.volumes_of(pod).iter().any(|volume| attached.contains(volume));
                let kind = match (is_critical(pod), is_daemon(pod)) {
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

fn stays(pod: &Pod, goal: Goal) -> bool {
    pod.is_mirror()
        || (pod.is_finished() && pod.deletion_time().is_none())
        // Evicting a daemon that tolerates the taint would only bring it back.
        || (is_daemon(pod) && (goal == Goal::Drain || tolerates_the_taint(pod)))
}

/// Whether the pod may be younger than the drain. Creation times are whole seconds, by another clock.
pub(super) fn may_be_late(pod: &Pod, node: &Node) -> bool {
    let born = pod.creation_time().map(|time| clock::after(time, CLOCK_SKEW));
    born.zip(node.record.started).is_some_and(|(born, start)| born > start)
}

/// Whether the pod came to the node in spite of the cordon.
fn is_late(snapshot: &Snapshot, node: &Node, pod: &Pod) -> bool {
    let Some((born, start)) = pod.creation_time().zip(node.record.started) else { return false };
    if tolerates_the_taint(pod) {
        return born > start;
    }
    match born.as_second().cmp(&closed_by(node, start, snapshot.now).as_second()) {
        // Creation times are whole seconds, and the first eviction follows the cordon at once.
        Ordering::Equal => !snapshot.scheduled_pod_uids.contains(&*pod.message.uid),
        order => order.is_gt(),
    }
}

/// A time by which the cordon stood. Its write may land long after the start that it records, and the scheduler
/// binds pods until then. The first plan that sees it sets Drained to False.
fn closed_by(node: &Node, start: Timestamp, now: Timestamp) -> Timestamp {
    let seen = match node.condition(names::DRAINED) {
        None => Some(now),
        Some(condition) => clock::read(condition.transition_time).filter(|_| condition.status == "False"),
    };
    seen.unwrap_or(start).clamp(start, clock::after(start, LONGEST_WRITE))
}

/// When a terminating pod stops being waited for.
pub(super) fn stuck_time(snapshot: &Snapshot, node: &Node, pod: &Pod) -> Option<Timestamp> {
    let own = node.options.as_ref().ok().and_then(|options| options.stuck_pod_seconds);
    let margin = own.map_or(snapshot.policy.stuck_pod_margin, |it| SignedDuration::from_secs(it.into()));
    Some(clock::after(pod.deletion_time()?, margin))
}

/// Creation times are whole seconds. A pod that may come straight back is therefore not evicted in the
/// drain's first second, or its successor would look older than the drain.
pub(super) fn earliest_eviction(pod: &Pod, start: Timestamp) -> Timestamp {
    if tolerates_the_taint(pod) { clock::after_seconds(start, 1) } else { Timestamp::MIN }
}

fn is_daemon(pod: &Pod) -> bool {
    pod.is_controlled_by("DaemonSet")
}

fn is_critical(pod: &Pod) -> bool {
    matches!(pod.lifecycle.priority_class.as_str(), "system-cluster-critical" | "system-node-critical")
}

fn tolerates_the_taint(pod: &Pod) -> bool {
    pod.lifecycle.tolerations.iter().any(|toleration| {
        let any_value = toleration.operator == "Exists";
        let is_equal = matches!(toleration.operator.as_str(), "" | "Equal");
        matches!(toleration.effect.as_str(), "" | "NoSchedule")
            && match toleration.key.as_str() {
                "" => any_value,
                // The taint has no value, so no comparison such as `Gt` holds.
                key => {
                    key == names::DRAINING_TAINT && (any_value || (is_equal && toleration.value.is_empty()))
                }
            }
    })
}
