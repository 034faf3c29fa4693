//! Evictions on an open node, whose caller asks once.

use sluice_proto::planner::v1::Waiver;

use super::caller::{Caller, ask, is_marked, open};
use crate::departure::{Deferral, Eviction, Verdict};

#[test]
fn a_single_replica_is_promised_and_then_replaced_withdrawn_and_evicted() {
    let mut world = open(1);
    assert_eq!(ask(&mut world, "web-1"), "promised");
    assert_eq!(world.settle(), "Release web-1");
    assert_eq!(ask(world.wait(100), "web-1"), "promised");
    world.replica("web-new");
    assert_eq!(world.settle(), "Withdraw web-1; SetUnready web-1");
    assert_eq!(world.show_withdrawal("web-1").settle(), "Evict web-1");
}

#[test]
fn a_pod_that_can_go_safely_goes_at_once() {
    let mut world = open(2);
    world.pod("web-1").life().stop_delay_seconds = 5;
    assert_eq!(ask(&mut world, "web-1"), "allow");
}

#[test]
fn a_promise_counts_against_its_budget_at_once() {
    let mut world = open(3);
    world.budget("web", 3, 2, 3);
    assert_eq!(ask(&mut world, "web-1"), "promised");
    let words = "Cannot evict pod as it would violate the pod's disruption budget.";
    assert_eq!(Caller::default().verdict(&mut world, "web-2"), Verdict::NoRoom(words.into()));
    assert!(!is_marked(&mut world, "web-2"));
}

#[test]
fn the_room_is_not_taken_before_the_callers_own_dry_run_has_passed() {
    let mut world = open(3);
    world.budget("web", 3, 2, 3);
    ask(&mut world, "web-1");
    assert_eq!(world.wait(2).settle(), "");
    assert_eq!(world.wait(1).settle(), "Withdraw web-1; Reserve web; SetUnready web-1");
}

#[test]
fn with_no_room_the_api_server_refuses_and_nothing_begins() {
    let mut world = open(1);
    world.budget("web", 1, 1, 1);
    assert_eq!(Caller::default().verdict(&mut world, "web-1"), Verdict::Allow(vec![Waiver::AttemptAccepted]));
    assert!(!is_marked(&mut world, "web-1"));
}

#[test]
fn nothing_is_promised_that_would_take_a_right_from_somebody() {
    let none = Eviction::default();
    for (mut caller, answer) in [
        (Caller::beside_a_webhook(), "allow [OtherWebhook]"),
        (Caller::with(Eviction { grace_seconds: Some(1), ..none }), "allow [CallersOptions]"),
        (Caller::with(Eviction { grace_seconds: Some(600), ..none }), "allow [CallersOptions]"),
        (Caller::with(Eviction { grace_seconds: Some(30), ..none }), "promised"),
    ] {
        assert_eq!(caller.ask(&mut open(2), "web-1"), answer);
    }
}

#[test]
fn a_made_up_deferral_gets_past_neither_a_budget_nor_a_webhook() {
    let forged = Eviction { deferral: Some(Deferral::Later), ..Default::default() };
    let mut world = open(1);
    world.budget("web", 1, 1, 1);
    assert_eq!(Caller::with(forged).ask(&mut world, "web-1"), "no room");
    assert!(!is_marked(&mut world, "web-1"));

    let (mut world, mut caller) = (open(2), Caller::beside_a_webhook());
    caller.eviction = forged;
    assert_eq!((caller.ask(&mut world, "web-1").as_str(), is_marked(&mut world, "web-1")), ("wait", false));
}

#[test]
fn a_promise_outlasts_a_spent_budget_and_an_opt_out() {
    let mut world = open(2);
    ask(&mut world, "web-1");
    world.budget("web", 1, 2, 2);
    assert!(!world.wait(3600).settle().contains("Evict"));
    world.pod("web-1").label(sluice_names::ADMISSION, sluice_names::DISABLED);
    world.budget("web", 2, 1, 2);
    assert!(world.wait(30).settle().ends_with("Evict web-1"));
}

#[test]
fn an_uninstall_carries_out_what_was_promised() {
    let mut world = open(1);
    ask(&mut world, "web-1");
    world.settle();
    world.policy().uninstall = true;
    assert_eq!(world.settle(), "Evict web-1");
}

#[test]
fn a_drainer_that_comes_after_a_promise_hears_yes_too() {
    let mut world = open(2);
    ask(&mut world, "web-1");
    world.node("n1").unschedulable = true;
    assert_eq!(ask(&mut world, "web-1"), "promised");
}

#[test]
fn an_unready_pod_is_not_promised_if_its_budget_would_refuse_it_once_ready() {
    let mut world = open(3);
    world.pod("web-1").ready(false);
    world.budget("web", 2, 1, 3);
    assert_eq!(ask(&mut world.clone(), "web-1"), "promised");
    world.budget("web", 2, 2, 3);
    assert_eq!(ask(&mut world, "web-1"), "allow [AttemptAccepted]");
    assert!(!is_marked(&mut world, "web-1"));
}

#[test]
fn a_promised_pod_stays_until_its_caller_has_heard_yes() {
    let mut world = open(1);
    world.pod("web-1").life().stop_delay_seconds = 5;
    assert_eq!(ask(&mut world, "web-1"), "promised");
    world.replica("web-new");
    assert!(!world.settle().contains("Evict"));
    assert_eq!(world.wait(3).settle(), "Evict web-1");
}
