//! A node's way from the trigger to the end.

use sluice_names::{self as names, DRAINED, VOLUMES_DETACHED};
use sluice_proto::{
    Duration,
    planner::v1::{self, Stage, termination_write::Action},
};

use super::world::{World, at};

fn delete_grace(world: &World) -> Option<i64> {
    world.plan().writes.into_iter().find_map(|write| match write.action {
        Some(Action::Delete(deletion)) => deletion.grace_seconds,
        _ => None,
    })
}

#[test]
fn nothing_is_evicted_until_the_node_is_closed() {
    let mut world = World::new();
    world.pod("a");
    assert_eq!(world.settle(), "");
    assert_eq!(world.drain("n1").settle(), "Cordon n1; Evict a");
    assert!(world.node("n1").unschedulable);
    assert_eq!(world.node("n1").taints[0].key, names::DRAINING_TAINT);
    assert!(world.request.nodes[0].labels.contains_key(names::EXCLUDE_FROM_LOAD_BALANCERS));
}

#[test]
fn an_empty_node_is_never_undrained_and_is_drained_after_five_seconds() {
    let mut world = World::draining();
    world.wait(4).settle();
    assert_eq!((world.condition(DRAINED).as_str(), world.plan().recheck_time), ("", at(5)));
    world.wait(1).settle();
    assert_eq!(world.condition(DRAINED), "True/Drained");
    assert_eq!((world.progress().stage(), world.plan().recheck_time), (Stage::Drained, None));
}

#[test]
fn a_pod_bound_just_after_the_taint_is_drained_too() {
    let mut world = World::terminating();
    world.wait(2).pod("late").created(2);
    assert_eq!(world.wait(3).settle(), "Evict late, UpdateRecord n1");
}

#[test]
fn a_successor_is_left_only_if_it_came_after_the_cordon_landed() {
    let mut world = World::new();
    world.pod("db-0").owned_by("StatefulSet", "db");
    world.drain("n1").step();
    // The cordon shows 30 s after it was planned, and the scheduler has used the node meanwhile.
    world.wait(30).remove("db-0").pod("db-1").owned_by("StatefulSet", "db").created(10);
    assert_eq!(world.settle(), "Evict db-1, UpdateRecord n1");
    world.remove("db-1").pod("db-2").owned_by("StatefulSet", "db").created(30);
    assert_eq!(world.wait(1).notes(), ["CameBack"]);

    let v1::PlanTerminationRequest { nodes, pods, .. } = world.request.clone();
    let request = v1::PlanDrainsRequest { now: at(31), nodes, pods, ..Default::default() };
    let scheduled = v1::PlanDrainsRequest { scheduled_pod_uids: vec!["db-2".into()], ..request.clone() };
    assert_eq!([request, scheduled].map(|it| crate::plan_drains(&it).unwrap().asks.len()), [0, 1]);
}

#[test]
fn a_drain_that_is_asked_for_again_in_the_middle_of_its_cancel_starts_afresh() {
    let mut world = World::draining();
    assert_eq!(world.wait(5).settle(), "FinishDrain n1");
    assert_eq!(world.cancel().step(), "");
    assert_eq!(world.drain("n1").settle(), "Cordon n1");
    assert_eq!(world.wait(5).settle(), "FinishDrain n1");
    assert_eq!(world.condition(DRAINED), "True/Drained");
}

#[test]
fn each_group_starts_when_the_one_before_is_gone() {
    let mut world = World::terminating();
    world.pod("d").critical().daemon();
    world.pod("c").critical();
    world.pod("b").daemon();
    world.pod("a0").label("app.kubernetes.io/name", "sluice");
    world.pod("a1");
    let order = [
        ("a1", "Workloads"),
        ("a0", "Workloads"),
        ("b", "Daemons"),
        ("c", "CriticalWorkloads"),
        ("d", "CriticalDaemons"),
    ];
    for (pod, group) in order {
        assert_eq!(world.settle(), format!("Evict {pod}"));
        assert_eq!(world.condition(DRAINED), format!("False/Draining{group}"));
        world.remove(pod).wait(1);
    }
    assert_eq!(world.step(), "", "the conditions come before the finalizer goes");
    assert_eq!(world.condition(VOLUMES_DETACHED), "True/VolumesDetached");
    assert_eq!(world.settle(), "RemoveFinalizer n1");
}

#[test]
fn some_pods_are_never_waited_for() {
    let mut world = World::terminating();
    world.pod("done").0.set_phase(v1::PodPhase::Succeeded);
    world.pod("mirror").life().mirror = true;
    world.pod("daemon").daemon().tolerant();
    assert_eq!(world.wait(5).settle(), "RemoveFinalizer n1");
}

#[test]
fn a_drain_leaves_daemons() {
    let mut world = World::draining();
    world.pod("daemon").daemon();
    assert_eq!(
        (world.wait(5).settle().as_str(), world.progress().stage()),
        ("FinishDrain n1", Stage::Drained)
    );
}

#[test]
fn a_pod_that_tolerates_every_taint_is_evicted_once() {
    let mut world = World::terminating();
    world.pod("a").tolerant();
    assert_eq!((world.settle().as_str(), world.plan().recheck_time), ("", at(1)));
    assert_eq!(world.wait(1).settle(), "Evict a");
    world.remove("a").pod("b").tolerant().created(1);
    assert_eq!(world.wait(5).settle(), "RemoveFinalizer n1");
}

#[test]
fn a_pod_whose_finalizer_stays_is_named_and_left() {
    let mut world = World::terminating();
    world
        .pod("db-0")
        .owned_by("StatefulSet", "db")
        .deleted(0, 30)
        .life()
        .finalizers
        .push("example.com/x".into());
    assert_eq!(world.wait(89).settle(), "");
    assert!(world.progress().blockers[0].message.contains("example.com/x"));
    assert_eq!(world.wait(1).notes(), ["StuckPod", "UnconfirmedShutdown"]);
    assert_eq!(world.settle(), "RemoveFinalizer n1");
}

#[test]
fn a_csi_daemon_outlives_the_volumes() {
    let mut world = World::terminating();
    world.pod("csi").daemon();
    world.volume("db").pod("db").critical();
    assert_eq!(world.settle(), "Evict db");
    assert_eq!(world.remove("db").settle(), "");
    assert_eq!(world.blockers(), ["AwaitingVolumeDetachment"]);
    world.request.volume_attachments.clear();
    assert_eq!(world.settle(), "Evict csi");
}

#[test]
fn a_deadline_ends_the_wait_for_volumes_but_does_not_call_them_detached() {
    let mut world = World::terminating();
    assert_eq!(world.volume("db").remove("db").deadline(60).wait(59).settle(), "");
    assert_eq!(world.condition(VOLUMES_DETACHED), "False/AwaitingVolumeDetachment");
    assert_eq!(world.wait(1).settle(), "RemoveFinalizer n1");
    assert_eq!(world.condition(VOLUMES_DETACHED), "False/TerminationGracePeriodElapsed");
}

#[test]
fn a_stuck_pods_volume_is_neither_waited_for_nor_called_detached() {
    let mut world = World::terminating();
    world.volume("db").pod("db").deleted(-600, 30);
    assert_eq!(world.wait(5).settle(), "RemoveFinalizer n1");
    assert_eq!(world.condition(VOLUMES_DETACHED), "False/AwaitingVolumeDetachment");
}

#[test]
fn the_deadline_overrides_budget_group_and_annotation() {
    let mut world = World::terminating();
    world.pod("a").annotate(names::DO_NOT_DISRUPT, "true");
    world.pod("web-1").critical().daemon();
    world.budget("web", 1, 1, 1);
    assert_eq!((world.deadline(100).settle().as_str(), world.plan().recheck_time), ("", at(70)));
    assert_eq!(delete_grace(world.wait(75)), Some(25));
    assert_eq!(world.settle(), "Delete a, Delete web-1");
}

#[test]
fn a_passed_deadline_gives_grace_one() {
    let mut world = World::draining();
    world.pod("a");
    assert_eq!(delete_grace(world.deadline(-60)), Some(1));
    assert_eq!(world.settle(), "Delete a");
}

#[test]
fn a_long_grace_is_cut_counting_from_the_first_delete() {
    let mut world = World::draining();
    world.pod("a").deleted(-100, 7 * 86_400);
    assert_eq!(delete_grace(world.deadline(3600)), Some(3700));
    world.pod("a").deleted(-100, 3700);
    assert_eq!(delete_grace(&world), None);
    world.pod("a").deleted(-100, 7 * 86_400).life().deletion_grace_seconds = None;
    assert_eq!(delete_grace(world.deadline(-100)), None, "a second delete would have grace 0");
}

#[test]
fn the_earliest_readable_deadline_holds() {
    let mut world = World::draining();
    world.policy().termination_grace_period = Some(Duration { seconds: 50, nanos: 0 });
    assert_eq!(world.deadline(40).progress().deadline, at(40));
    world.node("n1").annotations.insert(names::DEADLINE.into(), "tomorrow".into());
    assert_eq!((world.progress().deadline, world.notes()), (at(50), vec!["InvalidDeadline".into()]));
}

#[test]
fn cancelling_undoes_only_what_sluice_did() {
    for cordoned_before in [false, true] {
        let mut world = World::new();
        world.node("n1").unschedulable = cordoned_before;
        world.node("n1").taints.push(v1::Taint { key: "theirs".into(), ..Default::default() });
        let before = world.request.nodes.clone();
        world.drain("n1").step();
        world.wait(5).settle();
        assert_eq!(world.cancel().settle(), "Cancel n1");
        assert_eq!(world.request.nodes, before);
    }
}

#[test]
fn nodes_over_the_limit_wait_their_turn_unless_a_deadline_comes() {
    let mut world = World::new();
    world.policy().max_draining_nodes = 1;
    assert_eq!(world.drain("n3").settle(), "Cordon n3");
    assert_eq!(world.drain("n2").settle(), "Queue n2");
    assert_eq!(world.wait(1).drain("n1").settle(), "Queue n1");
    assert_eq!(world.blockers(), ["DrainQueued"]);
    assert_eq!(world.wait(4).settle(), "Cordon n2, FinishDrain n3");
    assert_eq!(world.deadline(0).settle(), "Cordon n1");
}

#[test]
fn managed_nodes_get_the_finalizer_and_uninstalling_takes_it_back() {
    let mut world = World::new();
    world.node("n1").finalizers.push("theirs".into());
    world.node("n2");
    world.request.nodes[0].labels.insert("pool".into(), "a".into());
    let before = world.request.nodes.clone();
    world.policy().manage_nodes = Some("pool=a".into());
    assert_eq!(world.drain("n2").settle(), "Cordon n2, AddFinalizer n1");
    world.policy().uninstall = true;
    world.settle();
    assert_eq!(world.request.nodes, before);
}

#[test]
fn a_deleted_node_that_somebody_opens_is_closed_again_and_settles_afresh() {
    let mut world = World::terminating();
    world.wait(4).node("n1").unschedulable = false;
    assert_eq!(world.settle(), "Cordon n1");
    assert_eq!(world.wait(4).progress().stage(), Stage::Settling);
}

#[test]
fn other_taints_are_not_taken_for_sluices() {
    for (key, effect) in [("theirs", "NoSchedule"), (names::DRAINING_TAINT, "NoExecute")] {
        let mut world = World::new();
        let theirs = v1::Taint { key: key.into(), effect: effect.into(), ..Default::default() };
        world.node("n1").taints.push(theirs.clone());
        world.drain("n1").settle();
        assert_eq!(world.node("n1").taints.len(), 2);
        world.cancel().settle();
        assert_eq!(world.node("n1").taints, [theirs]);
    }
}

#[test]
fn only_a_toleration_of_sluices_taint_lets_a_daemon_stay() {
    let taint = names::DRAINING_TAINT;
    for (key, operator, value, effect, stays) in [
        (taint, "Exists", "x", "NoSchedule", true),
        (taint, "Equal", "", "", true),
        (taint, "Equal", "x", "", false),
        ("other", "Exists", "", "", false),
        ("", "Exists", "", "NoExecute", false),
    ] {
        let mut world = World::terminating();
        let [key, operator, value, effect] = [key, operator, value, effect].map(String::from);
        world.pod("a").daemon().life().tolerations.push(v1::Toleration { key, operator, value, effect });
        assert_eq!(world.wait(1).step().is_empty(), stays, "{:?}", world.request.pods);
    }
}

#[test]
fn a_tolerant_pod_from_the_drains_first_second_is_still_evicted() {
    let mut world = World::draining();
    world.pod("a").tolerant().created(0);
    assert_eq!(world.wait(1).settle(), "Evict a, UpdateRecord n1");
}

#[test]
fn workloads_do_not_wait_for_the_volumes_of_those_before_them() {
    let mut world = World::terminating();
    world.volume("db").remove("db").pod("a");
    assert_eq!(world.progress().stage(), Stage::DrainingWorkloads);
    assert_eq!(world.settle(), "Evict a");
    assert_eq!(world.condition(VOLUMES_DETACHED), "");
}

#[test]
fn only_a_statefulsets_stuck_pod_on_a_deleted_node_relies_on_the_deleters_word() {
    for (mut world, kind) in [(World::draining(), "StatefulSet"), (World::terminating(), "ReplicaSet")] {
        world.pod("a").owned_by(kind, "a").deleted(-600, 30);
        assert_eq!(world.notes(), ["StuckPod"]);
    }
}

#[test]
fn a_queued_node_starts_just_in_time_for_its_deadline() {
    let mut world = World::new();
    world.policy().max_draining_nodes = 1;
    world.pod("held").on("n2").annotate(names::DO_NOT_DISRUPT, "true");
    world.drain("n2").settle();
    world.pod("a");
    assert_eq!(world.drain("n1").deadline(100).wait(69).settle(), "Queue n1");
    assert_eq!(world.wait(1).step(), "Cordon n1");
    assert!(!world.node("n1").annotations[names::DRAIN_STATE].contains("queued"));
}

#[test]
fn a_drain_that_is_being_cancelled_holds_no_other_in_the_queue() {
    let mut world = World::draining();
    world.policy().max_draining_nodes = 1;
    assert_eq!(world.cancel().drain("n2").step(), "Cancel n1, Cordon n2");
}

#[test]
fn a_node_that_other_finalizers_keep_is_not_drained_again() {
    let mut world = World::draining();
    world.delete_node().wait(5).settle();
    assert!(world.plan().nodes.is_empty());
}

#[test]
fn uninstalling_takes_back_a_request_that_nobody_has_started_on() {
    let mut world = World::new();
    world.drain("n1").policy().uninstall = true;
    assert_eq!(world.settle(), "Cancel n1");
}
