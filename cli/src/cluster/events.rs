//! The actuator's Events on a Node. They carry what only it knows, such as a webhook's answer.

use jiff::Timestamp;
use kube::api::ListParams;
use serde::{Deserialize, Serialize};
use sluice_objects::{Metadata, Node, Object};

use super::Cluster;
use crate::Error;

#[derive(Debug, Clone, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Event {
    #[serde(skip_serializing)]
    pub(crate) metadata: Metadata,
    pub(crate) r#type: EventType,
    pub(crate) reason: String,
    pub(crate) message: String,
    pub(crate) last_timestamp: Option<Timestamp>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize, Serialize)]
pub(crate) enum EventType {
    Warning,
    #[default]
    #[serde(other)]
    Normal,
}

impl Object for Event {
    const GROUP: &'static str = "";
    const VERSION: &'static str = "v1";
    const KIND: &'static str = "Event";
    const PLURAL: &'static str = "events";

    fn metadata(&self) -> &Metadata {
        &self.metadata
    }
}

impl Cluster {
    /// Oldest first. A user who may not read Events gets none.
    pub(crate) async fn events(&self, node: &Node) -> Result<Vec<Event>, Error> {
        let fields = format!("source=sluice,involvedObject.uid={}", node.metadata.uid);
        // A cluster-scoped object's Events live in `default`.
        let mut events = match self.list::<Event>("default", ListParams::default().fields(&fields)).await {
            Err(Error::Api { code: Some(403), .. }) => Vec::new(),
            events => events?,
        };
        events.sort_by_key(|event| event.last_timestamp);
        Ok(events)
    }
}
