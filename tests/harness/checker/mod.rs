//! Judges slice plans. It shares no code with the planner but the selector parser, and is written for
//! plainness, not speed: what it [`expected`], a [`Store`] to apply writes to, and the rules between them.

mod expected;
mod hints;
mod store;
mod view;

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
pub use expected::{Expected, expected_of_endpoints, expected_of_service, is_auto};
pub use hints::AutoHints;
use sluice_proto::planner::v1::{EndpointSlice, SliceOperation, SlicePlan};
pub use store::Store;
pub use view::{Entry, view};

impl Expected {
    /// Applies a plan write by write, and checks the store after each.
    pub fn check_plan(&self, plan: &SlicePlan, store: &mut Store) -> Result<()> {
        let before = store.clone();
        let staying: BTreeSet<_> = self.wanted().intersection(&self.published(store)).cloned().collect();
        let operations: Vec<_> = plan.writes.iter().map(|write| write.operation()).collect();
        ensure!(operations.is_sorted(), "creates must come first and deletes last: {operations:?}");
        ensure!(
            self.may_create || !operations.contains(&SliceOperation::Create),
            "a deleted Service got a new slice"
        );

        let mut written = BTreeSet::new();
        for (step, write) in plan.writes.iter().enumerate() {
            let name = &write.slice.as_ref().context("a write has no slice")?.name;
            ensure!(written.insert(name), "{name} is written twice");
            ensure!(before.get(name).is_none_or(|slice| self.is_ours(slice)), "{name} is somebody else's");
            store.apply(write, &[]).with_context(|| format!("write {step}, to {name}"))?;
            let missing: Vec<_> = staying.difference(&self.published(store)).cloned().collect();
            ensure!(missing.is_empty(), "after write {step}, to {name}, no slice holds {missing:?}");
            if let Some(old) = before.get(name) {
                self.check_later_copies(old, &staying, store)?;
            }
        }

        let (old, new) = (self.published(&before), self.published(store));
        let removed = old.difference(&new).count();
        ensure!(
            plan.endpoints_removed as usize >= removed,
            "{removed} were removed, not {}",
            plan.endpoints_removed
        );
        let added = new.difference(&old).count();
        ensure!(plan.endpoints_added as usize >= added, "{added} were added, not {}", plan.endpoints_added);
        Ok(())
    }

    /// What a slice has lost must stand in a later version of another: an older may have a write on its way.
    fn check_later_copies(
        &self,
        old: &EndpointSlice,
        staying: &BTreeSet<(String, String)>,
        store: &Store,
    ) -> Result<()> {
        let version = |slice: &EndpointSlice| slice.resource_version.parse::<u64>().ok();
        let later = store.slices().filter(|slice| self.is_ours(slice) && version(slice) > version(old));
        let kept = later.chain(store.get(&old.name)).flat_map(|slice| &slice.endpoints);
        let kept: BTreeSet<_> = kept.map(view::identity).collect();
        for lost in old.endpoints.iter().map(view::identity).filter(|it| !kept.contains(it)) {
            ensure!(!staying.contains(&lost), "{} left {lost:?} to an older slice", old.name);
        }
        Ok(())
    }

    /// Checks that these slices are exactly right.
    pub fn check_settled<'a>(&self, slices: impl IntoIterator<Item = &'a EndpointSlice>) -> Result<()> {
        let ours: Vec<_> = slices.into_iter().filter(|slice| self.is_ours(slice)).collect();
        let mut entries = view(ours.iter().copied());
        if let Some(auto) = &self.auto_hints {
            auto.check(&entries)?;
            entries.iter_mut().for_each(|entry| entry.zone_hints.clear());
        }
        let missing: Vec<_> = self.entries.iter().filter(|entry| !entries.contains(entry)).collect();
        let extra: Vec<_> = entries.iter().filter(|entry| !self.entries.contains(entry)).collect();
        ensure!(missing.is_empty() && extra.is_empty(), "missing: {missing:#?}\nextra: {extra:#?}");
        ensure!(entries.len() == self.entries.len(), "an endpoint is published twice: {entries:#?}");

        let live: Vec<_> = ours.into_iter().filter(|slice| !slice.deleting).collect();
        for slice in &live {
            let name = &slice.name;
            ensure!(slice.endpoints.len() <= self.max_endpoints, "{name} is over the limit");
            ensure!(slice.labels == self.labels, "{name} has the labels {:?}", slice.labels);
            let owners: Vec<_> = slice.owners.iter().map(|owner| &owner.uid).collect();
            let is_owned = self.owner_uid.as_ref().map_or(owners.is_empty(), |uid| owners.contains(&uid));
            ensure!(is_owned, "{name} has the owners {owners:?}");
            let selector = slice.annotations.get("sluice.dev/selector");
            ensure!(selector == self.selector.as_ref(), "{name} has the selector {selector:?}");
            let peers = live.iter().filter(|peer| peer.address_type == slice.address_type).count();
            let is_placeholder = peers == 1 && slice.ports.is_empty();
            ensure!(!slice.endpoints.is_empty() || is_placeholder, "{name} is empty, and no placeholder");
        }
        let types: BTreeSet<_> = live.iter().map(|slice| slice.address_type()).collect();
        ensure!(types == self.address_types, "there are slices for {types:?}, not {:?}", self.address_types);
        Ok(())
    }

    fn is_ours(&self, slice: &EndpointSlice) -> bool {
        slice.namespace == self.namespace
            && slice.labels.get("kubernetes.io/service-name") == Some(&self.service_name)
            && slice.labels.get(expected::MANAGED_BY).is_some_and(|value| self.managers.contains(value))
    }

    fn wanted(&self) -> BTreeSet<(String, String)> {
        self.entries.iter().map(Entry::identity).collect()
    }

    fn published(&self, store: &Store) -> BTreeSet<(String, String)> {
        let endpoints = store.slices().filter(|slice| self.is_ours(slice)).flat_map(|slice| &slice.endpoints);
        endpoints.map(view::identity).collect()
    }
}
