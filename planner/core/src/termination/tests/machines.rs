//! Instances and NodeClaims.

use sluice_names::{DRAINED, INSTANCE_TERMINATING, VOLUMES_DETACHED};
use sluice_proto::planner::v1::{self, InstanceState};

use super::world::{World, at};

#[test]
fn the_finalizer_stays_until_the_provider_says_gone() {
    let mut world = World::terminating();
    let instance = world.wait(5).instance(InstanceState::Unspecified);
    (instance.error, instance.error_time) = ("throttled".into(), at(5));
    assert_eq!((world.settle().as_str(), world.blockers()), ("", vec!["ProviderError".into()]));
    assert_eq!(world.condition(INSTANCE_TERMINATING), "");
    assert_eq!(world.wait(2).settle(), "TerminateInstance n1");
    assert_eq!(world.condition(INSTANCE_TERMINATING), "True/InstanceTerminating");
    world.instance(InstanceState::Gone);
    assert_eq!(world.settle(), "RemoveFinalizer n1");
}

#[test]
fn a_gone_instance_skips_the_drain_only_if_its_node_is_not_ready() {
    let mut world = World::new();
    world.delete_node().pod("a");
    world.instance(InstanceState::Gone);
    assert_eq!(world.clone().step(), "Cordon n1");
    world.request.nodes[0].ready = false;
    assert_eq!(world.settle(), "RemoveFinalizer n1");
}

#[test]
fn a_node_without_a_provider_id_is_not_taken_for_gone() {
    let mut world = World::terminating();
    world.policy().instance_provider = true;
    world.node("n1").provider_id.clear();
    assert_eq!((world.wait(5).settle().as_str(), world.blockers()), ("", vec!["NoProviderID".into()]));
}

fn claim(name: &str) -> v1::NodeClaim {
    v1::NodeClaim {
        name: name.into(),
        uid: name.into(),
        resource_version: "1".into(),
        provider_id: "cloud://n1".into(),
        termination_grace_period: "1h30m".into(),
        conditions: vec![v1::Condition { r#type: "Launched".into(), ..Default::default() }],
        ..Default::default()
    }
}

#[test]
fn a_node_claim_is_deleted_and_gets_the_conditions() {
    let mut world = World::terminating();
    world.request.node_claims.push(claim("c"));
    assert!(world.wait(5).settle().ends_with("DeleteNodeClaim c; RemoveFinalizer n1"));
    let types: Vec<_> = world.request.node_claims[0].conditions.iter().map(|it| it.r#type.as_str()).collect();
    assert_eq!(types, ["Launched", DRAINED, VOLUMES_DETACHED]);
}

#[test]
fn a_node_claims_deadline_outlives_it() {
    let mut world = World::new();
    world.request.node_claims.push(claim("c"));
    world.delete_node().settle();
    world.request.node_claims.clear();
    assert_eq!(world.progress().deadline, at(5400));
}

#[test]
fn several_node_claims_count_as_none() {
    let mut world = World::terminating();
    world.request.node_claims = vec![claim("c"), claim("d")];
    assert_eq!(world.progress().deadline, None);
    assert_eq!(world.wait(5).settle(), "RemoveFinalizer n1");
}

#[test]
fn a_node_claim_that_two_nodes_share_counts_as_none() {
    let mut world = World::terminating();
    world.request.node_claims.push(claim("c"));
    world.node("twin").provider_id = "cloud://n1".into();
    assert_eq!(world.wait(5).settle(), "RemoveFinalizer n1");
}

#[test]
fn a_node_that_is_not_ready_is_drained_unless_its_instance_is_gone() {
    for state in [InstanceState::Unspecified, InstanceState::Running, InstanceState::Terminating] {
        let mut world = World::terminating();
        world.request.nodes[0].ready = false;
        world.pod("db-0");
        world.instance(state);
        assert_eq!(world.wait(5).settle(), "Evict db-0", "{state:?}");
    }
}

#[test]
fn no_pod_is_evicted_from_a_machine_that_is_gone() {
    let mut world = World::terminating();
    world.request.nodes[0].ready = false;
    world.pod("a");
    world.instance(InstanceState::Gone);
    assert_eq!(world.step(), "RemoveFinalizer n1");
}

#[test]
fn an_instance_that_is_already_ending_is_not_asked_to() {
    let mut world = World::terminating();
    world.wait(5).instance(InstanceState::Terminating);
    assert_eq!(world.settle(), "");
    assert_eq!(world.condition(INSTANCE_TERMINATING), "True/InstanceTerminating");
}

#[test]
fn a_write_to_a_node_claim_names_the_claims_own_version_and_generation() {
    let mut world = World::terminating();
    world.request.node_claims.push(v1::NodeClaim {
        resource_version: "9".into(),
        generation: 4,
        ..claim("c")
    });
    world.step();
    assert_eq!(world.plan().writes[0].resource_version, "9");
    world.wait(5).settle();
    assert_eq!(world.request.node_claims[0].conditions[1].observed_generation, Some(4));
}

#[test]
fn only_a_node_claims_unreadable_grace_period_is_reported() {
    for (period, notes) in [("", &[][..]), ("1h", &[]), ("soon", &["InvalidDeadline"])] {
        let mut world = World::terminating();
        world
            .request
            .node_claims
            .push(v1::NodeClaim { termination_grace_period: period.into(), ..claim("c") });
        assert_eq!(world.notes(), notes);
    }
}
