//! Plays another caller's eviction through both phases of admission.

use sluice_names as names;
use sluice_proto::planner::v1;

use super::world::World;
use crate::departure::{Eviction, Found, Lookup, Next, Requests, Review, Verdict, defer, review};

#[derive(Clone, Default)]
pub(super) struct Caller {
    pub eviction: Eviction<'static>,
    pub has_other_webhook: bool,
    /// The list of webhooks gets no answer.
    pub gets_no_list: bool,
    /// What the reviewing replica keeps between evictions.
    remembered: Option<Requests>,
}

/// A Deployment behind a Service with upstream's slices, on a node that nobody has closed.
pub(super) fn open(replicas: i32) -> World {
    let mut world = World::new();
    world.deployment(replicas).service("web");
    world.request.published_service_uids.clear();
    world.policy().admission = true;
    world
}

pub(super) fn cordoned(replicas: i32) -> World {
    let mut world = open(replicas);
    world.node("n1").unschedulable = true;
    world
}

pub(super) fn tainted(replicas: i32, key: &str) -> World {
    let mut world = open(replicas);
    world.node("n1").taints.push(v1::Taint { key: key.into(), ..Default::default() });
    world
}

pub(super) fn reopen(world: &mut World) {
    let node = world.node("n1");
    (node.unschedulable, node.resource_version) = (false, format!("{}0", node.resource_version));
    node.taints.clear();
}

/// Names the answer: `allow`, with any waivers, `promised`, `wait` or `no room`. An allowed pod does not go.
pub(super) fn ask(world: &mut World, name: &str) -> String {
    Caller::default().ask(world, name)
}

pub(super) fn is_marked(world: &mut World, name: &str) -> bool {
    world.pod(name).0.annotations.contains_key(names::REQUESTERS)
}

impl Caller {
    pub(super) fn with(eviction: Eviction<'static>) -> Self {
        Self { eviction, ..Self::default() }
    }

    pub(super) fn beside_a_webhook() -> Self {
        Self { has_other_webhook: true, ..Self::default() }
    }

    pub(super) fn ask(&mut self, world: &mut World, name: &str) -> String {
        match self.verdict(world, name) {
            Verdict::Allow(waivers) if waivers.is_empty() => "allow".into(),
            Verdict::Allow(waivers) => format!("allow {waivers:?}"),
            Verdict::Promised => "promised".into(),
            Verdict::Wait(_) => "wait".into(),
            Verdict::NoRoom(_) => "no room".into(),
            Verdict::Unknown(message) => message,
        }
    }

    pub(super) fn verdict(&mut self, world: &mut World, name: &str) -> Verdict {
        let (mut eviction, mut found) =
            (Eviction { name, user: "drainer", ..self.eviction }, Found::default());
        while eviction.deferral.is_none() {
            match defer(&Review { snapshot: &world.departures(), eviction, found: &found, remembered: None })
            {
                Ok(deferral) => eviction.deferral = Some(deferral),
                Err(lookup) => self.find(world, name, lookup, &mut found),
            }
        }
        found = Found::default();
        for _ in 0..10 {
            let (snapshot, remembered) = (&world.departures(), self.remembered.as_ref());
            match review(&Review { snapshot, eviction, found: &found, remembered }) {
                Next::Answer(verdict) => return verdict,
                Next::Refuse(verdict, requests) => {
                    self.remembered = Some(*requests);
                    return verdict;
                }
                Next::Find(lookup) => self.find(world, name, lookup, &mut found),
                Next::Record(record) => {
                    world.apply(&record.write);
                    self.remembered = record.remember.or(self.remembered.take());
                    match record.landed {
                        Some(verdict) => return verdict,
                        None => {
                            found.recorded = jiff::Timestamp::from_second(snapshot.now.unwrap().seconds).ok()
                        }
                    }
                }
            }
        }
        panic!("the review never ends");
    }

    fn find(&self, world: &mut World, name: &str, lookup: Lookup, found: &mut Found) {
        let app = world.pod(name).0.labels["app"].clone();
        let is_spent = world.request.budgets.iter().any(|it| it.name == app && it.disruptions_allowed == 0);
        let causes = Vec::from_iter(is_spent.then(|| "DisruptionBudget".into()));
        let answer = v1::Answer {
            code: if is_spent { 429 } else { 201 },
            causes,
            dry_run: true,
            ..Default::default()
        };
        match lookup {
            Lookup::Node => found.has_read_node = true,
            Lookup::DryRun => found.dry_run = Some(answer),
            Lookup::Promise => {
                (found.dry_run, found.patch) =
                    (Some(answer), Some(v1::Answer { code: 200, ..Default::default() }));
                found.has_other_webhook = (!self.gets_no_list).then_some(self.has_other_webhook);
            }
        }
    }
}
