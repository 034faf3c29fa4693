//! One Service's sync, cut at every point where the real one waits for the network.

use std::{collections::VecDeque, time::Duration};

use serde_json::json;
use sluice_actuator::{
    index::{Key, Pod, Slice},
    slices::{Outcome, Snapshot},
    state::State,
};
use sluice_objects as objects;
use sluice_proto::planner::v1::{self, SliceOperation};

use super::decode;
use crate::simulation::{
    Bug,
    server::{Answer, Write},
    store::{Fields, Object},
    world::{Scenario, Violation, World},
};

pub(super) struct Sync {
    key: Key,
    snapshot: Option<Snapshot>,
    step: Step,
}

enum Step {
    Start,
    Listed(Vec<Object>, usize),
    Planned(v1::SlicePlan),
    Writing(Writing),
    Ended(Outcome),
}

struct Writing {
    plan: v1::SlicePlan,
    writes: VecDeque<Write>,
    answered: Option<(Write, Answer)>,
    written: usize,
}

impl Sync {
    pub(super) fn new(key: Key) -> Self {
        Self { key, snapshot: None, step: Step::Start }
    }

    /// Takes one step, and returns itself unless that was its last.
    pub(super) fn step(
        mut self,
        state: &mut State,
        world: &mut World,
        scenario: &dyn Scenario,
    ) -> Result<Option<Self>, Violation> {
        self.step = match std::mem::replace(&mut self.step, Step::Start) {
            Step::Start => self.plan(state, world)?,
            Step::Listed(slices, version) => {
                let slices = slices.iter().map(|slice| decode::<objects::EndpointSlice, Slice>(slice));
                state.index.slices.listed(&self.key, slices.collect(), version.to_string());
                Step::Start
            }
            Step::Planned(plan) => self.check(plan, world)?,
            Step::Writing(writing) => self.write(writing, state, world, scenario)?,
            Step::Ended(outcome) => {
                state.slices.finish(&mut state.index, &self.key, self.snapshot, outcome, world.now);
                return Ok(None);
            }
        };
        Ok(Some(self))
    }

    fn plan(&mut self, state: &mut State, world: &mut World) -> Result<Step, Violation> {
        if state.index.slices.is_in_doubt(&self.key) {
            return Ok(match world.fault(15) {
                true => Step::Ended(Outcome::NotPlanned),
                false => Step::Listed(world.store.slices_of(&self.key.name), world.store.log.len()),
            });
        }
        let Some((snapshot, request)) = state.slices.snapshot(&state.index, &self.key) else {
            return Ok(Step::Ended(Outcome::Applied));
        };
        self.snapshot = Some(snapshot);
        if world.fault(15) {
            return Ok(Step::Ended(Outcome::NotPlanned));
        }
        Ok(Step::Planned(plan(request, world)?))
    }

    fn check(&mut self, mut plan: v1::SlicePlan, world: &World) -> Result<Step, Violation> {
        let snapshot = self.snapshot.as_mut().expect("planned");
        if world.has(Bug::WritesInReverse) {
            plan.writes.reverse();
        }
        if world.has(Bug::SurplusSlicesKept) {
            plan.writes.retain(|write| write.operation() != SliceOperation::Delete);
        }
        let requests = snapshot.requests(&plan).map_err(|refusal| format!("the guard refused: {refusal}"))?;
        if let Some(removals) =
            snapshot.removals_to_confirm(&plan).filter(|_| !world.has(Bug::RemovalsUnconfirmed))
        {
            let service =
                world.store.get("services", &self.key.name).map(|s| decode::<objects::Service, _>(&s));
            let pod = |name: &str| world.store.get("pods", name).map(|pod| decode::<objects::Pod, Pod>(&pod));
            if !snapshot.has_current_service(service.as_ref())
                || !removals
                    .into_iter()
                    .all(|removal| snapshot.confirm_removal(removal.clone(), pod(&removal.0)))
            {
                return Ok(Step::Ended(Outcome::NotPlanned));
            }
        }
        let mut writes: VecDeque<Write> = requests.into_iter().map(Write::from).collect();
        if world.has(Bug::NoOptimisticLock) {
            for metadata in
                writes.iter_mut().filter_map(|write| write.body.get_mut("metadata")?.as_object_mut())
            {
                metadata.remove("resourceVersion");
            }
        }
        Ok(Step::Writing(Writing { plan, writes, answered: None, written: 0 }))
    }

    fn write(
        &self,
        mut writing: Writing,
        state: &mut State,
        world: &mut World,
        scenario: &dyn Scenario,
    ) -> Result<Step, Violation> {
        match writing.answered.take() {
            Some((write, Ok(slice))) if write.method == "DELETE" => {
                state.index.slices.deleted(&self.key, slice.name(), slice.uid());
            }
            Some((_, Ok(slice))) => {
                let planned = writing.plan.writes[writing.written - 1].slice.as_ref().expect("a slice");
                let answer = decode::<objects::EndpointSlice, _>(&json!({"metadata": slice["metadata"]}));
                let slice = self.snapshot.as_ref().expect("planned").written(planned, answer);
                state.index.slices.wrote(&self.key, slice);
            }
            Some(_) if world.has(Bug::FailedWritesForgotten) => return Ok(Step::Ended(Outcome::Applied)),
            Some((write, Err(409))) if write.method == "POST" => {
                return Ok(Step::Ended(Outcome::NameTaken(write.name)));
            }
            Some(_) => return Ok(Step::Ended(Outcome::WriteFailed { retry_after: Duration::ZERO })),
            None => {}
        }
        let Some(write) = writing.writes.pop_front() else {
            let more = writing.plan.needs_complete_snapshot;
            return Ok(Step::Ended(if more { Outcome::Unfinished } else { Outcome::Applied }));
        };
        if state.slices.should_interrupt(&self.key, writing.written) {
            return Ok(Step::Ended(Outcome::Unfinished));
        }
        let answer = world.send(write.clone(), scenario)?;
        Ok(Step::Writing(Writing {
            answered: Some((write, answer)),
            written: writing.written + 1,
            ..writing
        }))
    }
}

fn plan(mut request: v1::PlanSlicesRequest, world: &World) -> Result<v1::SlicePlan, Violation> {
    // The planner finds no slice older than another when versions are not numbers.
    for slice in request.slices.iter_mut().filter(|_| world.has(Bug::NoRenewal)) {
        slice.resource_version.push('?');
    }
    let mut plan =
        sluice_plan::plan_slices(&request).map_err(|error| format!("invalid snapshot: {error}"))?;
    for slice in plan.writes.iter_mut().filter_map(|write| write.slice.as_mut()) {
        slice.resource_version.retain(|character| character != '?');
    }
    Ok(plan)
}
