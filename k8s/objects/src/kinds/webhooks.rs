use serde::Deserialize;
use sluice_names::Selector;
use sluice_proto::planner::v1;

use super::{Metadata, meta::LabelSelector, object};

/// A ValidatingWebhookConfiguration, without its URLs, one of which holds Sluice's token.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub struct ValidatingWebhookConfiguration {
    pub metadata: Metadata,
    webhooks: Vec<Webhook>,
}
object!(
    ValidatingWebhookConfiguration,
    "admissionregistration.k8s.io",
    "v1",
    "validatingwebhookconfigurations"
);

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Webhook {
    name: String,
    rules: Vec<Rule>,
    namespace_selector: LabelSelector,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Rule {
    api_groups: Vec<String>,
    operations: Vec<String>,
    resources: Vec<String>,
    scope: String,
}

impl ValidatingWebhookConfiguration {
    /// The namespaces that each of its webhooks sees. `None` while it has none but the one for Sluice's probe.
    pub fn namespace_selectors(&self) -> Option<Vec<v1::LabelSelector>> {
        let acting = self.webhooks.iter().filter(|it| it.name != "probe.sluice.dev");
        Some(Vec::from_iter(acting.map(|it| it.namespace_selector.clone().into())))
            .filter(|it| !it.is_empty())
    }

    /// Whether one of its webhooks may be called for an eviction in the namespace. Its `objectSelector` and
    /// `matchConditions` are taken to match, since they may depend on the caller.
    pub fn covers_evictions(&self, namespace: &v1::Namespace) -> bool {
        let has = |list: &[String], wanted: &[&str]| list.iter().any(|it| wanted.contains(&it.as_str()));
        // `*` alone stands for no subresource.
        let is_for_evictions = |rule: &Rule| {
            has(&rule.api_groups, &["", "*"])
                && has(&rule.operations, &["CREATE", "*"])
                && has(&rule.resources, &["pods/eviction", "pods/*", "*/eviction", "*/*"])
                && rule.scope != "Cluster"
        };
        self.webhooks.iter().filter(|it| it.rules.iter().any(is_for_evictions)).any(|webhook| {
            let selector = Selector::try_from(&v1::LabelSelector::from(webhook.namespace_selector.clone()));
            namespace.labels.is_empty() || selector.map_or(true, |it| it.matches(&namespace.labels))
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_webhook_covers_evictions_by_its_rules_and_its_namespace_selector() {
        let shop = v1::Namespace { name: "shop".into(), labels: [("team".into(), "a".into())].into() };
        for (resource, team, covers) in [
            ("pods/eviction", "a", true),
            ("*/*", "a", true),
            ("pods/*", "a", true),
            ("pods", "a", false),
            ("*", "a", false),
            ("pods/eviction", "b", false),
        ] {
            let rule = json!({"apiGroups": ["*"], "operations": ["CREATE"], "resources": [resource]});
            let webhook = json!({"rules": [rule], "namespaceSelector": {"matchLabels": {"team": team}}});
            let configuration = ValidatingWebhookConfiguration::deserialize(json!({"webhooks": [webhook]}));
            assert_eq!(configuration.unwrap().covers_evictions(&shop), covers, "{resource} for team {team}");
        }
    }
}
