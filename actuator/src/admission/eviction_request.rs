//! What a review of `pods/eviction` says. Evictions of `policy/v1` and `policy/v1beta1` have the same fields.

use std::collections::BTreeMap;

use serde::Deserialize;
use sluice_names as names;

use super::review::{self, Request};

/// One caller's request to evict one pod.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct EvictionRequest {
    pub namespace: String,
    pub name: String,
    /// The UID that the caller expects the pod to have. `kubectl drain` names none.
    pub uid: Option<String>,
    /// The resourceVersion that the caller expects the pod to have.
    pub resource_version: Option<String>,
    /// The grace that the caller gives in place of the pod's own.
    pub grace_seconds: Option<i64>,
    pub dry_run: bool,
    /// The caller's user name.
    pub user: String,
    /// The Eviction's annotations, not the pod's.
    pub annotations: BTreeMap<String, String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Eviction {
    metadata: Option<Metadata>,
    delete_options: Option<DeleteOptions>,
}

#[derive(Deserialize)]
struct Metadata {
    annotations: Option<BTreeMap<String, String>>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct DeleteOptions {
    dry_run: Option<Vec<String>>,
    grace_period_seconds: Option<i64>,
    preconditions: Option<Preconditions>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Preconditions {
    uid: Option<String>,
    resource_version: Option<String>,
}

impl EvictionRequest {
    /// Whoever forges the mark only gives up the protection of an eviction that they may make anyway.
    pub(super) fn is_sluices_own(&self) -> bool {
        self.annotations.get(names::OWN_EVICTION).is_some_and(|uid| Some(uid) == self.uid.as_ref())
    }

    /// Reads an AdmissionReview.
    pub fn read(body: &[u8]) -> Option<Self> {
        let request: Request<Eviction> = review::read(body)?;
        let options = request.object.delete_options.unwrap_or_default();
        let preconditions = options.preconditions.unwrap_or_default();
        Some(Self {
            namespace: request.namespace,
            name: request.name,
            uid: preconditions.uid,
            resource_version: preconditions.resource_version,
            grace_seconds: options.grace_period_seconds,
            // `kubectl drain --dry-run=server` says so only in the Eviction, which the review's own field misses.
            dry_run: request.dry_run == Some(true)
                || options.dry_run.is_some_and(|stages| !stages.is_empty()),
            user: request.user_info.username,
            annotations: request.object.metadata.and_then(|it| it.annotations).unwrap_or_default(),
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn read(dry_run: bool, object: Value) -> Option<EvictionRequest> {
        let user = json!({"username": "ann"});
        let request =
            json!({"namespace": "a", "name": "b", "dryRun": dry_run, "userInfo": user, "object": object});
        EvictionRequest::read(json!({"request": request}).to_string().as_bytes())
    }

    #[test]
    fn every_field_is_read_and_either_dry_run_field_counts() {
        let options = json!({"gracePeriodSeconds": 7, "preconditions": {"uid": "u", "resourceVersion": "9"}});
        let metadata = json!({"annotations": {"k": "v"}});
        let expected = EvictionRequest {
            namespace: "a".into(),
            name: "b".into(),
            uid: Some("u".into()),
            resource_version: Some("9".into()),
            grace_seconds: Some(7),
            dry_run: false,
            user: "ann".into(),
            annotations: [("k".into(), "v".into())].into(),
        };
        let eviction =
            json!({"apiVersion": "policy/v1beta1", "metadata": metadata, "deleteOptions": options});
        assert_eq!(read(false, eviction), Some(expected));
        assert!(read(true, json!({})).unwrap().dry_run);
        assert!(read(false, json!({"deleteOptions": {"dryRun": ["All"]}})).unwrap().dry_run);
        assert_eq!(read(false, json!({"deleteOptions": "soon"})), None);
    }
}
