//! One EndpointSlice.

use std::collections::BTreeSet;

use jiff::Timestamp;
use prost::Message;
use sluice_names as names;
use sluice_objects as objects;
use sluice_proto::planner::v1;

use super::{Key, Name};

/// A slice, with its endpoints encoded and sorted by the name of their pod.
#[derive(Debug)]
pub struct Slice {
    /// Everything but the endpoints.
    pub header: v1::EndpointSlice,
    /// Whether this version is the answer to a write by this process.
    pub is_our_write: bool,
    /// When kube-controller-manager last wrote it.
    pub upstream_write: Option<Timestamp>,
    /// Whether `header` is known to have every annotation of the slice.
    pub has_all_annotations: bool,
    endpoints: Box<[Endpoint]>,
}

#[derive(Debug, Clone)]
struct Endpoint {
    pod: Box<str>,
    encoded: Box<[u8]>,
}

impl Slice {
    /// The Service that its label names. A slice need not have one.
    pub fn service(&self) -> Option<Key> {
        let name = self.header.labels.get(names::SERVICE_NAME).filter(|name| !name.is_empty())?;
        Some(Key::new(&self.header.namespace, name))
    }

    pub fn managed_by(&self) -> &str {
        self.header.labels.get(names::MANAGED_BY).map_or("", String::as_str)
    }

    pub fn endpoint_count(&self) -> usize {
        self.endpoints.len()
    }

    /// The whole slice.
    pub fn message(&self) -> v1::EndpointSlice {
        v1::EndpointSlice {
            endpoints: self.endpoints.iter().map(Endpoint::decode).collect(),
            ..self.header.clone()
        }
    }

    /// The slice with only the endpoints that point at these pods.
    pub fn showing(&self, pods: &BTreeSet<Name>) -> v1::EndpointSlice {
        // Search from the smaller side, so that the cost is never pods times slices.
        let endpoints: Vec<_> = if pods.len() < self.endpoints.len() {
            pods.iter().flat_map(|pod| self.endpoints_of(pod)).collect()
        } else {
            self.endpoints
                .iter()
                .filter(|endpoint| pods.contains(&*endpoint.pod))
                .map(Endpoint::decode)
                .collect()
        };
        let omitted_count = (self.endpoints.len() - endpoints.len()) as u32;
        v1::EndpointSlice { endpoints, omitted_count, ..self.header.clone() }
    }

    /// The endpoints that [`Self::showing`] leaves out.
    pub fn omitted(&self, pods: &BTreeSet<Name>) -> Vec<v1::Endpoint> {
        self.endpoints
            .iter()
            .filter(|endpoint| !pods.contains(&*endpoint.pod))
            .map(Endpoint::decode)
            .collect()
    }

    /// Adds the endpoints that [`Self::showing`] left out of an earlier version.
    pub fn keep_omitted(&mut self, earlier: &Self, pods: &BTreeSet<Name>) {
        let omitted = earlier.endpoints.iter().filter(|endpoint| !pods.contains(&*endpoint.pod));
        self.endpoints = omitted.cloned().chain(std::mem::take(&mut self.endpoints)).collect();
        self.endpoints.sort_by(|a, b| a.pod.cmp(&b.pod));
    }

    /// The endpoints that point at a pod's name.
    pub fn endpoints_of(&self, pod: &str) -> impl Iterator<Item = v1::Endpoint> {
        let first = self.endpoints.partition_point(|endpoint| &*endpoint.pod < pod);
        self.endpoints[first..].iter().take_while(move |endpoint| &*endpoint.pod == pod).map(Endpoint::decode)
    }
}

impl Endpoint {
    fn decode(&self) -> v1::Endpoint {
        v1::Endpoint::decode(&*self.encoded).expect("encoded by Slice::from")
    }
}

impl From<v1::EndpointSlice> for Slice {
    fn from(mut header: v1::EndpointSlice) -> Self {
        let encode = |endpoint: v1::Endpoint| Endpoint {
            encoded: endpoint.encode_to_vec().into(),
            pod: endpoint.target_ref.unwrap_or_default().name.into(),
        };
        let mut endpoints: Box<[_]> = std::mem::take(&mut header.endpoints).into_iter().map(encode).collect();
        endpoints.sort_by(|a, b| a.pod.cmp(&b.pod));
        Self { header, is_our_write: false, upstream_write: None, has_all_annotations: false, endpoints }
    }
}

impl From<objects::EndpointSlice> for Slice {
    fn from(slice: objects::EndpointSlice) -> Self {
        let upstream_write = slice.metadata.upstream_write.map(|time| time.0);
        let has_all_annotations = !slice.metadata.annotations.any_dropped;
        Self { upstream_write, has_all_annotations, ..v1::EndpointSlice::from(slice).into() }
    }
}
