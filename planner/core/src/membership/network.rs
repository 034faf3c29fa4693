//! Pods' addresses on a Multus network.

use ipnet::IpNet;
use serde::Deserialize;
use sluice_names::{self as names, syntax::quoted};
use sluice_proto::planner::v1::Service;

use super::{address::Address, member::Member};

/// The network that a Service asks for, with the ranges that the policy allows on it.
pub(crate) struct Network<'a> {
    service_namespace: &'a str,
    name: (&'a str, &'a str),
    ranges: Vec<IpNet>,
}

#[derive(Debug, thiserror::Error)]
#[error("{} is not among the networks that may be published (see --network)", quoted(.0))]
pub(crate) struct NotAllowed(String);

/// One entry of a pod's network-status annotation.
#[derive(Deserialize)]
struct Attachment {
    name: Option<String>,
    ips: Option<Vec<String>>,
}

impl<'a> Network<'a> {
    pub(crate) fn of_service(
        service: &'a Service,
        allowed: &[(&str, IpNet)],
    ) -> Result<Option<Self>, NotAllowed> {
        let Some(asked) = service.annotations.get(names::NETWORK) else { return Ok(None) };
        let name = qualified(asked.trim(), &service.namespace);
        let ranges: Vec<_> = (allowed.iter())
            .filter(|(allowed, _)| qualified(allowed, &service.namespace) == name)
            .map(|(_, range)| *range)
            .collect();
        if ranges.is_empty() {
            return Err(NotAllowed(asked.clone()));
        }
        Ok(Some(Self { service_namespace: &service.namespace, name, ranges }))
    }

    /// The Service's network, for a caller that does not know which ranges the policy allows on it.
    pub(crate) fn unrestricted(service: &'a Service) -> Option<Self> {
        let name = qualified(service.annotations.get(names::NETWORK)?.trim(), &service.namespace);
        let ranges = vec![IpNet::V4(Default::default()), IpNet::V6(Default::default())];
        Some(Self { service_namespace: &service.namespace, name, ranges })
    }

    /// What the pod claims as its addresses on this network.
    pub(crate) fn claims(&self, pod: &impl Member) -> Result<Vec<String>, serde_json::Error> {
        let Some(status) = pod.annotation(names::NETWORK_STATUS) else { return Ok(Vec::new()) };
        let is_here = |name: &str| qualified(name, self.service_namespace) == self.name;
        Ok((serde_json::from_str::<Vec<Attachment>>(status)?.into_iter())
            .filter(|attachment| attachment.name.as_deref().is_some_and(is_here))
            .flat_map(|attachment| attachment.ips.unwrap_or_default())
            .collect())
    }

    /// Whoever may edit a pod may forge its annotation, so a claim counts only inside these ranges.
    pub(crate) fn allows(&self, address: &Address) -> bool {
        self.ranges.iter().any(|range| range.contains(&address.ip))
    }
}

/// As in Multus, a name without a namespace is read in the pod's own.
fn qualified<'a>(name: &'a str, namespace: &'a str) -> (&'a str, &'a str) {
    name.split_once('/').unwrap_or((namespace, name))
}
