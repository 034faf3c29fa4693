//! Lists the objects that a plan needs, and little else.

use std::collections::BTreeSet;

use futures::{StreamExt, TryStreamExt, stream};
use kube::api::ListParams;
use sluice_files::{Kind, Objects};
use sluice_objects::{
    DaemonSet, Deployment, EndpointSlice, Namespace, NetworkPolicy, Node, PersistentVolumeClaim, Pod,
    PodDisruptionBudget, ReplicaSet, Service, StatefulSet, VolumeAttachment, status::Settings,
};

use super::{Cluster, Standing};
use crate::Error;

/// How many lists are in flight at once.
const CONCURRENCY: usize = 8;
/// Past this many namespaces, one list of the whole cluster is cheaper than one of each.
const MOST_NAMESPACES: usize = 20;

#[derive(Default)]
pub(crate) struct DrainInputs {
    pub(crate) objects: Objects,
    /// As the actuator has published them. Without them, the two fields below are all that is known.
    pub(crate) settings: Option<Settings>,
    /// Whether the actuator seems to run with `--services=all`.
    pub(crate) taken_over: bool,
    /// Whether its webhooks are registered, as far as the user may see.
    pub(crate) admission: bool,
}

impl Cluster {
    /// What bears on the drains of `nodes`. Other draining nodes count, since floors and budgets apply
    /// across all of them.
    pub(crate) async fn drain_inputs(&self, nodes: &[Node]) -> Result<DrainInputs, Error> {
        let mut objects = Objects::default();
        self.add::<Node>(&mut objects, &[""]).await?;
        let chosen: BTreeSet<_> = nodes.iter().map(|node| &node.metadata.name).collect();
        let draining = (objects.nodes.iter())
            .filter(|((_, name), node)| chosen.contains(name) || Standing::of(node) != Standing::NotDraining);

        let pods =
            stream::iter(draining).map(|((_, name), _)| self.pods_on(name)).buffer_unordered(CONCURRENCY);
        let namespaces: BTreeSet<_> =
            pods.try_concat().await?.into_iter().map(|pod| pod.metadata.namespace).collect();
        let namespaces: Vec<_> = match namespaces.len() {
            0..=MOST_NAMESPACES => namespaces.iter().map(String::as_str).collect(),
            _ => vec![""],
        };

        self.add::<Pod>(&mut objects, &namespaces).await?;
        self.add::<Service>(&mut objects, &namespaces).await?;
        self.add::<EndpointSlice>(&mut objects, &namespaces).await?;
        self.add::<PodDisruptionBudget>(&mut objects, &namespaces).await?;
        self.add::<Deployment>(&mut objects, &namespaces).await?;
        self.add::<ReplicaSet>(&mut objects, &namespaces).await?;
        self.add::<StatefulSet>(&mut objects, &namespaces).await?;
        self.add::<PersistentVolumeClaim>(&mut objects, &namespaces).await?;
        // A policy in any namespace may select these pods.
        self.add::<NetworkPolicy>(&mut objects, &[""]).await?;
        // Their labels say which of those policies apply.
        self.add_if_allowed::<Namespace>(&mut objects).await?;
        self.add::<VolumeAttachment>(&mut objects, &[""]).await?;
        self.route_sources("").await?.found.into_iter().for_each(|it| objects.insert_route_source(it));
        if let Some(status) = self.status().await? {
            return Ok(DrainInputs { objects, settings: Some(status.settings), ..Default::default() });
        }
        let admission = match self.admission_configuration().await {
            Err(Error::Api { code: Some(403), .. }) => false,
            found => found?.is_some_and(|it| it.namespace_selectors().is_some()),
        };
        Ok(DrainInputs {
            objects,
            settings: None,
            taken_over: self.is_taken_over(&namespaces).await?,
            admission,
        })
    }

    pub(crate) async fn pods_on(&self, node: &str) -> Result<Vec<Pod>, Error> {
        self.list("", ListParams::default().fields(&format!("spec.nodeName={node}"))).await
    }

    /// Whether the DaemonSet is known to be gone. A user who may not read it does not know.
    pub(crate) async fn lacks_daemon_set(&self, namespace: &str, name: &str) -> Result<bool, Error> {
        match self.get::<DaemonSet>(namespace, name).await {
            Err(Error::Api { code: Some(403), .. }) => Ok(false),
            found => Ok(found?.is_none()),
        }
    }

    /// One Service, with its namespace's pods and slices. Nodes are left out if the user may not list them.
    pub(crate) async fn service_objects(&self, namespace: &str, name: &str) -> Result<Objects, Error> {
        let mut objects = Objects::default();
        let missing = || Error::NotFound(format!("service {name:?} not found in namespace {namespace:?}"));
        let service = if namespace.is_empty() { None } else { self.get::<Service>(namespace, name).await? };
        objects.insert(service.ok_or_else(missing)?);
        self.add::<Pod>(&mut objects, &[namespace]).await?;
        self.add::<EndpointSlice>(&mut objects, &[namespace]).await?;
        self.add_if_allowed::<Node>(&mut objects).await?;
        Ok(objects)
    }

    async fn add_if_allowed<T: Kind<Objects>>(&self, objects: &mut Objects) -> Result<(), Error> {
        match self.add::<T>(objects, &[""]).await {
            Err(Error::Api { code: Some(403), .. }) => Ok(()),
            other => other,
        }
    }

    async fn add<T: Kind<Objects>>(&self, objects: &mut Objects, namespaces: &[&str]) -> Result<(), Error> {
        let lists =
            stream::iter(namespaces).map(|namespace| self.list::<T>(namespace, ListParams::default()));
        let found = lists.buffer_unordered(CONCURRENCY).try_concat().await?;
        found.into_iter().for_each(|object| objects.insert(object));
        Ok(())
    }
}
