//! One odd object, or one fault, costs no other pod its protection.

use sluice_names as names;
use sluice_proto::planner::v1;

use super::{
    lossless::web,
    world::{at, selector},
};
use crate::plan_departures;

#[test]
fn planning_a_namespace_alone_gives_the_same_writes() {
    let mut world = web(3);
    world.budget("web", 3, 2, 3);
    let of_pods = |write: &v1::TerminationWrite| write.target.as_ref().unwrap().kind == "Pod";
    let together: Vec<_> = world.plan().writes.into_iter().filter(of_pods).collect();
    let ask = |pod: &v1::Pod| v1::Ask {
        pod: Some(v1::ObjectRef {
            namespace: pod.namespace.clone(),
            name: pod.name.clone(),
            uid: pod.uid.clone(),
            ..Default::default()
        }),
        turn: v1::Turn::Now.into(),
        ..Default::default()
    };
    let asks = world.request.pods.iter().map(ask).collect();
    let alone = plan_departures(&v1::PlanDeparturesRequest { asks, ..world.departures() }).unwrap();
    assert_eq!((alone.writes.len(), alone.writes), (1, together));
}

#[test]
fn a_write_that_nobody_refused_never_costs_the_last_replica_its_replacement() {
    for (code, not_sent) in [(429, false), (500, false), (503, false), (401, false), (0, false), (0, true)] {
        let mut world = web(1);
        let failure = v1::Answer {
            time: at(3600),
            first_refusal_time: at(0),
            refusals: 200,
            code,
            not_sent,
            ..Default::default()
        };
        world.history("web-1").refused_write = Some(failure);
        assert_eq!(world.wait(3630).step(), "Release web-1", "after {code}");
    }
}

#[test]
fn a_network_policy_pins_a_label_only_in_the_namespaces_that_its_peer_reaches() {
    for (reached, write) in [("other", "Release web-1"), ("ns", "Evict web-1")] {
        let mut world = web(1);
        world.request.published_service_uids.clear();
        world.request.network_policies.push(v1::NetworkPolicy {
            namespace: "other".into(),
            name: "policy".into(),
            remote_selectors: vec![selector("pod-template-hash", "abc")],
            remote_namespace_selectors: vec![selector(names::NAMESPACE_NAME, reached)],
            ..Default::default()
        });
        assert_eq!(world.step(), write);
    }
}

#[test]
fn a_pod_whose_node_has_left_keeps_no_floor() {
    let mut world = web(2);
    world.pod("web-2").on("gone");
    assert_eq!(world.clone().step(), "Withdraw web-1");
    world.request.departed_nodes.push("gone".into());
    assert_eq!(world.step(), "Release web-1");
}

#[test]
fn a_huge_unreadable_annotation_gets_one_short_note() {
    let mut world = web(30);
    world.request.services[0].annotations.insert(names::WITHDRAW_DELAY.into(), "x".repeat(250_000));
    let notes = world.progress().notes;
    let about_it: Vec<_> = notes.iter().filter(|note| note.message.contains("xxx")).collect();
    assert!(matches!(about_it[..], [note] if note.message.len() < 500), "{about_it:?}");
}
