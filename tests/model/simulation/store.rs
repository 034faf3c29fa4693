//! The truth: one namespace's objects, and the log of their changes that watches read.

use std::{collections::BTreeMap, fmt, rc::Rc};

use jiff::Timestamp;
use serde_json::{Value, json};

pub(crate) const NAMESPACE: &str = "default";

pub(crate) type Object = Rc<Value>;

pub(crate) struct Store {
    pub(crate) now: Timestamp,
    objects: BTreeMap<String, BTreeMap<String, Object>>,
    /// Entry `n` has the resourceVersion `n + 1`.
    pub(crate) log: Vec<Entry>,
}

pub(crate) struct Entry {
    pub(crate) resource: String,
    pub(crate) object: Object,
    pub(crate) deleted: bool,
}

impl fmt::Display for Entry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {} {}", if self.deleted { "delete" } else { "put" }, self.resource, self.object)
    }
}

impl Store {
    pub(crate) fn new() -> Self {
        Self { now: Timestamp::constant(1_800_000_000, 0), objects: BTreeMap::new(), log: Vec::new() }
    }

    pub(crate) fn get(&self, resource: &str, name: &str) -> Option<Object> {
        self.objects.get(resource)?.get(name).cloned()
    }

    pub(crate) fn list(&self, resource: &str) -> Vec<Object> {
        self.objects.get(resource).map_or_else(Vec::new, |objects| objects.values().cloned().collect())
    }

    pub(crate) fn slices_of(&self, service: &str) -> Vec<Object> {
        let mut slices = self.list("endpointslices");
        slices.retain(|slice| slice.label("kubernetes.io/service-name") == Some(service));
        slices
    }

    pub(crate) fn create(&mut self, resource: &str, object: Value) -> Object {
        let metadata = json!({"uid": format!("uid-{}", self.log.len()), "creationTimestamp": self.now});
        let mut created = json!({"metadata": metadata});
        if !["nodes", "volumeattachments"].contains(&resource) {
            created["metadata"]["namespace"] = NAMESPACE.into();
        }
        merge(&mut created, &self.on_virtual_time(object));
        self.record(resource, created, false)
    }

    /// A merge patch. Like the API server, it ignores one that changes nothing.
    pub(crate) fn patch(&mut self, resource: &str, name: &str, patch: &Value) -> Option<Object> {
        let old = self.get(resource, name)?;
        let mut new = Value::clone(&old);
        merge(&mut new, &self.on_virtual_time(patch.clone()));
        Some(if new == *old { old } else { self.record(resource, new, false) })
    }

    pub(crate) fn remove(&mut self, resource: &str, name: &str) -> Option<Object> {
        let old = self.get(resource, name)?;
        Some(self.record(resource, Value::clone(&old), true))
    }

    /// Sets the deletionTimestamp, unless an earlier delete has.
    pub(crate) fn terminate(&mut self, resource: &str, name: &str, grace: i64) {
        if self.get(resource, name).is_some_and(|object| !object.is_deleting()) {
            let end = Timestamp::from_second(self.now.as_second() + grace).expect("in range");
            let metadata = json!({"deletionTimestamp": end, "deletionGracePeriodSeconds": grace});
            self.patch(resource, name, &json!({"metadata": metadata}));
        }
    }

    /// The builders stamp the wall clock, which would make a seed's history differ from run to run.
    fn on_virtual_time(&self, mut object: Value) -> Value {
        if let Some(time) = object.pointer_mut("/status/startTime") {
            *time = json!(self.now);
        }
        let conditions = object.pointer_mut("/status/conditions").and_then(Value::as_array_mut);
        for ready in conditions.into_iter().flatten().filter(|condition| condition["type"] == "Ready") {
            ready["lastTransitionTime"] = json!(self.now);
        }
        object
    }

    fn record(&mut self, resource: &str, mut object: Value, deleted: bool) -> Object {
        object["metadata"]["resourceVersion"] = (self.log.len() + 1).to_string().into();
        let object = Rc::new(object);
        let objects = self.objects.entry(resource.into()).or_default();
        match deleted {
            true => objects.remove(object.name()),
            false => objects.insert(object.name().into(), object.clone()),
        };
        self.log.push(Entry { resource: resource.into(), object: object.clone(), deleted });
        object
    }
}

fn merge(target: &mut Value, patch: &Value) {
    let Some(fields) = patch.as_object() else { return *target = patch.clone() };
    if !target.is_object() {
        *target = json!({});
    }
    for (key, value) in fields {
        match value {
            Value::Null => drop(target.as_object_mut().and_then(|target| target.remove(key))),
            _ => merge(&mut target[key], value),
        }
    }
}

/// Reads objects without Sluice's converters, so that the judge shares no code with the judged.
pub(crate) trait Fields {
    fn text(&self) -> &str;
    fn items(&self) -> &[Value];
    fn name(&self) -> &str;
    fn uid(&self) -> &str;
    fn label(&self, key: &str) -> Option<&str>;
    fn annotation(&self, key: &str) -> Option<&str>;
    fn is_deleting(&self) -> bool;
    fn node(&self) -> &str;
    fn has_condition(&self, r#type: &str) -> bool;
}

impl Fields for Value {
    fn text(&self) -> &str {
        self.as_str().unwrap_or_default()
    }

    fn items(&self) -> &[Value] {
        self.as_array().map_or(&[], Vec::as_slice)
    }

    fn name(&self) -> &str {
        self["metadata"]["name"].text()
    }

    fn uid(&self) -> &str {
        self["metadata"]["uid"].text()
    }

    fn label(&self, key: &str) -> Option<&str> {
        self["metadata"]["labels"][key].as_str()
    }

    fn annotation(&self, key: &str) -> Option<&str> {
        self["metadata"]["annotations"][key].as_str()
    }

    fn is_deleting(&self) -> bool {
        !self["metadata"]["deletionTimestamp"].is_null()
    }

    fn node(&self) -> &str {
        self["spec"]["nodeName"].text()
    }

    fn has_condition(&self, r#type: &str) -> bool {
        self["status"]["conditions"].items().iter().any(|c| c["type"] == r#type && c["status"] == "True")
    }
}
