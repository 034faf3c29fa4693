//! What the webhook configurations should say. The policy in `deploy/components/admission` pins the same.

use base64::prelude::{BASE64_STANDARD, Engine};
use http::Uri;
use serde_json::{Value, json};
use sluice_names as names;
use sluice_plan::shared::USUAL_OWNERS;
use sluice_proto::planner::v1::LabelRequirement;

use super::{
    probe,
    webhook::{CREATION_TIMEOUT, TIMEOUT, Webhook},
};

pub(super) const NAME: &str = names::WEBHOOKS;

/// Each kind of configuration, with its webhooks.
pub(super) const CONFIGURATIONS: [(&str, &[Webhook]); 2] = [
    // The validating webhooks come first, or an eviction could be turned into a dry run with nobody to record it.
    ("ValidatingWebhookConfiguration", &[Webhook::Eviction, Webhook::Promise, Webhook::Probe]),
    ("MutatingWebhookConfiguration", &[Webhook::Hold, Webhook::StopDelay, Webhook::Defer]),
];

/// Which new pods get a preStop sleep.
#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub(super) enum StopDelay {
    /// Those of ReplicaSets, StatefulSets and DaemonSets too
    All,
    /// Only those that have the label sluice.dev/stop-delay=enabled, or whose namespace has it
    Labelled,
}

/// The value of `--admission-namespaces`.
#[derive(Debug, Clone)]
pub(super) struct Scope {
    pub text: String,
    pub selector: names::Selector,
    pub terms: Vec<LabelRequirement>,
}

/// Where the API server finds the actuator, and for which pods it calls it.
pub(crate) struct Address {
    /// `None` stands for the Service.
    pub(super) url: Option<Uri>,
    /// Sluice's own namespace.
    pub(super) namespace: String,
    /// Whether no plan can be had while DNS is down.
    pub(super) needs_dns: bool,
    pub(super) stop_delay: StopDelay,
    pub(super) scope: Option<Scope>,
    pub(super) observes: bool,
}

impl Address {
    /// The name that the certificate must have.
    pub(super) fn host(&self) -> String {
        match self.url.as_ref().and_then(Uri::host) {
            Some(host) => host.trim_matches(['[', ']']).to_ascii_lowercase(),
            None => format!("{NAME}.{}.svc", self.namespace),
        }
    }

    /// A configuration's entries. A selector has no "or", so each way to be covered needs an entry of its own.
    pub(super) fn entries(&self, webhooks: &[Webhook], token: &str, authorities: &str) -> Vec<Value> {
        let entry = |webhook| self.entry(webhook, token, authorities);
        // Otherwise the eviction webhook itself sees the probe.
        let needs_probe = webhooks.contains(&Webhook::Probe) && (self.observes || self.scope.is_some());
        let probe = Vec::from_iter(needs_probe.then(|| entry(Webhook::Probe)));
        if self.observes {
            return probe;
        }
        let mut usual: Vec<_> =
            webhooks.iter().copied().filter(|it| *it != Webhook::Probe).map(entry).collect();
        if webhooks.contains(&Webhook::StopDelay) {
            usual.push(self.for_unlabelled_namespaces(entry(Webhook::StopDelay)));
        }
        let may_opt_in = !self.left_out().contains(&names::KUBE_SYSTEM);
        let twins: Vec<_> =
            usual.iter().filter(|_| may_opt_in).map(|it| self.for_kube_system(it.clone())).collect();
        [usual, twins, probe].concat()
    }

    /// Where the namespace says nothing about the stop delay, the pod's own label or its owner decides.
    fn for_unlabelled_namespaces(&self, mut entry: Value) -> Value {
        entry["name"] = "default-stop-delay.sluice.dev".into();
        let mut terms = self.namespace_terms(true);
        terms.push(not_in(names::STOP_DELAY, &[names::ENABLED, names::DISABLED]));
        entry["namespaceSelector"] = json!({"matchExpressions": terms});
        match self.stop_delay {
            StopDelay::Labelled => {
                entry["objectSelector"]["matchLabels"] = json!({names::STOP_DELAY: names::ENABLED})
            }
            StopDelay::All => {
                let expression = format!(
                    "object.metadata.?labels[?'{}'].orValue('') == '{}' || object.metadata.?ownerReferences.orValue([])\
                     .exists(o, o.?controller.orValue(false) && o.apiVersion == 'apps/v1' && o.kind in {USUAL_OWNERS:?})",
                    names::STOP_DELAY,
                    names::ENABLED,
                );
                entry["matchConditions"] =
                    json!([{"name": "usual-owner-or-labelled", "expression": expression}]);
            }
        }
        entry
    }

    /// The API server itself reads the label, so taking it off works even while Sluice is down.
    fn for_kube_system(&self, mut entry: Value) -> Value {
        let name = entry["name"].as_str().unwrap_or_default();
        entry["name"] = name.replace(".sluice.dev", ".kube-system.sluice.dev").into();
        let (selector, usual) = (&mut entry["namespaceSelector"], self.namespace_terms(true));
        let terms = selector["matchExpressions"].as_array().into_iter().flatten();
        let further = terms.filter(|term| !usual.contains(term)).cloned();
        selector["matchExpressions"] = self.namespace_terms(false).into_iter().chain(further).collect();
        selector["matchLabels"][names::NAMESPACE_NAME] = names::KUBE_SYSTEM.into();
        selector["matchLabels"][names::ADMISSION] = names::ENABLED.into();
        entry
    }

    fn namespace_terms(&self, leaves_out_kube_system: bool) -> Vec<Value> {
        let term = |LabelRequirement { key, operator, values }: &LabelRequirement| match values.is_empty() {
            true => json!({"key": key, "operator": operator}),
            false => json!({"key": key, "operator": operator, "values": values}),
        };
        let of_scope = self.scope.iter().flat_map(|it| &it.terms).map(term);
        self.exclusions(leaves_out_kube_system).into_iter().chain(of_scope).collect()
    }

    fn exclusions(&self, leaves_out_kube_system: bool) -> Vec<Value> {
        let mut left_out = self.left_out();
        if leaves_out_kube_system && !left_out.contains(&names::KUBE_SYSTEM) {
            left_out.insert(0, names::KUBE_SYSTEM);
        }
        let by_name = (!left_out.is_empty()).then(|| not_in(names::NAMESPACE_NAME, &left_out));
        by_name.into_iter().chain([not_in(names::ADMISSION, &[names::DISABLED])]).collect()
    }

    /// A webhook's main entry. It spells out every default, so that it equals what is read back.
    fn entry(&self, webhook: Webhook, token: &str, authorities: &str) -> Value {
        let mut client = self.client(&format!("/{token}/{}", webhook.name()));
        client["caBundle"] = BASE64_STANDARD.encode(authorities).into();
        let not_disabled = not_in(names::ADMISSION, &[names::DISABLED]);
        let deferred = |operator| json!({"matchExpressions": [{"key": names::DEFERRAL, "operator": operator, "values": [names::LATER]}]});
        let (operation, resource) = match webhook {
            Webhook::Defer | Webhook::Promise | Webhook::Eviction | Webhook::Probe => {
                ("CREATE", "pods/eviction")
            }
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
            "namespaceSelector": {"matchExpressions": self.namespace_terms(true)},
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
            Webhook::Probe => {
                entry["namespaceSelector"] = json!({"matchExpressions": self.exclusions(true)});
                let expression = format!("request.name == '{}'", probe::POD);
                entry["matchConditions"] = json!([{"name": "only-the-probe", "expression": expression}]);
            }
            Webhook::Hold => {
                let held = json!({"key": names::HELD_UNREADY, "operator": "Exists"});
                entry["objectSelector"] = json!({"matchExpressions": [held, not_disabled]});
                entry["reinvocationPolicy"] = "Never".into();
            }
            Webhook::StopDelay => {
                entry["namespaceSelector"]["matchLabels"] = json!({names::STOP_DELAY: names::ENABLED});
                entry["objectSelector"] = json!({"matchExpressions": [not_disabled, not_in(names::STOP_DELAY, &[names::DISABLED])]});
                entry["timeoutSeconds"] = CREATION_TIMEOUT.as_secs().into();
                // A later webhook may inject a sidecar, which needs the sleep too, or lower the grace.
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

    /// The namespaces that no label opts in, since Sluice could not go on without their pods.
    pub(super) fn left_out(&self) -> Vec<&str> {
        // An actuator outside the cluster has "default" only because its kubeconfig names no namespace.
        let is_own = self.url.is_none() || self.namespace != "default";
        let own = is_own.then_some(self.namespace.as_str());
        let dns = (self.needs_dns && own != Some(names::KUBE_SYSTEM)).then_some(names::KUBE_SYSTEM);
        dns.into_iter().chain(own).collect()
    }
}

fn not_in(key: &str, values: &[&str]) -> Value {
    json!({"key": key, "operator": "NotIn", "values": values})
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
    let found = found.as_array().map_or(&[][..], Vec::as_slice);
    found.len() == wanted.len() && found.iter().zip(wanted).all(same)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn address(namespace: &str, needs_dns: bool) -> Address {
        Address {
            url: None,
            namespace: namespace.into(),
            needs_dns,
            stop_delay: StopDelay::All,
            scope: None,
            observes: false,
        }
    }

    #[test]
    fn kube_system_cannot_opt_in_where_sluice_runs_there_or_needs_its_dns() {
        let count = |address: Address| address.entries(&[Webhook::Eviction], "token", "").len();
        assert_eq!(count(address("sluice-system", false)), 2);
        assert_eq!(count(address("sluice-system", true)), 1);
        assert_eq!(count(address("kube-system", false)), 1);
    }

    #[test]
    fn a_providers_narrower_selector_stays_and_any_other_change_is_corrected() {
        let address = address("sluice-system", false);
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
