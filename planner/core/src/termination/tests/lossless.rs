//! The floor, replacing first and withdrawing.

use sluice_labels::names;
use sluice_proto::planner::v1;

use super::world::{World, at, selector};

/// A Deployment behind a Service, all on the draining node.
fn web(replicas: i32) -> World {
    let mut world = World::draining();
    world.deployment(replicas).service("web");
    world
}

/// Its one pod is released, and the replacement is not ready yet.
fn released() -> World {
    let mut world = web(1);
    assert_eq!(world.settle(), "Release web-1");
    world.replica("web-new").created(0).ready(false);
    world
}

fn is_untouched(world: &mut World) -> bool {
    *world.pod("web-1").0 == *web(1).pod("web-1").0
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
    world.deployment(1).budget("web", 1, 1, 1);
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
    assert_eq!(world.settle(), "Withdraw db-1");
}

#[test]
fn an_owner_that_wants_more_replicas_is_waited_for() {
    let mut world = web(1);
    world.workload("web").strategy = "Recreate".into();
    assert_eq!(world.notes(), ["FloorNotKept"]);
    assert_eq!(world.clone().settle(), "Withdraw web-1");
    world.workload("web").replicas = Some(2);
    assert_eq!(world.settle(), "RecordWait web-1");
}

#[test]
fn a_service_sets_its_own_floor_and_delay() {
    let mut world = web(3);
    let annotations = [(names::MIN_READY_ENDPOINTS, "2"), (names::WITHDRAW_DELAY, "20s")];
    world.request.services[0].annotations = annotations.map(|(key, value)| (key.into(), value.into())).into();
    assert_eq!(world.settle(), "Withdraw web-1, Release web-2, RecordWait web-3");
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
    assert_eq!(world.wait(1).notes(), ["ReplacementTimeout"]);
    assert_eq!(world.clone().settle(), "Withdraw web-1");
    world.budget("web", 1, 1, 2);
    assert_eq!(world.settle(), "Probe web-1");
}

#[test]
fn a_rollout_retires_the_released_pod_once_new_pods_meet_the_floor() {
    let mut world = web(2);
    world.pod("web-1").annotate(names::REPLACE_FIRST, "true");
    world.pod("web-2").on("n2");
    assert_eq!(world.settle(), "Release web-1");
    world.workload("web").revision = "2".into();
    assert_eq!(world.settle(), "Withdraw web-1");
}

#[test]
fn a_deployment_scaled_to_zero_or_deleted_takes_its_released_pod_along() {
    let changes: [fn(&mut World); 2] =
        [|world| world.workload("web").replicas = Some(0), |world| world.request.workloads.clear()];
    for change in changes {
        let mut world = released();
        change(&mut world);
        assert_eq!(world.settle(), "Withdraw web-1");
        assert_eq!(world.show_withdrawal("web-1").step(), "UndoRelease web-1");
        assert!(is_untouched(&mut world));
    }
}

#[test]
fn a_quota_undoes_the_release_and_it_is_tried_again_only_much_later() {
    let mut world = web(1);
    world.budget("web", 1, 1, 1);
    world.settle();
    world.workload("web-rs").replica_failure = Some("exceeded quota".into());
    assert!(world.progress().blockers[0].message.ends_with("exceeded quota"));
    assert_eq!(world.step(), "UndoRelease web-1");
    world.workload("web-rs").replica_failure = None;
    assert!(!world.settle().contains("Release"));
    assert_eq!(world.blockers(), ["BudgetNeverAllows"]);
    assert_eq!(world.wait(300).step(), "Release web-1");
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
fn cancelling_gives_a_released_pod_back_unless_its_replacement_is_ready() {
    let mut world = released();
    let mut replaced = world.clone();
    assert_eq!(world.cancel().settle(), "UndoRelease web-1; Cancel n1");
    assert!(is_untouched(&mut world));

    replaced.cancel().pod("web-new").ready(true);
    assert_eq!(replaced.settle(), "Withdraw web-1; Cancel n1");
    assert_eq!(replaced.show_withdrawal("web-1").settle(), "Evict web-1");
}

#[test]
fn cancelling_after_a_rollout_keeps_the_last_serving_pod() {
    let mut world = released();
    world.workload("web-rs").replicas = Some(0);
    assert_eq!(world.cancel().wait(3600).settle(), "Cancel n1");
}

#[test]
fn a_pod_is_not_released_where_that_is_unsafe_even_on_request() {
    let obstacles: [fn(&mut World); 6] = [
        |world| world.workload("web").strategy = "Recreate".into(),
        |world| world.workload("web").max_surge = "0%".into(),
        |world| _ = world.volume("web-1"),
        |world| world.service("canary").selector = selector("pod-template-hash", "abc").match_labels,
        |world| world.budget("canary", 2, 1, 2).selector = Some(selector("pod-template-hash", "abc")),
        |world| {
            let remote_selectors = vec![selector("pod-template-hash", "abc")];
            world.request.network_policies.push(v1::NetworkPolicy { remote_selectors, ..Default::default() });
        },
    ];
    for obstacle in obstacles {
        let mut world = web(1);
        world.pod("web-1").annotate(names::REPLACE_FIRST, "true");
        obstacle(&mut world);
        assert_eq!(world.settle(), "Withdraw web-1");
    }
}

#[test]
fn replace_first_can_be_forbidden_and_is_the_default_for_sluice_itself() {
    let mut world = web(1);
    world.pod("web-1").annotate(names::REPLACE_FIRST, "false");
    assert_eq!(world.settle(), "Withdraw web-1");

    let mut world = World::draining();
    world.deployment(1).pod("web-1").label("app.kubernetes.io/name", "sluice");
    assert_eq!(world.settle(), "Release web-1");
    world.replica("web-new");
    assert_eq!(world.settle(), "Evict web-1");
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
    assert_eq!(world.settle(), "UndoWithdrawal web-1");
    assert_eq!(world.pod("web-1").0.labels["serve"], "yes");
}

#[test]
fn a_copy_of_a_released_pod_does_not_join_the_replica_set() {
    let mut world = released();
    let annotations = world.pod("web-1").0.annotations.clone();
    world.pod("debug").on("n2").0.annotations = annotations;
    world.settle();
    assert!(world.pod("debug").0.annotations.is_empty() && world.pod("debug").life().owners.is_empty());
}

#[test]
fn a_label_that_someone_has_put_back_is_not_set_again() {
    let mut world = released();
    world.cancel().pod("web-1").label("pod-template-hash", "theirs");
    world.settle();
    assert_eq!(world.pod("web-1").0.labels["pod-template-hash"], "theirs");
}
