//! Notices that kube-controller-manager still writes the slices that we have adopted, and stands back.
//!
//! Two controllers that undo each other's writes flood every proxy in the cluster. While upstream writes,
//! it keeps the slices right by itself; once it has been silent for [`SILENCE`], we catch up.

use std::{collections::BTreeSet, time::Duration};

use jiff::Timestamp;
use tokio::time::Instant;

use crate::index::Key;

/// Also the longest that slices can be stale after upstream has stopped.
pub(crate) const SILENCE: Duration = Duration::from_secs(10);

#[derive(Debug, Default)]
pub(super) struct Rival {
    /// The latest write of upstream's that any slice has shown. An adopted slice names upstream for good,
    /// so only a later time than this says that it still runs.
    last_write: Option<Timestamp>,
    standing_back_until: Option<Instant>,
    postponed: BTreeSet<Key>,
}

impl Rival {
    /// `live` is false for the first list, which shows the past.
    pub(super) fn saw_write(&mut self, time: Timestamp, live: bool, now: Instant) {
        if Some(time) > self.last_write {
            self.last_write = Some(time);
            if live {
                self.standing_back_until = Some(now + SILENCE);
            }
        }
    }

    pub(super) fn standing_back_until(&self) -> Option<Instant> {
        self.standing_back_until
    }

    pub(super) fn postpone(&mut self, service: Key) {
        self.postponed.insert(service);
    }

    /// The Services that were postponed, once upstream has been silent for long enough.
    pub(super) fn resume(&mut self, now: Instant) -> BTreeSet<Key> {
        match self.standing_back_until.take_if(|until| *until <= now) {
            Some(_) => std::mem::take(&mut self.postponed),
            None => BTreeSet::new(),
        }
    }
}
