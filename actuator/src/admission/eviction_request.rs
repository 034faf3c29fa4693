//! What a review of `pods/eviction` says. Evictions of `policy/v1` and `policy/v1beta1` have the same fields.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Value, json};
use sluice_names as names;
use sluice_plan::shared::Deferral;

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
    /// Whether the caller itself asks for a dry run.
    pub dry_run: bool,
    /// What the mutating phase has made of it.
    pub deferral: Option<Deferral>,
    /// The caller's user name.
    pub user: String,
    /// The Eviction's annotations, not the pod's.
    pub annotations: BTreeMap<String, String>,
    /// A JSON Patch cannot add a field to an object that is absent, so these say which are there.
    pub has_labels: bool,
    pub has_options: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Eviction {
    metadata: Option<Metadata>,
    delete_options: Option<DeleteOptions>,
}

#[derive(Default, Deserialize)]
struct Metadata {
    labels: Option<BTreeMap<String, String>>,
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

    /// Whether Sluice has turned it into a dry run.
    pub fn is_deferred(&self) -> bool {
        self.deferral == Some(Deferral::Later)
    }

    /// Reads an AdmissionReview.
    pub fn read(body: &[u8]) -> Option<Self> {
        let request: Request<Eviction> = review::read(body)?;
        let has_options = request.object.delete_options.is_some();
        let options = request.object.delete_options.unwrap_or_default();
        let (preconditions, metadata) =
            (options.preconditions.unwrap_or_default(), request.object.metadata.unwrap_or_default());
        // `kubectl drain --dry-run=server` says so only in the Eviction, which the review's own field misses.
        let says_dry_run = options.dry_run.is_some_and(|stages| !stages.is_empty());
        let deferral = metadata.labels.as_ref().and_then(|it| it.get(names::DEFERRAL)?.parse().ok());
        let deferral =
            deferral.filter(|&it| it != Deferral::Later || (says_dry_run && request.dry_run != Some(true)));
        Some(Self {
            namespace: request.namespace,
            name: request.name,
            uid: preconditions.uid,
            resource_version: preconditions.resource_version,
            grace_seconds: options.grace_period_seconds,
            dry_run: request.dry_run == Some(true) || (says_dry_run && deferral != Some(Deferral::Later)),
            deferral,
            user: request.user_info.username,
            annotations: metadata.annotations.unwrap_or_default(),
            has_labels: metadata.labels.is_some(),
            has_options,
        })
    }

    /// The JSON Patch that stores the deferral in the Eviction.
    pub(super) fn patch(&self, deferral: Deferral) -> Vec<Value> {
        let add = |parent: &str, is_there: bool, key: &str, value: Value| match is_there {
            true => {
                json!({"op": "add", "path": format!("{parent}/{}", key.replace('/', "~1")), "value": value})
            }
            false => json!({"op": "add", "path": parent, "value": {key: value}}),
        };
        let label = add("/metadata/labels", self.has_labels, names::DEFERRAL, deferral.to_string().into());
        let dry_run = (deferral == Deferral::Later)
            .then(|| add("/deleteOptions", self.has_options, "dryRun", json!(["All"])));
        [label].into_iter().chain(dry_run).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(dry_run: bool, object: Value) -> Option<EvictionRequest> {
        let user = json!({"username": "ann"});
        let request =
            json!({"namespace": "a", "name": "b", "dryRun": dry_run, "userInfo": user, "object": object});
        EvictionRequest::read(json!({"request": request}).to_string().as_bytes())
    }

    #[test]
    fn only_a_dry_run_that_the_caller_did_not_ask_for_counts_as_deferred() {
        let eviction = |options| json!({"metadata": {"labels": {names::DEFERRAL: names::LATER}}, "deleteOptions": options});
        let kind = |it: Option<EvictionRequest>| it.map(|it| (it.is_deferred(), it.dry_run));
        assert_eq!(kind(read(false, eviction(json!({"dryRun": ["All"]})))), Some((true, false)));
        assert_eq!(kind(read(true, eviction(json!({"dryRun": ["All"]})))), Some((false, true)));
        assert_eq!(kind(read(false, eviction(json!({})))), Some((false, false)));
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
            has_options: true,
            ..Default::default()
        };
        let eviction =
            json!({"apiVersion": "policy/v1beta1", "metadata": metadata, "deleteOptions": options});
        assert_eq!(read(false, eviction), Some(expected));
        assert!(read(true, json!({})).unwrap().dry_run);
        assert!(read(false, json!({"deleteOptions": {"dryRun": ["All"]}})).unwrap().dry_run);
        assert_eq!(read(false, json!({"deleteOptions": "soon"})), None);
    }
}
