//! The floor, replacing first and withdrawing.

use sluice_names as names;
use sluice_proto::planner::v1;

use super::world::{World, at};

/// A Deployment behind a Service, all on the draining node.
pub(super) fn web(replicas: i32) -> World {
    let mut world = World::draining();
    world.deployment(replicas).service("web");
    world
}

/// Its one pod is released, and the replacement is not ready yet.
pub(super) fn released() -> World {
    let mut world = web(1);
    assert_eq!(world.settle(), "Release web-1");
    world.replica("web-new").created(0).ready(false);
    world
}

#[test]
fn one_replica_is_replaced_then_withdrawn_then_evicted() {
    let mut world = released();
    assert!(!world.pod("web-1").0.labels.contains_key("pod-template-hash"));
    assert_eq!(world.pod("web-1").life().owners[0].kind, "Deployment");
    assert_eq!(
        (world.wait(60).settle().as_str(), world.blockers()),
        ("", vec!["AwaitingReplacement".into()])
    );
    world.pod("web-new").ready(true);
    assert_eq!(world.settle(), "Withdraw web-1");
    assert_eq!(world.plan().withdrawals[0].services, ["web"]);
    assert_eq!(world.wait(60).settle(), "", "the delay counts from when the slices show it");
    assert_eq!(world.show_withdrawal("web-1").wait(-1).settle(), "");
    assert_eq!(world.wait(1).settle(), "Evict web-1");
}

#[test]
fn a_budget_that_never_allows_is_met_by_replacing_first() {
    let mut world = World::draining();
    world.deployment(1).budget("web", 1, 1, 1).has_fixed_minimum = true;
    assert_eq!(world.settle(), "Release web-1");
    world.replica("web-new");
    world.budget("web", 2, 1, 2);
    assert_eq!(world.settle(), "Evict web-1");
}

#[test]
fn the_floor_holds_across_nodes() {
    let mut world = World::draining();
    world.drain("n2").step();
    world.service("db");
    world.pod("db-0");
    world.pod("db-1").on("n2");
    assert_eq!(world.settle(), "Withdraw db-0, RecordWait db-1");
    assert_eq!(world.show_withdrawal("db-0").settle(), "Evict db-0");
    assert_eq!(world.plan().nodes[1].blockers[0].reason, "EndpointFloor");
    world.remove("db-0").pod("db-2").on("n3");
    assert_eq!(world.settle(), "Withdraw db-1; FinishDrain n1");
}

#[test]
fn an_owner_that_wants_more_replicas_is_waited_for() {
    let mut world = web(1);
    world.workload("web").strategy = "Recreate".into();
    assert_eq!(world.notes(), ["FloorNotKept", "RequestsMayBeLost"]);
    assert_eq!(world.clone().settle(), "Evict web-1");
    world.workload("web").replicas = Some(2);
    assert_eq!(world.settle(), "RecordWait web-1");
}

#[test]
fn a_service_sets_its_own_floor_and_delay() {
    let mut world = web(3);
    let annotations = [(names::MIN_READY_ENDPOINTS, "2"), (names::WITHDRAW_DELAY, "20s")];
    world.request.services[0].annotations = annotations.map(|(key, value)| (key.into(), value.into())).into();
    assert_eq!(world.settle(), "Withdraw web-1, RecordWait web-2, RecordWait web-3");
    assert_eq!(world.show_withdrawal("web-1").plan().recheck_time, at(20));
}

#[test]
fn only_as_many_are_withdrawn_as_the_budget_has_room_for() {
    let mut world = web(3);
    world.budget("web", 3, 2, 3);
    assert_eq!(world.settle(), "Withdraw web-1");
    assert_eq!(
        world.show_withdrawal("web-1").settle(),
        "Evict web-1",
        "the budget's status has not caught up"
    );
}

#[test]
fn after_the_timeout_the_drain_goes_on_unless_a_budget_holds() {
    let mut world = released();
    assert_eq!(world.wait(299).settle(), "");
    assert_eq!(world.wait(1).notes(), ["ReplacementTimeout", "RequestsMayBeLost"]);
    assert_eq!(world.clone().settle(), "Evict web-1");
    world.budget("web", 1, 1, 2);
    assert_eq!(
        (world.settle(), world.progress().pods[0].step()),
        (String::new(), sluice_proto::planner::v1::PodStep::Blocked)
    );
}

#[test]
fn a_withdrawn_pod_is_put_back_when_its_replacement_is_evicted() {
    let mut world = released();
    world.pod("web-new").ready(true);
    world.settle();
    world.show_withdrawal("web-1").pod("web-new").deleted(5, 30);
    assert_eq!(world.settle(), "UndoWithdrawal web-1");
}

#[test]
fn a_withdrawn_pod_is_put_back_when_its_eviction_is_refused() {
    let mut world = web(2);
    world.pod("web-2").on("n2");
    world.settle();
    world.show_withdrawal("web-1").answer("web-1", 500, "no");
    assert_eq!(world.settle(), "UndoWithdrawal web-1");
}

#[test]
fn without_a_way_to_withdraw_the_pod_is_replaced_and_evicted() {
    let changes: [fn(&mut World); 2] = [
        |world| world.request.published_service_uids.clear(),
        |world| world.request.services[0].publish_not_ready_addresses = true,
    ];
    for change in changes {
        let mut world = released();
        change(&mut world);
        world.pod("web-new").ready(true);
        assert_eq!(world.notes(), ["RequestsMayBeLost"]);
        assert_eq!(world.settle(), "Evict web-1");
    }
}

#[test]
fn withdrawing_by_label_spares_the_labels_that_a_budget_selects_on() {
    let mut world = released();
    world.request.published_service_uids.clear();
    world.policy().withdraw_by_label = true;
    world.pod("web-new").ready(true).label("serve", "yes");
    world.pod("web-1").label("serve", "yes");
    world.budget("web", 2, 1, 2);
    assert_eq!(world.clone().settle(), "Evict web-1");

    world.request.services[0].selector.insert("serve".into(), "yes".into());
    assert_eq!(world.settle(), "Withdraw web-1");
    assert_eq!(world.pod("web-1").0.labels.keys().collect::<Vec<_>>(), ["app"]);
    world.pod("web-new").ready(false);
    let mut relabelled = world.clone();
    assert_eq!(world.settle(), "UndoWithdrawal web-1");
    assert_eq!(world.pod("web-1").0.labels["serve"], "yes");
    relabelled.pod("web-1").label("serve", "theirs");
    relabelled.cancel().settle();
    assert_eq!(relabelled.pod("web-1").0.labels["serve"], "theirs");
}

#[test]
fn each_pod_that_gets_ready_starts_the_timeout_afresh() {
    let mut by_service = World::draining();
    by_service.service("db").annotations.insert(names::MIN_READY_ENDPOINTS.into(), "2".into());
    by_service.pod("db-0");
    by_service.pod("db-1").on("n2").created(200).ready(false);
    by_service.settle();
    by_service.pod("db-1").ready(true);

    let mut by_workload = World::draining();
    by_workload.deployment(2).remove("web-2").pod("web-1").annotate(names::REPLACE_FIRST, "true");
    by_workload.settle();
    by_workload.replica("web-new").created(200);

    for mut world in [by_service, by_workload] {
        assert_eq!(world.wait(499).settle(), "");
        assert_eq!(world.wait(1).notes(), ["ReplacementTimeout"]);
    }
}

#[test]
fn time_spent_on_a_budget_does_not_use_up_the_wait_for_the_floor() {
    let mut world = World::draining();
    world.service("db");
    world.pod("db-0");
    world.pod("db-1").on("n2").ready(false);
    assert_eq!(world.settle(), "RecordWait db-0");
    world.pod("db-1").ready(true);
    world.budget("db", 2, 2, 3);
    world.wait(600).settle();

    world.request.budgets.clear();
    world.request.histories.clear();
    world.pod("db-1").ready(false);
    assert_eq!(world.settle(), "RecordWait db-0");
}

#[test]
fn a_pod_with_no_address_keeps_no_floor() {
    let mut world = World::draining();
    world.service("db");
    world.pod("db-0").0.ips.push("10.0.0.1".into());
    world.pod("db-0").0.ip.clear();
    world.pod("db-1").on("n2").0.ip.clear();
    assert_eq!(world.settle(), "RecordWait db-0");
}

#[test]
fn a_withdrawn_pod_that_goes_unready_still_waits_out_the_delay() {
    let mut world = web(2);
    world.pod("web-2").on("n2");
    world.settle();
    world.pod("web-1").ready(false);
    assert_eq!(world.settle(), "");
    assert_eq!(world.show_withdrawal("web-1").settle(), "Evict web-1");
}

#[test]
fn a_published_service_never_loses_a_label() {
    let mut world = released();
    world.policy().withdraw_by_label = true;
    world.pod("web-new").ready(true);
    assert_eq!(world.settle(), "Withdraw web-1");
    assert!(world.pod("web-1").0.labels.contains_key("app"));
}

#[test]
fn a_plan_that_takes_an_endpoint_names_the_pods_that_keep_the_floor() {
    let mut world = World::draining();
    world.service("web").annotations.insert(names::MIN_READY_ENDPOINTS.into(), "2".into());
    world.service("other");
    world.pod("other-1").on("n2");
    world.pod("web-1");
    world.pod("web-2").on("n2").ready(false);
    for staying in ["web-3", "web-4", "web-5"] {
        world.pod(staying).on("n2");
    }
    assert_eq!(world.plan().witness_uids, ["web-3", "web-4"]);
    assert_eq!(world.step(), "Withdraw web-1");
    assert!(world.plan().witness_uids.is_empty(), "waiting takes nothing");
    assert_eq!(world.show_withdrawal("web-1").plan().witness_uids, ["web-3", "web-4"]);
    assert_eq!(world.step(), "Evict web-1");
}

#[test]
fn a_pod_that_is_deleted_for_a_deadline_is_no_witness() {
    let mut world = World::draining();
    world.service("web");
    world.pod("web-1").life().grace_seconds = Some(600);
    world.pod("web-2");
    world.pod("web-3").on("n2");
    assert_eq!(world.deadline(600).plan().witness_uids, ["web-3"]);
    assert_eq!(world.step(), "Delete web-1, Withdraw web-2");
}

#[test]
fn an_unready_pod_is_withdrawn_too_and_one_that_never_ran_waits_no_delay() {
    for (phase, delay) in [(v1::PodPhase::Running, 5), (v1::PodPhase::Pending, 0)] {
        let mut world = World::draining();
        world.service("web");
        world.pod("web-1").ready(false).0.set_phase(phase);
        assert_eq!(world.settle(), "Withdraw web-1");
        world.history("web-1").withdrawal_shown_time = at(0);
        assert_eq!(world.plan().writes.iter().any(|write| write.reason == "Evict"), delay == 0);
        assert_eq!(world.wait(delay).step(), "Evict web-1");
    }
}

#[test]
fn an_unready_pod_that_cannot_be_withdrawn_has_no_requests_to_lose() {
    let mut world = World::draining();
    world.service("web");
    world.request.published_service_uids.clear();
    world.pod("web-1").ready(false);
    assert_eq!((world.notes().len(), world.step().as_str()), (0, "Evict web-1"));
}

#[test]
fn a_return_to_service_that_may_still_land_is_fenced_off_before_the_eviction() {
    let mut world = World::draining();
    world.service("web");
    world.pod("web-1");
    world.pod("web-2").on("n2");
    assert_eq!(world.step(), "Withdraw web-1");
    world.history("web-1").refused_write =
        Some(v1::Answer { time: at(0), refusals: 1, ..Default::default() });
    assert_eq!(world.show_withdrawal("web-1").step(), "RecordWait web-1");
    world.history("web-1").refused_write = None;
    assert_eq!(world.wait(5).step(), "Evict web-1");
}

#[test]
fn no_pod_is_released_where_waiting_for_a_siblings_successor_does_as_well() {
    let mut world = web(2);
    world.budget("web", 2, 1, 2);
    assert_eq!(world.settle(), "Withdraw web-1, RecordWait web-2");
    assert_eq!(world.show_withdrawal("web-1").settle(), "Evict web-1");
    world.remove("web-1").replica("web-3").created(5).ready(false);
    world.budget("web", 1, 1, 2);
    assert_eq!(world.settle(), "");
    world.pod("web-3").life().holdup =
        Some(v1::Holdup { reason: "CrashLoopBackOff".into(), ..Default::default() });
    assert_eq!(world.settle(), "Release web-2");
}

#[test]
fn a_pod_that_leaves_later_in_the_plan_is_a_witness_for_the_first() {
    let mut world = web(2);
    world.workload("web").strategy = "Recreate".into();
    for name in ["web-1", "web-2"] {
        world.pod(name).life().stop_delay_seconds = 5;
    }
    world.request.published_service_uids.clear();
    world.node("n1").taints.push(v1::Taint { key: names::SPOT_NOTICES[0].0.into(), ..Default::default() });
    let plan = world.plan();
    assert_eq!(plan.writes.iter().filter(|it| it.reason == "Evict").count(), 2);
    assert_eq!(plan.witness_uids, ["web-2"]);
}
