//! The API server's ways of failing a request.

use bytes::Bytes;
use serde_json::json;

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Status {
    NotFound,
    AlreadyExists,
    Conflict,
    BudgetSpent,
    BudgetStale,
    /// Another webhook denies the request.
    WebhookForbids,
    /// It denies it for now, as a zone budget does.
    WebhookBusy,
    Throttled,
    InternalError,
    Unavailable,
    Timeout,
}

impl Status {
    pub(crate) fn response(self) -> http::Response<Bytes> {
        const BUDGET: &str = "Cannot evict pod as it would violate the pod's disruption budget.";
        const DENIAL: &str = r#"admission webhook "guard.example.com" denied the request: no"#;
        let (code, reason, message, retry_after) = match self {
            Self::NotFound => (404, "NotFound", "not found", 0),
            Self::AlreadyExists => (409, "AlreadyExists", "already exists", 0),
            Self::Conflict => (409, "Conflict", "the object has been modified", 0),
            Self::BudgetSpent => (429, "TooManyRequests", BUDGET, 0),
            Self::BudgetStale => (429, "TooManyRequests", BUDGET, 10),
            Self::WebhookForbids => (403, "Forbidden", DENIAL, 0),
            Self::WebhookBusy => (429, "TooManyRequests", DENIAL, 0),
            Self::Throttled => (429, "TooManyRequests", "Too many requests, please try again later.", 1),
            Self::InternalError => (500, "InternalError", "etcdserver: leader changed", 0),
            Self::Unavailable => (503, "ServiceUnavailable", "the server is unable to handle the request", 0),
            Self::Timeout => (504, "Timeout", "request did not complete within the allotted timeout", 0),
        };
        let mut body = json!({"kind": "Status", "status": "Failure", "code": code, "reason": reason});
        body["message"] = message.into();
        if message == BUDGET {
            body["details"]["causes"] = json!([{"reason": "DisruptionBudget"}]);
        }
        let mut head = http::Response::builder().status(code);
        if retry_after > 0 {
            body["details"]["retryAfterSeconds"] = retry_after.into();
            head = head.header(http::header::RETRY_AFTER, retry_after);
        }
        head.body(body.to_string().into()).expect("a valid response")
    }
}
