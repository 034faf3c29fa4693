//! What the slices should say, worked out from the objects alone.

use serde_json::{Value, json};

use crate::simulation::{
    actuator::ENDPOINTS_PER_SLICE,
    server::Write,
    store::{Fields, Object, Store},
    world::Violation,
};

const SERVICE_NAME: &str = "kubernetes.io/service-name";

fn is_member(service: &Value, pod: &Value) -> bool {
    let selector = service["spec"]["selector"].as_object();
    selector.is_some_and(|labels| labels.iter().all(|(key, value)| pod.label(key) == value.as_str()))
        && pod["status"]["podIP"].is_string()
        && pod["status"]["phase"] == "Running"
}

pub(crate) fn is_in_service(pod: &Value) -> bool {
    pod.has_condition("Ready") && !pod.is_deleting() && pod.annotation("sluice.dev/withdrawn").is_none()
}

pub(crate) fn targets(slice: &Value) -> impl Iterator<Item = &Value> {
    slice["endpoints"].items().iter().map(|endpoint| &endpoint["targetRef"])
}

/// Whether a pod is a member, and no late watch of pods or of Services could show it leaving.
fn should_stay(store: &Store, service: &Value, pod: &Value) -> bool {
    let history = |resource: &str, now: &Value| -> Vec<_> {
        let entries =
            store.log.iter().filter(|entry| entry.resource == resource && entry.object.uid() == now.uid());
        entries.map(|entry| &entry.object).collect()
    };
    let (services, pods) = (history("services", service), history("pods", pod));
    let views = || (0..services.len()).flat_map(|s| (0..pods.len()).map(move |p| (s, p)));
    let member = |(s, p): (usize, usize)| is_member(services[s], pods[p]);
    let stays_from = |(s, p)| views().all(|later| later.0 < s || later.1 < p || member(later));
    is_member(service, pod) && views().filter(|view| member(*view)).all(stays_from)
}

/// No write takes the last endpoint of a pod that should stay.
pub(crate) fn judge(
    store: &Store,
    write: &Write,
    before: Option<&Object>,
    is_excused: impl Fn(&Value) -> bool,
) -> Result<(), Violation> {
    let Some(before) = before.filter(|_| write.resource == "endpointslices") else { return Ok(()) };
    let Some(service) = before.label(SERVICE_NAME).and_then(|name| store.get("services", name)) else {
        return Ok(());
    };
    // A recreated Service starts afresh: the garbage collector takes its namesake's slices.
    if before["metadata"]["ownerReferences"][0]["uid"] != service.uid() {
        return Ok(());
    }
    let slices = store.slices_of(service.name());
    for target in targets(before) {
        let pod = store.get("pods", target["name"].text()).filter(|pod| target["uid"] == pod.uid());
        let is_published = slices.iter().flat_map(|slice| targets(slice)).any(|other| other == target);
        if !is_published && pod.is_some_and(|pod| should_stay(store, &service, &pod) && !is_excused(&pod)) {
            return Err(format!("{} of {} unpublished pod {}", write.method, write.name, target["name"]));
        }
    }
    Ok(())
}

/// The slices hold each member once, as it is, and nothing else.
pub(crate) fn judge_end(store: &Store) -> Result<(), Violation> {
    for slice in store.list("endpointslices") {
        let Some(name) = slice.label(SERVICE_NAME) else { continue };
        let service = store.get("services", name).filter(|service| service["spec"]["selector"].is_object());
        if service.is_none_or(|service| slice["metadata"]["ownerReferences"][0]["uid"] != service.uid()) {
            return Err(format!("slice {} outlived its Service", slice.name()));
        }
        if targets(&slice).count() > ENDPOINTS_PER_SLICE {
            return Err(format!("slice {} is over the limit", slice.name()));
        }
    }
    for service in store.list("services").iter().filter(|service| service["spec"]["selector"].is_object()) {
        let slices = store.slices_of(service.name());
        let members = store.list("pods").into_iter().filter(|pod| is_member(service, pod));
        let mut expected: Vec<_> = members.map(|pod| expected(store, service, &pod).to_string()).collect();
        let mut found: Vec<_> =
            slices.iter().flat_map(|slice| found(slice)).map(|row| row.to_string()).collect();
        expected.sort();
        found.sort();
        if expected != found || slices.is_empty() {
            return Err(format!("{} ended with {found:#?} and not {expected:#?}", service.name()));
        }
    }
    Ok(())
}

fn expected(store: &Store, service: &Value, pod: &Value) -> Value {
    let node = store.get("nodes", pod.node());
    let zone = node.as_ref().and_then(|node| node.label("topology.kubernetes.io/zone"));
    let port = match &service["spec"]["ports"][0]["targetPort"] {
        Value::String(_) => &pod["spec"]["containers"][0]["ports"][0]["containerPort"],
        number => number,
    };
    json!([pod.uid(), pod["status"]["podIP"], port, is_in_service(pod), zone])
}

fn found(slice: &Value) -> impl Iterator<Item = Value> {
    slice["endpoints"].items().iter().map(|endpoint| {
        let (address, ready) = (&endpoint["addresses"][0], &endpoint["conditions"]["ready"]);
        json!([endpoint["targetRef"]["uid"], address, slice["ports"][0]["port"], ready, endpoint["zone"]])
    })
}
