//! The actuator's real state and the real core, with the I/O between them done one step at a time.

mod pass;
mod sync;
mod watch;

use pass::Pass;
use serde::de::DeserializeOwned;
use serde_json::Value;
use sluice_actuator::{
    index::Change,
    slices::{self, Mode},
    state::{Event, State},
    termination::{self, RelatedEvent as Related},
};
use sluice_objects as objects;
use sluice_proto::planner::v1;
use sync::Sync;
use watch::Watch;

use crate::simulation::{
    store::Object,
    world::{Scenario, Violation, World},
};

/// Small, so that a few pods make several slices.
pub(crate) const ENDPOINTS_PER_SLICE: usize = 3;

const ALWAYS_WATCHED: [&str; 4] = ["pods", "services", "nodes", "endpointslices"];
const WATCHED_FOR_DRAINS: [&str; 7] = [
    "poddisruptionbudgets",
    "deployments",
    "replicasets",
    "statefulsets",
    "networkpolicies",
    "persistentvolumeclaims",
    "volumeattachments",
];

pub(crate) struct Actuator {
    pub(crate) leads: bool,
    state: State,
    watches: Vec<Watch>,
    syncs: Vec<Sync>,
    pass: Pass,
}

impl Actuator {
    pub(crate) fn start(leads: bool, world: &World) -> Self {
        let slices = slices::Settings {
            mode: Mode::All,
            managed_by: "sluice.dev".into(),
            policy: v1::SlicePolicy {
                max_endpoints_per_slice: ENDPOINTS_PER_SLICE as u32,
                ..Default::default()
            },
            concurrency: 2,
        };
        // Longer than any history, so that a floor may never be given up.
        let replacement_timeout = Some(sluice_proto::Duration { seconds: 86_400, nanos: 0 });
        let policy = v1::TerminationPolicy { replacement_timeout, ..Default::default() };
        let state = State::new(slices).with_drains(termination::Settings { policy, node_claims: false });
        let watches = ALWAYS_WATCHED.map(|resource| Watch::start(resource, world)).into();
        Self { leads, state, watches, syncs: Vec::new(), pass: Pass::Resting }
    }

    /// Takes in up to a few events of each watch. True if there were any.
    pub(crate) fn watch(&mut self, world: &mut World) -> bool {
        if self.leads && self.state.drains.needs_related() && self.watches.len() == ALWAYS_WATCHED.len() {
            self.watches.extend(WATCHED_FOR_DRAINS.map(|resource| Watch::start(resource, world)));
        }
        let mut any = false;
        for watch in &mut self.watches {
            for _ in 0..world.rng.usize(1..4) {
                let Some(change) = watch.next(world) else { break };
                self.state.apply(event(watch.resource, change), world.now);
                any = true;
            }
        }
        any
    }

    /// Takes one step of one slice sync, and one of the drains. True if there was any.
    pub(crate) fn work(&mut self, world: &mut World, scenario: &dyn Scenario) -> Result<bool, Violation> {
        if !self.leads {
            return Ok(false);
        }
        let drained = self.pass.step(&mut self.state, world, scenario)?;
        let State { index, slices, .. } = &mut self.state;
        self.syncs.extend(std::iter::from_fn(|| slices.next(index, world.now)).map(Sync::new));
        if self.syncs.is_empty() {
            return Ok(drained);
        }
        let sync = self.syncs.swap_remove(world.rng.usize(..self.syncs.len()));
        self.syncs.extend(sync.step(&mut self.state, world, scenario)?);
        Ok(true)
    }

    pub(crate) fn audit(&mut self) {
        self.state.slices.audit(&self.state.index);
    }

    pub(crate) fn is_idle(&self) -> bool {
        self.state.slices.is_idle() && self.state.drains.is_at_rest()
    }
}

fn event(resource: &str, change: Change<Object>) -> Event {
    fn read<Slim: DeserializeOwned, Record: From<Slim>>(change: Change<Object>) -> Change<Record> {
        change.map(|object| decode(&object))
    }
    Event::Related(match resource {
        "pods" => return Event::Pod(read::<objects::Pod, _>(change)),
        "services" => return Event::Service(read::<objects::Service, _>(change)),
        "nodes" => return Event::Node(read::<objects::Node, _>(change)),
        "endpointslices" => return Event::Slice(read::<objects::EndpointSlice, _>(change)),
        "poddisruptionbudgets" => Related::Budget(read::<objects::PodDisruptionBudget, _>(change)),
        "deployments" => Related::Deployment(read::<objects::Deployment, _>(change)),
        "replicasets" => Related::ReplicaSet(read::<objects::ReplicaSet, _>(change)),
        "statefulsets" => Related::StatefulSet(read::<objects::StatefulSet, _>(change)),
        "networkpolicies" => Related::NetworkPolicy(read::<objects::NetworkPolicy, _>(change)),
        "persistentvolumeclaims" => Related::VolumeClaim(read::<objects::PersistentVolumeClaim, _>(change)),
        _ => Related::VolumeAttachment(read::<objects::VolumeAttachment, _>(change)),
    })
}

fn decode<Slim: DeserializeOwned, Record: From<Slim>>(object: &Value) -> Record {
    Slim::deserialize(object).expect("a readable object").into()
}
