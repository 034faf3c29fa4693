//! What slices read of a pod.

use std::collections::BTreeMap;

use sluice_names::Selector;
use sluice_proto::planner::v1::{self, PodPhase, Protocol};

use super::few::Few;
use crate::membership::Member;

#[derive(Debug, Default, PartialEq)]
pub(in crate::slices) struct Pod<'a> {
    pub namespace: &'a str,
    pub name: &'a str,
    pub uid: &'a str,
    pub labels: Pairs<'a>,
    pub annotations: Pairs<'a>,
    pub node_name: &'a str,
    pub hostname: &'a str,
    pub subdomain: &'a str,
    pub ports: Few<Port<'a>>,
    pub ips: Few<&'a str>,
    pub ip: &'a str,
    pub phase: PodPhase,
    pub ready: bool,
    pub deleted: bool,
}

#[derive(Debug, Default, Clone, Copy, PartialEq)]
pub(in crate::slices) struct Port<'a> {
    pub name: &'a str,
    pub protocol: Protocol,
    pub number: i32,
}

/// Sorted by key, and with each key once.
type Pairs<'a> = Vec<(&'a str, &'a str)>;

fn find<'a>(pairs: &Pairs<'a>, key: &str) -> Option<&'a str> {
    pairs.binary_search_by_key(&key, |(key, _)| key).ok().map(|at| pairs[at].1)
}

impl Pod<'_> {
    pub(in crate::slices) fn is_selected_by(&self, selector: &Selector) -> bool {
        selector.matches_set(self.labels.iter().copied(), |key| find(&self.labels, key))
    }
}

impl<'a> From<&'a v1::Pod> for Pod<'a> {
    fn from(pod: &'a v1::Pod) -> Self {
        let pairs = |map: &'a BTreeMap<String, String>| map.iter().map(|(key, it)| (&**key, &**it)).collect();
        let port =
            |it: &'a v1::ContainerPort| Port { name: &it.name, protocol: it.protocol(), number: it.port };
        Self {
            namespace: &pod.namespace,
            name: &pod.name,
            uid: &pod.uid,
            labels: pairs(&pod.labels),
            annotations: pairs(&pod.annotations),
            node_name: &pod.node_name,
            hostname: &pod.hostname,
            subdomain: &pod.subdomain,
            ports: pod.ports.iter().map(port).collect(),
            ips: pod.ips.iter().map(String::as_str).collect(),
            ip: &pod.ip,
            phase: pod.phase(),
            ready: pod.ready,
            deleted: pod.deletion_time.is_some(),
        }
    }
}

impl Member for Pod<'_> {
    fn phase(&self) -> PodPhase {
        self.phase
    }

    fn is_ready(&self) -> bool {
        self.ready
    }

    fn is_deleted(&self) -> bool {
        self.deleted
    }

    fn annotation(&self, key: &str) -> Option<&str> {
        find(&self.annotations, key)
    }

    fn ips(&self) -> (&str, impl ExactSizeIterator<Item = &str>) {
        (self.ip, self.ips.iter().map(|ip| &**ip))
    }
}
