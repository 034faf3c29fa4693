//! The slices of one namespace, written by the API server's rules.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};
use sluice_proto::planner::v1::{Endpoint, EndpointSlice, SliceOperation, SliceWrite};

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Store {
    slices: BTreeMap<String, EndpointSlice>,
    version: u64,
}

impl Store {
    pub fn slices(&self) -> impl Iterator<Item = &EndpointSlice> {
        self.slices.values()
    }

    pub fn get(&self, name: &str) -> Option<&EndpointSlice> {
        self.slices.get(name)
    }

    /// Writes a slice with no questions asked. It gets a new version, and a UID if it has none.
    pub fn put(&mut self, mut slice: EndpointSlice) {
        self.version += 1;
        slice.resource_version = self.version.to_string();
        if slice.uid.is_empty() {
            slice.uid = format!("slice-{}", self.version);
        }
        self.slices.insert(slice.name.clone(), slice);
    }

    pub fn remove(&mut self, name: &str) {
        self.slices.remove(name);
    }

    /// Carries out a write. `omitted` holds the endpoints that its snapshot left out of the slice.
    pub fn apply(&mut self, write: &SliceWrite, omitted: &[Endpoint]) -> Result<()> {
        let given = write.slice.clone().context("the write has no slice")?;
        ensure!(given.omitted_count as usize == omitted.len(), "the write loses omitted endpoints");
        if write.operation() == SliceOperation::Create {
            ensure!(!self.slices.contains_key(&given.name), "the name is taken");
            ensure!(given.uid.is_empty() && given.resource_version.is_empty(), "a create has preconditions");
            self.put(given);
            return Ok(());
        }
        let mut slice = self.slices.get(&given.name).context("there is no such slice")?.clone();
        ensure!(given.namespace == slice.namespace, "the namespace is wrong");
        ensure!(
            given.uid == slice.uid && given.resource_version == slice.resource_version,
            "a precondition fails"
        );
        match write.operation() {
            SliceOperation::Delete => self.remove(&given.name),
            SliceOperation::Update => {
                ensure!(given.address_type == slice.address_type, "the address type cannot change");
                slice.labels.retain(|key, _| !write.remove_labels.contains(key));
                slice.labels.extend(given.labels);
                slice.annotations.retain(|key, _| !write.remove_annotations.contains(key));
                slice.annotations.extend(given.annotations);
                (slice.owners, slice.ports) = (given.owners, given.ports);
                slice.endpoints = [omitted, &given.endpoints].concat();
                // As on the API server, a write that changes nothing makes no new version.
                if self.get(&slice.name) != Some(&slice) {
                    self.put(slice);
                }
            }
            other => bail!("{other:?} is no operation"),
        }
        Ok(())
    }
}
