//! The API server, as the user's kubeconfig names it.

mod events;
mod evictions;
mod inputs;
mod manifests;
mod nodes;
mod pods;
mod routes;
mod status;
mod takeover;

use std::time::Duration;

pub(crate) use events::{Event, EventType};
pub(crate) use inputs::DrainInputs;
use kube::{
    Client, Config,
    api::{ListParams, Patch, PatchParams},
    core::Request,
};
pub(crate) use nodes::{DrainRequest, Standing, is_terminating};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;
use sluice_names::syntax::is_subdomain;
use sluice_objects::Object;

use crate::{Error, error::with_causes, kubectl::Common};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

pub(crate) struct Cluster {
    client: Client,
    request_timeout: Duration,
    /// Zero means no limit.
    page: u32,
    sluice_namespace: Option<String>,
}

impl Cluster {
    pub(crate) async fn connect(common: &Common) -> Result<Self, Error> {
        let failed = |error: &(dyn std::error::Error + 'static)| Error::Kubeconfig(with_causes(error));
        // The pod's service account is used only where there is no kubeconfig at all. Falling back from a
        // broken one could send a drain to another cluster.
        let in_cluster = || {
            let mut config = Config::incluster().map_err(|_| failed(&sluice_client::Error::NoCluster))?;
            config.auth_info = common.cluster.applied_to(config.auth_info);
            Ok(config)
        };
        let config = sluice_client::load(&common.cluster).map_err(|error| failed(&error))?;
        let mut config = config.map_or_else(in_cluster, Ok::<_, Error>)?;
        sluice_client::check_plugin(&common.cluster, &config).map_err(|error| failed(&error))?;
        config.connect_timeout = Some(CONNECT_TIMEOUT);
        Ok(Self {
            client: sluice_client::connect(config, Client::try_from).await.map_err(|error| failed(&error))?,
            request_timeout: Some(common.request_timeout).filter(|it| !it.is_zero()).unwrap_or(Duration::MAX),
            page: common.chunk_size,
            sluice_namespace: common.sluice_namespace.clone(),
        })
    }

    /// `-n`, or else the context's namespace.
    pub(crate) fn namespace<'a>(&'a self, common: &'a Common) -> &'a str {
        common.namespace.as_deref().unwrap_or(self.client.default_namespace())
    }

    async fn get<T: Object>(&self, namespace: &str, name: &str) -> Result<Option<T>, Error> {
        // No object can have an invalid name, and one such as `../pods` would change what the URL refers to.
        if !is_subdomain(name) || !(namespace.is_empty() || is_subdomain(namespace)) {
            return Ok(None);
        }
        let request = url::<T>(namespace).get(name, &Default::default());
        match self.send(format!("reading {} {name}", T::KIND), request).await {
            Err(Error::Api { code: Some(404), .. }) => Ok(None),
            answer => answer.map(Some),
        }
    }

    /// An empty `namespace` lists them all.
    async fn list<T: Object>(&self, namespace: &str, params: ListParams) -> Result<Vec<T>, Error> {
        self.list_as::<T, T>(namespace, params).await
    }

    /// Lists the kind `T`, and decodes each item as an `Item`.
    pub(crate) async fn list_as<T: Object, Item: DeserializeOwned>(
        &self,
        namespace: &str,
        params: ListParams,
    ) -> Result<Vec<Item>, Error> {
        self.list_at(&url::<T>(namespace), T::PLURAL, params).await
    }

    async fn list_at<Item: DeserializeOwned>(
        &self,
        url: &Request,
        plural: &str,
        params: ListParams,
    ) -> Result<Vec<Item>, Error> {
        #[derive(Deserialize)]
        struct Page<T> {
            metadata: kube::core::ListMeta,
            items: Option<Vec<T>>,
        }
        let (mut items, mut params) =
            (Vec::new(), ListParams { limit: Some(self.page).filter(|it| *it > 0), ..params });
        loop {
            let page: Page<Item> = self.send(format!("listing {plural}"), url.list(&params)).await?;
            items.extend(page.items.into_iter().flatten());
            params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
            if params.continue_token.is_none() {
                return Ok(items);
            }
        }
    }

    async fn patch<T: Object>(
        &self,
        namespace: &str,
        name: &str,
        patch: Value,
        dry_run: bool,
    ) -> Result<T, Error> {
        let params =
            PatchParams { field_manager: Some("kubectl-sluice".into()), dry_run, ..Default::default() };
        let request = url::<T>(namespace).patch(name, &params, &Patch::Merge(patch));
        self.send(format!("patching {} {name}", T::KIND), request).await
    }

    async fn send<T: DeserializeOwned>(
        &self,
        action: String,
        request: Result<http::Request<Vec<u8>>, kube::core::request::Error>,
    ) -> Result<T, Error> {
        let failed = |code, cause| Error::Api { action: action.clone(), code, cause };
        let request = request.map_err(|error| failed(None, error.to_string()))?;
        match tokio::time::timeout(self.request_timeout, self.client.request(request)).await {
            Ok(Ok(answer)) => Ok(answer),
            Ok(Err(kube::Error::Api(status))) => Err(failed(Some(status.code), status.message)),
            Ok(Err(error)) => {
                Err(failed(None, format!("no answer from the API server: {}", with_causes(&error))))
            }
            Err(_) => Err(failed(None, "the API server did not answer in time".into())),
        }
    }
}

fn url<T: Object>(namespace: &str) -> Request {
    let root = if T::GROUP.is_empty() { "/api".into() } else { format!("/apis/{}", T::GROUP) };
    let scope = if namespace.is_empty() { String::new() } else { format!("/namespaces/{namespace}") };
    Request::new(format!("{root}/{}{scope}/{}", T::VERSION, T::PLURAL))
}
