//! PlanSlices.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use fastrand::Rng;
use sluice_names as names;
use sluice_plan::plan_slices;
use sluice_proto::{
    Timestamp,
    planner::v1::{Endpoint, EndpointSlice, PlanSlicesRequest, Scope, SliceOperation},
};
use sluice_tests::checker::{Store, expected_of_service, view};

use crate::properties::{for_each_seed, one_in, tamper::shuffle, world::World};

const SEEDS: u64 = 150;
const STEPS: usize = 12;

/// Calls `check` after each round of random changes, then brings the slices up to date.
fn histories(check: impl Fn(&mut World, &mut Rng) -> Result<()>) {
    for_each_seed(SEEDS, |rng| {
        let mut world = World::new(rng);
        for step in 0..STEPS {
            check(&mut world, rng).with_context(|| format!("step {step}"))?;
            settle(&mut world)?;
            world.change_anything(rng);
        }
        Ok(())
    });
}

pub(crate) fn settle(world: &mut World) -> Result<()> {
    plan_slices(&world.request())?.writes.iter().try_for_each(|write| world.store.apply(write, &[]))
}

#[test]
fn a_plan_leaves_no_gap_and_ends_in_exactly_the_wanted_endpoints() {
    histories(|world, _| {
        let request = world.request();
        let expected = expected_of_service(&request);
        expected.check_plan(&plan_slices(&request)?, &mut world.store)?;
        expected.check_settled(world.store.slices())
    });
}

#[test]
fn planning_again_writes_nothing_even_with_a_new_trigger_time() {
    histories(|world, rng| {
        settle(world)?;
        let trigger_time = Some(Timestamp { seconds: rng.i64(0..1 << 31), nanos: 0 });
        let plan = plan_slices(&PlanSlicesRequest { trigger_time, ..world.request() })?;
        ensure!(plan.writes.is_empty(), "{plan:#?}");
        Ok(())
    });
}

#[test]
fn the_order_of_a_snapshot_does_not_matter() {
    histories(|world, rng| {
        world.policy.explain = rng.bool();
        let mut request = world.request();
        let plan = plan_slices(&request)?;
        rng.shuffle(&mut request.pods);
        rng.shuffle(&mut request.nodes);
        rng.shuffle(&mut request.departed_nodes);
        request.service.iter_mut().for_each(|service| rng.shuffle(&mut service.ports));
        shuffle(&mut request.slices, rng);
        let again = plan_slices(&request)?;
        ensure!(plan == again, "{plan:#?} became {again:#?}");
        Ok(())
    });
}

#[test]
fn a_plan_that_is_cut_short_is_finished_by_the_next() {
    histories(|world, rng| {
        let plan = plan_slices(&world.request())?;
        let done = rng.usize(..=plan.writes.len());
        plan.writes[..done].iter().try_for_each(|write| world.store.apply(write, &[]))?;
        let expected = expected_of_service(&world.request());
        expected.check_plan(&plan_slices(&world.request())?, &mut world.store)?;
        expected.check_settled(world.store.slices())
    });
}

#[test]
fn a_service_that_is_being_deleted_gets_no_new_slice_and_no_gap() {
    histories(|world, _| {
        let mut world = world.clone();
        world.service.deleting = true;
        for _ in 0..10 {
            let plan = plan_slices(&world.request())?;
            if plan.writes.is_empty() {
                return Ok(());
            }
            expected_of_service(&world.request()).check_plan(&plan, &mut world.store)?;
        }
        anyhow::bail!("the slices do not come to rest")
    });
}

#[test]
fn a_change_of_readiness_is_one_write_for_each_family() {
    histories(|world, rng| {
        without_auto_hints(world);
        settle(world)?;
        let Some(pod) = rng.choice(&mut world.pods) else { return Ok(()) };
        pod.ready ^= true;
        let name = pod.name.clone();
        let ours = expected_of_service(&world.request()).entries;
        let endpoints = ours.iter().filter(|entry| entry.target_name == name).count();
        let writes = plan_slices(&world.request())?.writes;
        ensure!(writes.len() == endpoints, "{name} has {endpoints} endpoints, and took {writes:#?}");
        ensure!(writes.iter().all(|write| write.operation() == SliceOperation::Update));
        Ok(())
    });
}

#[test]
fn a_partial_snapshot_ends_in_the_same_slices_as_a_complete_one() {
    histories(|world, rng| {
        without_auto_hints(world);
        settle(world)?;
        let mut changed: BTreeSet<_> = (0..rng.u32(1..6)).map(|_| world.change_pod(rng)).collect();
        if one_in(rng, 4) {
            changed.extend(world.change_node(rng));
        }
        let is_shown =
            |endpoint: &Endpoint| endpoint.target_ref.as_ref().is_some_and(|pod| changed.contains(&pod.name));
        let mut request = PlanSlicesRequest { scope: Scope::Partial.into(), ..world.request() };
        request.pods.retain(|pod| changed.contains(&pod.name));
        for slice in &mut request.slices {
            slice.omitted_count =
                slice.endpoints.extract_if(.., |endpoint| !is_shown(endpoint)).count() as u32;
        }

        let plan = plan_slices(&request)?;
        ensure!(!plan.needs_complete_snapshot, "only pods changed");
        let mut partial = world.store.clone();
        for write in &plan.writes {
            let known = write.slice.as_ref().and_then(|slice| world.store.get(&slice.name));
            let omitted =
                known.iter().flat_map(|slice| &slice.endpoints).filter(|endpoint| !is_shown(endpoint));
            partial.apply(write, &omitted.cloned().collect::<Vec<_>>())?;
        }
        settle(world)?;
        let (partial, complete) = (contents(&partial), contents(&world.store));
        ensure!(partial == complete, "partial: {partial:#?}\ncomplete: {complete:#?}");
        Ok(())
    });
}

/// Auto hints depend on every endpoint, so one pod's change can reach further.
fn without_auto_hints(world: &mut World) {
    world.service.annotations.retain(|key, _| key == names::SELECTOR);
}

/// Each slice as it is, but for the order of its endpoints.
fn contents(store: &Store) -> Vec<impl PartialEq + std::fmt::Debug + use<>> {
    let content =
        |slice: &EndpointSlice| (view([slice]), EndpointSlice { endpoints: Vec::new(), ..slice.clone() });
    store.slices().map(content).collect()
}
