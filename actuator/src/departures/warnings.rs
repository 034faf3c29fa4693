//! Tells a Service's owner of a setting that is ignored, without waiting for one of its pods to leave.

use std::{collections::BTreeMap, sync::Arc};

use sluice_plan::shared::ignored_annotations;
use sluice_proto::planner::v1;
use tokio::sync::Notify;

use crate::index::{Diff, Key, Service};

/// The Services that have such a setting.
#[derive(Debug, Default)]
pub struct Warnings {
    notes: BTreeMap<Key, Vec<v1::Note>>,
    /// Notified when one is added or changed.
    pub added: Arc<Notify>,
}

impl Warnings {
    pub fn service_changed(&mut self, diff: &Diff<Service>) {
        diff.old.iter().for_each(|old| drop(self.notes.remove(&old.key)));
        let Some(new) = &diff.new else { return };
        let notes = ignored_annotations(&new.message);
        if !notes.is_empty() {
            self.notes.insert(new.key.clone(), notes);
            self.added.notify_one();
        }
    }

    pub fn all(&self) -> Vec<v1::Note> {
        self.notes.values().flatten().cloned().collect()
    }
}
