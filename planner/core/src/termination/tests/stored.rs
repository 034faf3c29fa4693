//! What a release has stored on a cluster must be read by every later one. Add cases here; never edit one.

use sluice_names as names;

use super::{
    lossless::web,
    reviews::{ask, cordoned},
    world::{World, at},
};

const NODE: &str = r#"{"started":"2026-01-01T00:00:00Z","fenced":"2026-01-01T00:00:00Z","cordoned":true,"tainted":true,"labelled":true}"#;
const RELEASED_POD: &str = concat!(
    r#"{"heldSince":"2026-01-01T00:00:00Z","release":{"podUid":"web-1","templateHash":"abc","#,
    r#""owners":[{"kind":"ReplicaSet","name":"web-rs","uid":"web-rs","controller":true}],"#,
    r#""deployment":{"apiVersion":"apps/v1","kind":"Deployment","name":"web","uid":"web","controller":true}}}"#,
);

#[test]
fn a_drain_stores_these_records() {
    let mut world = web(1);
    world.settle();
    assert_eq!(world.node("n1").annotations["sluice.dev/drain-state"], NODE);
    assert_eq!(world.pod("web-1").0.annotations["sluice.dev/drain-state"], RELEASED_POD);
}

#[test]
fn a_stored_drain_is_undone_whole() {
    let mut world = web(1);
    world.node("n1").annotations = [("sluice.dev/drain-state".into(), NODE.into())].into();
    let pod = (world.pod("web-1").owned_by("Deployment", "web"))
        .annotate("sluice.dev/drain-state", RELEASED_POD)
        .annotate("sluice.dev/withdrawn", "2026-01-01T00:00:00Z")
        .annotate("sluice.dev/removed-labels", r#"{"app":"web"}"#);
    pod.0.labels.clear();
    world.settle();
    assert_eq!(world.request.pods, web(1).request.pods);
    assert_eq!(world.request.nodes, World::new().request.nodes);
}

#[test]
fn stored_times_are_kept_to() {
    let mut world = web(1);
    let state = r#"{"started":"2026-01-01T00:00:00Z","claimDeadline":"2026-01-01T01:00:00Z"}"#;
    world.node("n1").annotations.insert(names::DRAIN_STATE.into(), state.into());
    assert_eq!((world.progress().start_time, world.progress().deadline), (at(0), at(3600)));

    world.pod("web-1").annotate(names::DRAIN_STATE, r#"{"releaseFailed":"2026-01-01T00:00:00Z"}"#);
    world.budget("web", 1, 1, 1);
    assert!(!world.clone().wait(299).step().contains("Release"));
    assert!(world.wait(300).step().contains("Release web-1"));
}

#[test]
fn a_stored_place_in_the_queue_is_kept() {
    let mut world = World::new();
    world.policy().max_draining_nodes = 1;
    world.drain("n1").drain("n2").wait(1);
    world
        .node("n2")
        .annotations
        .insert(names::DRAIN_STATE.into(), r#"{"queued":"2026-01-01T00:00:00Z"}"#.into());
    assert_eq!(world.step(), "Queue n1, Cordon n2");
}

const REQUESTERS: &str = concat!(
    r#"{"podUid":"web-1","requesters":[{"user":"drainer","time":"2026-01-01T00:00:00Z","#,
    r#""nodeMarks":["unschedulable"],"nodeVersion":"1"}]}"#,
);

#[test]
fn an_eviction_and_a_hold_store_these_records() {
    let mut world = cordoned(2);
    ask(&mut world, "web-1");
    world.settle();
    let pod = world.pod("web-1").0;
    assert_eq!(pod.annotations["sluice.dev/requesters"], REQUESTERS);
    assert_eq!(pod.annotations["sluice.dev/drain-state"], r#"{"readiness":"held"}"#);
    assert_eq!(pod.labels["sluice.dev/held-unready"], "1767225615");
}

#[test]
fn a_stored_eviction_is_carried_out() {
    let mut world = cordoned(2);
    (world.pod("web-1").ready(false).label("sluice.dev/held-unready", "1767225615"))
        .annotate("sluice.dev/requesters", REQUESTERS)
        .annotate("sluice.dev/drain-state", r#"{"readiness":"held"}"#)
        .annotate("sluice.dev/withdrawn", "2026-01-01T00:00:00Z");
    assert_eq!(world.show_withdrawal("web-1").settle(), "Evict web-1");
}
