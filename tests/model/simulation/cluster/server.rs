//! Carries out requests. Each returns the body of its answer.

use std::sync::Arc;

use serde_json::{Value, json};

use super::{
    eviction::spend_budget,
    json::{Json, merge},
    object::{Kind, Object},
    request::{Request, Verb},
    status::Status,
    store::Store,
    webhooks,
};

/// Answers a get or a list from `objects`, which are those of its kind at `version`.
pub(crate) fn read(request: &Request, objects: &[Arc<Object>], version: usize) -> Result<String, Status> {
    let mut found = objects.iter().filter(|object| is_asked_for(request, object)).map(|it| it.text());
    if request.verb == Verb::Get {
        return found.next().map(Into::into).ok_or(Status::NotFound);
    }
    let items = found.collect::<Vec<_>>().join(",");
    Ok(format!(r#"{{"metadata":{{"resourceVersion":"{version}"}},"items":[{items}]}}"#))
}

fn is_asked_for(request: &Request, object: &Object) -> bool {
    let term = |parameter| request.parameter(parameter).map(|it| it.split_once('=').expect("one equality"));
    (request.namespace.is_empty() || request.namespace == object.namespace)
        && (request.name.is_empty() || request.name == object.name)
        && term("labelSelector").is_none_or(|(key, value)| object.label(key) == Some(value))
        && term("fieldSelector").is_none_or(|term| {
            term == ("spec.nodeName", &object.node) || term == ("metadata.name", &object.name)
        })
}

/// The actuator asks for a whole slice back, and for only the metadata of anything else.
pub(crate) fn write(store: &mut Store, request: &Request) -> Result<String, Status> {
    let Request { verb, kind, namespace, name, body, .. } = request;
    if *verb == Verb::Evict {
        webhooks::ask_others(store, request)?;
    }
    let written = match (verb, store.get(*kind, namespace, name)) {
        (Verb::Create, Some(_)) => return Err(Status::AlreadyExists),
        (Verb::Create, None) => store.create(*kind, namespace, body.clone()),
        (_, None) => return Err(Status::NotFound),
        (Verb::Delete | Verb::Evict, Some(object)) => delete(store, request, object)?,
        (_, Some(object)) => patch(store, request, &object)?,
    };
    Ok(match verb {
        Verb::Evict => r#"{"kind":"Status","status":"Success","code":201}"#.into(),
        _ if *kind == Kind::Slice => written.text().into(),
        _ => format!(r#"{{"metadata":{}}}"#, written.metadata()),
    })
}

fn check_preconditions(required: &Value, object: &Object) -> Result<(), Status> {
    let holds = |key: &str| required[key].is_null() || required[key] == object.metadata()[key];
    if holds("uid") && holds("resourceVersion") { Ok(()) } else { Err(Status::Conflict) }
}

fn patch(store: &mut Store, request: &Request, object: &Arc<Object>) -> Result<Arc<Object>, Status> {
    let mut new = object.json.clone();
    match request.verb {
        Verb::Update => new = request.body.clone(),
        _ => merge(&mut new, request.body.clone()),
    }
    check_preconditions(&new["metadata"], object)?;
    if let Some(changes) = request.body["status"]["conditions"].as_array() {
        // A strategic merge patch merges conditions by their type.
        let is_kept = |old: &&Value| changes.iter().all(|change| change["type"] != old["type"]);
        let kept = object.status()["conditions"].items().iter().filter(is_kept);
        let set = changes.iter().filter(|change| change["$patch"].is_null());
        new["status"]["conditions"] = kept.chain(set).cloned().collect();
    }
    if request.is_dry_run() {
        return Ok(Arc::new(Object::new(object.kind, new)));
    }
    if object.kind == Kind::Node && object.is_deleting && new["metadata"]["finalizers"].items().is_empty() {
        // The last finalizer takes the object with it, and the answer keeps the old resourceVersion.
        store.remove(object);
        return Ok(Arc::new(Object::new(Kind::Node, json!({"metadata": new["metadata"]}))));
    }
    Ok(store.replace(object, new))
}

fn delete(store: &mut Store, request: &Request, object: Arc<Object>) -> Result<Arc<Object>, Status> {
    let options = request.delete_options();
    // As in the real API server, the budget is spent even if a precondition then fails.
    if request.verb == Verb::Evict {
        spend_budget(store, &object, request.is_dry_run())?;
    }
    check_preconditions(&options["preconditions"], &object)?;
    match object.kind {
        _ if request.is_dry_run() => {}
        Kind::Pod | Kind::Instance => {
            let own = object.spec()["terminationGracePeriodSeconds"].as_i64().unwrap_or(30);
            return Ok(store.terminate(&object, options["gracePeriodSeconds"].as_i64().unwrap_or(own)));
        }
        _ => store.remove(&object),
    }
    Ok(object)
}
