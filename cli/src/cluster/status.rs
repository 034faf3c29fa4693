//! Finds the status and the history that the actuator publishes.

use std::collections::BTreeMap;

use kube::api::ListParams;
use serde::Deserialize;
use sluice_objects::{
    Metadata, Object,
    history::{self, History},
    status::{self, Status},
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
        match self.find_published(status::NAME).await {
            Err(Error::Api { code: Some(403), .. }) => Ok(None),
            found => Ok(found?.and_then(|found| Status::parse(found.data.get(status::KEY)?).ok())),
        }
    }

    /// `None` if no pod has stopped yet.
    pub(crate) async fn history(&self) -> Result<Option<History>, Error> {
        let missing = "no running Sluice is found; --sluice-namespace says where it is";
        let status =
            self.find_published(status::NAME).await?.ok_or_else(|| Error::NotFound(missing.into()))?;
        let found = self.get::<ConfigMap>(&status.metadata.namespace, history::NAME).await?;
        let parsed = found.as_ref().and_then(|it| it.data.get(history::KEY)).map(|it| History::parse(it));
        parsed
            .transpose()
            .map_err(|error| Error::NotFound(format!("{} is unreadable: {error}", history::NAME)))
    }

    async fn find_published(&self, name: &str) -> Result<Option<ConfigMap>, Error> {
        let found = self.get(self.sluice_namespace.as_deref().unwrap_or(USUAL_NAMESPACE), name).await?;
        if found.is_some() || self.sluice_namespace.is_some() {
            return Ok(found);
        }
        // Any tenant can make a ConfigMap of this name, so of several none is believed.
        let mut all = self.list("", ListParams::default().fields(&format!("metadata.name={name}"))).await?;
        Ok(all.pop().filter(|_| all.is_empty()))
    }
}
