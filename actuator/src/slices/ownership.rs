//! Which Services are ours, and which of their slices.

use std::{collections::BTreeSet, sync::Arc};

use sluice_names::{self as names, MANAGED_BY_SLUICE, MANAGED_BY_UPSTREAM};
use sluice_proto::planner::v1;

use super::{Mode, Settings};
use crate::index::Slice;

/// Our stake in one Service.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Claim {
    /// False when all that is left to do is to delete our slices.
    pub(super) publish: bool,
    pub(super) managed_by: String,
    /// A value that its slices had while it was ours in another way.
    pub(super) superseded: Option<String>,
}

impl Claim {
    pub(super) fn covers(&self, slice: &Slice) -> bool {
        slice.managed_by() == self.managed_by || Some(slice.managed_by()) == self.superseded.as_deref()
    }
}

enum Source {
    Selector,
    Annotation,
}

fn source(service: &v1::Service) -> Option<Source> {
    match service {
        _ if service.r#type == "ExternalName" => None,
        _ if !service.selector.is_empty() => Some(Source::Selector),
        _ => service.annotations.contains_key(names::SELECTOR).then_some(Source::Annotation),
    }
}

impl Settings {
    /// Whether this mode plans slices for the Service.
    pub fn publishes(&self, service: &v1::Service) -> bool {
        matches!(
            (self.mode, source(service)),
            (Mode::All | Mode::Shadow, Some(_)) | (Mode::Annotated, Some(Source::Annotation))
        )
    }

    /// `None` when there is nothing of ours to publish or to delete.
    pub(super) fn claim<'a>(
        &self,
        service: Option<&v1::Service>,
        slices: impl Iterator<Item = &'a Arc<Slice>> + Clone,
    ) -> Option<Claim> {
        // A deleted slice that a finalizer holds gets traffic until it is emptied.
        let in_use = slices.filter(|slice| !slice.header.deleting || slice.endpoint_count() > 0);
        let annotated_by = if self.mode == Mode::Annotated { &self.managed_by } else { MANAGED_BY_SLUICE };
        let was_annotated =
            in_use.clone().any(|slice| slice.managed_by() == annotated_by && slice.is_annotated);
        // Another Sluice may be running beside us under the default value. Its slices are not ours to take.
        let inherited = (was_annotated || self.managed_by == MANAGED_BY_UPSTREAM).then_some(annotated_by);

        let (publish, managed_by, superseded) = match (self.mode, service.and_then(source)) {
            (Mode::None, _) => return None,
            // Left by an earlier run in `all` mode, and perhaps the only slices that the Service has.
            (Mode::Annotated, Some(Source::Selector)) if !was_annotated => return None,
            // It is being handed back, and has only our slices until upstream has made its own.
            (Mode::Annotated, Some(Source::Selector)) => {
                (!upstream_serves(in_use.clone(), annotated_by), &*self.managed_by, inherited)
            }
            (_, None) => (false, &*self.managed_by, inherited),
            (_, Some(Source::Selector)) => (true, &*self.managed_by, inherited),
            (_, Some(Source::Annotation)) => (true, annotated_by, Some(&*self.managed_by)),
        };
        let superseded = superseded.filter(|value| *value != managed_by).map(String::from);
        let claim = Claim { publish, managed_by: managed_by.into(), superseded };
        (publish || in_use.clone().any(|slice| claim.covers(slice))).then_some(claim)
    }
}

/// Whether upstream's slices have every pod ready that ours have. That they exist is not enough: they may be left
/// over from before the Service was annotated.
fn upstream_serves<'a>(slices: impl Iterator<Item = &'a Arc<Slice>> + Clone, managed_by: &str) -> bool {
    let ready = |slice: &'a Arc<Slice>| {
        let ready = slice.endpoints().map(|it| it.message()).filter(|it| it.ready != Some(false));
        ready.filter_map(|it| Some((slice.header.address_type, it.target_ref?.uid)))
    };
    let mut theirs = slices.clone().filter(|it| it.managed_by() == MANAGED_BY_UPSTREAM && !it.is_annotated);
    let served: BTreeSet<_> = theirs.clone().flat_map(ready).collect();
    let ours = slices.filter(|it| it.managed_by() == managed_by);
    theirs.next().is_some() && ours.flat_map(ready).all(|pod| served.contains(&pod))
}

/// Moves `spec.selector` into the annotation. The planner then keeps the annotation on the slices, which is how a
/// later sync knows that they are still to be handed back.
pub(super) fn as_annotated(service: &mut v1::Service) {
    let terms =
        std::mem::take(&mut service.selector).into_iter().map(|(key, value)| format!("{key}={value}"));
    service.annotations.insert(names::SELECTOR.into(), Vec::from_iter(terms).join(","));
}
