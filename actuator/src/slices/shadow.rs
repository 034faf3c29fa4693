//! Shadow mode: what a takeover would change, for as long as it stays so.
//!
//! Upstream is always a little behind, so a difference counts only once it has lasted. Each is timed by
//! itself: a busy Service may never be wholly right, and yet have nothing wrong for long.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use sluice_proto::planner::v1::{self, SliceOperation};
use tokio::time::Instant;

use super::ServiceSnapshot;
use crate::index::Key;

const PERSISTENCE: Duration = Duration::from_secs(15);

#[derive(Debug, Default)]
pub struct Shadow {
    /// Only Services that differ.
    services: BTreeMap<Key, BTreeMap<String, Age>>,
    /// When each Service next has a difference come of age.
    due: BTreeSet<(Instant, Key)>,
    persistent: BTreeSet<Key>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Age {
    Young { until: Instant },
    Reported,
}

impl Shadow {
    /// Takes in the plan of a complete snapshot.
    pub fn compare(&mut self, snapshot: &ServiceSnapshot, plan: &v1::SlicePlan, now: Instant) {
        let known = self.forget(&snapshot.key);
        let aged = |difference| {
            let age = known.get(&difference).copied().unwrap_or(Age::Young { until: now + PERSISTENCE });
            (difference, age)
        };
        self.remember(&snapshot.key, differences(snapshot, plan).into_iter().map(aged).collect());
    }

    /// The differences that have now lasted long enough, by Service. Each is returned once.
    pub fn come_of_age(&mut self, now: Instant) -> Vec<(Key, Vec<String>)> {
        let mut reports = Vec::new();
        while let Some((_, service)) = self.due.first().filter(|(due, _)| *due <= now).cloned() {
            let mut differences = self.forget(&service);
            let mut report = Vec::new();
            for (difference, age) in &mut differences {
                if matches!(*age, Age::Young { until } if until <= now) {
                    *age = Age::Reported;
                    report.push(difference.clone());
                }
            }
            self.remember(&service, differences);
            reports.push((service, report));
        }
        reports
    }

    /// How many Services have a difference that has lasted.
    pub fn differing_services(&self) -> usize {
        self.persistent.len()
    }

    pub(super) fn next_due(&self) -> Option<Instant> {
        self.due.first().map(|(due, _)| *due)
    }

    /// Nothing of the Service's differs any more.
    pub(super) fn clear(&mut self, service: &Key) {
        self.forget(service);
    }

    fn forget(&mut self, service: &Key) -> BTreeMap<String, Age> {
        let differences = self.services.remove(service).unwrap_or_default();
        if let Some(due) = first_due(&differences) {
            self.due.remove(&(due, service.clone()));
        }
        self.persistent.remove(service);
        differences
    }

    fn remember(&mut self, service: &Key, differences: BTreeMap<String, Age>) {
        self.due.extend(first_due(&differences).map(|due| (due, service.clone())));
        if differences.values().any(|age| *age == Age::Reported) {
            self.persistent.insert(service.clone());
        }
        if !differences.is_empty() {
            self.services.insert(service.clone(), differences);
        }
    }
}

fn first_due(differences: &BTreeMap<String, Age>) -> Option<Instant> {
    differences
        .values()
        .filter_map(|age| if let Age::Young { until } = age { Some(*until) } else { None })
        .min()
}

/// What the plan would do, in words that stay the same from one plan to the next.
fn differences(snapshot: &ServiceSnapshot, plan: &v1::SlicePlan) -> BTreeSet<String> {
    let writes = plan.writes.iter().filter_map(|write| Some((write, write.slice.as_ref()?)));
    let existing: BTreeMap<_, _> = (writes.clone())
        .filter_map(|(_, slice)| Some((&slice.name, snapshot.slices.get(&slice.name)?.message())))
        .collect();
    let mut port_sets = PortSets::new();
    let before = by_name(existing.values(), &mut port_sets);
    let after = by_name(writes.clone().map(|(_, slice)| slice), &mut port_sets);

    let mut differences = BTreeSet::new();
    for name in before.keys().chain(after.keys()) {
        differences.extend(match (before.get(name), after.get(name)) {
            (Some(before), Some(after)) => {
                changed_fields(*before, *after).map(|fields| format!("change {fields} of {name}"))
            }
            (Some(_), None) => Some(format!("remove {name}")),
            (None, _) => Some(format!("add {name}")),
        });
    }
    let only_packing = differences.is_empty();
    for (write, slice) in writes {
        let name = &slice.name;
        let relabels = || {
            existing.get(name).is_some_and(|old| (&old.labels, &old.owners) != (&slice.labels, &slice.owners))
        };
        differences.extend(match write.operation() {
            SliceOperation::Delete => Some(format!("delete slice {name}")),
            SliceOperation::Update if relabels() => {
                Some(format!("change the labels or owners of slice {name}"))
            }
            SliceOperation::Update if only_packing => Some(format!("rewrite slice {name}")),
            SliceOperation::Create if only_packing => Some(format!("create slice {name}")),
            _ => None,
        });
    }
    differences
}

/// Numbers each distinct set of ports, so that a slice's ports are compared once and not for each endpoint.
type PortSets<'a> = BTreeMap<BTreeSet<(&'a str, i32, Option<i32>, Option<&'a str>)>, usize>;

/// An endpoint, with the number of its slice's ports.
type Placed<'a> = (usize, &'a v1::Endpoint);

fn by_name<'a>(
    slices: impl Iterator<Item = &'a v1::EndpointSlice>,
    port_sets: &mut PortSets<'a>,
) -> BTreeMap<String, Placed<'a>> {
    let name = |endpoint: &v1::Endpoint| {
        let pod = endpoint.target_ref.as_ref().map_or("no pod", |target| &target.name);
        format!("endpoint {} ({})", endpoint.addresses.join(","), pod.escape_debug())
    };
    let mut placed = BTreeMap::new();
    for slice in slices {
        let ports =
            slice.ports.iter().map(|it| (&*it.name, it.protocol, it.port, it.app_protocol.as_deref()));
        let unused = port_sets.len();
        let ports = *port_sets.entry(ports.collect()).or_insert(unused);
        placed.extend(slice.endpoints.iter().map(|endpoint| (name(endpoint), (ports, endpoint))));
    }
    placed
}

fn changed_fields((old_ports, old): Placed, (new_ports, new): Placed) -> Option<String> {
    let fields = [
        ("ports", old_ports == new_ports),
        ("ready", old.ready == new.ready),
        ("serving", old.serving == new.serving),
        ("terminating", old.terminating == new.terminating),
        ("hostname", old.hostname == new.hostname),
        ("nodeName", old.node_name == new.node_name),
        ("zone", old.zone == new.zone),
        ("targetRef", old.target_ref == new.target_ref),
        ("hints", (&old.zone_hints, &old.node_hints) == (&new.zone_hints, &new.node_hints)),
    ];
    let changed: Vec<_> = fields.into_iter().filter(|(_, same)| !same).map(|(field, _)| field).collect();
    (!changed.is_empty()).then(|| changed.join(", "))
}
