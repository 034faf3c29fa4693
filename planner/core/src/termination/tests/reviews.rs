//! Other callers' evictions: the answer to each, and what Sluice then does.

use sluice_names as names;

use super::world::{World, at};
use crate::departure::{Begun, Eviction, Review, Ruling, review};

const EVICTION: Eviction =
    Eviction { name: "web-1", uid: None, resource_version: None, user: "drainer", grace_seconds: None };

/// A Deployment behind a Service with upstream's slices, on a node that someone else has cordoned.
pub(super) fn cordoned(replicas: i32) -> World {
    let mut world = World::new();
    world.deployment(replicas).service("web");
    world.request.published_service_uids.clear();
    world.policy().admission = true;
    world.node("n1").unschedulable = true;
    world
}

fn ruling(world: &World, eviction: Eviction, begun: &[Begun]) -> Ruling {
    review(&Review { snapshot: &world.departures(), eviction, begun })
}

/// Plays the webhook, and names its answer.
fn ask_with(world: &mut World, eviction: Eviction) -> &'static str {
    match ruling(world, eviction, &[]) {
        Ruling::Allow => "allow",
        Ruling::Wait(_) => "wait",
        Ruling::Record(requests, _) => {
            world.pod(eviction.name).annotate(names::REQUESTERS, &requests.to_string());
            "record"
        }
    }
}

pub(super) fn ask(world: &mut World, name: &str) -> &'static str {
    ask_with(world, Eviction { name, ..EVICTION })
}

fn reopen(world: &mut World) {
    let node = world.node("n1");
    (node.unschedulable, node.resource_version) = (false, "2".into());
    node.taints.clear();
}

#[test]
fn a_single_replica_is_replaced_withdrawn_and_evicted_for_a_caller_that_asks_once() {
    let mut world = cordoned(1);
    world.budget("web", 1, 1, 1);
    assert_eq!(ask(&mut world, "web-1"), "record");
    assert_eq!(world.settle(), "Probe web-1; Release web-1");
    world.replica("web-new");
    world.budget("web", 2, 1, 1);
    assert_eq!(world.wait(1).settle(), "Probe web-1; Withdraw web-1; Reserve web; SetUnready web-1");
    assert_eq!(world.show_withdrawal("web-1").settle(), "Evict web-1");
}

#[test]
fn a_retry_writes_nothing_and_a_new_caller_is_added() {
    let mut world = cordoned(2);
    assert_eq!([ask(&mut world, "web-1"), ask(&mut world, "web-1")], ["record", "wait"]);
    assert_eq!(ask_with(&mut world, Eviction { user: "another", ..EVICTION }), "record");
    let plan = crate::plan_departures(&world.departures()).unwrap();
    assert_eq!(plan.departures[0].requesters, ["drainer", "another"]);
}

#[test]
fn what_sluice_cannot_help_is_allowed() {
    let cases: [fn(&mut World); 6] = [
        |world| world.request.services.clear(),
        |world| _ = world.pod("web-1").deleted(0, 30),
        |world| _ = world.pod("web-1").label(names::ADMISSION, names::DISABLED),
        |world| _ = world.remove("web-1"),
        |world| world.policy().admission = false,
        |world| {
            let second = world.budget("web", 2, 1, 2).clone();
            world.request.budgets.push(sluice_proto::planner::v1::Budget { name: "second".into(), ..second });
        },
    ];
    for (number, change) in cases.into_iter().enumerate() {
        let mut world = cordoned(2);
        change(&mut world);
        assert_eq!(ask(&mut world, "web-1"), "allow", "case {number}");
    }
}

#[test]
fn an_eviction_whose_preconditions_fail_is_left_for_the_api_server_to_refuse() {
    for eviction in
        [Eviction { uid: Some("old"), ..EVICTION }, Eviction { resource_version: Some("0"), ..EVICTION }]
    {
        assert_eq!(ask_with(&mut cordoned(2), eviction), "allow");
    }
}

#[test]
fn a_pod_with_its_own_stop_delay_is_allowed_only_under_a_budget_that_keeps_the_floor() {
    for (desired, answer) in [(Some(1), "allow"), (Some(0), "record"), (None, "record")] {
        let mut world = cordoned(2);
        world.pod("web-1").life().stop_delay_seconds = 5;
        desired.map(|desired| world.budget("web", 2, desired, 2));
        assert_eq!(ask(&mut world, "web-1"), answer, "desiredHealthy {desired:?}");
    }
}

#[test]
fn an_eviction_that_replacing_cannot_make_room_for_is_refused_and_forgotten() {
    let mut world = cordoned(1);
    world.budget("web", 1, 2, 1);
    assert_eq!(ask(&mut world, "web-1"), "wait");
    world.budget("web", 1, 0, 1);
    assert_eq!(world.settle(), "");
}

#[test]
fn room_in_a_budget_is_promised_to_one_request() {
    let mut world = cordoned(3);
    world.workload("web").strategy = "Recreate".into();
    world.budget("web", 3, 2, 3);
    assert_eq!([ask(&mut world, "web-1"), ask(&mut world, "web-2")], ["record", "wait"]);
}

#[test]
fn a_caller_is_paced_only_on_a_node_that_is_open() {
    let time = jiff::Timestamp::from_second(at(0).unwrap().seconds).unwrap();
    let begun = |count, node: &str, owner: &str| {
        vec![Begun { node: node.into(), owner: Some(owner.into()), time }; count]
    };
    let cases = [
        (begun(1, "n1", "web-rs"), false),
        (begun(2, "n1", "other"), true),
        (begun(2, "n2", "web-rs"), true),
        (begun(9, "n2", "other"), false),
        (begun(10, "n2", "other"), true),
    ];
    for (begun, is_too_fast) in cases {
        let waits = |world: &World| matches!(ruling(world, EVICTION, &begun), Ruling::Wait(_));
        let mut world = cordoned(2);
        assert!(!waits(&world), "{begun:?}");
        reopen(&mut world);
        assert_eq!(waits(&world), is_too_fast, "{begun:?}");
        assert!(!waits(world.wait(60)), "{begun:?}");
    }
}

#[test]
fn callers_are_let_through_once_the_next_step_is_overdue() {
    let mut world = cordoned(2);
    ask(&mut world, "web-1");
    assert_eq!([ask(world.wait(14), "web-1"), ask(world.wait(1), "web-1")], ["wait", "allow"]);
}

#[test]
fn sluice_gives_way_after_ten_minutes_even_if_it_never_times_out() {
    let mut world = cordoned(1);
    world.policy().replacement_timeout = Some(crate::shared::NEVER);
    ask(&mut world, "web-1");
    world.settle();
    world.replica("web-new").ready(false);
    assert_eq!([ask(world.wait(599), "web-1"), ask(world.wait(1), "web-1")], ["wait", "allow"]);
}

#[test]
fn do_not_disrupt_holds_no_other_callers_eviction() {
    let mut world = cordoned(2);
    world.pod("web-1").annotate(names::DO_NOT_DISRUPT, "true");
    ask(&mut world, "web-1");
    assert_eq!(world.settle(), "Probe web-1; Withdraw web-1; SetUnready web-1");
}

#[test]
fn opening_the_node_withdraws_the_request_unless_the_autoscaler_left_a_released_pod() {
    for (is_autoscaler, writes) in [(false, "UndoRelease web-1"), (true, "")] {
        let mut world = cordoned(1);
        let taint =
            sluice_proto::planner::v1::Taint { key: names::AUTOSCALER_TAINT.into(), ..Default::default() };
        world.node("n1").taints.extend(is_autoscaler.then_some(taint));
        ask(&mut world, "web-1");
        world.settle();
        world.replica("web-new").ready(false);
        world.settle();
        reopen(&mut world);
        assert_eq!(world.settle(), writes);
    }
}

#[test]
fn a_pod_whose_name_is_reused_is_left_to_its_caller_for_30_seconds() {
    let mut world = cordoned(2);
    world.pod("web-1").owned_by("StatefulSet", "web").life().stop_delay_seconds = 5;
    ask(&mut world, "web-1");
    assert_eq!(world.settle(), "Probe web-1; AwaitEviction web-1");
    assert_eq!(ask(&mut world, "web-1"), "allow");
    assert_eq!([world.wait(29).settle(), world.wait(1).settle()], ["", "Evict web-1"]);
}

#[test]
fn sluice_stands_aside_where_another_webhook_refuses() {
    let mut world = cordoned(1);
    ask(&mut world, "web-1");
    world.answer("web-1", 403, "admission webhook \"vm.example.com\" denied the request").dry_run = true;
    assert_eq!(world.settle(), "RecordWait web-1");
    assert_eq!(ask(&mut world, "web-1"), "allow");
    world.wait(30).settle();
    assert_eq!(world.pod("web-1").0.annotations, [].into());
}
