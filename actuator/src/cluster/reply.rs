//! What became of a write, in the terms in which the planner is told of it.

use jiff::Timestamp;
use sluice_objects::time::to_message;
use sluice_plan::shared::Answer;
use sluice_proto::planner::v1;

/// The API server's answer to one write. It has no time and no count until it enters a history.
#[derive(Debug, Clone, Default)]
pub struct Reply(pub v1::Answer);

impl Reply {
    pub fn new(code: u32, message: &str) -> Self {
        Self(v1::Answer { code, message: message.into(), ..Default::default() })
    }

    pub fn kind(&self) -> Answer {
        Answer::of(&self.0)
    }

    /// Whether only reading the object can tell if it is still as the snapshot had it.
    pub fn needs_reread(&self) -> bool {
        matches!(self.kind(), Answer::Conflict | Answer::Unknown)
    }

    /// Whether the API server may still be working on the write.
    pub(crate) fn may_land_late(&self) -> bool {
        self.kind() == Answer::Unknown && matches!(self.0.code, 0 | 504)
    }

    /// The answer for a history, counting on from the last one if that failed in the same way.
    pub(crate) fn after(&self, last: Option<v1::Answer>, now: Timestamp) -> v1::Answer {
        let time = Some(to_message(now));
        if self.kind() == Answer::Accepted {
            // A dry run that is accepted proves little, so it must not reset the real eviction's back-off.
            let last = last.filter(|_| self.0.dry_run).unwrap_or_default();
            return v1::Answer {
                time,
                refusals: last.refusals,
                first_refusal_time: last.first_refusal_time,
                ..self.0.clone()
            };
        }
        let is_alike = |last: &v1::Answer| match Answer::of(last) {
            Answer::Accepted => true,
            kind => kind.is_refusal() == self.kind().is_refusal(),
        };
        let last = last.filter(is_alike).unwrap_or_default();
        let (refusals, first_refusal_time) =
            (last.refusals.saturating_add(1), last.first_refusal_time.or(time));
        v1::Answer { time, refusals, first_refusal_time, ..self.0.clone() }
    }
}
