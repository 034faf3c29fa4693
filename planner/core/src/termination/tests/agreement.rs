//! `PlanTermination` says what `PlanDrains` and `PlanDepartures` say together. Every step of every test checks that.

use sluice_proto::planner::v1;

use super::{
    caller::open,
    world::{World, at},
};
use crate::{plan_departures, plan_drains};

pub(super) fn assert_agrees(world: &World) {
    let (whole, all) = (world.plan(), world.request.clone());
    // With no `..`, a new field does not compile until it is passed on.
    let drains = plan_drains(&v1::PlanDrainsRequest {
        now: at(world.clock),
        policy: all.policy,
        nodes: all.nodes,
        pods: all.pods.clone(),
        volume_claims: all.volume_claims,
        volume_attachments: all.volume_attachments,
        node_claims: all.node_claims,
        instances: all.instances,
        other_draining_nodes: all.other_draining_nodes,
        services: all.services,
        deadline_set_times: all.deadline_set_times,
        no_open_node: all.no_open_node,
        scheduled_pod_uids: all.scheduled_pod_uids,
    })
    .unwrap();

    let mut parts = v1::TerminationPlan::default();
    let mut times = Vec::from_iter(drains.recheck_time);
    for name in std::collections::BTreeSet::from_iter(all.pods.iter().map(|pod| &pod.namespace)) {
        let unknown = v1::Namespace { name: name.clone(), ..Default::default() };
        let namespace = all.namespaces.iter().find(|it| it.name == *name).cloned().or(Some(unknown));
        let request =
            v1::PlanDeparturesRequest { namespace, asks: drains.asks.clone(), ..world.departures() };
        let v1::DeparturePlan { writes, follow_ups, departures, withdrawals, floors, recheck_time } =
            plan_departures(&request).unwrap();
        parts.writes.extend(writes);
        parts.follow_ups.extend(follow_ups);
        parts.withdrawals.extend(withdrawals);
        times.extend(recheck_time);
        parts.floors.extend(floors.into_iter().map(|v1::Floor { service, leaving_uids, witness_uids }| {
            v1::NamespacedFloor { namespace: name.clone(), service, leaving_uids, witness_uids }
        }));
        for departure in departures {
            parts.observations.extend(departure.observation);
            let Some(node) =
                whole.nodes.iter().find(|it| it.node.as_ref().unwrap().name == departure.node_name)
            else {
                continue;
            };
            assert!(departure.blockers.iter().all(|it| node.blockers.contains(it)));
            assert!(departure.notes.iter().all(|it| node.notes.contains(it)));
            if let Some(pod) = node.pods.iter().find(|it| it.pod == departure.pod) {
                assert_eq!((pod.step, &pod.waivers), (departure.step, &departure.waivers));
            }
        }
    }
    parts.writes.extend(drains.writes);
    assert_eq!(whole.writes, parts.writes);
    assert_eq!(whole.follow_ups, parts.follow_ups);
    assert_eq!(whole.floors, parts.floors);
    assert_eq!(whole.withdrawals, parts.withdrawals);
    assert_eq!(whole.observations, parts.observations);
    assert_eq!(whole.recheck_time, times.into_iter().min_by_key(|it| (it.seconds, it.nanos)));
    let stages = |nodes: &[v1::NodeProgress]| Vec::from_iter(nodes.iter().map(|it| (it.stage, it.deadline)));
    assert_eq!(stages(&whole.nodes), stages(&drains.nodes));
}

#[test]
fn the_facts_that_only_a_caller_remembers_reach_both_halves() {
    let mut world = open(3);
    world.drain("n1").policy().max_draining_nodes = 1;
    world.request.other_draining_nodes = 1;
    assert_eq!(world.settle(), "Queue n1");
    world.request.other_draining_nodes = 0;
    world.request.free_holds = Some(1);
    assert_eq!(world.step(), "Cordon n1");
    assert_eq!(world.step().matches("Withdraw").count(), 1);
}

#[test]
fn each_floor_has_its_own_witnesses() {
    let mut world = World::draining();
    for app in ["api", "web"] {
        world.service(app);
        world.pod(&format!("{app}-1"));
        world.pod(&format!("{app}-2")).on("n2");
    }
    let floors =
        world.plan().floors.into_iter().map(|it| format!("{:?} on {:?}", it.leaving_uids, it.witness_uids));
    assert_eq!(Vec::from_iter(floors), [r#"["api-1"] on ["api-2"]"#, r#"["web-1"] on ["web-2"]"#]);
}
