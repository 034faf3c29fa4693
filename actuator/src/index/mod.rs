//! What the watches have shown, in compact records. It does no I/O.
//!
//! Each store takes [`Change`]s and returns what differed, so that an event which changes nothing
//! ends here.

mod change;
mod gauged;
mod key;
mod labels;
mod nodes;
mod pod;
mod pods;
mod policies;
mod related;
mod relist;
mod routes;
mod service_slices;
mod services;
mod slice;
mod slices;
mod store;
mod unconfirmed;

pub use change::{Change, Diff};
pub use gauged::{Gauged, Gauges};
pub use key::{Key, Name};
pub use labels::Labels;
pub use nodes::Nodes;
pub(crate) use nodes::is_spot_notice;
pub use pod::Pod;
pub use pods::Pods;
pub use related::{Reach, Related, RelatedEvent};
pub use relist::Relist;
pub use services::{Service, Services};
pub use slice::Slice;
pub use slices::Slices;
use sluice_proto::planner::v1;

/// One step of one watch.
#[derive(Debug)]
pub enum Event {
    Pod(Change<Pod>),
    Service(Change<v1::Service>),
    Node(Change<v1::Node>),
    Slice(Change<Slice>),
    Related(RelatedEvent),
}

/// Where a watch sends its events.
pub type Sink<'a> = &'a (dyn Fn(Event) + Sync);

/// Everything that is watched.
#[derive(Debug, Default)]
pub struct Index {
    pub pods: Pods,
    pub services: Services,
    pub nodes: Nodes,
    pub slices: Slices,
    pub related: Related,
    pub gauged: Gauged,
}

impl Index {
    /// Whether each watch that always runs has delivered a whole list. Until then, absence means nothing.
    pub fn is_synced(&self) -> bool {
        self.pods.is_synced()
            && self.services.is_synced()
            && self.nodes.is_synced()
            && self.slices.is_synced()
    }

    /// Whether the write's target is still at the version that the write was planned against.
    pub fn still_shows_target(&self, write: &v1::TerminationWrite) -> bool {
        let Some(v1::ObjectRef { kind, namespace, name, .. }) = &write.target else { return false };
        let is_old = |version: &String| *version == write.resource_version;
        match kind.as_str() {
            "Pod" => {
                self.pods.get(namespace, name).is_some_and(|it| is_old(&it.lifecycle().resource_version))
            }
            "Node" => self
                .nodes
                .get(name)
                .and_then(|it| it.lifecycle.as_ref())
                .is_some_and(|it| is_old(&it.resource_version)),
            "NodeClaim" => {
                self.related.node_claims.get("", name).is_some_and(|it| is_old(&it.resource_version))
            }
            _ => self.related.budgets.get(namespace, name).is_some_and(|it| is_old(&it.resource_version)),
        }
    }
}
