//! Lists the objects that `check` judges.

use kube::api::ListParams;
use sluice_files::{Kind, Manifests};
use sluice_objects::{
    Namespace, PersistentVolumeClaim, Service, ValidatingWebhookConfiguration,
    declared::{DaemonSet, Deployment, Pod, PodDisruptionBudget, StatefulSet},
};

use super::Cluster;
use crate::{Error, output};

impl Cluster {
    /// An empty `namespace` reads them all.
    pub(crate) async fn manifests(&self, namespace: &str) -> Result<Manifests, Error> {
        let mut all = Manifests::default();
        match namespace {
            "" => self.gather::<Namespace>(&mut all, "").await?,
            name => match self.get::<Namespace>("", name).await {
                // A tenant may have rights only inside the namespace.
                Err(Error::Api { code: Some(403), .. }) => {}
                found => all
                    .insert(found?.ok_or_else(|| Error::NotFound(format!("namespace {name:?} not found")))?),
            },
        }
        self.gather::<Service>(&mut all, namespace).await?;
        self.gather::<Deployment>(&mut all, namespace).await?;
        self.gather::<StatefulSet>(&mut all, namespace).await?;
        self.gather::<DaemonSet>(&mut all, namespace).await?;
        self.gather::<Pod>(&mut all, namespace).await?;
        self.gather::<PodDisruptionBudget>(&mut all, namespace).await?;
        self.gather::<PersistentVolumeClaim>(&mut all, namespace).await?;
        let sources = self.route_sources(namespace).await?;
        sources.found.into_iter().for_each(|source| all.insert_route_source(source));
        if !sources.unread.is_empty() {
            let kinds = Vec::from_iter(sources.unread).join(", ");
            output::complain(
                "warning",
                &format!("cannot list {kinds}, so a cloud's load balancer may go unrecognised"),
            );
        }
        Ok(all)
    }

    pub(crate) async fn admission_configuration(
        &self,
    ) -> Result<Option<ValidatingWebhookConfiguration>, Error> {
        self.get("", sluice_names::WEBHOOKS).await
    }

    async fn gather<T: Kind<Manifests>>(&self, all: &mut Manifests, namespace: &str) -> Result<(), Error> {
        self.list::<T>(namespace, ListParams::default())
            .await?
            .into_iter()
            .for_each(|object| all.insert(object));
        Ok(())
    }
}
