use serde_json::{Value, json};

/// What becomes of a request.
#[derive(Clone, Debug)]
pub enum Verdict {
    Forward,
    /// The API server never sees it, and the caller gets this code and body.
    Answer(u16, Value),
    /// The API server carries it out, and the caller's connection breaks.
    LoseAnswer,
    /// The API server never sees it, and the caller's connection breaks.
    LoseRequest,
    /// The API server never sees it, and the caller waits for ever.
    Hang,
}

impl Verdict {
    /// A failure in the API server's own form.
    pub fn refuse(code: u16, message: &str) -> Self {
        let reason = match code {
            403 => "Forbidden",
            404 => "NotFound",
            409 => "Conflict",
            410 => "Expired",
            422 => "Invalid",
            429 => "TooManyRequests",
            503 => "ServiceUnavailable",
            504 => "Timeout",
            _ => "InternalError",
        };
        let status = json!({
            "apiVersion": "v1", "kind": "Status", "status": "Failure",
            "code": code, "reason": reason, "message": message,
        });
        Self::Answer(code, status)
    }
}
