//! An endpoint that stands in two slices.

use sluice_proto::planner::v1::{ContainerPort, service_port::Target};

use super::*;

/// `web-N` serves the Nth of these ports. Each slice is a version, a port and the numbers of its pods.
fn slices(ports: &[i32], slices: &[(&str, i32, &[usize])]) -> Case {
    let mut case = case(ports.len() as u32).settled();
    let model = case.0.slices.remove(0);
    case.service().ports[0].target = Some(Target::TargetPortName("http".into()));
    for (number, &port) in (1..).zip(ports) {
        case.pod(number).ports = vec![ContainerPort { name: "http".into(), port, protocol: 0 }];
    }
    for (ordinal, (version, port, pods)) in slices.iter().enumerate() {
        let mut slice = model.clone();
        (slice.name, slice.resource_version) = (format!("web-{ordinal}"), version.to_string());
        slice.ports[0].port = Some(*port);
        slice.endpoints = pods.iter().map(|number| model.endpoints[number - 1].clone()).collect();
        case.0.slices.push(slice);
    }
    case
}

#[test]
fn an_older_copy_is_dropped_at_once() {
    let plan = slices(&[80], &[("10", 80, &[1]), ("9", 81, &[1])]).plan();
    assert_eq!(writes(&plan), ["delete 1"]);
}

#[test]
fn a_newer_copy_is_dropped_after_the_older_is_renewed() {
    let mut case = slices(&[80], &[("9", 80, &[1]), ("10", 81, &[1])]);
    let plan = case.apply();
    assert_eq!(writes(&plan), ["update 0 with 1", "delete 1"]);
    assert_eq!(written(&plan, 0).annotations["sluice.dev/renewed"], "9");
    assert_eq!((plan.endpoints_added, plan.endpoints_removed), (0, 0));

    assert!(case.plan().writes.is_empty());
    case.pod(1).ready = false;
    assert_eq!(case.plan().writes[0].remove_annotations, ["sluice.dev/renewed"]);
}

#[test]
fn a_copy_in_the_same_slice_needs_no_renewal() {
    let plan = slices(&[80], &[("9", 80, &[1, 1])]).plan();
    assert_eq!(writes(&plan), ["update 0 with 1"]);
    assert!(written(&plan, 0).annotations.is_empty());
}

#[test]
fn even_an_urgent_write_waits_for_the_renewal() {
    let mut case = slices(&[80, 81], &[("2", 81, &[1, 2]), ("1", 80, &[1])]);
    case.pod(2).ready = false;
    assert_eq!(writes(&case.plan()), ["update 1 with 1", "update 0 with 1"]);
}

#[test]
fn a_chain_of_renewals_goes_from_the_oldest_to_the_newest() {
    let chain: [(_, _, &[_]); 4] =
        [("4", 83, &[3, 4]), ("3", 82, &[2, 3]), ("2", 81, &[1, 2]), ("1", 80, &[1])];
    let plan = slices(&[80, 81, 82, 83], &chain).plan();
    assert_eq!(writes(&plan), ["update 3 with 1", "update 2 with 1", "update 1 with 1", "update 0 with 1"]);
}

#[test]
fn of_two_slices_that_drop_each_others_endpoints_the_older_goes_first() {
    let plan = slices(&[80, 81], &[("2", 80, &[1, 2]), ("1", 81, &[1, 2])]).plan();
    assert_eq!(writes(&plan), ["update 1 with 1", "update 0 with 1"]);
}

#[test]
fn a_copy_stays_while_the_older_slice_cannot_be_written() {
    // `web-2` needs a new slice, which a Service that is being deleted does not get.
    let mut case = slices(&[80, 82, 81], &[("2", 81, &[1, 3]), ("1", 80, &[1, 2])]);
    case.service().deleting = true;
    assert!(case.plan().writes.is_empty());
    case.0.slices[1].resource_version = "3".into();
    assert_eq!(writes(&case.plan()), ["update 0 with 1"]);
}

#[test]
fn a_slice_that_cannot_be_written_holds_up_no_other_renewal() {
    let mut case = slices(&[80, 82, 81, 83], &[("1", 80, &[1]), ("2", 81, &[1, 3]), ("3", 83, &[2, 4])]);
    case.service().deleting = true;
    assert_eq!(writes(&case.plan()), ["update 0 with 1", "update 1 with 1"]);
}

#[test]
fn a_renewed_slice_gains_before_an_older_one_gives() {
    let plan = slices(&[80, 80, 81, 82], &[("1", 81, &[2, 3]), ("5", 80, &[1]), ("9", 82, &[1, 4])]).plan();
    assert_eq!(writes(&plan), ["update 1 with 2", "update 0 with 1", "update 2 with 1"]);
}
