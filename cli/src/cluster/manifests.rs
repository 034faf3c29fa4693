//! Lists the objects that `check` judges.

use kube::api::ListParams;
use serde::de::IgnoredAny;
use sluice_files::{Kind, Manifests};
use sluice_objects::{
    HorizontalPodAutoscaler, Namespace, PersistentVolumeClaim, ResourceQuota, Rollout, ScaledObject, Service,
    ValidatingWebhookConfiguration,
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
        self.gather_if_possible::<Rollout>(&mut all, namespace).await?;
        self.gather_if_possible::<HorizontalPodAutoscaler>(&mut all, namespace).await?;
        self.gather_if_possible::<ScaledObject>(&mut all, namespace).await?;
        self.gather_if_possible::<ResourceQuota>(&mut all, namespace).await?;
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

    pub(super) async fn admission_configuration(
        &self,
    ) -> Result<Option<ValidatingWebhookConfiguration>, Error> {
        self.get("", sluice_names::WEBHOOKS).await
    }

    /// Adds the validating webhooks: Sluice's own, and the others too if the user may list them.
    pub(crate) async fn add_webhooks(&self, all: &mut Manifests) -> Result<(), Error> {
        match self.gather::<ValidatingWebhookConfiguration>(all, "").await {
            Err(Error::Api { code: Some(403), .. }) => {
                self.admission_configuration().await?.into_iter().for_each(|it| all.insert(it));
                Ok(())
            }
            other => other,
        }
    }

    /// The kind may not be installed, or the user may have only the rights that every check needs.
    async fn gather_if_possible<T: Kind<Manifests>>(
        &self,
        all: &mut Manifests,
        namespace: &str,
    ) -> Result<(), Error> {
        match self.gather::<T>(all, namespace).await {
            Err(Error::Api { code: Some(404), .. }) => {}
            Err(Error::Api { code: Some(_), .. }) if T::GROUP.contains('.') && !self.serves::<T>().await => {}
            Err(Error::Api { code: Some(_), .. }) => {
                output::complain("warning", &format!("cannot list {}, so they are left out", T::PLURAL))
            }
            other => other?,
        }
        Ok(())
    }

    /// A user without the right is refused whether or not a kind is installed. Anybody may ask for the API groups.
    async fn serves<T: Kind<Manifests>>(&self) -> bool {
        let request = http::Request::get(format!("/apis/{}/{}", T::GROUP, T::VERSION)).body(Vec::new());
        let request = request.map_err(kube::core::request::Error::BuildRequest);
        self.send::<IgnoredAny>(String::new(), request).await.is_ok()
    }

    async fn gather<T: Kind<Manifests>>(&self, all: &mut Manifests, namespace: &str) -> Result<(), Error> {
        self.list::<T>(namespace, ListParams::default())
            .await?
            .into_iter()
            .for_each(|object| all.insert(object));
        Ok(())
    }
}
