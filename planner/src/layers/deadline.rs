//! Ends a call at its caller's deadline or at the planner's, whichever is earlier.

use std::time::Duration;

use http::Request;
use tonic::{Status, body::Body};
use tower::ServiceExt;

use super::step::{Answer, Next, Step};

pub(super) struct Deadline(pub(super) Duration);

impl Step for Deadline {
    async fn call(&self, request: Request<Body>, next: impl Next<Body>) -> Answer {
        let asked = request.headers().get("grpc-timeout").and_then(|value| parse(value.to_str().ok()?));
        let limit = asked.map_or(self.0, |asked| asked.min(self.0));
        let answer = tokio::time::timeout(limit, next.oneshot(request)).await;
        answer.map_err(|_| Status::deadline_exceeded(format!("the call took more than {limit:?}")))?
    }
}

/// gRPC's form: at most eight digits, then a letter for the unit.
fn parse(timeout: &str) -> Option<Duration> {
    let (digits, unit) = timeout.split_at_checked(timeout.len().checked_sub(1)?)?;
    let unit = match unit {
        "H" => Duration::from_secs(3600),
        "M" => Duration::from_secs(60),
        "S" => Duration::from_secs(1),
        "m" => Duration::from_millis(1),
        "u" => Duration::from_micros(1),
        "n" => Duration::from_nanos(1),
        _ => return None,
    };
    unit.checked_mul(digits.parse().ok()?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_grpc_timeouts_and_passes_over_the_rest() {
        assert_eq!(parse("2M"), Some(Duration::from_secs(120)));
        assert_eq!(parse("250m"), Some(Duration::from_millis(250)));
        for text in ["", "S", "5", "5s", "-1S", "99999999999999999999H"] {
            assert_eq!(parse(text), None, "{text}");
        }
    }
}
