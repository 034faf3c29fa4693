//! What the watches have shown, in compact records. It does no I/O.
//!
//! Each store takes [`Change`]s and returns what differed, so that an event which changes nothing
//! ends here.

mod change;
mod key;
mod labels;
mod nodes;
mod pods;
mod relist;
mod services;
mod slice;
mod slices;

pub use change::{Change, Diff};
pub use key::{Key, Name};
pub use labels::Labels;
pub use nodes::Nodes;
pub use pods::{Pod, Pods};
pub use relist::Relist;
pub use services::{Service, Services};
pub use slice::Slice;
pub use slices::Slices;

/// Everything that is watched all the time.
#[derive(Debug, Default)]
pub struct Index {
    pub pods: Pods,
    pub services: Services,
    pub nodes: Nodes,
    pub slices: Slices,
}

impl Index {
    /// Whether every watch has delivered a whole list. Until then, absence means nothing.
    pub fn is_synced(&self) -> bool {
        self.pods.is_synced()
            && self.services.is_synced()
            && self.nodes.is_synced()
            && self.slices.is_synced()
    }
}
