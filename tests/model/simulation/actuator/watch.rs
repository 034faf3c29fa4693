//! One watch: it runs late, stalls, and breaks, losing events until it has listed again.

use std::collections::VecDeque;

use sluice_actuator::index::Change;

use crate::simulation::{Bug, store::Object, world::World};

pub(super) struct Watch {
    pub(super) resource: &'static str,
    /// How much of the store's log has been read.
    position: usize,
    listed: VecDeque<Change<Object>>,
    stalled_for: u32,
}

impl Watch {
    pub(super) fn start(resource: &'static str, world: &World) -> Self {
        let mut watch = Self { resource, position: 0, listed: VecDeque::new(), stalled_for: 0 };
        watch.list(world);
        watch
    }

    pub(super) fn next(&mut self, world: &mut World) -> Option<Change<Object>> {
        if world.fault(60) {
            self.stalled_for = world.rng.u32(..40);
        }
        if world.fault(120) {
            match world.has(Bug::NoRelistAfterLostEvents) {
                true => self.position = world.store.log.len(),
                false => self.list(world),
            }
        }
        if world.faulty && self.stalled_for > 0 {
            self.stalled_for -= 1;
            return None;
        }
        self.listed.pop_front().or_else(|| {
            let mut unread = world.store.log[self.position..].iter().inspect(|_| self.position += 1);
            let entry = unread.find(|entry| entry.resource == self.resource)?;
            Some(if entry.deleted { Change::Deleted } else { Change::Put }(entry.object.clone()))
        })
    }

    fn list(&mut self, world: &World) {
        let objects = world.store.list(self.resource).into_iter().map(Change::Put);
        self.listed = [Change::ListStarted].into_iter().chain(objects).chain([Change::ListDone]).collect();
        self.position = world.store.log.len();
    }
}
