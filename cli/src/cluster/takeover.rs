//! Whether Sluice has taken over kube-controller-manager's slices. Their labels do not show it, since a
//! takeover keeps them, but the API server records who wrote last.

use futures::future::try_join_all;
use jiff::Timestamp;
use kube::api::ListParams;
use serde::Deserialize;
use sluice_names::{MANAGED_BY, MANAGED_BY_UPSTREAM};
use sluice_objects::EndpointSlice;

use super::Cluster;
use crate::Error;

const ACTUATOR: &str = "sluice-actuator";
const UPSTREAM: &str = "kube-controller-manager";

#[derive(Deserialize)]
struct Slice {
    metadata: Metadata,
}

#[derive(Deserialize)]
struct Metadata {
    #[serde(default, rename = "managedFields")]
    writes: Vec<Write>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Write {
    manager: String,
    time: Option<Timestamp>,
}

impl Cluster {
    /// Judged by the newest write to any such slice in `namespaces`.
    pub(super) async fn is_taken_over(&self, namespaces: &[&str]) -> Result<bool, Error> {
        let params = ListParams::default().labels(&format!("{MANAGED_BY}={MANAGED_BY_UPSTREAM}"));
        let lists = namespaces
            .iter()
            .map(|namespace| self.list_as::<EndpointSlice, Slice>(namespace, params.clone()));
        let writes = try_join_all(lists).await?.into_iter().flatten().flat_map(|slice| slice.metadata.writes);
        let writes = writes.filter(|write| [ACTUATOR, UPSTREAM].contains(&write.manager.as_str()));
        Ok(writes.max_by_key(|write| write.time).is_some_and(|write| write.manager == ACTUATOR))
    }
}
