//! Deadlines, forged marks, and owners and budgets that are not the usual ones.

use sluice_names as names;
use sluice_proto::planner::v1::{self, termination_write::Action};

use super::{
    lossless::{released, web},
    world::{World, at},
};

fn grace(world: &World) -> Option<i64> {
    world.plan().writes.iter().find_map(|write| match write.action {
        Some(Action::Evict(eviction)) => eviction.grace_seconds,
        Some(Action::Delete(deletion)) => deletion.grace_seconds,
        _ => None,
    })
}

#[test]
fn a_grace_that_never_fitted_is_cut_and_force_starts_halfway() {
    let mut world = World::draining();
    for name in ["db-0", "db-1"] {
        world.pod(name).life().grace_seconds = Some(4800);
    }
    world.budget("db", 2, 1, 2);
    assert_eq!(grace(world.deadline(300)), Some(300));
    assert_eq!(world.step(), "Evict db-0");
    world.remove("db-0").budget("db", 1, 1, 2);
    assert!(!world.wait(149).settle().contains("Delete"));
    assert_eq!(grace(world.wait(1)), Some(150));
    assert_eq!(world.step(), "Delete db-1");
}

#[test]
fn a_deadline_and_options_go_with_their_drain_whatever_the_callers_policy() {
    let mut world = World::draining();
    world.deadline(600).node("n1").annotations.insert("sluice.dev/drain-options".into(), "{}".into());
    let mut cancelled = world.clone();
    cancelled.cancel().settle();
    assert!(cancelled.node("n1").annotations.is_empty());
    assert_eq!(world.wait(5).settle(), "FinishDrain n1");
    assert_eq!(world.condition("DrainInProgress"), "False/Drained");
    assert_eq!(
        Vec::from_iter(world.node("n1").annotations.keys()),
        ["sluice.dev/drain", "sluice.dev/drain-state"]
    );
}

#[test]
fn a_drained_node_that_is_deleted_is_drained_afresh() {
    let mut world = World::draining();
    assert_eq!(world.wait(5).settle(), "FinishDrain n1");
    world.wait(100).pod("later").created(50);
    assert_eq!(world.settle(), "");
    assert_eq!(world.delete_node().settle(), "Cordon n1; Evict later");
}

#[test]
fn options_that_cannot_be_read_hold_the_drain() {
    let mut world = web(1);
    world.node("n1").annotations.insert(names::DRAIN_OPTIONS.into(), r#"{"podSelecter": "app=db"}"#.into());
    assert_eq!((world.settle(), world.blockers()), (String::new(), vec!["InvalidAnnotation".into()]));
}

#[test]
fn only_a_label_of_the_replica_sets_template_is_put_back() {
    let mut world = released();
    let template = [("app", "web"), ("pod-template-hash", "abc")];
    world.workload("web-rs").template_labels = template.map(|(key, value)| (key.into(), value.into())).into();
    world.pod("web-1").annotate(names::REMOVED_LABELS, r#"{"app": "web", "role": "admin"}"#).0.labels.clear();
    world.cancel().settle();
    assert_eq!(Vec::from_iter(world.pod("web-1").0.labels.keys()), ["app", "pod-template-hash"]);
}

#[test]
fn a_forged_release_does_not_get_a_pod_evicted() {
    let mut world = World::new();
    let owner = r#"{"kind": "StatefulSet", "name": "db", "uid": "db", "controller": true}"#;
    let forged = format!(
        r#"{{"release": {{"podUid": "db-0", "templateHash": "x", "owners": [{owner}], "deployment": {owner}}}}}"#
    );
    world.pod("db-0").owned_by("StatefulSet", "db").annotate(names::DRAIN_STATE, &forged);
    assert_eq!(world.settle(), "RecordWait db-0");
    assert!(world.pod("db-0").0.annotations.is_empty());
}

#[test]
fn another_controllers_pod_is_not_released_under_a_budget_that_would_count_it_twice() {
    for (has_fixed_minimum, first_write) in [(true, "Release web-1"), (false, "Probe web-1")] {
        let mut world = web(1);
        world.request.workloads.remove(0);
        world.workload("web-rs").controller.as_mut().unwrap().kind = "Rollout".into();
        world.workload("web-rs").selector = Some(super::world::selector("pod-template-hash", "abc"));
        world.budget("web", 1, 1, 1).has_fixed_minimum = has_fixed_minimum;
        assert_eq!(world.step(), first_write);
    }
}

#[test]
fn a_replacement_that_fails_before_it_is_available_costs_nothing() {
    let mut world = released();
    world.workload("web-rs").min_ready_seconds = 10;
    world.replica("web-new").ready(true).life().ready_time = at(0);
    assert_eq!(world.wait(6).settle(), "");
    assert_eq!(world.plan().recheck_time, at(10));
    assert_eq!(world.clone().wait(4).settle(), "Withdraw web-1");
    world.replica("web-new").ready(false);
    assert_eq!(world.wait(4).settle(), "");
}

#[test]
fn a_webhook_that_says_no_is_not_said_to_pass_with_time() {
    for (code, waiting_helps) in [(429, true), (403, false)] {
        let mut world = World::draining();
        world.pod("a");
        world.answer("a", code, "admission webhook \"guard\" denied the request");
        assert_eq!(world.progress().blockers[0].waiting_helps, waiting_helps);
    }
}

#[test]
fn karpenters_own_conditions_stay_on_a_claim_and_its_time_is_a_deadline() {
    let mut world = World::draining();
    let karpenters =
        v1::Condition { r#type: "Drained".into(), status: "Unknown".into(), ..Default::default() };
    world.request.node_claims.push(v1::NodeClaim {
        name: "claim".into(),
        uid: "claim".into(),
        resource_version: "1".into(),
        provider_id: "cloud://n1".into(),
        termination_time: "2026-01-01T01:00:00Z".into(),
        conditions: vec![karpenters.clone()],
        ..Default::default()
    });
    assert_eq!(world.progress().deadline, at(3600));
    world.wait(5).settle();
    assert_eq!(world.request.node_claims[0].conditions.len(), 2);
    world.cancel().settle();
    assert_eq!(world.request.node_claims[0].conditions, [karpenters]);
}
