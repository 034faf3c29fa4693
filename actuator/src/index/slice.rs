//! One EndpointSlice.

use std::{collections::BTreeSet, ops::Deref};

use sluice_names as names;
use sluice_objects::protobuf::{StoredEndpoint, StoredSlice};
use sluice_proto::planner::v1;

use super::{Key, Name};

#[derive(Debug)]
pub struct Slice {
    pub stored: StoredSlice,
    /// Whether this version is the answer to a write by this process.
    pub is_our_write: bool,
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
        self.endpoints().len()
    }

    /// The whole slice.
    pub fn message(&self) -> v1::EndpointSlice {
        v1::EndpointSlice {
            endpoints: self.endpoints().map(StoredEndpoint::message).collect(),
            ..self.header.clone()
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
        v1::EndpointSlice { endpoints, omitted_count, ..self.header.clone() }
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
    fn from(stored: StoredSlice) -> Self {
        Self { stored, is_our_write: false }
    }
}

impl From<v1::EndpointSlice> for Slice {
    fn from(slice: v1::EndpointSlice) -> Self {
        StoredSlice::from(slice).into()
    }
}
