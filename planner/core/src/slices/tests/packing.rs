//! Which slices are written, under what names, and in what order.

use sluice_proto::{
    Timestamp,
    planner::v1::{AddressType, ContainerPort, OwnerRef, Scope, service_port::Target},
};

use super::*;

#[test]
fn new_slices_are_filled_to_the_limit() {
    let plan = case(250).plan();
    assert_eq!(writes(&plan), ["create 0 with 100", "create 1 with 100", "create 2 with 50"]);
    assert_eq!((plan.endpoints_added, plan.endpoints_removed), (250, 0));
}

#[test]
fn a_replacement_takes_the_place_of_the_pod_that_went() {
    let mut case = case(5).limit(3).settled();
    case.remove_pod(1);
    case.0.pods.push(pod(6));
    let plan = case.plan();
    assert_eq!(writes(&plan), ["update 0 with 3"]);
    assert_eq!((plan.endpoints_added, plan.endpoints_removed), (1, 1));
}

#[test]
fn new_pods_go_to_the_fullest_slice_that_takes_them_all() {
    let mut case = case(8).limit(4).settled();
    [1, 2, 5].into_iter().for_each(|number| case.remove_pod(number));
    case.apply();
    for (number, write) in [(11, "update 1 with 4"), (12, "update 0 with 4"), (13, "create 2 with 3")] {
        case.0.pods.push(pod(number));
        assert_eq!(writes(&case.plan()), [write]);
    }
}

#[test]
fn a_new_target_port_is_one_update_for_each_slice() {
    let mut case = case(250).settled();
    case.service().ports[0].target = Some(Target::TargetPort(8080));
    let plan = case.plan();
    assert_eq!(writes(&plan), ["update 0 with 100", "update 1 with 100", "update 2 with 50"]);
    assert_eq!((plan.endpoints_added, plan.endpoints_removed), (0, 0));
}

#[test]
fn taking_an_endpoint_out_of_service_goes_before_adding_one_and_housekeeping_goes_last() {
    let mut case = case(7).limit(2).settled();
    case.service().labels.insert("team".into(), "shop".into());
    case.pod(3).ready = false;
    case.remove_pod(7);
    case.0.pods.push(pod(8));
    case.0.slices[2].endpoints.pop();
    assert_eq!(
        writes(&case.plan()),
        ["update 1 with 2", "update 3 with 1", "update 2 with 2", "update 0 with 2"]
    );
}

#[test]
fn a_service_that_is_not_ours_loses_our_slices_and_then_costs_no_write() {
    let changes: [fn(&mut Case); 3] = [
        |case| case.service().selector.clear(),
        |case| case.service().r#type = "ExternalName".into(),
        |case| (case.0.unpublish, case.service().uid) = (true, String::new()),
    ];
    for change in changes {
        let mut case = case(1).settled();
        change(&mut case);
        assert_eq!(writes(&case.apply()), ["delete 0"]);
        assert!(case.plan().writes.is_empty());
    }
}

#[test]
fn names_differ_by_service_uid_and_manager() {
    let name = |change: fn(&mut Case)| {
        let mut case = case(0);
        change(&mut case);
        written(&case.plan(), 0).name.clone()
    };
    let usual = name(|_| {});
    assert!(usual.starts_with("web-"));
    assert_eq!(usual, name(|case| case.0.pods.push(pod(1))));
    assert_ne!(usual, name(|case| case.service().uid = "again".into()));
    assert_ne!(usual, name(|case| case.policy().managed_by = "other".into()));
}

#[test]
fn a_new_slice_avoids_names_that_are_foreign_deleting_or_taken() {
    let mut case = case(3).limit(1).settled();
    case.0.slices[0].labels.insert(names::MANAGED_BY.into(), "somebody.else".into());
    (case.0.slices[1].deleting, case.0.slices[1].endpoints) = (true, Vec::new());
    case.0.taken_names = vec![case.0.slices.remove(2).name];
    assert_eq!(writes(&case.plan()), ["create 3 with 1", "create 4 with 1", "create 5 with 1"]);
}

#[test]
fn a_held_slice_is_emptied_only_after_its_endpoints_stand_elsewhere() {
    let mut case = case(2).settled();
    case.0.slices[0].deleting = true;
    case.service().deleting = true;
    assert!(case.plan().writes.is_empty());
    case.service().deleting = false;
    case.service().labels.insert("team".into(), "shop".into());
    let (plan, held) = (case.plan(), &case.0.slices[0]);
    assert_eq!(writes(&plan), ["create 1 with 2", "update 0 with 0"]);
    assert_eq!((&written(&plan, 1).labels, &written(&plan, 1).owners), (&held.labels, &held.owners));
}

#[test]
fn an_update_keeps_an_owner_that_somebody_added() {
    let mut case = case(1).settled();
    case.0.slices[0].owners.push(OwnerRef { uid: "theirs".into(), ..OwnerRef::default() });
    assert!(case.plan().writes.is_empty());
    case.pod(1).ready = false;
    assert_eq!(written(&case.plan(), 0).owners, case.0.slices[0].owners);
}

#[test]
fn a_write_carries_the_trigger_time_or_removes_it() {
    let mut case = case(1);
    case.0.trigger_time = Some(Timestamp { seconds: 1_800_000_000, nanos: 500_000_000 });
    assert_eq!(written(&case.apply(), 0).annotations[names::TRIGGER_TIME], "2027-01-15T08:00:00.5Z");
    (case.0.trigger_time, case.pod(1).ready) = (None, false);
    assert_eq!(case.plan().writes[0].remove_annotations, [names::TRIGGER_TIME]);
}

/// Three pods in one slice, of which the snapshot shows only `web-1`.
fn partial() -> Case {
    let mut case = case(3).settled();
    case.0.set_scope(Scope::Partial);
    case.0.pods.truncate(1);
    case.0.slices[0].endpoints.truncate(1);
    case.0.slices[0].omitted_count = 2;
    case
}

#[test]
fn a_slice_with_omitted_endpoints_keeps_them_and_its_ports() {
    let mut case = partial();
    case.remove_pod(1);
    let plan = case.plan();
    assert_eq!(writes(&plan), ["update 0 with 0"]);
    assert_eq!((written(&plan, 0).omitted_count, &written(&plan, 0).ports), (2, &case.0.slices[0].ports));
}

#[test]
fn what_needs_the_omitted_endpoints_asks_for_a_complete_snapshot() {
    let changes: [fn(&mut Case); 5] = [
        |case| case.0.unpublish = true,
        |case| case.0.slices[0].deleting = true,
        |case| case.service().uid = "again".into(),
        |case| case.policy().max_endpoints_per_slice = 2,
        |case| case.annotate(names::TOPOLOGY_MODE, "Auto"),
    ];
    for change in changes {
        let mut case = partial();
        change(&mut case);
        let plan = case.plan();
        assert!(plan.needs_complete_snapshot && plan.writes.is_empty(), "{plan:#?}");
    }
}

#[test]
fn every_update_and_delete_names_the_version_that_it_was_planned_against() {
    let mut case = case(2).limit(1).settled();
    for slice in &mut case.0.slices {
        (slice.uid, slice.resource_version) = (format!("uid of {}", slice.name), "7".into());
    }
    case.pod(1).ready = false;
    case.remove_pod(2);
    let plan = case.plan();
    assert_eq!(writes(&plan), ["update 0 with 1", "delete 1"]);
    for slice in [0, 1].map(|index| written(&plan, index)) {
        assert_eq!((&slice.uid, &*slice.resource_version), (&format!("uid of {}", slice.name), "7"));
    }
}

#[test]
fn another_services_slice_is_left_alone() {
    let mut case = case(1).settled();
    case.0.slices[0].labels.insert(names::SERVICE_NAME.into(), "db".into());
    assert_eq!(writes(&case.plan()), ["create 1 with 1"]);
}

#[test]
fn a_slice_that_lost_its_owner_is_taken_back_in_place() {
    let mut case = case(1).settled();
    let owners = std::mem::take(&mut case.0.slices[0].owners);
    let plan = case.plan();
    assert_eq!(writes(&plan), ["update 0 with 1"]);
    assert_eq!(written(&plan, 0).owners, owners);
}

#[test]
fn an_update_sets_the_headless_label_and_removes_only_stale_ones() {
    let mut case = case(1);
    (case.service().cluster_ip, case.service().ip_families) = ("None".into(), vec![AddressType::Ipv4.into()]);
    case.apply();
    assert_eq!(case.0.slices[0].labels[names::HEADLESS], "");
    case.0.slices[0].labels.insert("stale".into(), String::new());
    case.0.trigger_time = Some(Timestamp::default());
    let plan = case.plan();
    assert_eq!(writes(&plan), ["update 0 with 1"]);
    assert_eq!(plan.writes[0].remove_labels, ["stale"]);
    assert!(written(&plan, 0).annotations.contains_key(names::TRIGGER_TIME));
}

#[test]
fn the_last_slice_becomes_a_placeholder_without_ports() {
    let mut case = case(1).settled();
    case.remove_pod(1);
    let mut with_ports = case.0.slices[0].clone();
    with_ports.endpoints.clear();
    let plan = case.apply();
    assert_eq!((writes(&plan), written(&plan, 0).ports.len()), (vec!["update 0 with 0".into()], 0));
    assert!(case.plan().writes.is_empty());
    case.0.slices = vec![with_ports];
    assert_eq!(writes(&case.plan()), ["update 0 with 0"]);
}

#[test]
fn a_placeholder_is_filled_and_needs_no_second_one() {
    let mut case = case(0).settled();
    case.0.pods.push(pod(1));
    assert_eq!(writes(&case.apply()), ["update 0 with 1"]);
    assert!(case.plan().writes.is_empty());
}

#[test]
fn two_slices_that_swap_endpoints_leave_neither_unpublished() {
    let mut case = case(4).limit(2);
    case.service().ports[0].target = Some(Target::TargetPortName("http".into()));
    let serve = |case: &mut Case, ports: [i32; 4]| {
        for (number, port) in (1..).zip(ports) {
            case.pod(number).ports = vec![ContainerPort { name: "http".into(), port, protocol: 0 }];
        }
    };
    serve(&mut case, [80, 80, 81, 81]);
    case.apply();
    serve(&mut case, [80, 81, 81, 80]);
    let plan = case.plan();
    assert_eq!(writes(&plan), ["create 2 with 1", "create 3 with 1", "update 0 with 1", "update 1 with 1"]);
}

#[test]
fn a_full_slice_is_not_rewritten_for_its_size() {
    assert!(case(2).limit(2).settled().plan().writes.is_empty());
}
