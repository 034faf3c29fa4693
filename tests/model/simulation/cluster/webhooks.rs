//! The validating webhooks on `pods/eviction` that are not Sluice's.

use fastrand::Rng;
use serde_json::{Value, json};

use super::{
    json::Json,
    object::{Kind, Object},
    request::Request,
    status::Status,
    store::Store,
};

pub(crate) const NAMESPACE_NAME: &str = "kubernetes.io/metadata.name";
/// The model keeps a webhook's behaviour on its configuration: what it refuses, and until when.
const REFUSES: &str = "example.com/refuses";
const UNTIL: &str = "example.com/until";

fn on_evictions(name: &str) -> Value {
    let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods/eviction"]});
    json!({"name": name, "rules": [rule], "clientConfig": {}, "sideEffects": "NoneOnDryRun", "admissionReviewVersions": ["v1"]})
}

/// Sluice must not take its own for somebody else's.
pub(crate) fn install_sluices(store: &mut Store) {
    let webhooks = ["eviction.sluice.dev", "promise.sluice.dev"].map(on_evictions);
    store.create(Kind::Webhook, "", json!({"metadata": {"name": "sluice-admission"}, "webhooks": webhooks}));
}

pub(crate) fn install_another(store: &mut Store, rng: &mut Rng) {
    let mut webhook = on_evictions("guard.example.com");
    if let Some(namespace) = rng.choice([None, Some("a"), Some("b")]).flatten() {
        webhook["namespaceSelector"] = json!({"matchLabels": {NAMESPACE_NAME: namespace}});
    }
    let refuses = rng.choice(["nothing", "other callers", "real evictions", "all for now"]);
    let annotations = json!({REFUSES: refuses, UNTIL: store.stamp(rng.i64(20..400))});
    let metadata = json!({"name": "guard", "annotations": annotations});
    store.create(Kind::Webhook, "", json!({"metadata": metadata, "webhooks": [webhook]}));
}

/// The other webhook that sees this namespace's evictions.
pub(crate) fn covering<'a>(store: &'a Store, namespace: &str) -> Option<&'a Object> {
    let covers = |configuration: &Object| {
        let selected = &configuration.json["webhooks"][0]["namespaceSelector"]["matchLabels"][NAMESPACE_NAME];
        configuration.annotation(REFUSES).is_some() && (selected.is_null() || selected == namespace)
    };
    store.all(Kind::Webhook).iter().map(|it| &**it).find(|it| covers(it))
}

pub(crate) fn ask_others(store: &Store, eviction: &Request) -> Result<(), Status> {
    let is_active = |it: &&Object| Some(store.now()) < it.metadata()["annotations"][UNTIL].time();
    match covering(store, &eviction.namespace).filter(is_active).and_then(|it| it.annotation(REFUSES)) {
        Some("other callers") if !eviction.is_from_sluice() => Err(Status::WebhookForbids),
        Some("real evictions") if !eviction.is_dry_run() => Err(Status::WebhookForbids),
        Some("all for now") => Err(Status::WebhookBusy),
        _ => Ok(()),
    }
}
