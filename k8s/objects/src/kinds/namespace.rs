use serde::Deserialize;
use sluice_proto::planner::v1;

use super::{Metadata, object};

/// A Namespace.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub struct Namespace {
    pub metadata: Metadata,
}
object!(Namespace, "", "v1", "namespaces");

impl From<Namespace> for v1::Namespace {
    fn from(Namespace { metadata }: Namespace) -> Self {
        Self { name: metadata.name, labels: metadata.labels }
    }
}
