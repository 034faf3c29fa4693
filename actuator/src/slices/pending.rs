//! What waits to be published.

use std::{collections::BTreeSet, sync::Arc};

use jiff::Timestamp;
use tokio::time::Instant;

use crate::index::{Name, Service};

/// The pods that a plan unpublishes, by name and UID.
pub type Removals = BTreeSet<(String, String)>;

/// How much of a Service a snapshot holds.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Extent {
    /// The changed pods, the slices that hold them, and one with room. Its cost does not grow with the Service.
    #[default]
    Nearby,
    /// The changed pods and every slice, which a plan needs before it adds a slice or empties one.
    EverySlice,
    /// Every pod too, since something other than a pod has changed.
    Complete,
}

/// The changes to one Service that are not yet published.
#[derive(Debug, Default)]
pub(super) struct Pending {
    pub(super) pods: BTreeSet<Name>,
    /// The least that the next snapshot must hold.
    pub(super) extent: Extent,
    pub(super) audit: bool,
    /// The earliest pod change, by the pod's own clock.
    pub(super) trigger_time: Option<Timestamp>,
    /// When the earliest pod change reached us.
    pub(super) since: Option<Instant>,
    /// Removals that need not be confirmed again, so that even a throttled sync gets through them all.
    pub(super) confirmed: Removals,
    /// The Service that they were confirmed against. Under another, a pod may be a member after all.
    pub(super) confirmed_under: Option<Arc<Service>>,
}

impl Pending {
    pub(super) fn absorb(&mut self, other: Self) {
        fn earliest<T: Ord>(a: Option<T>, b: Option<T>) -> Option<T> {
            a.into_iter().chain(b).min()
        }
        self.pods.extend(other.pods);
        if !other.confirmed.is_empty() {
            (self.confirmed, self.confirmed_under) = (other.confirmed, other.confirmed_under);
        }
        self.extent = self.extent.max(other.extent);
        self.audit |= other.audit;
        self.trigger_time = earliest(self.trigger_time, other.trigger_time);
        self.since = earliest(self.since, other.since);
    }
}
