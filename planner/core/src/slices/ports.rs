//! Which ports a pod serves, and so which group of slices it belongs to.

use sluice_names::syntax::quoted;
use sluice_proto::planner::v1::{AddressType, Pod, Service, ServicePort, Severity, service_port::Target};

use super::{
    Map,
    notes::Notes,
    validate,
    wanted::{Group, Groups, Port, or_tcp},
};
use crate::InvalidRequest;

/// Resolves a Service's target ports pod by pod. It allocates only for a set of ports that is new.
pub(super) struct Ports<'a> {
    ports: &'a [ServicePort],
    named: Vec<(&'a ServicePort, &'a str)>,
    /// The current pod's number for each of `named`.
    numbers: Vec<Option<i32>>,
    known: Map<AddressType, Map<Vec<Option<i32>>, usize>>,
}

impl<'a> Ports<'a> {
    pub(super) fn of(service: &'a Service) -> Self {
        let named = service.ports.iter().filter_map(|port| Some((port, target_name(port)?))).collect();
        Self { ports: &service.ports, named, numbers: Vec::new(), known: Map::default() }
    }

    /// Looks up the named ports in this pod, which becomes the current one.
    pub(super) fn resolve(&mut self, pod: &Pod, notes: &mut Notes) {
        self.numbers.clear();
        self.numbers.extend(self.named.iter().map(|(port, name)| {
            (pod.ports.iter())
                .find(|its| its.name == *name && or_tcp(its.protocol()) == or_tcp(port.protocol()))
                .map(|its| its.port)
                .filter(|number| validate::PORT_NUMBERS.contains(number))
        }));
        if let Some(missing) = self.missing() {
            let summary = "Pods get no traffic on a target port that none of their containers names";
            notes.gather(
                Severity::Warning,
                "PortNotFound",
                summary,
                format!("{} lacks {missing}", quoted(&pod.name)),
            );
        }
    }

    /// The first few named ports that the current pod lacks.
    pub(super) fn missing(&self) -> Option<String> {
        let missing = self.named.iter().zip(&self.numbers).filter(|(_, number)| number.is_none());
        let mut names: Vec<_> = missing.map(|((_, name), _)| *name).collect();
        names.sort_unstable();
        names.dedup();
        names.into_iter().take(3).map(quoted).reduce(|all, name| format!("{all} and {name}"))
    }

    /// The group of the current pod's endpoint in one family.
    pub(super) fn group(
        &mut self,
        family: AddressType,
        groups: &mut Groups<'a>,
    ) -> Result<usize, InvalidRequest> {
        let known = self.known.entry(family).or_default();
        if let Some(group) = known.get(&self.numbers) {
            return Ok(*group);
        }
        validate::port_sets(groups.len() + 1, self.ports.len())?;
        let mut numbers = self.numbers.iter().copied();
        let ports = self.ports.iter().filter_map(|port| {
            let number = match port.target {
                _ if target_name(port).is_some() => numbers.next().flatten()?,
                Some(Target::TargetPort(number)) if number != 0 => number,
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
        known.insert(self.numbers.clone(), group);
        Ok(group)
    }
}

pub(super) fn target_name(port: &ServicePort) -> Option<&str> {
    match &port.target {
        Some(Target::TargetPortName(name)) if !name.is_empty() => Some(name),
        _ => None,
    }
}
