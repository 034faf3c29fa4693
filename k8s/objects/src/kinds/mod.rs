//! Slim forms of Kubernetes objects. Each decodes only the fields that its message has, and converts to
//! that message with `From`.
//!
//! One undecodable object would fail a whole list, so these accept anything that the API server can
//! store. They drop most of an object: never write one back.

mod autoscaler;
mod budget;
pub mod declared;
mod meta;
mod namespace;
mod network_policy;
mod node;
mod node_claim;
mod pod;
mod quantity;
mod quota;
mod rollout;
mod route_source;
mod service;
mod slice;
mod volume;
mod webhooks;
pub(crate) mod wire;
mod workload;

pub use autoscaler::{HorizontalPodAutoscaler, Minimum, ScaledObject};
pub use budget::PodDisruptionBudget;
pub use meta::{Annotations, Metadata, Time};
pub use namespace::Namespace;
pub use network_policy::NetworkPolicy;
pub use node::Node;
pub use node_claim::NodeClaim;
pub use pod::{Hooks, Pod, stop_delay_seconds};
pub use quantity::Quantity;
pub use quota::ResourceQuota;
pub use rollout::Rollout;
pub use route_source::RouteKind;
pub use service::Service;
pub use slice::EndpointSlice;
pub use volume::{PersistentVolumeClaim, VolumeAttachment};
pub use webhooks::ValidatingWebhookConfiguration;
pub use workload::{DaemonSet, Deployment, ReplicaSet, StatefulSet};

/// A kind of Kubernetes object that Sluice reads.
pub trait Object: serde::de::DeserializeOwned {
    /// The API group: empty for the core group.
    const GROUP: &'static str;
    /// The version within the group.
    const VERSION: &'static str;
    /// Older versions in which the fields that Sluice reads are the same.
    const OLDER_VERSIONS: &'static [&'static str] = &[];
    /// The kind.
    const KIND: &'static str;
    /// The resource's name in URLs.
    const PLURAL: &'static str;

    /// The object's metadata.
    fn metadata(&self) -> &Metadata;
}

/// Implements [`Object`] for a type that is named after its kind.
macro_rules! object {
    ($kind:ident, $group:literal, $version:literal, $plural:literal $(, older: $older:expr)?) => {
        impl $crate::kinds::Object for $kind {
            const GROUP: &'static str = $group;
            const VERSION: &'static str = $version;
            $(const OLDER_VERSIONS: &'static [&'static str] = &$older;)?
            const KIND: &'static str = stringify!($kind);
            const PLURAL: &'static str = $plural;

            fn metadata(&self) -> &$crate::kinds::Metadata {
                &self.metadata
            }
        }
    };
}
pub(crate) use object;
