//! Nobody asks any more and the replacement serves, so one of the two pods must go.

use sluice_names as names;
use sluice_proto::planner::v1::Waiver;

use super::{
    caller::{Caller, cordoned, reopen},
    lossless::{released, web},
    world::{World, at},
};

/// The caller has given up on `web-1` just after its replacement turned ready.
fn abandoned(mut world: World, mut caller: Caller) -> World {
    caller.ask(&mut world, "web-1");
    assert!(world.settle().ends_with("Release web-1"));
    world.replica("web-new");
    reopen(&mut world);
    world
}

/// Its ReplicaSet deletes the replacement, and nothing is left on the old pod.
fn assert_goes_back(world: &mut World) {
    assert!(world.settle().contains("UndoRelease web-1"));
    assert_eq!(world.pod("web-1").0.annotations[names::DELETION_COST], i32::MAX.to_string());
    world.remove("web-new").settle();
    assert_eq!(*world.pod("web-1").0, *web(1).pod("web-1").0);
}

#[test]
fn the_old_pod_is_evicted_if_sluice_could_have_promised_that() {
    let mut world = abandoned(cordoned(1), Caller::default());
    assert_eq!(world.settle(), "Withdraw web-1; SetUnready web-1");
    assert_eq!(world.show_withdrawal("web-1").settle(), "Evict web-1");
}

#[test]
fn the_old_pod_stays_if_another_webhook_had_a_say() {
    assert_goes_back(&mut abandoned(cordoned(1), Caller::beside_a_webhook()));
}

#[test]
fn the_old_pod_stays_if_its_budget_had_no_room() {
    let mut world = cordoned(1);
    world.budget("web", 1, 1, 1);
    let mut world = abandoned(world, Caller::default());
    world.budget("web", 2, 1, 1);
    assert_goes_back(&mut world);
}

#[test]
fn the_old_pod_stays_if_its_eviction_is_refused() {
    let mut world = released();
    world.pod("web-new").ready(true);
    world.cancel().settle();
    world.show_withdrawal("web-1").answer("web-1", 403, r#"admission webhook "guard" denied the request"#);
    assert_goes_back(&mut world);
}

#[test]
fn the_old_pod_stays_once_its_budget_has_kept_refusing() {
    let mut world = released();
    world.pod("web-new").ready(true);
    world.budget("web", 2, 2, 1);
    assert_eq!(world.cancel().settle(), "Probe web-1; Cancel n1");
    world.history("web-1").eviction.as_mut().unwrap().refusals = 4;
    assert_goes_back(&mut world);
}

/// `web-1` is to go back beside an older sibling, which a ReplicaSet might prefer to the replacement.
fn abandoned_beside_a_sibling() -> World {
    let mut world = cordoned(1);
    world.workload("web").replicas = Some(2);
    world.workload("web-rs").replicas = Some(2);
    world.replica("web-a").life().creation_time = at(-100);
    world.pod("web-1").annotate(names::REPLACE_FIRST, "true");
    let mut world = abandoned(world, Caller::beside_a_webhook());
    world.pod("web-new").life().creation_time = at(0);
    world
}

#[test]
fn the_replacement_gets_the_lowest_deletion_cost_before_the_old_pod_goes_back() {
    let mut world = abandoned_beside_a_sibling();
    let sibling = world.pod("web-a").0.clone();
    assert!(world.step().ends_with("LowerDeletionCost web-new"));
    assert_eq!(world.settle(), "UndoRelease web-1");
    assert_eq!(world.pod("web-new").0.annotations[names::DELETION_COST], names::LOWEST_COST);
    assert_eq!(*world.pod("web-a").0, sibling);
    let plan = crate::plan_departures(&world.departures()).unwrap();
    assert_eq!(plan.departures.len(), 1, "the replacement has no departure to show");
}

#[test]
fn the_replacement_is_told_by_its_node_from_a_sibling_created_in_the_same_second() {
    let mut world = abandoned_beside_a_sibling();
    world.pod("web-a").on("n1").life().creation_time = at(0);
    assert!(world.step().ends_with("LowerDeletionCost web-new"));
}

#[test]
fn the_replacement_loses_its_deletion_cost_if_the_caller_asks_again_or_both_may_stay() {
    let mut world = abandoned_beside_a_sibling();
    world.step();
    let mut asked_again = world.clone();
    asked_again.node("n1").unschedulable = true;
    Caller::beside_a_webhook().ask(&mut asked_again, "web-1");
    world.settle();
    world.workload("web").replicas = Some(3);
    world.workload("web-rs").replicas = Some(3);
    for mut world in [world, asked_again] {
        world.settle();
        assert_eq!(world.pod("web-new").0.annotations, [].into());
    }
}

#[test]
fn the_old_pod_goes_back_even_if_its_replacement_cannot_be_given_a_cost() {
    let mut refused = abandoned_beside_a_sibling();
    let answer = sluice_proto::planner::v1::Answer { code: 403, time: at(0), ..Default::default() };
    refused.history("web-new").refused_write = Some(answer);
    let mut has_its_own = abandoned_beside_a_sibling();
    has_its_own.pod("web-new").annotate(names::DELETION_COST, "7");
    for mut world in [refused, has_its_own] {
        assert_eq!(world.settle(), "UndoRelease web-1");
    }
}

#[test]
fn an_owners_own_deletion_cost_is_left_alone() {
    let mut world = cordoned(1);
    world.pod("web-1").annotate(names::DELETION_COST, "7");
    let mut world = abandoned(world, Caller::beside_a_webhook());
    world.settle();
    world.remove("web-new").settle();
    assert_eq!(world.pod("web-1").0.annotations, [(names::DELETION_COST.into(), "7".into())].into());
}

#[test]
fn a_released_pod_that_has_lost_its_annotations_is_recognised_by_its_owner() {
    let name = "web-rs-x2x9z";
    let mut world = web(1);
    world.workload("web-rs").template_labels = world.pod("web-1").0.labels.clone();
    world.remove("web-1").replica(name).on("n1");
    assert_eq!(world.settle(), format!("Release {name}"));
    world.pod(name).0.annotations.clear();
    world.pod("debug").on("n2").owned_by("Deployment", "web").ready(false);
    assert_eq!(world.cancel().step(), format!("UndoRelease {name}"));
    assert_eq!(world.pod(name).life().owners[0].uid, "web-rs");
    assert_eq!(world.pod(name).0.labels["pod-template-hash"], "abc");
}

#[test]
fn a_lookup_that_got_no_answer_is_made_again_before_a_release() {
    let (mut world, mut caller) = (cordoned(1), Caller::default());
    caller.gets_no_list = true;
    assert_eq!((caller.ask(&mut world, "web-1").as_str(), world.settle().as_str()), ("wait", ""));
    let mut never = (world.clone(), caller.clone());
    caller.gets_no_list = false;
    assert!(abandoned(world, caller).settle().starts_with("Withdraw web-1"));
    never.0.wait(30);
    assert_goes_back(&mut abandoned(never.0, never.1));
}

#[test]
fn the_old_pod_gets_its_deletion_cost_even_if_the_watch_shows_no_replacement() {
    let mut world = cordoned(1);
    Caller::default().ask(&mut world, "web-1");
    assert!(world.settle().ends_with("Release web-1"));
    reopen(&mut world);
    assert_eq!(world.step(), "UndoRelease web-1");
    assert_eq!(world.pod("web-1").0.annotations[names::DELETION_COST], i32::MAX.to_string());
    world.settle();
    assert_eq!(*world.pod("web-1").0, *web(1).pod("web-1").0);
}

#[test]
fn a_replacement_that_has_just_turned_unready_is_not_deleted_within_the_delay() {
    let mut world = released();
    let replacement = world.pod("web-new").0.lifecycle.as_mut().unwrap();
    (replacement.start_time, replacement.unready_time) = (at(0), at(0));
    assert!(world.clone().cancel().settle().contains("UndoRelease web-1"), "it has never served");

    world.wait(20).pod("web-new").life().unready_time = at(20);
    assert!(!world.cancel().wait(5).settle().contains("UndoRelease"));
    assert_eq!(world.plan().recheck_time, at(26));
    let plan = crate::plan_departures(&world.wait(1).departures()).unwrap();
    assert_eq!(plan.writes[0].reason, "UndoRelease");
    assert_eq!(plan.departures[0].waivers().collect::<Vec<_>>(), [Waiver::ReplacementDeleted]);
}

#[test]
fn no_pod_goes_back_to_a_full_replica_set_that_has_yet_to_follow_its_deployment() {
    for replicas in [3, 0] {
        let mut world = released();
        world.pod("web-new").ready(true);
        world.workload("web").replicas = Some(replicas);
        assert!(!world.cancel().settle().contains("web-1"), "{replicas}");
        world.workload("web-rs").replicas = Some(replicas);
        assert!(world.settle().contains("web-1"), "{replicas}");
    }
}

#[test]
fn a_pod_keeps_its_deletion_cost_while_only_its_own_replica_set_has_too_many() {
    let mut world = abandoned(cordoned(1), Caller::beside_a_webhook());
    assert!(world.settle().contains("UndoRelease web-1"));
    world.workload("web").replicas = Some(2);
    assert_goes_on_costing(&mut world, true);
    assert_goes_on_costing(world.remove("web-new"), false);
}

#[test]
fn a_pod_keeps_its_deletion_cost_while_the_watch_does_not_show_its_replica_set() {
    let mut world = abandoned(cordoned(1), Caller::beside_a_webhook());
    assert!(world.settle().contains("UndoRelease web-1"));
    world.request.workloads.retain(|it| it.kind != "ReplicaSet");
    assert_goes_on_costing(&mut world, true);
    assert_goes_on_costing(world.wait(120), false);
}

fn assert_goes_on_costing(world: &mut World, is_so: bool) {
    world.settle();
    assert_eq!(world.pod("web-1").0.annotations.contains_key(names::DELETION_COST), is_so);
}

#[test]
fn a_give_back_that_got_no_answer_is_overtaken_once_it_is_no_longer_wanted() {
    let mut world = released();
    world.settle();
    let unanswered =
        sluice_proto::planner::v1::Answer { time: at(world.clock), refusals: 1, ..Default::default() };
    world.history("web-1").refused_write = Some(unanswered);
    assert_eq!(world.wait(30).step(), "RecordWait web-1");
}

#[test]
fn no_sibling_is_made_unready_until_the_replica_set_has_deleted_its_surplus() {
    let mut world = abandoned(cordoned(1), Caller::beside_a_webhook());
    world.replica("web-other").on("n3");
    world.drain("n3").step();
    assert!(!world.settle().contains("Withdraw web-other"));
    world.workload("web").replicas = Some(2);
    world.workload("web-rs").replicas = Some(2);
    assert!(world.remove("web-new").settle().contains("SetUnready web-other"));
}
