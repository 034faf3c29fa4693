//! One EndpointSlice.

use std::{collections::BTreeSet, mem::take, ops::Deref};

use prost::Message;
use sluice_names as names;
use sluice_objects::protobuf::{StoredEndpoint, StoredSlice};
use sluice_proto::planner::v1;

use super::{Key, Name};

#[derive(Debug)]
pub struct Slice {
    /// Its header lacks the labels and annotations, which [`Self::whole_header`] has.
    pub stored: StoredSlice,
    /// Those, encoded. As maps, they would be larger than all the rest of a small slice.
    maps: Box<[u8]>,
    service: Box<str>,
    managed_by: Box<str>,
    /// Whether it was made for a Service whose selector is an annotation.
    pub is_annotated: bool,
    /// Whether this version is the answer to a write by this process.
    pub is_our_write: bool,
}

impl Slice {
    /// The Service that its label names. A slice need not have one.
    pub fn service(&self) -> Option<Key> {
        (!self.service.is_empty()).then(|| Key::new(&self.header.namespace, &self.service))
    }

    pub fn managed_by(&self) -> &str {
        &self.managed_by
    }

    /// All but the endpoints.
    pub fn whole_header(&self) -> v1::EndpointSlice {
        let mut header = self.header.clone();
        header.merge(&*self.maps).expect("encoded by Slice::from");
        header
    }

    pub fn endpoint_count(&self) -> usize {
        self.endpoints().len()
    }

    /// The whole slice.
    pub fn message(&self) -> v1::EndpointSlice {
        v1::EndpointSlice {
            endpoints: self.endpoints().map(StoredEndpoint::message).collect(),
            ..self.whole_header()
        }
    }

    /// The slice with only the endpoints that point at these pods.
    pub fn showing(&self, pods: &BTreeSet<Name>) -> v1::EndpointSlice {
        // Search from the smaller side, so that the cost is never pods times slices.
        let endpoints: Vec<_> = if pods.len() < self.endpoint_count() {
            pods.iter().flat_map(|pod| self.endpoints_of(pod)).map(StoredEndpoint::message).collect()
        } else {
            self.endpoints().filter(|it| pods.contains(it.pod)).map(StoredEndpoint::message).collect()
        };
        let omitted_count = (self.endpoint_count() - endpoints.len()) as u32;
        v1::EndpointSlice { endpoints, omitted_count, ..self.whole_header() }
    }

    /// The endpoints that [`Self::showing`] leaves out.
    pub fn omitted(&self, pods: &BTreeSet<Name>) -> Vec<StoredEndpoint<'_>> {
        self.endpoints().filter(|endpoint| !pods.contains(endpoint.pod)).collect()
    }
}

impl Deref for Slice {
    type Target = StoredSlice;

    fn deref(&self) -> &StoredSlice {
        &self.stored
    }
}

impl From<StoredSlice> for Slice {
    fn from(mut stored: StoredSlice) -> Self {
        let (labels, annotations) = (take(&mut stored.header.labels), take(&mut stored.header.annotations));
        let label = |key| labels.get(key).map_or("", String::as_str).into();
        let (service, managed_by) = (label(names::SERVICE_NAME), label(names::MANAGED_BY));
        let is_annotated = annotations.contains_key(names::SELECTOR);
        let maps = v1::EndpointSlice { labels, annotations, ..Default::default() }.encode_to_vec().into();
        Self { stored, maps, service, managed_by, is_annotated, is_our_write: false }
    }
}

impl From<v1::EndpointSlice> for Slice {
    fn from(slice: v1::EndpointSlice) -> Self {
        StoredSlice::from(slice).into()
    }
}
