//! What holds for any request.

use std::collections::BTreeSet;

use sluice_names as names;
use sluice_proto::{
    Duration, Timestamp,
    planner::v1::{self, termination_write::Action},
};

use super::world::{World, at};
use crate::plan_termination;

#[test]
fn a_malformed_request_names_the_field() {
    type Fault = fn(&mut v1::PlanTerminationRequest);
    let faults: [(&str, Fault); 6] = [
        ("now", |request| request.now = None),
        ("now", |request| request.now = Some(Timestamp { seconds: i64::MAX, nanos: 0 })),
        ("policy.manage_nodes", |request| {
            request.policy.as_mut().unwrap().manage_nodes = Some("a in (".into())
        }),
        ("policy.withdraw_delay", |request| {
            request.policy.as_mut().unwrap().withdraw_delay = Some(Duration { seconds: -1, nanos: 0 });
        }),
        ("nodes[1]", |request| request.nodes.push(request.nodes[0].clone())),
        ("published_service_uids", |request| request.published_service_uids = vec![String::new(); 500_001]),
    ];
    for (field, fault) in faults {
        let mut request = v1::PlanTerminationRequest { now: at(0), ..World::new().request };
        fault(&mut request);
        assert_eq!(plan_termination(&request).unwrap_err().field(), field);
    }
}

#[test]
fn one_odd_object_stops_no_other() {
    let mut world = World::draining();
    world.request.nodes.push(v1::Node { name: "bare".into(), ..Default::default() });
    world.pod("a").0.lifecycle = None;
    world.pod("b");
    assert_eq!(world.plan().notes[0].reason, "IncompleteObject");
    assert_eq!(world.step(), "Evict b");
}

/// A cluster in mid-drain, with numbers from the ends of their ranges.
fn odd_world(random: &mut fastrand::Rng) -> World {
    let mut pick = |choices: &[i64]| choices[random.usize(..choices.len())];
    let extremes = [i64::MIN, -1, 0, 1, 30, 100, i64::MAX];
    let mut world = World::terminating();
    world.drain("n2").deployment(pick(&[1, 3]) as i32).service("web");
    world.budget("web", 3, pick(&[0, 2, 3]) as i32, 3);
    world.workload("web").max_surge = pick(&extremes).to_string();
    world.policy().forecast = true;
    for name in ["web-a", "web-b", "web-c"] {
        world.replica(name).ready(pick(&[0, 1]) == 1);
    }
    world.step();
    world.wait(pick(&[0, 5, 1000])).step();
    for pod in &mut world.request.pods {
        pod.deletion_time =
            (pick(&[0, 0, 1]) == 1).then(|| Timestamp { seconds: pick(&extremes), nanos: i32::MIN });
        let lifecycle = pod.lifecycle.as_mut().unwrap();
        (lifecycle.grace_seconds, lifecycle.deletion_grace_seconds) =
            (Some(pick(&extremes)), Some(pick(&extremes)));
    }
    world.pod("web-a").annotate(names::POD_MARKS[pick(&[0, 1, 2]) as usize], "{\"release\":");
    world.policy().replacement_timeout = Some(Duration { seconds: pick(&[0, i64::MAX]), nanos: 999_999_999 });
    world.workload("web").replicas = Some(pick(&[i32::MIN.into(), 3, i32::MAX.into()]) as i32);
    world.deadline(pick(&[-10, 60, 100_000]));
    world
}

#[test]
fn plans_ignore_order_write_each_object_once_and_never_give_grace_zero() {
    for seed in 0..300 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut world = odd_world(&mut random);
        let plan = world.plan();
        random.shuffle(&mut world.request.pods);
        random.shuffle(&mut world.request.nodes);
        random.shuffle(&mut world.request.workloads);
        assert_eq!(world.plan(), plan, "seed {seed}");

        let mut targets = BTreeSet::new();
        for write in plan.writes {
            let name = write.target.unwrap().name;
            let grace = match write.action.unwrap() {
                Action::Evict(eviction) => eviction.grace_seconds.or(world.pod(&name).life().grace_seconds),
                Action::Delete(deletion) => deletion.grace_seconds,
                _ => None,
            };
            assert!(grace.is_none_or(|grace| grace >= 1) && targets.insert(name), "seed {seed}");
        }
    }
}
