//! How a stop is judged, and what a waiting pod says of its wait.

use sluice_names as names;
use sluice_proto::planner::v1::{self, Waiver};

use super::{
    caller::{Caller, ask, cordoned, open},
    lossless::web,
    reviews::prepared,
    world::{World, at},
};
use crate::departure::{Cause, Outcome, Stop, Verdict, outcome};

/// `web-1` is deleted now, with its own grace, and leaves so many ready endpoints.
fn stop_with(
    world: &World,
    others: u32,
    grace_seconds: Option<i64>,
    waivers: Option<&[Waiver]>,
) -> Option<Outcome> {
    let others = &[("web".to_owned(), others)].into();
    outcome(&Stop { snapshot: &world.departures(), name: "web-1", grace_seconds, others, waivers })
}

fn stop(world: &World, others: u32) -> String {
    let outcome = stop_with(world, others, Some(30), None).unwrap();
    let (Ok(reason) | Err(reason)) =
        outcome.protection.map(|it| format!("{it:?}")).map_err(|it| format!("{it:?}"));
    format!("{reason}: {outcome}")
}

fn sleeping(mut world: World) -> World {
    world.pod("web-1").life().stop_delay_seconds = 5;
    world
}

fn evicted(mut world: World) -> World {
    world.pod("web-1").life().disruption_reason = "EvictionByEvictionAPI".into();
    world
}

#[test]
fn a_stop_is_protected_only_if_its_routes_had_their_time_and_its_service_keeps_its_floor() {
    assert_eq!(stop(&sleeping(open(2)), 1), "StopDelay: served on until its routes had followed");
    assert_eq!(stop(&open(2), 1), "NeedsStopDelay: gave Service web 0s of 5s to follow");
    assert_eq!(stop(&sleeping(open(2)), 0), "NoReplacement: emptied Service web");

    let mut slow = sleeping(open(2));
    slow.request.services[0]
        .annotations
        .insert(names::NEG_STATUS.into(), r#"{"network_endpoint_groups":{"80":"a"}}"#.into());
    assert_eq!(stop(&slow, 1), "NeedsStopDelay: gave Service web 5s of 60s to follow");
}

#[test]
fn a_hold_counts_from_when_the_pod_turned_unready() {
    let mut world = prepared();
    world.pod("web-1").life().unready_time = at(0);
    assert_eq!(stop(&world, 1), "Withdrawn: was taken out of service before it stopped");
    world.pod("web-1").life().unready_time = at(3);
    assert_eq!(stop(&world, 1), "NeedsStopDelay: gave Service web 2s of 5s to follow");
    world.pod("web-1").life().unready_time = at(0);
    let unseen = stop_with(&world, 1, Some(30), Some(&[Waiver::WithdrawalNotShown])).unwrap();
    assert_eq!(unseen.protection, Err(Waiver::WithdrawalNotShown));
}

#[test]
fn a_waiver_that_did_no_harm_leaves_the_stop_protected() {
    let waivers = Some(&[Waiver::ReplacementTimeout, Waiver::OutOfTime][..]);
    let reason =
        |world: &World, others| stop_with(world, others, Some(30), waivers).unwrap().protection.err();
    assert_eq!(reason(&sleeping(open(2)), 1), None);
    assert_eq!(reason(&sleeping(open(2)), 0), Some(Waiver::ReplacementTimeout));
    assert_eq!(reason(&open(2), 1), Some(Waiver::OutOfTime));
}

#[test]
fn the_reason_says_why_sluice_did_not_step_in() {
    type Change = fn(&mut World);
    let cases: [(Change, _); 7] = [
        (|world| world.policy().observe = true, "Observing"),
        (|world| world.policy().admission = false, "AdmissionOff"),
        (|world| world.policy().admission_namespaces = Some("team=a".into()), "OptedOut"),
        (|world| _ = world.pod("web-1").label(names::ADMISSION, names::DISABLED), "OptedOut"),
        (|_| {}, "Unavailable"),
        (|world| _ = Caller::beside_a_webhook().ask(world, "web-1"), "OtherWebhook"),
        (|world| world.node("n1").unreachable = true, "NoNotice"),
    ];
    for (change, reason) in cases {
        let mut world = evicted(open(2));
        change(&mut world);
        assert_eq!(stop(&world, 1), format!("{reason}: gave Service web 0s of 5s to follow"));
    }
}

#[test]
fn a_pod_that_exits_or_is_forced_out_had_no_notice() {
    for (grace, cause) in [(None, Cause::Exit), (Some(0), Cause::Delete), (Some(2), Cause::Delete)] {
        let outcome = stop_with(&sleeping(open(2)), 1, grace, None).unwrap();
        assert_eq!((outcome.cause, outcome.protection), (cause, Err(Waiver::NoNotice)));
    }
}

#[test]
fn a_pod_that_got_no_requests_costs_none() {
    let mut world = open(2);
    world.pod("web-1").ready(false);
    assert_eq!(stop(&world, 0), "NotServing: was getting no requests");
    let failed = world.pod("web-1").0.lifecycle.as_mut().unwrap();
    (failed.start_time, failed.unready_time) = (at(-600), at(-1));
    assert_eq!(stop(&world, 0), "NeedsStopDelay: gave Service web 1s of 5s to follow");
    assert_eq!(stop(world.wait(4), 0), "NotServing: was getting no requests");
    world.request.services.clear();
    assert_eq!(stop_with(&world, 0, Some(30), None), None);
}

#[test]
fn only_a_headless_service_that_lists_unready_pods_sends_them_no_requests() {
    let mut world = sleeping(open(2));
    world.request.services[0].publish_not_ready_addresses = true;
    assert_eq!(stop(&world, 1), "PublishesUnready: gave Service web 0s of 5s to follow");
    world.request.services[0].cluster_ip = "None".into();
    assert_eq!(stop(&world, 1), "NotServing: was getting no requests");
}

#[test]
fn a_workload_that_is_scaled_to_zero_has_no_floor_and_one_that_rolls_has() {
    let mut world = sleeping(open(1));
    world.workload("web-rs").replicas = Some(0);
    world.workload("web").revision = "2".into();
    let rolled = stop_with(&world, 0, Some(30), None).unwrap();
    assert_eq!((rolled.cause, rolled.protection), (Cause::Rollout, Err(Waiver::NoReplacement)));
    world.workload("web").replicas = Some(0);
    assert!(stop(&world, 0).starts_with("StopDelay"));
}

#[test]
fn a_refusal_says_when_the_wait_ends_and_what_happens_then() {
    let message = |world: &mut World| match Caller::default().verdict(world, "web-1") {
        Verdict::Wait(message) | Verdict::NoRoom(message) => message,
        other => panic!("{other:?}"),
    };
    let mut world = cordoned(1);
    let end =
        "The wait ends by 2026-01-01T00:04:40Z. Then it goes without a replacement, and requests may be lost";
    assert!(message(&mut world).ends_with(end), "{}", message(&mut world));
    world.settle();
    assert!(message(world.wait(20)).ends_with(end), "{}", message(&mut world));
    let blocker = &crate::plan_departures(&world.departures()).unwrap().departures[0].blockers[0];
    assert_eq!(blocker.end_time, at(280));

    let mut world = cordoned(3);
    world.budget("web", 2, 2, 3);
    assert!(message(&mut world).ends_with("The wait has no time limit: it stays for as long as this lasts"));
}

#[test]
fn a_blocked_pod_names_its_deadline_or_that_it_has_none() {
    let end = |world: &World| {
        let v1::Blocker { end_time, afterwards, .. } = world.progress().blockers.remove(0);
        (end_time, afterwards)
    };
    let mut world = web(2);
    world.budget("web", 2, 3, 3);
    assert_eq!(end(&world), (None, "it stays for as long as this lasts".into()));
    assert_eq!(
        end(world.deadline(130)),
        (at(100), "it is deleted for its node's deadline, whatever holds it".into())
    );
}

#[test]
fn a_namespace_that_leaves_the_scope_gets_its_pod_back_and_keeps_its_promises() {
    let narrow = |world: &mut World| {
        world.policy().admission_namespaces = Some("kubernetes.io/metadata.name=other".into())
    };
    let observe = |world: &mut World| world.policy().observe = true;
    for change in [narrow as fn(&mut World), observe] {
        let mut world = cordoned(1);
        ask(&mut world, "web-1");
        assert!(world.settle().contains("Release web-1"));
        change(&mut world);
        assert_eq!(ask(&mut world, "web-1"), "allow [OptedOut]");
        world.settle();
        assert_eq!(world.request.pods, cordoned(1).request.pods);

        let mut world = open(2);
        assert_eq!(ask(&mut world, "web-1"), "promised");
        change(&mut world);
        assert_eq!(world.wait(3).settle(), "Evict web-1");
    }
}

#[test]
fn an_observer_begins_no_drain_and_undoes_one_that_has_begun() {
    let mut world = World::new();
    world.drain("n1").policy().observe = true;
    assert_eq!((world.plan().writes, &*world.plan().notes[0].reason), (vec![], "Observing"));

    let mut world = web(1);
    world.settle();
    world.policy().observe = true;
    world.settle();
    assert!(!world.node("n1").unschedulable && world.node("n1").annotations.is_empty());
    assert!(world.pod("web-1").0.annotations.is_empty());
}

#[test]
fn a_cancel_leaves_another_writers_condition_as_it_was() {
    let theirs = v1::Condition {
        r#type: names::DRAINED.into(),
        status: "False".into(),
        reason: "Planned".into(),
        message: "Next Tuesday".into(),
        transition_time: at(-60),
        observed_generation: None,
    };
    for is_before in [true, false] {
        let mut world = World::new();
        world.node("n1").conditions.extend(is_before.then(|| theirs.clone()));
        world.drain("n1").settle();
        world.wait(5).settle();
        assert_eq!(world.condition(names::DRAINED), "True/Drained");
        if !is_before {
            world.node("n1").conditions.retain(|it| it.r#type != names::DRAINED);
            world.node("n1").conditions.push(theirs.clone());
        }
        world.cancel().settle();
        assert_eq!(world.node("n1").conditions, std::slice::from_ref(&theirs));
    }
}
