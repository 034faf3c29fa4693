//! The AdmissionReview that the API server sends, and the one that it gets back.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json};

/// What the API server asks about an object, of which `T` holds the fields that a rule reads.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Request<T> {
    pub namespace: String,
    /// Empty for a new pod whose name is still to be generated.
    #[serde(default)]
    pub name: String,
    pub dry_run: Option<bool>,
    #[serde(default)]
    pub user_info: User,
    pub object: T,
    pub old_object: Option<T>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct User {
    pub username: String,
}

#[derive(Debug, PartialEq)]
pub(super) enum Decision {
    Allow,
    /// Allows, and has the API server pass a warning on to the caller.
    Warn(String),
    /// Allows the probe's dry run, with a warning that says so.
    Echo(&'static str),
    /// Allows an eviction that Sluice has turned into a dry run and recorded.
    Promised,
    /// Allows, with these JSON Patch operations.
    Patch(Vec<Value>),
    /// Refuses for now, with this message.
    Wait(String),
    /// The same, in the terms of a spent budget.
    NoRoom(String),
    /// Fails, with no word on whether the pod will go.
    Unknown(String),
    /// Allows what Sluice could not read.
    Unreadable,
    /// Allows what Sluice could not decide in time.
    Late,
}

/// Reads a review's request. The error is dropped, since it may quote a pod.
pub(super) fn read<R: DeserializeOwned>(body: &[u8]) -> Option<R> {
    #[derive(Deserialize)]
    struct Review<R> {
        request: R,
    }
    serde_json::from_slice::<Review<R>>(body).ok().map(|review| review.request)
}

impl Decision {
    /// The reply to the review in `body`.
    pub(super) fn reply_to(self, body: &[u8]) -> Vec<u8> {
        // The UID is read on its own, so that the reply is valid even if the object was unreadable.
        #[derive(Deserialize)]
        struct Identified {
            uid: String,
        }
        let uid = read::<Identified>(body).map(|request| request.uid).unwrap_or_default();
        let mut response = json!({"uid": uid, "allowed": !matches!(self, Self::Wait(_) | Self::NoRoom(_) | Self::Unknown(_))});
        match self {
            Self::Allow | Self::Promised | Self::Unreadable | Self::Late => {}
            Self::Echo(warning) => response["warnings"] = json!([warning]),
            Self::Warn(warning) => response["warnings"] = json!([warning]),
            Self::Patch(operations) => {
                response["patchType"] = "JSONPatch".into();
                response["patch"] = BASE64_STANDARD.encode(Value::from(operations).to_string()).into();
            }
            // Drainers retry only a 429. With `retryAfterSeconds`, client-go would retry inside the one call,
            // and use up the time that a drainer has for all its pods.
            Self::Wait(message) => {
                response["status"] = json!({"code": 429, "reason": "TooManyRequests", "message": message});
            }
            Self::NoRoom(message) => {
                let details = json!({"causes": [{"reason": "DisruptionBudget", "message": message}]});
                response["status"] =
                    json!({"code": 429, "reason": "TooManyRequests", "message": message, "details": details});
            }
            Self::Unknown(message) => {
                response["status"] = json!({"code": 500, "reason": "InternalError", "message": message});
            }
        }
        let review =
            json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response});
        review.to_string().into_bytes()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wait_is_a_429_that_names_no_time_to_retry() {
        let reply = Decision::Wait("soon".into()).reply_to(br#"{"request": {"uid": "u", "object": 7}}"#);
        let status = json!({"code": 429, "reason": "TooManyRequests", "message": "soon"});
        let reply: Value = serde_json::from_slice(&reply).unwrap();
        assert_eq!(reply["response"], json!({"uid": "u", "allowed": false, "status": status}));
    }
}
