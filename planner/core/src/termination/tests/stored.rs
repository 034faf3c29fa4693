//! What a release has stored on a cluster must be read by every later one. Add cases here; never edit one.

use sluice_names as names;

use super::{
    caller::{ask, cordoned, open},
    lossless::web,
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

/// `web-1` as format 2 left it: held for a caller, with the hold's end in its label.
fn held_by_format_2(requesters: &str) -> World {
    let mut world = cordoned(2);
    (world.pod("web-1").ready(false).label("sluice.dev/held-unready", "1767225615"))
        .annotate("sluice.dev/requesters", requesters)
        .annotate("sluice.dev/drain-state", r#"{"readiness":"held"}"#)
        .annotate("sluice.dev/withdrawn", "2026-01-01T00:00:00Z");
    world
}

#[test]
fn a_stored_eviction_is_finished_by_its_callers_retry() {
    let mut world = held_by_format_2(REQUESTERS);
    world.settle();
    assert_eq!(world.pod("web-1").0.labels["sluice.dev/held-unready"], "true");
    assert_eq!(world.show_withdrawal("web-1").settle(), "AwaitEviction web-1");
    assert_eq!(ask(&mut world, "web-1"), "allow");
}

#[test]
fn a_stored_eviction_that_was_refused_on_an_open_node_is_undone() {
    let once = r#"{"podUid":"web-1","requesters":[{"user":"vpa","time":"2026-01-01T00:00:00Z","graceSeconds":1}],"stoodAside":"2026-01-01T00:00:00Z"}"#;
    let mut world = held_by_format_2(once);
    assert_eq!(world.settle(), "UndoWithdrawal web-1");
    world.pod("web-1").ready(true);
    world.settle();
    assert_eq!(world.request.pods, cordoned(2).request.pods);
}

const ASKED: &str = concat!(
    r#"{"podUid":"web-1","requesters":[{"user":"drainer","time":"2026-01-01T00:00:00Z","#,
    r#""nodeMarks":["unschedulable"],"nodeVersion":"1"}],"asked":"2026-01-01T00:00:05Z","#,
    r#""letThrough":{"first":"2026-01-01T00:00:05Z","last":"2026-01-01T00:00:05Z"}}"#,
);
const PREPARED: &str =
    r#"{"readiness":"held","holdUntil":"2026-01-01T00:06:05Z","evicting":"2026-01-01T00:00:05Z"}"#;
const PROMISED: &str = concat!(
    r#"{"podUid":"web-1","requesters":[{"user":"drainer","time":"2026-01-01T00:00:00Z"}],"#,
    r#""asked":"2026-01-01T00:00:00Z","promised":"2026-01-01T00:00:00Z","couldPromise":true}"#,
);

#[test]
fn an_eviction_a_hold_and_a_promise_store_these_records() {
    let mut world = super::reviews::prepared();
    ask(&mut world, "web-1");
    let pod = world.pod("web-1").0;
    assert_eq!(
        [&pod.annotations["sluice.dev/requesters"], &pod.annotations["sluice.dev/drain-state"]],
        [ASKED, PREPARED]
    );

    let mut world = open(2);
    ask(&mut world, "web-1");
    assert_eq!(world.pod("web-1").0.annotations["sluice.dev/requesters"], PROMISED);
}

#[test]
fn a_stored_promise_is_kept() {
    let mut world = open(2);
    world.pod("web-1").annotate("sluice.dev/requesters", PROMISED);
    world.wait(86_400).settle();
    assert_eq!(world.show_withdrawal("web-1").settle(), "Evict web-1");
}

const DRAINED_NODE: &str = r#"{"started":"2026-01-01T00:00:00Z","drained":"2026-01-01T00:00:05Z","cordoned":true,"tainted":false,"labelled":false}"#;

#[test]
fn a_drain_stores_its_pods_and_then_its_end() {
    let mut world = World::new();
    world.deployment(1).pod("bare-1");
    world.drain("n1").step();
    let pods = r#""pods":{"ns/bare":["bare-1"],"web-rs":["web-1"]}}"#;
    assert!(world.node("n1").annotations["sluice.dev/drain-state"].ends_with(pods));
    world.step();
    world.remove("web-1").remove("bare-1").replica("web-2").on("n1").created(1);
    world.wait(5).settle();
    assert_eq!(world.node("n1").annotations["sluice.dev/drain-state"], DRAINED_NODE);
}

#[test]
fn stored_options_are_kept_to() {
    let mut world = World::draining();
    let options = r#"{"podSelector":"app=web","graceSeconds":7,"disableEviction":true,"stuckPodSeconds":1}"#;
    world.node("n1").annotations.insert("sluice.dev/drain-options".into(), options.into());
    world.pod("web-1");
    world.pod("db-1");
    assert_eq!(world.settle(), "Delete web-1");
    assert_eq!(world.pod("web-1").life().deletion_grace_seconds, Some(7));
    assert_eq!(world.wait(8).notes(), ["StuckPod"]);
}
