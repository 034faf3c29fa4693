//! The planner's refusals. Only `UNAVAILABLE` is worth sending again unchanged.

use sluice_plan::InvalidRequest;
use tonic::{Code, Status};
use tonic_types::{ErrorDetails, StatusExt};

use crate::metrics;

/// A status travels in headers, which clients cap at 8 KiB, and a problem may quote a caller's text.
const LONGEST_TEXT: usize = 600;

/// `INVALID_ARGUMENT`, with a `google.rpc.BadRequest` that names the field.
pub(crate) fn invalid(field: &str, problem: &str) -> Status {
    let (field, problem) = (shorten(field), shorten(problem));
    let message = if field.is_empty() { problem.clone() } else { format!("{field}: {problem}") };
    let details = ErrorDetails::with_bad_request_violation(field, problem);
    Status::with_error_details(Code::InvalidArgument, message, details)
}

/// The core's refusal of a request.
pub(crate) fn unplannable(error: InvalidRequest) -> Status {
    invalid(error.field(), error.problem())
}

/// A request that this planner will never take.
pub(crate) fn too_large(message: String) -> Status {
    Status::resource_exhausted(message)
}

/// A request that this planner cannot take now. `limit` is the flag that stands in its way.
pub(crate) fn shed(limit: &'static str) -> Status {
    metrics::SHED.with_label_values(&[limit]).inc();
    Status::unavailable(format!("the planner is at its --{limit}; try again"))
}

fn shorten(text: &str) -> String {
    let end = text.floor_char_boundary(LONGEST_TEXT);
    format!("{}{}", &text[..end], if end < text.len() { "..." } else { "" })
}
