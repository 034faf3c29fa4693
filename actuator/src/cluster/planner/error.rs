//! Why planning failed, in words for the log.

use std::error::Error;

use sluice_plan::InvalidRequest;
use tonic::Status;

use crate::causes::causes;

/// Why there is no plan.
#[derive(Debug, thiserror::Error)]
pub enum PlannerError {
    #[error("{}", describe(.0))]
    Call(#[from] Status),
    #[error("invalid snapshot: {0}")]
    Invalid(#[from] InvalidRequest),
    #[error("the planner's answer holds no plan")]
    NoPlan,
    #[error("planning in process panicked")]
    Panicked,
}

pub(super) fn describe(status: &Status) -> String {
    match status.source() {
        Some(source) => format!("cannot reach the planner: {}", causes(source)),
        None => format!("{:?}: {}", status.code(), status.message()),
    }
}
