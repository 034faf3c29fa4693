//! Which Services are ours, and which of their slices.

use std::sync::Arc;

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
            (Mode::Annotated, Some(Source::Selector)) | (_, None) => (false, &*self.managed_by, inherited),
            (_, Some(Source::Selector)) => (true, &*self.managed_by, inherited),
            (_, Some(Source::Annotation)) => (true, annotated_by, Some(&*self.managed_by)),
        };
        let superseded = superseded.filter(|value| *value != managed_by).map(String::from);
        let claim = Claim { publish, managed_by: managed_by.into(), superseded };
        (publish || in_use.clone().any(|slice| claim.covers(slice))).then_some(claim)
    }
}
