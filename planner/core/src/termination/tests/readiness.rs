//! The last method of withdrawal: the pod is made unready.

use sluice_names as names;
use sluice_proto::planner::v1;

use super::{
    caller::{ask, cordoned},
    world::{World, at, selector},
};

/// `web-1` is held unready for Sluice's own drain, and has the one place in its budget.
fn held() -> World {
    let mut world = cordoned(3);
    world.pod("web-2").on("n2");
    world.pod("web-3").on("n2");
    world.budget("web", 3, 2, 3);
    assert_eq!(world.drain("n1").settle(), "Cordon n1; Withdraw web-1; Reserve web; SetUnready web-1");
    world
}

#[test]
fn a_pod_that_will_be_deleted_takes_the_room_that_there_is_and_waits_for_none() {
    for (wanted, writes) in [(2, "Reserve web; SetUnready web-1"), (3, "SetUnready web-1")] {
        let mut world = cordoned(3);
        world.pod("web-2").on("n2");
        world.pod("web-3").on("n2");
        world.budget("web", 3, wanted, 3);
        let options = r#"{"disableEviction": true}"#;
        world.node("n1").annotations.insert(names::DRAIN_OPTIONS.into(), options.into());
        assert_eq!(world.drain("n1").settle(), format!("Cordon n1; Withdraw web-1; {writes}"));
    }
}

#[test]
fn no_pod_is_given_room_by_a_status_that_still_counts_a_pod_which_is_held_unlisted() {
    let mut world = cordoned(4);
    ["web-2", "web-3", "web-4"].iter().for_each(|pod| _ = world.pod(pod).on("n2"));
    world.budget("web", 3, 3, 4);
    world.node("n1").annotations.insert(names::DRAIN_OPTIONS.into(), r#"{"disableEviction": true}"#.into());
    assert!(world.drain("n1").settle().ends_with("Withdraw web-1; SetUnready web-1"));
    world.pod("web-2").on("n3");
    world.budget("web", 4, 3, 4);
    assert!(!world.drain("n3").settle().contains("web-2"));
    world.replica("web-5");
    assert!(world.settle().contains("Withdraw web-2"));
}

#[test]
fn a_hold_is_written_once_and_has_an_end() {
    let mut world = held();
    assert_eq!(world.wait(300).settle(), "");
    let v1::Pod { labels, annotations, .. } = world.pod("web-1").0.clone();
    assert_eq!(labels[names::HELD_UNREADY], "true");
    let is_held = |seconds| {
        crate::shared::is_held(
            &labels,
            &annotations,
            jiff::Timestamp::from_second(at(seconds).unwrap().seconds).unwrap(),
        )
    };
    assert_eq!([is_held(364), is_held(365), is_held(-100_000)], [true, false, false]);
}

#[test]
fn no_more_pods_are_held_than_the_caller_has_room_for() {
    let mut world = cordoned(4);
    ["web-1", "web-2", "web-3"].iter().for_each(|pod| {
        ask(&mut world, pod);
        world.answer(pod, 201, "").dry_run = true;
    });
    let plan =
        crate::plan_departures(&v1::PlanDeparturesRequest { free_holds: Some(2), ..world.departures() });
    assert_eq!(Vec::from_iter(plan.unwrap().writes.iter().map(|it| it.reason.as_str())), ["Withdraw"; 2]);
}

#[test]
fn one_replica_under_max_unavailable_one_waits_for_the_status_and_is_withdrawn() {
    let mut world = cordoned(1);
    world.budget("web", 1, 0, 1);
    assert_eq!(world.drain("n1").settle(), "Cordon n1; Release web-1");
    world.replica("web-new");
    assert_eq!((world.settle().as_str(), world.blockers()), ("", vec!["BudgetStale".into()]));
    world.budget("web", 2, 0, 1);
    assert_eq!(world.settle(), "Withdraw web-1; Reserve web; SetUnready web-1");
    assert_eq!(world.show_withdrawal("web-1").settle(), "Evict web-1");
}

#[test]
fn a_service_of_its_own_does_not_keep_a_pod_in_the_shared_one() {
    let mut world = cordoned(2);
    world.pod("web-1").label("own", "web-1").owned_by("StatefulSet", "db");
    world.service("own").selector = selector("own", "web-1").match_labels;
    world.request.published_service_uids.clear();
    ask(&mut world, "web-1");
    assert_eq!(world.settle(), "Probe web-1; Withdraw web-1; SetUnready web-1");
}

#[test]
fn a_pod_that_is_seen_ready_again_starts_its_delay_afresh() {
    let mut world = held();
    world.show_withdrawal("web-1").wait(20).pod("web-1").ready(true);
    assert_eq!(world.plan().withdrawals, [], "naming it would keep the old time");
    assert!(!world.step().contains("Evict"));
}

#[test]
fn a_cancel_gives_the_room_back_once_the_kubelet_has_made_the_pod_ready() {
    let mut world = held();
    assert_eq!(world.cancel().settle(), "UndoWithdrawal web-1; Cancel n1");
    world.pod("web-1").ready(true);
    assert_eq!(world.settle(), "UndoReservation web; RecordWait web-1");
    assert_eq!(world.request.pods[0], cordoned(3).request.pods[0]);
    assert_eq!(world.request.budgets[0].disruptions_allowed, 1);
}

#[test]
fn the_last_ready_pod_is_never_made_unready() {
    let mut world = cordoned(1);
    world.workload("web").strategy = "Recreate".into();
    world.drain("n1").step();
    assert_eq!(world.notes(), ["FloorNotKept", "RequestsMayBeLost"]);
    assert_eq!(world.settle(), "Evict web-1");
}

#[test]
fn a_pre_stop_sleep_takes_its_place_only_if_it_is_as_long_as_the_delay() {
    for (seconds, answer) in [(5, "allow"), (4, "wait")] {
        let mut world = cordoned(2);
        world.pod("web-1").life().stop_delay_seconds = seconds;
        assert_eq!(ask(&mut world, "web-1"), answer);
    }
}

#[test]
fn a_pod_that_has_opted_out_is_evicted_with_a_warning() {
    let mut world = cordoned(2);
    world.pod("web-2").on("n2");
    world.pod("web-1").label(names::ADMISSION, names::DISABLED);
    world.drain("n1").step();
    assert_eq!((world.notes(), world.settle()), (vec!["RequestsMayBeLost".into()], "Evict web-1".into()));
}

#[test]
fn pods_that_take_room_together_share_one_write_to_their_budget() {
    let mut world = cordoned(5);
    world.budget("web", 5, 2, 5);
    world.drain("n1").step();
    assert_eq!(world.step(), "Withdraw web-1, Withdraw web-2, Withdraw web-3");
    let Some(v1::termination_write::Action::Reserve(shared)) = world.plan().writes.remove(0).action else {
        panic!()
    };
    assert_eq!((shared.disruptions_allowed, shared.other_pods.len()), (0, 2));
    assert_eq!(world.settle(), "Reserve web; SetUnready web-1, SetUnready web-2, SetUnready web-3");
}

#[test]
fn no_eviction_is_attempted_while_a_sibling_leaves_or_starts() {
    let mut world = cordoned(2);
    world.pod("web-2").deleted(0, 20);
    world.replica("web-3");
    world.budget("web", 2, 2, 3);
    assert_eq!(world.drain("n1").settle(), "Cordon n1");
    world.wait(10).remove("web-2").replica("web-4").created(10).ready(false);
    assert_eq!(world.clone().wait(600).settle(), "", "a dry run would only repeat the status");
    // Behind no Service, the attempt is a real one.
    world.request.services.clear();
    world.wait(30);
    assert_eq!(world.step(), "Evict web-1");
}

fn follow_ups(world: &World) -> String {
    let name = |it: &v1::TerminationWrite| format!("{} {}", it.reason, it.target.as_ref().unwrap().name);
    Vec::from_iter(world.plan().follow_ups.iter().map(name)).join(", ")
}

#[test]
fn one_plan_holds_all_the_writes_that_make_pods_unready() {
    let mut world = cordoned(3);
    world.budget("web", 3, 1, 3);
    world.drain("n1").step();
    assert_eq!(follow_ups(&world), "Reserve web, SetUnready web-1, SetUnready web-2");
    assert_eq!(world.step(), "Withdraw web-1, Withdraw web-2, RecordWait web-3");
    // They were left out, so the next plan begins with the first of them.
    assert_eq!(follow_ups(&world), "SetUnready web-1, SetUnready web-2");
    assert_eq!(world.plan().floors[0].leaving_uids, ["web-1", "web-2"]);
    assert_eq!(world.step(), "Reserve web");
    assert_eq!(follow_ups(&world), "");
}

#[test]
fn no_pod_is_made_unready_in_a_plan_that_cannot_reserve_its_room() {
    let mut world = cordoned(3);
    world.budget("web", 3, 1, 3);
    world.drain("n1").step();
    let reserve = world.plan().follow_ups.remove(0);
    world.history("web-3").pending_write = Some(reserve);
    assert_eq!((follow_ups(&world), world.step()), (String::new(), "Withdraw web-1, Withdraw web-2".into()));
}

#[test]
fn a_status_write_that_was_refused_follows_no_other_write() {
    let mut world = cordoned(2);
    world.pod("web-2").on("n2");
    world.drain("n1").step();
    assert_eq!(follow_ups(&world), "SetUnready web-1");
    let refused = v1::Answer { time: at(world.clock), code: 403, refusals: 1, ..Default::default() };
    world.history("web-1").unready_write = Some(refused);
    assert_eq!((follow_ups(&world), world.step()), (String::new(), "Withdraw web-1".into()));
}
