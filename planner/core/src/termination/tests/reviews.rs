//! Evictions on a closed node: the answer to each, and what Sluice then does.

use sluice_names as names;
use sluice_proto::planner::v1;

use super::{
    caller::{Caller, ask, cordoned, is_marked, reopen, tainted},
    world::{World, selector},
};
use crate::departure::Eviction;

const NOT_YET: &str = r#"admission webhook "zones.example.com" denied the request: another zone is down"#;

/// `web-1` is withdrawn, and left for its caller.
pub(super) fn prepared() -> World {
    let mut world = cordoned(2);
    assert_eq!(ask(&mut world, "web-1"), "wait");
    assert_eq!(world.settle(), "Probe web-1; Withdraw web-1; SetUnready web-1");
    assert_eq!(ask(&mut world, "web-1"), "wait");
    assert_eq!(world.show_withdrawal("web-1").settle(), "AwaitEviction web-1");
    world
}

fn with_stop_delay(mut world: World) -> World {
    world.request.pods.iter_mut().for_each(|pod| pod.lifecycle.as_mut().unwrap().stop_delay_seconds = 5);
    world
}

#[test]
fn a_single_replica_is_replaced_and_withdrawn_and_its_callers_retry_evicts_it() {
    let mut world = cordoned(1);
    world.budget("web", 1, 1, 1);
    assert_eq!(ask(&mut world, "web-1"), "no room");
    assert_eq!(world.settle(), "Probe web-1; Release web-1");
    world.replica("web-new");
    world.budget("web", 2, 1, 1);
    assert_eq!(world.wait(1).settle(), "Withdraw web-1; Reserve web; SetUnready web-1");
    assert_eq!(world.show_withdrawal("web-1").settle(), "AwaitEviction web-1");
    assert_eq!(ask(&mut world, "web-1"), "allow");
}

#[test]
fn sluice_never_evicts_for_a_caller_that_it_has_refused() {
    let mut world = prepared();
    assert_eq!(world.wait(54).settle(), "");
    assert_eq!(world.wait(1).settle(), "UndoWithdrawal web-1");
    world.pod("web-1").ready(true);
    world.settle();
    assert_eq!(world.request.pods, cordoned(2).request.pods);
}

#[test]
fn a_caller_that_asks_every_45_seconds_finds_the_pod_prepared() {
    assert_eq!(ask(prepared().wait(40), "web-1"), "allow");
}

#[test]
fn a_retry_writes_only_every_half_minute() {
    let mut world = cordoned(2);
    ask(&mut world, "web-1");
    let first = world.request.pods.clone();
    ask(world.wait(29), "web-1");
    assert_eq!(world.request.pods, first);
    ask(world.wait(1), "web-1");
    assert_ne!(world.request.pods, first);
    assert_eq!(
        crate::plan_departures(&world.wait(59).departures()).unwrap().departures[0].requesters,
        ["drainer"]
    );
}

#[test]
fn every_drainers_taint_closes_a_node() {
    for key in names::DRAINER_TAINTS {
        assert_eq!(ask(&mut tainted(1, key), "web-1"), "wait", "{key}");
    }
}

#[test]
fn what_sluice_cannot_help_is_allowed() {
    type Change = fn(&mut World);
    let cases: [(Change, _); 4] = [
        (|world| world.request.services.clear(), "allow"),
        (|world| _ = world.pod("web-1").deleted(0, 30), "allow"),
        (|world| _ = world.pod("web-1").label(names::ADMISSION, names::DISABLED), "allow [OptedOut]"),
        (
            |world| {
                let second = world.budget("web", 2, 1, 2).clone();
                world.request.budgets.push(v1::Budget { name: "second".into(), ..second });
            },
            "allow [AttemptAccepted]",
        ),
    ];
    for (number, (change, answer)) in cases.into_iter().enumerate() {
        let mut world = cordoned(2);
        change(&mut world);
        assert_eq!(
            (ask(&mut world, "web-1").as_str(), is_marked(&mut world, "web-1")),
            (answer, false),
            "case {number}"
        );
    }
}

#[test]
fn an_eviction_whose_preconditions_fail_is_left_for_the_api_server_to_refuse() {
    let none = Eviction::default();
    for eviction in [Eviction { uid: Some("old"), ..none }, Eviction { resource_version: Some("0"), ..none }]
    {
        let mut world = cordoned(2);
        assert!(Caller::with(eviction).ask(&mut world, "web-1").starts_with("allow"));
        assert!(!is_marked(&mut world, "web-1"));
    }
}

#[test]
fn pods_with_a_stop_delay_go_at_once_with_no_budget_until_the_floor() {
    let mut world = with_stop_delay(cordoned(3));
    assert_eq!(["web-1", "web-2", "web-3"].map(|pod| ask(&mut world, pod)), ["allow", "allow", "wait"]);
}

#[test]
fn a_pod_that_somebody_has_asked_for_keeps_no_floor_in_a_review() {
    let mut world = cordoned(2);
    world.pod("web-2").life().stop_delay_seconds = 5;
    assert_eq!(["web-1", "web-2"].map(|pod| ask(&mut world, pod)), ["wait", "wait"]);
}

#[test]
fn a_grace_that_cuts_the_stop_delay_short_gets_the_pod_withdrawn() {
    let mut world = with_stop_delay(cordoned(2));
    let mut hasty = Caller::with(Eviction { grace_seconds: Some(1), ..Default::default() });
    assert_eq!(hasty.ask(&mut world, "web-1"), "wait");
    assert_eq!(world.settle(), "Probe web-1; Withdraw web-1; SetUnready web-1");
}

#[test]
fn an_eviction_that_replacing_cannot_make_room_for_is_refused_and_forgotten() {
    let mut world = cordoned(1);
    world.budget("web", 1, 2, 1);
    assert_eq!(ask(&mut world, "web-1"), "no room");
    world.budget("web", 1, 0, 1);
    assert_eq!(world.settle(), "");
}

#[test]
fn a_budget_on_a_label_that_was_set_at_run_time_keeps_its_pod() {
    let mut world = cordoned(1);
    world.workload("web-rs").template_labels = selector("app", "web").match_labels;
    world.pod("web-1").label("role", "leader");
    world.budget("web", 1, 1, 1).selector = Some(selector("role", "leader"));
    assert_eq!((ask(&mut world, "web-1").as_str(), is_marked(&mut world, "web-1")), ("no room", false));
    assert_eq!(world.drain("n1").settle(), "Cordon n1; Probe web-1");
}

#[test]
fn replacing_first_overrides_no_never() {
    type Change = fn(&mut World);
    let cases: [(Change, bool); 4] = [
        (|_| (), true),
        (|world| _ = world.pod("web-1").annotate(names::KARPENTER_DO_NOT_DISRUPT, "true"), false),
        (|world| world.request.services.clear(), false),
        (
            |world| {
                world.request.services.clear();
                world.pod("web-1").annotate(names::REPLACE_FIRST, "true");
            },
            true,
        ),
    ];
    for (number, (change, is_released)) in cases.into_iter().enumerate() {
        let mut world = cordoned(1);
        world.budget("web", 1, 1, 1);
        change(&mut world);
        ask(&mut world, "web-1");
        assert_eq!(world.settle().contains("Release"), is_released, "case {number}");
    }
}

#[test]
fn do_not_disrupt_blocks_no_other_callers_eviction() {
    let mut world = cordoned(2);
    world.pod("web-1").annotate(names::DO_NOT_DISRUPT, "true");
    ask(&mut world, "web-1");
    assert_eq!(world.settle(), "Probe web-1; Withdraw web-1; SetUnready web-1");
}

#[test]
fn opening_the_node_ends_the_request() {
    let mut world = cordoned(1);
    ask(&mut world, "web-1");
    assert_eq!(world.settle(), "Probe web-1; Release web-1");
    reopen(&mut world);
    assert_eq!(world.settle(), "UndoRelease web-1; RecordWait web-1");
    assert_eq!(world.request.pods, cordoned(1).request.pods);
}

#[test]
fn a_pod_released_for_cluster_autoscaler_neither_needs_a_node_nor_blocks_its_return() {
    let mut world = tainted(1, names::AUTOSCALER_TAINT);
    let told = |world: &mut World| {
        [names::SAFE_TO_EVICT, names::DAEMONSET_POD]
            .map(|key| world.pod("web-1").0.annotations.contains_key(key))
    };
    ask(&mut world, "web-1");
    world.settle();
    world.replica("web-new").ready(false);
    world.settle();
    assert_eq!(told(&mut world), [true, true]);
    reopen(world.wait(30));
    assert!(!world.settle().contains("UndoRelease"));
    assert_eq!(told(&mut world), [true, false]);
    // On its next attempt it sets the taint, lists the pods that it must wait for, and only then evicts.
    let mut again = world.clone();
    again
        .wait(300)
        .node("n1")
        .taints
        .push(v1::Taint { key: names::AUTOSCALER_TAINT.into(), ..Default::default() });
    again.settle();
    assert_eq!(told(&mut again), [true, false]);
    ask(&mut again, "web-1");
    again.settle();
    assert_eq!(told(&mut again), [true, true]);
    assert!(world.wait(570).settle().starts_with("UndoRelease web-1"));
    assert_eq!(told(&mut world), [false, false]);
}

#[test]
fn a_prepared_pod_whose_eviction_somebody_refuses_serves_again() {
    let mut world = prepared();
    assert_eq!([ask(&mut world, "web-1"), ask(world.wait(5), "web-1")], ["allow", "allow"]);
    assert_eq!(ask(world.wait(5), "web-1"), "wait");
    assert!(!world.settle().contains("Undo"), "the last eviction may still land");
    assert_eq!(world.wait(5).settle(), "UndoWithdrawal web-1");
    world.pod("web-1").ready(true);
    assert!(!world.settle().contains("Withdraw"));
    assert!(world.wait(15).settle().ends_with("Withdraw web-1; SetUnready web-1"));
}

#[test]
fn a_webhook_that_says_not_yet_is_waited_for_like_a_budget() {
    let mut world = cordoned(2);
    ask(&mut world, "web-1");
    for _ in 0..40 {
        world.answer("web-1", 429, NOT_YET).dry_run = true;
        assert!(!world.settle().contains("Withdraw"));
        assert_eq!(ask(world.wait(30), "web-1"), "wait");
    }
    assert_eq!(world.settle(), "Probe web-1; Withdraw web-1; SetUnready web-1");
}

#[test]
fn a_webhook_that_refuses_only_sluice_does_not_keep_the_caller_waiting() {
    let mut world = cordoned(2);
    ask(&mut world, "web-1");
    world.answer("web-1", 403, NOT_YET).dry_run = true;
    assert_eq!(world.settle(), "Withdraw web-1; SetUnready web-1");
}

#[test]
fn a_pod_is_no_last_endpoint_while_a_sibling_that_is_only_asked_for_serves() {
    let mut world = cordoned(2);
    // The last of these come after the wait for other pods has ended.
    for _ in 0..59 {
        world.wait(10);
        assert_eq!([ask(&mut world, "web-1"), ask(&mut world, "web-2")], ["wait"; 2]);
    }
}

#[test]
fn a_failed_dry_run_is_tried_again_under_a_budget_that_needs_a_replacement() {
    for (code, message) in [(429, NOT_YET), (500, "etcdserver: leader changed")] {
        let mut world = cordoned(1);
        world.budget("web", 1, 1, 1);
        ask(&mut world, "web-1");
        world.answer("web-1", code, message).dry_run = true;
        assert_eq!(world.settle(), "RecordWait web-1");
        assert_eq!(world.wait(1).settle(), "Probe web-1; Release web-1");
    }
}

#[test]
fn a_pod_that_was_left_for_its_caller_too_early_keeps_its_waiver() {
    let mut world = cordoned(2);
    // The slices never show the withdrawal.
    let answer = (0..60).find_map(|_| {
        let answer = ask(&mut world, "web-1");
        world.wait(20).settle();
        (answer != "wait").then_some(answer)
    });
    assert_eq!(answer.unwrap(), "allow [WithdrawalNotShown]");
}

#[test]
fn a_pod_that_waits_for_room_is_put_on_record_only_if_it_must_then_be_withdrawn() {
    for has_stop_delay in [false, true] {
        let mut world = if has_stop_delay { with_stop_delay(cordoned(3)) } else { cordoned(3) };
        world.pod("web-3").deleted(0, 30);
        world.budget("web", 2, 2, 3);
        assert_eq!(ask(&mut world, "web-1"), "no room");
        assert_eq!(is_marked(&mut world, "web-1"), !has_stop_delay);
        assert!(!world.settle().contains("Withdraw"));
        world.remove("web-3").replica("web-4");
        world.budget("web", 3, 2, 3);
        if world.settle().contains("SetUnready web-1") {
            world.show_withdrawal("web-1").settle();
        }
        assert_eq!(ask(&mut world, "web-1"), "allow", "the first retry after that evicts it");
    }
}

#[test]
fn an_eviction_that_the_budget_shows_before_the_pod_does_is_counted_once() {
    let mut world = with_stop_delay(cordoned(4));
    world.budget("web", 4, 2, 4);
    assert_eq!(ask(&mut world, "web-1"), "allow");
    world.budget("web", 3, 2, 4).disrupted_pods.push("web-1".into());
    assert_eq!(["web-2", "web-3"].map(|pod| ask(&mut world, pod)), ["allow", "no room"]);
    assert!(!is_marked(&mut world, "web-3"));
}

#[test]
fn a_prepared_pod_that_was_ready_for_a_moment_waits_out_its_delay_again() {
    let mut world = prepared();
    let now = super::world::at(world.wait(1).clock);
    world.pod("web-1").life().unready_time = now;
    world.history("web-1").withdrawal_shown_time = None;
    assert_eq!(ask(&mut world, "web-1"), "wait");
    world.settle();
    assert_eq!(ask(&mut world, "web-1"), "wait");
    world.show_withdrawal("web-1").settle();
    assert_eq!(ask(&mut world, "web-1"), "allow");
}
