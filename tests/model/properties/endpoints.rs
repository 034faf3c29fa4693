//! PlanEndpoints.

use anyhow::{Context, Result, ensure};
use fastrand::Rng;
use sluice_plan::plan_endpoints;
use sluice_proto::planner::v1::{
    AddressType, Endpoint, EndpointGroup, EndpointPort, ObjectRef, OwnerRef, PlanEndpointsRequest,
};
use sluice_tests::checker::{Store, expected_of_endpoints};

use crate::properties::{
    for_each_seed, one_in, pick,
    tamper::{shuffle, tamper},
};

fn histories(check: impl Fn(&PlanEndpointsRequest, Store, &mut Rng) -> Result<()>) {
    for_each_seed(150, |rng| {
        let (mut request, mut store) = (request(rng), Store::default());
        for step in 0..12 {
            request.slices = store.slices().cloned().collect();
            check(&request, store.clone(), rng).with_context(|| format!("step {step}"))?;
            plan_endpoints(&request)?.writes.iter().try_for_each(|write| store.apply(write, &[]))?;
            for _ in 0..rng.u32(1..4) {
                if one_in(rng, 3) { tamper(&mut store, rng) } else { change(&mut request, rng) }
            }
        }
        Ok(())
    });
}

pub(crate) fn request(rng: &mut Rng) -> PlanEndpointsRequest {
    let mut request = PlanEndpointsRequest {
        namespace: "shop".into(),
        service_name: "db".into(),
        managed_by: "vms.example.com".into(),
        max_endpoints_per_slice: rng.u32(1..6),
        ..PlanEndpointsRequest::default()
    };
    (0..6).for_each(|_| change(&mut request, rng));
    request
}

fn change(request: &mut PlanEndpointsRequest, rng: &mut Rng) {
    match rng.u32(..10) {
        0 => {
            let uid = pick(rng, &["one", "two"]).into();
            let (api_version, kind, name) = ("example.com/v1".into(), "Pool".into(), "db".into());
            request.owner =
                rng.bool().then(|| OwnerRef { api_version, kind, name, uid, ..OwnerRef::default() });
        }
        1 => request.labels = [("team".into(), pick(rng, &["a", "b"]).into())].into(),
        2 => request.max_endpoints_per_slice = rng.u32(..6),
        3 => request.name_prefix = pick(rng, &["", "vm-", "pool.db"]).into(),
        4 => request.groups.retain(|_| rng.bool()),
        _ => {
            let group = group(rng);
            request
                .groups
                .retain(|other| (other.address_type, &other.ports) != (group.address_type, &group.ports));
            request.groups.push(group);
        }
    }
}

/// Groups draw on the same few backends, so one may stand in several and move between them.
fn group(rng: &mut Rng) -> EndpointGroup {
    let address_type =
        pick(rng, &[AddressType::Ipv4, AddressType::Ipv4, AddressType::Ipv6, AddressType::Fqdn]);
    let address = |number: u32| match address_type {
        AddressType::Ipv4 => format!("10.2.0.{number}"),
        AddressType::Ipv6 => format!("fd02::{number}"),
        _ => format!("vm-{number}.example.com"),
    };
    let port = |name: &str, port| EndpointPort { name: name.into(), port, ..EndpointPort::default() };
    let ports = [
        vec![],
        vec![port("", None)],
        vec![port("sql", Some(5432))],
        vec![port("b", Some(2)), port("a", Some(1))],
    ];
    let mut endpoints = Vec::new();
    for number in 1..rng.u32(1..14) {
        let target =
            ObjectRef { kind: "Machine".into(), name: format!("vm-{}", number / 2), ..ObjectRef::default() };
        let endpoint = Endpoint {
            addresses: (0..rng.u32(1..3)).map(|nth| address(number + 100 * nth)).collect(),
            ready: pick(rng, &[None, None, Some(true), Some(false)]),
            zone_hints: Vec::from_iter(one_in(rng, 5).then(|| "zone-1".into())),
            target_ref: (number % 3 > 0).then_some(target),
            ..Endpoint::default()
        };
        endpoints.extend((!one_in(rng, 3)).then_some(endpoint));
    }
    EndpointGroup { address_type: address_type.into(), ports: pick(rng, &ports), endpoints }
}

#[test]
fn a_plan_leaves_no_gap_and_ends_in_exactly_the_given_endpoints() {
    histories(|request, mut store, _| {
        let expected = expected_of_endpoints(request);
        expected.check_plan(&plan_endpoints(request)?, &mut store)?;
        expected.check_settled(store.slices())
    });
}

#[test]
fn planning_again_writes_nothing() {
    histories(|request, mut store, _| {
        plan_endpoints(request)?.writes.iter().try_for_each(|write| store.apply(write, &[]))?;
        let plan = plan_endpoints(&PlanEndpointsRequest {
            slices: store.slices().cloned().collect(),
            ..request.clone()
        })?;
        ensure!(plan.writes.is_empty(), "{plan:#?}");
        Ok(())
    });
}

#[test]
fn the_order_of_a_request_does_not_matter() {
    histories(|request, _, rng| {
        let mut shuffled = request.clone();
        rng.shuffle(&mut shuffled.groups);
        for group in &mut shuffled.groups {
            rng.shuffle(&mut group.endpoints);
            rng.shuffle(&mut group.ports);
        }
        shuffle(&mut shuffled.slices, rng);
        let (plan, again) = (plan_endpoints(request)?, plan_endpoints(&shuffled)?);
        ensure!(plan == again, "{plan:#?} became {again:#?}");
        Ok(())
    });
}
