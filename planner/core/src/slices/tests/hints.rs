//! `topology-mode: Auto`.

use sluice_proto::planner::v1::Severity;

use super::*;

/// Zones `0`, `1`, ... of one Node each, given as its cores and its pods.
fn auto(zones: &[(i64, u32)]) -> Case {
    let mut case = case(0);
    case.annotate(names::TOPOLOGY_MODE, "Auto");
    for (zone, (cores, pods)) in zones.iter().enumerate() {
        let (name, labels) = (zone.to_string(), [(names::ZONE.into(), zone.to_string())].into());
        case.0.nodes.push(Node {
            name,
            labels,
            ready: true,
            allocatable_cpu_millis: cores * 1000,
            lifecycle: None,
        });
        (0..*pods).for_each(|_| add_pod(&mut case, zone));
    }
    case
}

fn add_pod(case: &mut Case, zone: usize) {
    case.0.pods.push(Pod { node_name: zone.to_string(), ..pod(case.0.pods.len() as u32 + 1) });
}

/// How many endpoints serve each of three zones, and how many of them serve another than their own.
fn dealt(case: &mut Case) -> ([usize; 3], usize) {
    let endpoints = case.endpoints();
    let serving = |zone| endpoints.iter().filter(|endpoint| endpoint.zone_hints == [zone]).count();
    let abroad = endpoints.iter().filter(|e| e.zone_hints.iter().any(|hint| Some(hint) != e.zone.as_ref()));
    (["0", "1", "2"].map(serving), abroad.count())
}

#[test]
fn zones_get_endpoints_in_proportion_to_their_cpu_and_few_cross() {
    assert_eq!(dealt(&mut auto(&[(4, 4), (4, 4), (4, 4)])), ([4, 4, 4], 0));
    assert_eq!(dealt(&mut auto(&[(8, 4), (4, 4), (4, 4)])), ([6, 3, 3], 2));
    assert_eq!(dealt(&mut auto(&[(4, 9), (4, 0), (4, 0)])), ([3, 3, 3], 6));
}

#[test]
fn hints_come_on_within_20_percent_overload_and_go_off_only_past_30() {
    let mut case = auto(&[(4, 4), (4, 4), (4, 3)]);
    assert_eq!(note(&case.plan(), "TopologyAwareHintsDisabled").severity(), Severity::Warning);
    assert_eq!(dealt(&mut case).0, [0, 0, 0]);
    add_pod(&mut case, 2);
    assert_eq!(note(&case.apply(), "TopologyAwareHintsEnabled").severity(), Severity::Normal);
    case.remove_pod(12);
    assert!(case.plan().notes.is_empty());
    assert_eq!(dealt(&mut case).0, [4, 4, 3]);
    // Five endpoints would leave one with two thirds more than its share.
    case.0.pods.truncate(5);
    assert_eq!(dealt(&mut case).0, [0, 0, 0]);
}

#[test]
fn one_pods_change_is_still_one_write() {
    let mut case = auto(&[(8, 100), (4, 100), (4, 100)]).limit(10).settled();
    case.pod(150).ready = false;
    assert_eq!(case.plan().writes.len(), 1);
}

#[test]
fn endpoints_serve_their_own_zone_again_once_the_other_has_enough() {
    let mut case = auto(&[(4, 6), (4, 0)]).settled();
    (0..6).for_each(|_| add_pod(&mut case, 1));
    assert_eq!(dealt(&mut case), ([6, 6, 0], 0));
}

#[test]
fn an_endpoint_in_a_zone_without_ready_workers_serves_another() {
    let mut case = auto(&[(4, 2), (4, 1), (4, 1)]);
    case.0.nodes[3].ready = false;
    assert_eq!(dealt(&mut case), ([2, 2, 0], 1));
}

#[test]
fn the_note_says_why_hints_are_off() {
    let why = |change: fn(&mut Case)| {
        let mut case = auto(&[(4, 2), (4, 2)]).settled();
        change(&mut case);
        let plan = case.apply();
        assert_eq!(dealt(&mut case).0, [0, 0, 0]);
        note(&plan, "TopologyAwareHintsDisabled").message.clone()
    };
    assert!(why(|case| case.0.nodes[1].allocatable_cpu_millis = 0).contains(r#"Node "0" has no"#));
    assert!(why(|case| case.0.nodes[1].ready = false).contains("fewer than two zones"));
    assert!(why(|case| case.pod(1).node_name = "node".into()).contains("has no zone"));
    assert!(why(|case| case.0.pods.truncate(1)).contains("1 ready endpoints cannot serve 2 zones"));
    assert!(why(|case| case.annotate(names::TOPOLOGY_AWARE_HINTS, "Disabled")).contains("no longer asks"));
}
