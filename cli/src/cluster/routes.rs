//! Lists the objects that say how traffic reaches Services. Their kinds may be absent, or forbidden to the user.

use std::collections::BTreeSet;

use futures::{StreamExt, TryStreamExt, stream};
use kube::{
    api::{ApiResource, DynamicObject, ListParams},
    core::{Request, Resource},
    discovery::Discovery,
};
use serde_json::Value;
use sluice_objects::RouteKind;
use sluice_proto::planner::v1;

use super::Cluster;
use crate::Error;

const CONCURRENCY: usize = 8;

#[derive(Default)]
pub(crate) struct RouteSources {
    pub(crate) found: Vec<v1::RouteSource>,
    /// The resources that could not be listed.
    pub(crate) unread: BTreeSet<String>,
}

impl Cluster {
    /// An empty `namespace` reads them all.
    pub(crate) async fn route_sources(&self, namespace: &str) -> Result<RouteSources, Error> {
        let list = async |(kind, resource): (RouteKind, ApiResource)| {
            // A route may be in another namespace than its Service or its Gateway, if the user may look there.
            let is_local = matches!(kind.kind, "Ingress" | "TargetGroupBinding");
            let mut items = self.list_dynamic(&resource, if is_local { namespace } else { "" }).await?;
            if items.is_none() && !is_local && !kind.is_class() && !namespace.is_empty() {
                items = self.list_dynamic(&resource, namespace).await?;
            }
            Ok::<_, Error>((kind, resource.plural, items))
        };
        let mut sources = RouteSources::default();
        let Some(kinds) = self.route_kinds().await else {
            sources.unread.insert("the API groups".into());
            return Ok(sources);
        };
        let lists = stream::iter(kinds).map(list).buffered(CONCURRENCY);
        for (kind, plural, items) in lists.try_collect::<Vec<_>>().await? {
            match items {
                Some(items) => sources.found.extend(items.iter().map(|item| kind.read(item))),
                None => drop(sources.unread.insert(plural)),
            }
        }
        Ok(sources)
    }

    /// Those that the API server has, each in its most stable version. `None` if it does not say.
    async fn route_kinds(&self) -> Option<Vec<(RouteKind, ApiResource)>> {
        let discovery = Discovery::new(self.client.clone()).filter(&RouteKind::ALL.map(|it| it.group));
        let discovery = tokio::time::timeout(self.request_timeout, discovery.run()).await.ok()?.ok()?;
        let served = discovery.groups_alphabetical().into_iter().flat_map(|it| it.resources_by_stability());
        Some(served.filter_map(|(it, _)| Some((RouteKind::of(&it.api_version, &it.kind)?, it))).collect())
    }

    /// `None` if the API server refuses, as it also does when a kind's conversion webhook is down.
    async fn list_dynamic(
        &self,
        resource: &ApiResource,
        namespace: &str,
    ) -> Result<Option<Vec<Value>>, Error> {
        let url =
            Request::new(DynamicObject::url_path(resource, Some(namespace).filter(|it| !it.is_empty())));
        match self.list_at(&url, &resource.plural, ListParams::default()).await {
            Err(Error::Api { code: Some(_), .. }) => Ok(None),
            items => items.map(Some),
        }
    }
}
