//! Finds the status that the actuator publishes.

use std::collections::BTreeMap;

use kube::api::ListParams;
use serde::Deserialize;
use sluice_objects::{
    Metadata, Object,
    status::{KEY, NAME, Status},
};

use super::Cluster;
use crate::Error;

const USUAL_NAMESPACE: &str = "sluice-system";

#[derive(Default, Deserialize)]
#[serde(default)]
struct ConfigMap {
    metadata: Metadata,
    data: BTreeMap<String, String>,
}

impl Object for ConfigMap {
    const GROUP: &'static str = "";
    const VERSION: &'static str = "v1";
    const KIND: &'static str = "ConfigMap";
    const PLURAL: &'static str = "configmaps";

    fn metadata(&self) -> &Metadata {
        &self.metadata
    }
}

impl Cluster {
    /// `None` if there is none that this user may read and this plugin understands.
    pub(crate) async fn status(&self) -> Result<Option<Status>, Error> {
        match self.find_status().await {
            Err(Error::Api { code: Some(403), .. }) => Ok(None),
            found => Ok(found?.and_then(|found| Status::parse(found.data.get(KEY)?).ok())),
        }
    }

    async fn find_status(&self) -> Result<Option<ConfigMap>, Error> {
        let found = self.get(self.sluice_namespace.as_deref().unwrap_or(USUAL_NAMESPACE), NAME).await?;
        if found.is_some() || self.sluice_namespace.is_some() {
            return Ok(found);
        }
        // Any tenant can make a ConfigMap of this name, so of several none is believed.
        let mut all = self.list("", ListParams::default().fields(&format!("metadata.name={NAME}"))).await?;
        Ok(all.pop().filter(|_| all.is_empty()))
    }
}
