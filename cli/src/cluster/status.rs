//! Finds the status, the history and the measured delays that the actuator publishes.

use std::collections::BTreeMap;

use kube::api::ListParams;
use serde::{Deserialize, de::DeserializeOwned};
use sluice_objects::{
    Metadata, Object,
    delays::{self, Delays},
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

    /// Empty if no pod has stopped yet.
    pub(crate) async fn history(&self) -> Result<History, Error> {
        self.beside_status(history::NAME, history::KEY).await
    }

    pub(crate) async fn delays(&self) -> Result<Delays, Error> {
        self.beside_status(delays::NAME, delays::KEY).await
    }

    async fn beside_status<T: DeserializeOwned>(&self, name: &str, key: &str) -> Result<T, Error> {
        let missing = "no running Sluice is found; --sluice-namespace says where it is";
        let status =
            self.find_published(status::NAME).await?.ok_or_else(|| Error::NotFound(missing.into()))?;
        let found = self.get::<ConfigMap>(&status.metadata.namespace, name).await?;
        let parsed =
            serde_json::from_str(found.as_ref().and_then(|it| it.data.get(key)).map_or("{}", String::as_str));
        parsed.map_err(|error| Error::NotFound(format!("{name} is unreadable: {error}")))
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
