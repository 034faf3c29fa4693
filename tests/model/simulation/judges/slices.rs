//! What the slices should say.

use serde_json::{Value, json};

use super::view::is_in_service;
use crate::simulation::{
    cluster::{Json, Kind, Object, SERVICE_NAME, Store},
    scenario::{ENDPOINTS_PER_SLICE, Landed, Violation, require},
};

fn is_member(service: &Object, pod: &Object) -> bool {
    let selector = service.spec()["selector"].as_object();
    service.namespace == pod.namespace
        && selector.is_some_and(|labels| labels.iter().all(|(key, value)| pod.label(key) == value.as_str()))
        && pod.status()["podIP"].is_string()
        && pod.status()["phase"] == "Running"
}

pub(crate) fn targets(slice: &Object) -> impl Iterator<Item = &Value> {
    slice.json["endpoints"].items().iter().map(|endpoint| &endpoint["targetRef"])
}

/// Whether a pod is a member, and no late watch of pods or of Services could show it leaving.
fn should_stay(store: &Store, service: &Object, pod: &Object) -> bool {
    let versions = |object| store.history(object).map(|entry| &*entry.object).collect::<Vec<_>>();
    let (services, pods) = (versions(service), versions(pod));
    let views = || (0..services.len()).flat_map(|s| (0..pods.len()).map(move |p| (s, p)));
    let member = |(s, p): (usize, usize)| is_member(services[s], pods[p]);
    let stays_from = |(s, p)| views().all(|later| later.0 < s || later.1 < p || member(later));
    is_member(service, pod) && views().filter(|view| member(*view)).all(stays_from)
}

/// No write takes the last endpoint of a pod that should stay.
pub(crate) fn judge(
    store: &Store,
    write: &Landed,
    is_excused: impl Fn(&Object) -> bool,
) -> Result<(), Violation> {
    let Some(before) = write.before.as_ref().filter(|before| before.kind == Kind::Slice) else {
        return Ok(());
    };
    let service =
        before.label(SERVICE_NAME).and_then(|name| store.get(Kind::Service, &before.namespace, name));
    // A recreated Service starts afresh: the garbage collector takes its namesake's slices.
    let Some(service) = service.filter(|service| service.uid == before.owner) else { return Ok(()) };
    for target in targets(before) {
        if store
            .slices_of(&service)
            .flat_map(|slice| targets(slice))
            .any(|other| other["uid"] == target["uid"])
        {
            continue;
        }
        let pod = store.all(Kind::Pod).iter().find(|pod| target["uid"] == pod.uid);
        let is_wronged = pod.is_some_and(|pod| should_stay(store, &service, pod) && !is_excused(pod));
        require(!is_wronged, || format!("{} unpublished pod {}", write.request, target["name"]))?;
    }
    Ok(())
}

/// The slices hold each member once, as it is, and nothing else.
pub(crate) fn judge_end(store: &Store) -> Result<(), Violation> {
    let selects = |service: &Object| service.spec()["selector"].is_object();
    for slice in store.all(Kind::Slice) {
        let Some(name) = slice.label(SERVICE_NAME) else { continue };
        let service = store.get(Kind::Service, &slice.namespace, name);
        let is_wanted = service.is_some_and(|service| selects(&service) && slice.owner == service.uid);
        require(is_wanted, || format!("{slice} outlived its Service"))?;
        require(targets(slice).count() <= ENDPOINTS_PER_SLICE, || format!("{slice} is over the limit"))?;
    }
    for service in store.all(Kind::Service).iter().filter(|service| selects(service)) {
        let members = store.all(Kind::Pod).iter().filter(|pod| is_member(service, pod));
        let mut expected: Vec<_> = members.map(|pod| expected(store, service, pod).to_string()).collect();
        let mut found: Vec<_> =
            store.slices_of(service).flat_map(|it| found(it)).map(|row| row.to_string()).collect();
        expected.sort();
        found.sort();
        let is_exact = expected == found && store.slices_of(service).next().is_some();
        require(is_exact, || format!("{service} ended with {found:?} and not {expected:?}"))?;
    }
    Ok(())
}

fn expected(store: &Store, service: &Object, pod: &Object) -> Value {
    let node = store.get(Kind::Node, "", &pod.node);
    let zone = node.as_ref().and_then(|node| node.label("topology.kubernetes.io/zone"));
    let port = match &service.spec()["ports"][0]["targetPort"] {
        Value::String(_) => &pod.spec()["containers"][0]["ports"][0]["containerPort"],
        number => number,
    };
    json!([pod.uid, pod.status()["podIP"], port, is_in_service(pod), zone])
}

fn found(slice: &Object) -> impl Iterator<Item = Value> {
    slice.json["endpoints"].items().iter().map(|endpoint| {
        let (address, ready) = (&endpoint["addresses"][0], &endpoint["conditions"]["ready"]);
        json!([
            endpoint["targetRef"]["uid"],
            address,
            slice.json["ports"][0]["port"],
            ready,
            endpoint["zone"]
        ])
    })
}
