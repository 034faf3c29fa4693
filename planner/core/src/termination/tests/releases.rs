//! When a pod may leave its ReplicaSet, and what becomes of it then.

use sluice_names as names;
use sluice_proto::planner::v1;

use super::{
    lossless::{released, web},
    world::{World, selector},
};

#[test]
fn a_rollout_retires_the_released_pod_once_new_pods_meet_the_floor() {
    let mut world = web(2);
    world.pod("web-1").annotate(names::REPLACE_FIRST, "true");
    world.pod("web-2").on("n2");
    assert_eq!(world.settle(), "Release web-1");
    world.workload("web").revision = "2".into();
    assert_eq!(world.settle(), "", "its owner has asked for a replacement");
    world.pod("web-1").0.annotations.remove(names::REPLACE_FIRST);
    assert_eq!(world.settle(), "Withdraw web-1");
}

#[test]
fn a_deployment_scaled_to_zero_or_deleted_takes_its_released_pod_along() {
    let mut world = released();
    world.workload("web").replicas = Some(0);
    world.workload("web-rs").replicas = Some(0);
    world.pod("other").label("app", "web").on("n2");
    assert_eq!(world.settle(), "Withdraw web-1");
    assert_eq!(world.show_withdrawal("web-1").settle(), "UndoRelease web-1");
    assert!(world.pod("web-1").0.annotations.contains_key(names::WITHDRAWN), "it must not serve again");
    assert_eq!(world.pod("web-1").life().owners, web(1).pod("web-1").life().owners);

    let mut world = released();
    world.request.workloads.clear();
    assert_eq!(world.settle(), "Evict web-1");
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
fn cancelling_gives_a_released_pod_back_unless_its_replacement_is_ready() {
    let mut world = released();
    let mut replaced = world.clone();
    assert_eq!(world.cancel().settle(), "UndoRelease web-1; Cancel n1");
    world.remove("web-new").settle();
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
    let obstacles: [fn(&mut World); 10] = [
        |world| world.workload("web").deleting = true,
        |world| world.workload("web-rs").replicas = Some(0),
        |world| world.workload("web").replica_failure = Some("quota".into()),
        |world| world.workload("web-rs").replica_failure = Some("quota".into()),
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
        assert_eq!(world.settle(), "Evict web-1");
    }
}

#[test]
fn replace_first_can_be_forbidden_and_is_the_default_for_sluice_itself() {
    let mut world = web(1);
    world.pod("web-1").annotate(names::REPLACE_FIRST, "false");
    assert_eq!(world.settle(), "Evict web-1");

    let mut world = World::draining();
    world.deployment(1).pod("web-1").label("app.kubernetes.io/name", "sluice");
    assert_eq!(world.settle(), "Release web-1");
    world.replica("web-new");
    assert_eq!(world.settle(), "Evict web-1");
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

fn is_untouched(world: &mut World) -> bool {
    *world.pod("web-1").0 == *web(1).pod("web-1").0
}

/// Every pod asks to be replaced first.
fn eager(replicas: i32, max_surge: &str) -> World {
    let mut world = web(replicas);
    world.workload("web").max_surge = max_surge.into();
    (1..=replicas).for_each(|n| _ = world.pod(&format!("web-{n}")).annotate(names::REPLACE_FIRST, "true"));
    world
}

#[test]
fn no_more_pods_are_released_than_the_deployment_may_surge() {
    assert_eq!(eager(4, "50%").settle(), "Release web-1, Release web-2, RecordWait web-3, RecordWait web-4");
}

#[test]
fn one_ready_replacement_stands_in_for_one_pod() {
    let mut world = eager(2, "2");
    world.settle();
    world.replica("web-new");
    assert_eq!(world.settle(), "Withdraw web-1");
}

#[test]
fn a_volume_that_many_may_mount_is_no_obstacle() {
    for (modes, write) in [
        (&["ReadWriteMany"][..], "Release web-1"),
        (&["ReadOnlyMany"], "Release web-1"),
        (&["ReadOnlyMany", "ReadWriteOnce"], "Evict web-1"),
    ] {
        let mut world = web(1);
        world.volume("web-1").request.volume_claims[0].access_modes =
            modes.iter().map(|&it| it.into()).collect();
        assert_eq!(world.settle(), write);
    }
}

#[test]
fn a_released_pod_that_somebody_has_adopted_is_given_back() {
    let mut world = released();
    world.pod("web-1").owned_by("ReplicaSet", "web-rs");
    assert_eq!(world.step(), "UndoRelease web-1");
}

#[test]
fn other_owners_survive_a_release_and_its_undoing() {
    let mut world = web(1);
    world.pod("web-1").life().owners.push(v1::OwnerRef { uid: "theirs".into(), ..Default::default() });
    let before = world.request.pods.clone();
    world.settle();
    assert_eq!(world.pod("web-1").life().owners.len(), 2);
    world.cancel().settle();
    assert_eq!(world.request.pods, before);
}

#[test]
fn do_not_disrupt_gives_a_released_pod_back_unless_its_replacement_is_ready() {
    for (ready, writes) in [(false, "UndoRelease web-1"), (true, "")] {
        let mut world = released();
        world.pod("web-new").ready(ready);
        world.pod("web-1").annotate(names::DO_NOT_DISRUPT, "true");
        assert_eq!(world.settle(), writes);
    }
}

#[test]
fn a_released_pod_under_a_spent_budget_waits_for_its_replacement_without_an_attempt() {
    let mut world = World::draining();
    world.deployment(1).budget("web", 1, 1, 1).has_fixed_minimum = true;
    world.settle();
    world.budget("web", 1, 1, 2);
    assert_eq!((world.settle().as_str(), world.blockers()), ("", vec!["AwaitingReplacement".into()]));
}

#[test]
fn a_cancel_gives_no_pod_back_to_a_replica_set_that_a_withdrawn_pod_fills() {
    let mut world = World::draining();
    world.deployment(2).service("web");
    world.pod("web-2").annotate(names::REPLACE_FIRST, "true");
    assert_eq!(world.step(), "Withdraw web-1, Release web-2");
    world.replica("web-3");
    let writes = world.cancel().settle();
    assert!(writes.contains("UndoWithdrawal web-1") && !writes.contains("UndoRelease"), "{writes}");
    assert_eq!(world.show_withdrawal("web-2").settle(), "Evict web-2");
}
