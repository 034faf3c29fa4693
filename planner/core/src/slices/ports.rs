//! Which ports a pod serves, and so which group of slices it belongs to.

use std::ops::RangeInclusive;

use sluice_names::syntax::quoted;
use sluice_proto::planner::v1::{
    AddressType, Protocol, Service, ServicePort, Severity, service_port::Target,
};

use super::{
    borrowed::Pod,
    hash::Map,
    notes::Notes,
    wanted::{Group, Groups, Port, or_tcp},
};
use crate::InvalidRequest;

pub(super) const PORT_NUMBERS: RangeInclusive<i32> = 1..=65_535;
/// Several times what a cluster of 150,000 pods needs. slices.proto states it.
const MAX_PORTS_IN_ALL_SETS: usize = 2_000_000;

/// Resolves a Service's target ports pod by pod. It allocates only for a set of ports that is new, and a pod
/// costs no more than its own ports, however many the Service has.
pub(super) struct Ports<'a> {
    ports: &'a [ServicePort],
    /// The distinct named targets, sorted.
    named: Vec<(&'a str, Protocol)>,
    /// The current pod's number for each of `named` that it has, by position and in that order.
    numbers: Vec<(usize, i32)>,
    known: Map<AddressType, Map<Vec<(usize, i32)>, usize>>,
}

impl<'a> Ports<'a> {
    pub(super) fn of(service: &'a Service) -> Self {
        let mut named: Vec<_> = service.ports.iter().filter_map(named_target).collect();
        named.sort_unstable();
        named.dedup();
        Self { ports: &service.ports, named, numbers: Vec::new(), known: Map::default() }
    }

    /// Looks up the named ports in this pod, which becomes the current one.
    pub(super) fn resolve(&mut self, pod: &Pod, notes: &mut Notes) {
        self.numbers.clear();
        self.numbers.extend(pod.ports.iter().filter_map(|its| {
            Some((self.named.binary_search(&(its.name, or_tcp(its.protocol))).ok()?, its.number))
        }));
        // The sort is stable, so the first container that has a name decides its number.
        self.numbers.sort_by_key(|(position, _)| *position);
        self.numbers.dedup_by_key(|(position, _)| *position);
        self.numbers.retain(|(_, number)| PORT_NUMBERS.contains(number));
        if let Some(missing) = self.missing() {
            let summary = "Pods get no traffic on a target port that none of their containers names";
            notes.gather(
                Severity::Warning,
                "PortNotFound",
                summary,
                format!("{} lacks {missing}", quoted(pod.name)),
            );
        }
    }

    /// The first few named ports that the current pod lacks.
    pub(super) fn missing(&self) -> Option<String> {
        let missing = (0..self.named.len()).filter(|position| self.number_at(*position).is_none());
        let mut previous = None;
        let names = missing
            .map(|position| self.named[position].0)
            .filter(|name| previous.replace(*name) != Some(*name));
        names.take(3).map(quoted).reduce(|all, name| format!("{all} and {name}"))
    }

    /// The group of the current pod's endpoint in one family.
    pub(super) fn group(
        &mut self,
        family: AddressType,
        groups: &mut Groups<'a>,
    ) -> Result<usize, InvalidRequest> {
        if let Some(group) = self.known.get(&family).and_then(|known| known.get(&self.numbers)) {
            return Ok(*group);
        }
        if (groups.len() + 1).saturating_mul(self.ports.len()) > MAX_PORTS_IN_ALL_SETS {
            return Err(InvalidRequest::new("service.ports", "resolve to too many different sets of ports"));
        }
        let ports = self.ports.iter().filter_map(|port| {
            let number = match (named_target(port), &port.target) {
                (Some(target), _) => self.number_at(self.named.binary_search(&target).ok()?)?,
                (_, Some(Target::TargetPort(number))) if *number != 0 => *number,
                _ => port.port,
            };
            Some(Port {
                name: &port.name,
                protocol: or_tcp(port.protocol()),
                number: Some(number),
                app_protocol: port.app_protocol.as_deref(),
            })
        });
        let group = groups.add(Group::new(family, ports));
        self.known.entry(family).or_default().insert(self.numbers.clone(), group);
        Ok(group)
    }

    fn number_at(&self, position: usize) -> Option<i32> {
        let found = self.numbers.binary_search_by_key(&position, |(position, _)| *position);
        found.ok().map(|at| self.numbers[at].1)
    }
}

fn named_target(port: &ServicePort) -> Option<(&str, Protocol)> {
    Some((target_name(port)?, or_tcp(port.protocol())))
}

pub(super) fn target_name(port: &ServicePort) -> Option<&str> {
    match &port.target {
        Some(Target::TargetPortName(name)) if !name.is_empty() => Some(name),
        _ => None,
    }
}
