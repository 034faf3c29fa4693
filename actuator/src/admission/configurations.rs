//! What the webhook configurations should say. The policy in `deploy/components/admission` pins the same.

use base64::prelude::{BASE64_STANDARD, Engine};
use http::Uri;
use serde_json::{Value, json};
use sluice_names as names;

use super::webhook::{TIMEOUT, Webhook};

pub(super) const NAME: &str = names::WEBHOOKS;

/// Each kind of configuration, with its webhooks.
pub(super) const CONFIGURATIONS: [(&str, &[Webhook]); 2] = [
    // The validating webhooks come first, or an eviction could be turned into a dry run with nobody to record it.
    ("ValidatingWebhookConfiguration", &[Webhook::Eviction, Webhook::Promise]),
    ("MutatingWebhookConfiguration", &[Webhook::Hold, Webhook::StopDelay, Webhook::Defer]),
];

/// Where the API server finds the actuator.
pub(super) struct Address {
    /// `None` stands for the Service.
    pub url: Option<Uri>,
    /// Sluice's own namespace.
    pub namespace: String,
}

impl Address {
    /// The name that the certificate must have.
    pub(super) fn host(&self) -> String {
        match self.url.as_ref().and_then(Uri::host) {
            Some(host) => host.trim_matches(['[', ']']).to_ascii_lowercase(),
            None => format!("{NAME}.{}.svc", self.namespace),
        }
    }

    /// One entry of a configuration. It spells out every default, so that it equals what is read back.
    pub(super) fn entry(&self, webhook: Webhook, token: &str, authorities: &str) -> Value {
        let mut client = self.client(&format!("/{token}/{}", webhook.name()));
        client["caBundle"] = BASE64_STANDARD.encode(authorities).into();
        let not_disabled = json!({"key": names::ADMISSION, "operator": "NotIn", "values": [names::DISABLED]});
        let not_left_out =
            json!({"key": names::NAMESPACE_NAME, "operator": "NotIn", "values": self.left_out()});
        let deferred = |operator| json!({"matchExpressions": [{"key": names::DEFERRAL, "operator": operator, "values": [names::LATER]}]});
        let (operation, resource) = match webhook {
            Webhook::Defer | Webhook::Promise | Webhook::Eviction => ("CREATE", "pods/eviction"),
            Webhook::Hold => ("UPDATE", "pods/status"),
            Webhook::StopDelay => ("CREATE", "pods"),
        };
        let mut entry = json!({
            "name": format!("{}.sluice.dev", webhook.name()),
            "clientConfig": client,
            "rules": [{
                "apiGroups": [""],
                "apiVersions": ["v1"],
                "operations": [operation],
                "resources": [resource],
                "scope": "Namespaced",
            }],
            "namespaceSelector": {"matchExpressions": [not_left_out, not_disabled]},
            "objectSelector": {},
            "matchPolicy": "Equivalent",
            "failurePolicy": "Ignore",
            "timeoutSeconds": TIMEOUT.as_secs(),
            "sideEffects": "None",
            "admissionReviewVersions": ["v1"],
        });
        if matches!(webhook, Webhook::Defer | Webhook::Eviction) {
            // A review sends dry runs, and would otherwise wait for two more reviews of each.
            let expression = format!("!object.metadata.?annotations[?'{}'].hasValue()", names::OWN_EVICTION);
            entry["matchConditions"] = json!([{"name": "not-sluices-own", "expression": expression}]);
        }
        match webhook {
            // The object of these reviews is the Eviction, so no selector can pick pods.
            Webhook::Defer => entry["reinvocationPolicy"] = "Never".into(),
            Webhook::Promise => {
                entry["objectSelector"] = deferred("In");
                entry["sideEffects"] = "NoneOnDryRun".into();
                // It sees only evictions that Sluice has just turned into dry runs. If it failed open, the caller
                // would hear yes for a pod that stays.
                entry["failurePolicy"] = "Fail".into();
            }
            Webhook::Eviction => {
                entry["objectSelector"] = deferred("NotIn");
                entry["sideEffects"] = "NoneOnDryRun".into();
            }
            Webhook::Hold => {
                let held = json!({"key": names::HELD_UNREADY, "operator": "Exists"});
                entry["objectSelector"] = json!({"matchExpressions": [held, not_disabled]});
                entry["reinvocationPolicy"] = "Never".into();
            }
            Webhook::StopDelay => {
                entry["namespaceSelector"]["matchLabels"] = json!({names::STOP_DELAY: names::ENABLED});
                entry["objectSelector"] = json!({"matchExpressions": [not_disabled]});
                // A sidecar that a later webhook injects needs the sleep too.
                entry["reinvocationPolicy"] = "IfNeeded".into();
            }
        }
        entry
    }

    fn client(&self, path: &str) -> Value {
        match &self.url {
            Some(url) => json!({"url": format!("{}{path}", url.to_string().trim_end_matches('/'))}),
            None => {
                json!({"service": {"namespace": self.namespace, "name": NAME, "port": 443, "path": path}})
            }
        }
    }

    /// The namespaces whose pods must never depend on Sluice.
    pub(super) fn left_out(&self) -> Vec<&str> {
        // An actuator outside the cluster has "default" only because its kubeconfig names no namespace.
        let is_own = self.url.is_none() || self.namespace != "default";
        ["kube-system"].into_iter().chain(is_own.then_some(self.namespace.as_str())).collect()
    }
}

/// Whether a configuration's webhooks are as wanted.
///
/// Some providers add terms to every webhook's namespace selector, and would add them again after each
/// correction. A further term can only narrow the selector, so it may stay.
pub(super) fn agree(found: &Value, wanted: &[Value]) -> bool {
    let terms = |entry: &Value| entry["namespaceSelector"]["matchExpressions"].as_array().cloned();
    let same = |(found, wanted): (&Value, &Value)| {
        let (mut found, ours) = (found.clone(), terms(wanted).unwrap_or_default());
        if let Some(Value::Array(terms)) = found.pointer_mut("/namespaceSelector/matchExpressions") {
            terms.retain(|term| ours.contains(term));
        }
        found == *wanted
    };
    found.as_array().is_some_and(|found| found.len() == wanted.len() && found.iter().zip(wanted).all(same))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_providers_narrower_selector_stays_and_any_other_change_is_corrected() {
        let address = Address { url: None, namespace: "sluice-system".into() };
        let wanted = [address.entry(Webhook::Eviction, "token", "")];
        let changed = |change: fn(&mut Vec<Value>)| {
            let mut found = json!(wanted);
            change(found[0]["namespaceSelector"]["matchExpressions"].as_array_mut().unwrap());
            found
        };
        assert!(agree(
            &changed(|terms| terms.push(json!({"key": "a", "operator": "DoesNotExist"}))),
            &wanted
        ));
        assert!(!agree(&changed(|terms| drop(terms.remove(0))), &wanted));
        assert!(!agree(&json!([address.entry(Webhook::Eviction, "another", "")]), &wanted));
        assert!(!agree(&Value::Null, &wanted));
    }
}
