//! The actuator's real state and the real core, with the I/O between them done one step at a time.

mod sync;
mod watch;

use serde::de::DeserializeOwned;
use serde_json::Value;
use sluice_actuator::{
    slices::{self, Mode},
    state::{Event, State},
};
use sluice_convert::objects;
use sluice_proto::planner::v1;
use sync::Sync;
use watch::Watch;

use crate::world::{Scenario, Violation, World};

/// Small, so that a few pods make several slices.
pub(crate) const ENDPOINTS_PER_SLICE: usize = 3;

pub(crate) struct Actuator {
    pub(crate) leads: bool,
    state: State,
    watches: Vec<Watch>,
    syncs: Vec<Sync>,
}

impl Actuator {
    pub(crate) fn start(leads: bool, world: &World) -> Self {
        let settings = slices::Settings {
            mode: Mode::All,
            managed_by: "sluice.dev".into(),
            policy: v1::SlicePolicy {
                max_endpoints_per_slice: ENDPOINTS_PER_SLICE as u32,
                ..Default::default()
            },
            concurrency: 2,
        };
        let watches =
            ["pods", "services", "nodes", "endpointslices"].map(|resource| Watch::start(resource, world));
        Self { leads, state: State::new(settings), watches: watches.into(), syncs: Vec::new() }
    }

    /// Takes in up to a few events of each watch. True if there were any.
    pub(crate) fn watch(&mut self, world: &mut World) -> bool {
        let mut any = false;
        for watch in &mut self.watches {
            for _ in 0..world.rng.usize(1..4) {
                let Some(change) = watch.next(world) else { break };
                let event = match watch.resource {
                    "pods" => Event::Pod(change.map(|pod| decode::<objects::Pod, _>(&pod))),
                    "services" => {
                        Event::Service(change.map(|service| decode::<objects::Service, _>(&service)))
                    }
                    "nodes" => Event::Node(change.map(|node| decode::<objects::Node, _>(&node))),
                    _ => Event::Slice(change.map(|slice| decode::<objects::EndpointSlice, _>(&slice))),
                };
                self.state.apply(event, world.now);
                any = true;
            }
        }
        any
    }

    /// Takes one step of one sync. True if there was one.
    pub(crate) fn work(&mut self, world: &mut World, scenario: &dyn Scenario) -> Result<bool, Violation> {
        let State { index, slices, .. } = &mut self.state;
        while self.leads
            && let Some(key) = slices.next(index, world.now)
        {
            self.syncs.push(Sync::new(key));
        }
        if self.syncs.is_empty() {
            return Ok(false);
        }
        let sync = self.syncs.swap_remove(world.rng.usize(..self.syncs.len()));
        self.syncs.extend(sync.step(&mut self.state, world, scenario)?);
        Ok(true)
    }

    pub(crate) fn audit(&mut self) {
        self.state.slices.audit(&self.state.index);
    }

    pub(crate) fn is_idle(&self) -> bool {
        self.state.slices.is_idle()
    }
}

fn decode<Slim: DeserializeOwned, Record: From<Slim>>(object: &Value) -> Record {
    Slim::deserialize(object).expect("a readable object").into()
}
