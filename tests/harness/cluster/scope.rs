//! Reads and writes objects as the administrator.

use std::fmt::Debug;
use std::sync::Arc;

use k8s_openapi::NamespaceResourceScope;
use kube::api::{DeleteParams, GetParams, ListParams, ObjectList, Patch, PatchParams, PostParams};
use kube::core::Request;
use kube::{Api, Client, Resource};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::access::{Access, SLUICE};
use super::audit;
use crate::{Builder, Call};

/// The objects of one namespace, or those of the whole cluster.
#[derive(Clone)]
pub struct Scope {
    pub(crate) access: Arc<Access>,
    pub(crate) namespace: Option<String>,
}

/// A built-in kind.
pub trait Kind: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned {}
impl<K: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned> Kind for K {}

type Built = Result<http::Request<Vec<u8>>, kube::core::request::Error>;

impl Scope {
    /// The objects of a namespace that exists.
    pub fn within(&self, namespace: &str) -> Self {
        Self { access: self.access.clone(), namespace: Some(namespace.to_owned()) }
    }

    /// The administrator's client. It does not retry. Do not keep it in a `static`.
    pub fn client(&self) -> Client {
        self.access.client()
    }

    /// For calls whose errors a test wants to see.
    pub fn api<K: Kind + Resource<Scope = NamespaceResourceScope>>(&self) -> Api<K> {
        match &self.namespace {
            Some(namespace) => Api::namespaced(self.client(), namespace),
            None => Api::all(self.client()),
        }
    }

    /// Creates an object, then sets its status, if it has one, through the subresource.
    pub async fn create<K: Kind>(&self, object: Builder<K>) -> K {
        let mut object = object.into_json();
        object["apiVersion"] = K::api_version(&()).into();
        object["kind"] = K::kind(&()).into();
        let body = object.to_string().into_bytes();
        let created: K = self.must(self.path::<K>().create(&PostParams::default(), body)).await;
        // Only a Node is created with the status that it was given.
        match object.get("status") {
            Some(status) if object["kind"] != "Node" => {
                self.patch_status(created.meta().name.as_deref().unwrap_or_default(), status.clone()).await
            }
            _ => created,
        }
    }

    /// An object that must exist.
    pub async fn get<K: Kind>(&self, name: &str) -> K {
        self.must(self.path::<K>().get(name, &GetParams::default())).await
    }

    /// An object that may not exist.
    pub async fn find<K: Kind>(&self, name: &str) -> Option<K> {
        self.send(self.path::<K>().get(name, &GetParams::default())).await.ok()
    }

    /// An object in Kubernetes' protobuf encoding, out of its envelope.
    pub async fn protobuf<K: Kind>(&self, name: &str) -> Vec<u8> {
        #[derive(prost::Message)]
        struct Envelope {
            #[prost(bytes, tag = 2)]
            raw: Vec<u8>,
        }
        let request = self.path::<K>().get(name, &GetParams::default());
        let mut request = request.expect("build a request");
        let protobuf = http::HeaderValue::from_static("application/vnd.kubernetes.protobuf");
        request.headers_mut().insert(http::header::ACCEPT, protobuf);
        let answer = self.client().send(request.map(Into::into)).await.expect("get the object");
        let body = answer.into_body().collect_bytes().await.expect("read the object");
        <Envelope as prost::Message>::decode(&body[b"k8s\0".len()..]).expect("an envelope").raw
    }

    /// The objects that match a label selector; `""` matches all.
    pub async fn list<K: Kind>(&self, selector: &str) -> Vec<K> {
        let request = self.path::<K>().list(&ListParams::default().labels(selector));
        self.must::<ObjectList<K>>(request).await.items
    }

    /// Applies a JSON merge patch, in which `null` removes a key and a list replaces a list.
    pub async fn patch<K: Kind>(&self, name: &str, patch: Value) -> K {
        self.must(self.path::<K>().patch(name, &PatchParams::default(), &Patch::Merge(patch))).await
    }

    /// Merges `status` into the object's status.
    pub async fn patch_status<K: Kind>(&self, name: &str, status: Value) -> K {
        let patch = Patch::Merge(json!({"status": status}));
        self.must(self.path::<K>().patch_subresource("status", name, &PatchParams::default(), &patch)).await
    }

    /// Sets a label, or with `None` removes it.
    pub async fn label<K: Kind>(&self, name: &str, key: &str, value: impl Into<Option<&str>>) -> K {
        self.patch(name, json!({"metadata": {"labels": {key: value.into()}}})).await
    }

    /// Sets an annotation, or with `None` removes it.
    pub async fn annotate<K: Kind>(&self, name: &str, key: &str, value: impl Into<Option<&str>>) -> K {
        self.patch(name, json!({"metadata": {"annotations": {key: value.into()}}})).await
    }

    /// Sets a pod's Ready condition, as its kubelet would.
    pub async fn set_ready(&self, pod: &str, ready: bool) {
        let status = json!({"conditions": [crate::objects::ready_condition(ready)]});
        self.patch_status::<k8s_openapi::api::core::v1::Pod>(pod, status).await;
    }

    /// Starts a deletion. A pod on a node stays terminating until a kubelet removes it.
    pub async fn delete<K: Kind>(&self, name: &str) {
        self.must::<Value>(self.path::<K>().delete(name, &DeleteParams::default())).await;
    }

    /// Deletes with no grace, as a kubelet does once a pod has stopped.
    pub async fn delete_now<K: Kind>(&self, name: &str) {
        self.must::<Value>(self.path::<K>().delete(name, &DeleteParams::default().grace_period(0))).await;
    }

    /// What the user `sluice` has written or tried to write here, in order, Events, Leases, its status and its history apart.
    ///
    /// A call is recorded just after its effect shows, so expect one inside [`eventually`](crate::eventually).
    pub fn writes(&self) -> Vec<Call> {
        let wanted = |call: &Call| {
            call.user == SLUICE
                && call.is_write()
                && !["events", "leases"].contains(&call.resource.as_str())
                && ![
                    sluice_objects::status::NAME,
                    sluice_objects::history::NAME,
                    sluice_objects::delays::NAME,
                ]
                .contains(&call.name.as_str())
        };
        self.calls().into_iter().filter(wanted).collect()
    }

    /// Every call here by the user `sluice` or a service account, `kube-controller-manager`'s writes, and the
    /// administrator's evictions.
    pub fn calls(&self) -> Vec<Call> {
        audit::read(&self.access.file("audit.log"), self.namespace.as_deref())
    }

    fn path<K: Kind>(&self) -> Request {
        Request::new(K::url_path(&(), self.namespace.as_deref()))
    }

    async fn must<T: DeserializeOwned>(&self, request: Built) -> T {
        self.send(request).await.unwrap_or_else(|not_found| panic!("{not_found}"))
    }

    /// Fails only with "not found", and panics on any other error.
    async fn send<T: DeserializeOwned>(&self, request: Built) -> Result<T, String> {
        let request = request.expect("build a request");
        let line = format!("{} {}", request.method(), request.uri());
        match self.client().request(request).await {
            Ok(answer) => Ok(answer),
            Err(kube::Error::Api(status)) if status.code == 404 => Err(format!("{line}: {}", status.message)),
            Err(error) => panic!("{line}: {error}"),
        }
    }
}
