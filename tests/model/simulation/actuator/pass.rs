//! One pass over the drains, cut at every point where the real one waits for the network.

use std::time::Duration;

use sluice_actuator::{
    state::State,
    termination::{Reply, Snapshot},
};
use sluice_objects as objects;
use sluice_proto::planner::v1;
use tokio::time::Instant;

use super::decode;
use crate::simulation::{
    Bug,
    server::Write,
    store::Fields,
    world::{Scenario, Violation, World},
};

/// As in the actuator, writes that have not started by then are planned afresh.
const PLAN_LIFETIME: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(super) enum Pass {
    #[default]
    Resting,
    Planning(Box<Snapshot>),
    Writing {
        snapshot: Box<Snapshot>,
        planned: Instant,
        unsent: Vec<(v1::TerminationWrite, Write)>,
    },
}

impl Pass {
    /// Takes one step. True if there was one.
    pub(super) fn step(
        &mut self,
        state: &mut State,
        world: &mut World,
        scenario: &dyn Scenario,
    ) -> Result<bool, Violation> {
        let (State { index, slices, drains }, now) = (state, world.store.now);
        match std::mem::take(self) {
            Self::Resting => match drains.next(index, slices, now) {
                Some(snapshot) => *self = Self::Planning(snapshot.into()),
                None => {
                    let doubts = drains.doubts();
                    for target in &doubts {
                        let object =
                            world.store.get(&format!("{}s", target.kind.to_lowercase()), &target.name);
                        drains.looked_up(
                            target,
                            object.as_ref().map(|it| it["metadata"]["resourceVersion"].text()),
                        );
                    }
                    return Ok(!doubts.is_empty());
                }
            },
            Self::Planning(_) if world.fault(15) => drains.failed(now),
            Self::Planning(snapshot) => {
                let plan = plan(snapshot.request.clone(), world)?;
                if !world.has(Bug::FloorsUnconfirmed) && !floors_stand(&snapshot, &plan, world) {
                    drains.failed(now);
                    return Ok(true);
                }
                let writes = drains
                    .accept(&snapshot, &plan, now)
                    .map_err(|error| format!("the guard refused: {error}"))?;
                let mut unsent: Vec<(_, Write)> = (writes.into_iter())
                    .filter_map(|(write, request)| Some((write.clone(), request?.into())))
                    .collect();
                unsent.iter_mut().for_each(|(_, write)| write.planned_at = world.store.log.len());
                *self = Self::Writing { snapshot, planned: world.now, unsent };
            }
            Self::Writing { planned, unsent, .. }
                if unsent.is_empty() || world.now >= planned + PLAN_LIFETIME => {}
            Self::Writing { snapshot, planned, mut unsent } => {
                let (write, mut request) = unsent.swap_remove(world.rng.usize(..unsent.len()));
                if request.is_eviction() && world.has(Bug::GraceZero) {
                    request.body["deleteOptions"]["gracePeriodSeconds"] = 0.into();
                }
                if snapshot.must_confirm(&write) && !is_confirmed(&snapshot, &request.name, world) {
                    drains.unconfirmed(&write, now);
                } else {
                    let code = world.send(request, scenario)?.map_or_else(|code| code, |_| 201);
                    let causes = Vec::from_iter((code == 429).then(|| "DisruptionBudget".into()));
                    drains.wrote(&write, &Reply { code, causes, ..Reply::default() }, now);
                }
                *self = Self::Writing { snapshot, planned, unsent };
            }
        }
        Ok(true)
    }
}

fn floors_stand(snapshot: &Snapshot, plan: &v1::TerminationPlan, world: &World) -> bool {
    let live = |name| world.store.get("pods", name).map(|pod| decode::<objects::Pod, _>(&pod));
    snapshot.witnesses(plan).iter().all(|witness| witness.still_serves(live(&witness.0.name)))
}

fn is_confirmed(snapshot: &Snapshot, node: &str, world: &World) -> bool {
    let on_node = |resource| world.store.list(resource).into_iter().filter(|object| object.node() == node);
    let pods: Vec<_> = on_node("pods").map(|pod| decode::<objects::Pod, _>(&pod)).collect();
    let attachments: Vec<_> =
        on_node("volumeattachments").map(|it| decode::<objects::VolumeAttachment, _>(&it)).collect();
    snapshot.shows_all_on(node, &pods, &attachments)
}

fn plan(mut request: v1::PlanTerminationRequest, world: &World) -> Result<v1::TerminationPlan, Violation> {
    if world.has(Bug::FloorsIgnored) {
        request.services.clear();
    }
    if world.has(Bug::LateWritesIgnored) {
        request.histories.iter_mut().for_each(|history| history.unanswered_time = None);
    }
    if world.has(Bug::DaemonsForgotten) {
        request.pods.retain(|pod| !pod.name.starts_with("agent-"));
    }
    sluice_plan::plan_termination(&request).map_err(|error| format!("invalid snapshot: {error}"))
}
