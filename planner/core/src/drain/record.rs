//! What a drain stores on its Node: the annotation `sluice.dev/drain-state`.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use sluice_names as names;
use sluice_proto::planner::v1::{Condition, NodeLifecycle};

use super::successors::PodsByOwner;
use crate::view::clock;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Record {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub queued: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub started: Option<Timestamp>,
    /// When the node was last closed to the scheduler. Later than `started` if someone removed the taint.
    #[serde(rename = "fenced", skip_serializing_if = "Option::is_none")]
    pub closed: Option<Timestamp>,
    /// When the drain ended, and left the node only cordoned.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub drained: Option<Timestamp>,
    /// Kept here because the NodeClaim may be gone before the Node.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub claim_deadline: Option<Timestamp>,
    // Whether it was Sluice that did each of these.
    pub cordoned: bool,
    pub tainted: bool,
    pub labelled: bool,
    #[serde(skip_serializing_if = "PodsByOwner::is_empty")]
    pub pods: PodsByOwner,
    /// Other writers' conditions of the types that a drain writes. A cancel puts them back.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub displaced: Vec<Condition>,
}

impl Record {
    pub(super) fn of(node: &NodeLifecycle) -> Self {
        let Some(text) = node.annotations.get(names::DRAIN_STATE) else { return Self::default() };
        // If the record cannot be read, only the taint is known to be Sluice's, by its key.
        let record = serde_json::from_str(text).unwrap_or(Self { tainted: true, ..Self::default() });
        // A cancel removes the conditions first, so without them this record is left from a drain that is over.
        let is_half_cancelled =
            node.unschedulable && node.conditions.iter().all(|it| it.r#type != names::DRAINED);
        // A drain's options go when it ends, so any that are there now ask for another.
        let starts_again =
            node.deletion_time.is_some() || node.annotations.contains_key(names::DRAIN_OPTIONS);
        match record.drained {
            Some(_) if starts_again || is_half_cancelled => {
                Self { cordoned: record.cordoned, displaced: record.displaced, ..Self::default() }
            }
            _ => record,
        }
    }

    /// Forgets the times that have not come yet, for which a drain would otherwise wait.
    pub(super) fn no_later_than(mut self, now: Timestamp) -> Self {
        for time in [&mut self.queued, &mut self.started, &mut self.closed] {
            time.take_if(|time| !clock::has_come(*time, now));
        }
        self
    }
}

/// Whether a time that was noted earlier has not come yet, as after a clock was set back.
pub(super) fn is_in_future(time: Option<sluice_proto::Timestamp>, now: Timestamp) -> bool {
    clock::read(time).is_some_and(|time| !clock::has_come(time, now))
}
