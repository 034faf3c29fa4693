//! Every request has a time by which it is finished, and all waits count back from it.

use sluice_names as names;
use sluice_proto::planner::v1::{self, Waiver};

use super::{
    caller::{Caller, ask, cordoned, reopen, tainted},
    lossless::web,
    world::{World, at},
};

/// Asks every five seconds while the leader works, and returns the time and the first answer that is no refusal.
fn keep_asking(world: &mut World, caller: &mut Caller, most_seconds: i64) -> Option<(i64, String)> {
    for _ in 0..most_seconds / 5 {
        let answer = caller.ask(world, "web-1");
        if answer.starts_with("allow") {
            return Some((world.clock, answer));
        }
        world.settle();
        world.wait(5);
    }
    None
}

const TIMED_OUT: &str = "allow [ReplacementTimeout, LastEndpoint]";

#[test]
fn the_wait_for_a_replacement_ends_early_enough_for_a_withdrawal() {
    let end = keep_asking(&mut cordoned(1), &mut Caller::default(), 900);
    assert_eq!(end, Some((280, TIMED_OUT.into())));
}

#[test]
fn a_replacement_that_is_ready_at_the_last_moment_gets_the_whole_delay() {
    let mut world = cordoned(1);
    assert_eq!(keep_asking(&mut world, &mut Caller::default(), 280), None);
    world.replica("web-new");
    assert_eq!(ask(&mut world, "web-1"), "wait");
    world.settle();
    assert_eq!(world.show_withdrawal("web-1").wait(-1).settle(), "");
    assert_eq!(world.wait(1).settle(), "AwaitEviction web-1");
    assert_eq!(ask(&mut world, "web-1"), "allow");
}

#[test]
fn sluice_gives_way_within_ten_minutes_even_if_it_never_times_out() {
    let mut world = cordoned(1);
    world.policy().replacement_timeout = Some(crate::view::policy::NEVER);
    assert_eq!(keep_asking(&mut world, &mut Caller::default(), 900), Some((580, TIMED_OUT.into())));
}

#[test]
fn a_leader_that_does_nothing_keeps_no_caller_for_more_than_ten_minutes() {
    let mut world = cordoned(2);
    let answers: Vec<_> = (0..=20).map(|_| ask(world.wait(30), "web-1")).collect();
    assert_eq!(answers[19..], ["wait", "allow [OutOfTime]"]);
}

#[test]
fn time_already_waited_counts_in_a_drainers_next_attempt() {
    let (mut world, mut kured) = (cordoned(1), Caller::default());
    let attempts = (1..=10).find(|_| {
        world.node("n1").unschedulable = true;
        let end = keep_asking(&mut world, &mut kured, 25);
        reopen(&mut world);
        world.settle();
        world.wait(3600);
        end.is_some()
    });
    assert_eq!(attempts, Some(5));
}

#[test]
fn annotations_that_keep_being_removed_end_no_wait_later() {
    let (mut world, mut caller) = (cordoned(2), Caller::default());
    while caller.ask(&mut world, "web-1") == "wait" && world.clock < 900 {
        world.wait(5).pod("web-1").0.annotations.clear();
    }
    assert_eq!(world.clock, 300);

    let mut world = web(2);
    world.pod("web-2").on("n2");
    world.history("web-1").first_marks_lost_time = at(0);
    world.history("web-1").last_marks_lost_time = at(299);
    assert_eq!(world.clone().step(), "Withdraw web-1");
    world.history("web-1").last_marks_lost_time = at(300);
    assert_eq!(world.step(), "Evict web-1");
}

#[test]
fn a_spot_machines_pod_is_told_to_stop_in_time() {
    let [(gke, _), (aws, _)] = names::SPOT_NOTICES;
    for (taint, seconds) in [(gke, 0), (aws, 70)] {
        let end = keep_asking(&mut tainted(1, taint), &mut Caller::default(), 900);
        assert_eq!(end, Some((seconds, TIMED_OUT.into())), "{taint}");
    }
}

#[test]
fn a_pod_that_its_deadline_will_delete_is_withdrawn_first() {
    let mut world = web(2);
    world.pod("web-2").on("n2");
    world.budget("web", 2, 3, 3);
    assert!(!world.deadline(130).wait(89).settle().contains("Withdraw"));
    assert_eq!(world.plan().recheck_time, at(90));
    assert_eq!(world.wait(1).settle(), "Withdraw web-1");
    assert_eq!(world.show_withdrawal("web-1").settle(), "");
    assert_eq!(world.wait(5).settle(), "Delete web-1");
}

#[test]
fn pods_that_time_out_together_leave_one_at_a_time() {
    let mut world = World::draining();
    world.service("db").annotations.insert(names::MIN_READY_ENDPOINTS.into(), "4".into());
    (0..4).for_each(|number| _ = world.pod(&format!("db-{number}")));
    world.settle();
    assert_eq!(world.wait(300).settle(), "Withdraw db-0");
    assert_eq!(world.show_withdrawal("db-0").settle(), "Evict db-0");
    assert_eq!(world.remove("db-0").settle(), "Withdraw db-1");
}

#[test]
fn a_pod_waits_for_the_successor_that_an_unknown_owner_has_yet_to_make() {
    let mut world = cordoned(0);
    for name in ["web-1", "web-2"] {
        world.pod(name).owned_by("Job", "work").life().stop_delay_seconds = 5;
    }
    assert_eq!(["web-2", "web-1"].map(|pod| ask(&mut world, pod)), ["allow", "wait"]);
    world.remove("web-2").wait(10).settle();
    assert_eq!(ask(&mut world, "web-1"), "wait");
    world.pod("web-3").on("n2");
    assert_eq!(ask(&mut world, "web-1"), "allow");
}

#[test]
fn a_stored_time_in_the_future_is_replaced_so_that_its_wait_ends() {
    let mut world = web(2);
    world.pod("web-2").on("n2");
    world.pod("web-1").annotate(names::WITHDRAWN, "2099-01-01T00:00:00Z");
    world.settle();
    assert_eq!(world.show_withdrawal("web-1").settle(), "Evict web-1");
}

#[test]
fn a_departure_names_its_waivers() {
    let mut world = cordoned(1);
    world.workload("web").strategy = "Recreate".into();
    assert_eq!(
        Caller::default().verdict(&mut world, "web-1"),
        crate::departure::Verdict::Allow(vec![Waiver::NoReplacement, Waiver::LastEndpoint])
    );
}

#[test]
fn a_pod_is_replaced_for_its_budget_even_when_its_time_is_over() {
    let mut world = tainted(1, names::SPOT_NOTICES[0].0);
    world.budget("web", 1, 1, 1).has_fixed_minimum = true;
    assert_eq!(ask(&mut world, "web-1"), "no room");
    assert!(world.wait(20).settle().contains("Release web-1"));
}

#[test]
fn a_spot_notice_does_not_hide_the_time_of_a_deadlines_delete() {
    let mut world = web(2);
    world.node("n1").taints.push(v1::Taint { key: names::SPOT_NOTICES[0].0.into(), ..Default::default() });
    world.budget("web", 2, 3, 3);
    world.deadline(130).settle();
    assert_eq!(world.wait(95).plan().recheck_time, at(100));
}

#[test]
fn a_pod_is_no_last_endpoint_while_anothers_withdrawal_may_yet_fail() {
    let mut world = web(2);
    world.workload("web").strategy = "Recreate".into();
    world.pod("web-2").on("n2");
    world.history("web-2").unanswered_time = at(82);
    world.pod("web-1").annotate(names::DRAIN_STATE, r#"{"heldSince":"2025-12-31T23:00:00Z"}"#);
    world.deadline(130).settle();
    assert_eq!(world.wait(91).settle(), "");
    world.pod("web-2").ready(false);
    assert_eq!(world.settle(), "Evict web-1");
}

#[test]
fn a_new_pod_waits_for_the_watch_to_show_its_replica_set() {
    let mut world = cordoned(1);
    world.pod("web-1").created(0);
    world.request.workloads.retain(|it| it.kind != "ReplicaSet");
    assert_eq!(ask(world.clone().wait(59), "web-1"), "wait");
    assert_eq!(ask(world.wait(60), "web-1"), "allow [NoReplacement, LastEndpoint]");
}

#[test]
fn a_pod_that_was_left_for_its_caller_as_the_last_endpoint_waits_once_another_serves() {
    let mut world = cordoned(1);
    assert_eq!(keep_asking(&mut world, &mut Caller::default(), 280), None);
    assert_eq!(world.settle(), "Probe web-1; AwaitEviction web-1");
    assert_eq!(ask(&mut world.clone(), "web-1"), TIMED_OUT);
    world.replica("web-new");
    assert_eq!(ask(&mut world, "web-1"), "wait");
}

#[test]
fn a_spot_notice_counts_from_its_callers_first_eviction_and_not_from_an_older_drain() {
    let mut world = cordoned(1);
    world.drain("n1").settle();
    let (aws, _) = names::SPOT_NOTICES[1];
    world.wait(100).node("n1").taints.push(v1::Taint { key: aws.into(), ..Default::default() });
    assert_eq!(ask(&mut world, "web-1"), "wait");
    assert!(!world.wait(50).settle().contains("Evict"));
    ask(&mut world, "web-1");
    assert!(world.wait(30).settle().contains("Evict web-1"));
}
