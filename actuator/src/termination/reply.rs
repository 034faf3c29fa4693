//! Reads what became of a write.

use jiff::Timestamp;
use serde::Deserialize;
use sluice_objects::Metadata;
use sluice_objects::time::to_message;
use sluice_proto::planner::v1::{self, termination_write::Action};

use crate::api::{Answer, ApiError};

/// The API server's answer to a write.
#[derive(Debug, Clone, Default)]
pub struct Reply {
    /// Zero if there was no answer.
    pub code: u16,
    pub message: String,
    pub causes: Vec<String>,
    pub retry_after_seconds: u32,
}

impl Reply {
    pub(crate) fn to(write: &v1::TerminationWrite, result: Result<Answer, ApiError>) -> Self {
        #[derive(Deserialize)]
        struct Written {
            metadata: Metadata,
        }
        // A write that removes the object is answered with its old version too.
        let changed_nothing = |answer: &Answer| {
            answer.decode().is_ok_and(|Written { metadata }| {
                let released = metadata.deletion_timestamp.is_some() && metadata.finalizers.is_empty();
                let removed = released && write.target.as_ref().is_some_and(|target| target.kind == "Node");
                metadata.resource_version == write.resource_version && !removed
            })
        };
        match result {
            Ok(_) if matches!(write.action, Some(Action::Evict(_))) => Self { code: 201, ..Self::default() },
            // No watch event may follow, so this must not count as a success. A conflict is looked up.
            Ok(answer) if changed_nothing(&answer) => match write.action {
                Some(Action::Delete(_)) => Self { code: 409, ..Self::default() },
                _ => Self {
                    code: 422,
                    message: "the change was dropped, perhaps by a webhook".into(),
                    ..Self::default()
                },
            },
            Ok(_) => Self { code: 200, ..Self::default() },
            Err(error) => Self {
                code: error.code().unwrap_or(0),
                message: error.status().map_or_else(|| error.to_string(), |status| status.message.clone()),
                causes: (error.status().and_then(|status| status.details.as_ref()).into_iter())
                    .flat_map(|details| details.causes.iter().map(|cause| cause.reason.clone()))
                    .collect(),
                retry_after_seconds: error.retry_after().as_secs().try_into().unwrap_or(u32::MAX),
            },
        }
    }

    pub fn succeeded(&self) -> bool {
        (200..300).contains(&self.code)
    }

    /// Whether the object was changed or removed after the snapshot. A webhook may refuse with the same codes.
    pub fn is_conflict(&self) -> bool {
        matches!(self.code, 404 | 409) && !self.message.starts_with("admission webhook ")
    }

    /// Whether the write may have been carried out all the same.
    pub fn is_inconclusive(&self) -> bool {
        self.code == 0 || self.code >= 500
    }

    /// Whether the API server may still be working on the write.
    pub(super) fn may_land_late(&self) -> bool {
        matches!(self.code, 0 | 504)
    }

    /// The answer as the planner is told it, counting on from the last one.
    pub(super) fn after(&self, last: Option<v1::Answer>, dry_run: bool, now: Timestamp) -> v1::Answer {
        let (last, refused) = (last.unwrap_or_default(), !self.succeeded());
        v1::Answer {
            time: Some(to_message(now)),
            code: self.code.into(),
            message: self.message.clone(),
            causes: self.causes.clone(),
            retry_after_seconds: self.retry_after_seconds,
            dry_run,
            not_sent: false,
            refusals: last.refusals.saturating_add(refused.into()),
            first_refusal_time: last.first_refusal_time.or(refused.then(|| to_message(now))),
        }
    }
}
