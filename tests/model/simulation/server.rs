//! Carries out the actuator's requests, as they would go on the wire.

use serde_json::{Value, json};
use sluice_objects::requests::{JSON_PATCH, Request};
use sluice_tests::patch;

use crate::simulation::store::{Fields, Object, Store};

/// The object as it is after the write, or an HTTP status.
pub(crate) type Answer = Result<Object, u16>;

#[derive(Clone)]
pub(crate) struct Write {
    pub(crate) method: &'static str,
    pub(crate) resource: String,
    pub(crate) name: String,
    pub(crate) subresource: String,
    pub(crate) body: Value,
    /// For a drain's write, how long the store's log was when it was planned.
    pub(crate) planned_at: usize,
    /// Whether the body was a JSON patch, whose maps replace the object's own.
    replaces_maps: bool,
}

impl From<Request> for Write {
    fn from(request: Request) -> Self {
        let body = patch::as_object(serde_json::from_str(&request.body).expect("JSON"));
        let path = request.path.split_once("/v1/").expect("a versioned path").1;
        let mut parts = path.trim_start_matches("namespaces/default/").split('/').map(String::from);
        let resource = parts.next().expect("a resource");
        let name = parts.next().unwrap_or_else(|| body.name().into());
        let (subresource, replaces_maps) =
            (parts.next().unwrap_or_default(), request.content_type == JSON_PATCH);
        Self { method: request.method, resource, name, subresource, body, planned_at: 0, replaces_maps }
    }
}

impl Write {
    pub(crate) fn is_eviction(&self) -> bool {
        self.subresource == "eviction"
    }

    /// The options of a delete or an eviction.
    pub(crate) fn delete_options(&self) -> &Value {
        if self.is_eviction() { &self.body["deleteOptions"] } else { &self.body }
    }

    pub(crate) fn apply(&self, store: &mut Store) -> Answer {
        let Self { resource, name, body, .. } = self;
        let existing = store.get(resource, name);
        if self.method == "POST" && !self.is_eviction() {
            return if existing.is_some() { Err(409) } else { Ok(store.create(resource, body.clone())) };
        }
        let existing = existing.ok_or(404_u16)?;
        let required =
            if self.method == "PATCH" { &body["metadata"] } else { &self.delete_options()["preconditions"] };
        let holds = |key: &str| required[key].is_null() || required[key] == existing["metadata"][key];
        if !holds("uid") || !holds("resourceVersion") {
            return Err(409);
        }
        match (self.method, resource.as_str()) {
            ("PATCH", _) => self.patch(store, &existing),
            (_, "pods") => self.delete_pod(store, existing),
            _ => store.remove(resource, name).ok_or(404),
        }
    }

    fn patch(&self, store: &mut Store, existing: &Value) -> Answer {
        let mut patch = self.body.clone();
        for map in ["labels", "annotations"].into_iter().filter(|_| self.replaces_maps) {
            for (key, _) in existing["metadata"][map].as_object().into_iter().flatten() {
                patch["metadata"][map][key] = self.body["metadata"][map][key].clone();
            }
        }
        if self.subresource == "status" {
            // A strategic merge: conditions are merged by type.
            let changes = self.body["status"]["conditions"].items();
            let is_kept = |old: &&Value| changes.iter().all(|change| change["type"] != old["type"]);
            let kept = existing["status"]["conditions"].items().iter().filter(is_kept);
            let set = changes.iter().filter(|change| change["$patch"].is_null());
            patch["status"]["conditions"] = kept.chain(set).cloned().collect();
        }
        let patched = store.patch(&self.resource, &self.name, &patch).ok_or(404_u16)?;
        if self.resource == "nodes"
            && patched.is_deleting()
            && patched["metadata"]["finalizers"].items().is_empty()
        {
            store.remove(&self.resource, &self.name);
        }
        Ok(patched)
    }

    fn delete_pod(&self, store: &mut Store, pod: Object) -> Answer {
        let options = self.delete_options();
        let dry_run = !options["dryRun"].is_null();
        let budget = pod.label("app").and_then(|app| store.get("poddisruptionbudgets", app));
        let is_healthy = pod.has_condition("Ready") && !pod.is_deleting();
        if let Some(budget) = budget.filter(|_| self.is_eviction() && is_healthy) {
            let allowed = budget["status"]["disruptionsAllowed"].as_i64().unwrap_or(0);
            if allowed == 0 {
                return Err(429);
            }
            if !dry_run {
                let spent =
                    json!({"disruptionsAllowed": allowed - 1, "disruptedPods": {pod.name(): store.now}});
                store.patch("poddisruptionbudgets", budget.name(), &json!({"status": spent}));
            }
        }
        if !dry_run {
            let own = pod["spec"]["terminationGracePeriodSeconds"].as_i64().unwrap_or(30);
            store.terminate("pods", &self.name, options["gracePeriodSeconds"].as_i64().unwrap_or(own));
        }
        store.get("pods", &self.name).ok_or(404)
    }
}
