//! One slice, as it will be.

use sluice_proto::planner::v1::AddressType;

use super::borrowed::{Shown, Slice};

/// The slice that a plan leaves behind, and what its write has to wait for.
#[derive(Default)]
pub(super) struct Draft<'a> {
    /// Unset for a slice that is to be created.
    pub existing: Option<&'a Slice<'a>>,
    pub address_type: AddressType,
    /// Unset for a slice without endpoints.
    pub group: Option<usize>,
    /// Indexes of wanted endpoints.
    pub members: Vec<usize>,
    pub placeholder: bool,
    pub changed: bool,
    /// It gets an endpoint that it did not have.
    pub gains: bool,
    /// It loses an endpoint to another slice, which must be written first. A giver never gains, and waits
    /// only for the renewal of older slices, so no two slices can wait for each other.
    pub gives: bool,
    /// It keeps an endpoint that a newer slice drops, so it needs a new version first.
    pub renewed: bool,
    /// It takes an endpoint out of service.
    pub urgent: bool,
    /// It must go, whatever it holds.
    pub retired: bool,
    /// The endpoints that it shows and will not hold.
    pub dropped: Vec<&'a Shown<'a>>,
}

impl Draft<'_> {
    pub(super) fn len(&self) -> usize {
        self.members.len() + self.omitted()
    }

    /// Kubernetes orders the resourceVersions of one resource as numbers.
    pub(super) fn version(&self) -> u128 {
        self.existing.and_then(|slice| slice.resource_version.parse().ok()).unwrap_or_default()
    }

    pub(super) fn omitted(&self) -> usize {
        self.existing.map_or(0, |slice| slice.omitted_count as usize)
    }

    pub(super) fn is_spare(&self) -> bool {
        !self.retired && !self.gives && self.len() == 0
    }
}
