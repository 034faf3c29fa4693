//! One test's node and namespace, on a cluster that it may share.

use std::ops::Deref;

use k8s_openapi::api::core::v1::{Event, Node, Pod};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::api::{Api, ApiResource, DynamicObject, GroupVersionKind};
use serde_json::{Value, json};
use sluice_tests::{Builder, Call, Cluster, Namespace, Shared, Sluice, check, eventually, node, object, pod};

pub(crate) const FINALIZER: &str = "sluice.dev/termination";

/// A cluster with no controllers, so that tests decide what budgets say and when pods go.
pub(crate) async fn shared() -> &'static (Cluster, Sluice) {
    static SHARED: Shared<(Cluster, Sluice)> = Shared::const_new();
    let start = || async {
        let cluster = Cluster::start().await;
        define_node_claims(&cluster).await;
        let sluice =
            cluster.sluice(&["--manage-nodes=managed", "--stuck-pod-margin=1s", "--node-claims"]).await;
        (cluster, sluice)
    };
    SHARED.get_or_init(start).await
}

pub(crate) fn node_claims(cluster: &Cluster) -> Api<DynamicObject> {
    let kind = GroupVersionKind::gvk("karpenter.sh", "v1", "NodeClaim");
    Api::all_with(cluster.client(), &ApiResource::from_gvk(&kind))
}

/// The least of Karpenter's CRD that Sluice depends on.
pub(crate) async fn define_node_claims(cluster: &Cluster) {
    let text = json!({"type": "string", "minLength": 1});
    let condition = json!({
        "type": "object",
        "required": ["type", "status", "reason", "message", "lastTransitionTime"],
        "properties": {
            "type": text, "status": text, "reason": text, "message": {"type": "string"},
            "lastTransitionTime": {"type": "string", "format": "date-time"},
            "observedGeneration": {"type": "integer"},
        },
    });
    let schema = json!({"type": "object", "properties": {
        "spec": {"type": "object", "properties": {"terminationGracePeriod": text}},
        "status": {"type": "object", "properties": {"providerID": text, "conditions": {"type": "array", "items": condition}}},
    }});
    let version = json!({"name": "v1", "served": true, "storage": true, "subresources": {"status": {}}, "schema": {"openAPIV3Schema": schema}});
    let names = json!({"kind": "NodeClaim", "plural": "nodeclaims"});
    let spec = json!({"group": "karpenter.sh", "scope": "Cluster", "names": names, "versions": [version]});
    cluster.create(object::<CustomResourceDefinition>("nodeclaims.karpenter.sh").spec(spec)).await;
    eventually("NodeClaims are served", async || Ok(node_claims(cluster).list(&Default::default()).await?))
        .await;
}

/// It derefs to its namespace, whose name its node shares.
pub(crate) struct Scene<'c> {
    pub cluster: &'c Cluster,
    pub node: String,
    namespace: Namespace,
}

impl<'c> Scene<'c> {
    pub(crate) async fn new(prefix: &str) -> Self {
        Self::on(&shared().await.0, prefix).await
    }

    pub(crate) async fn on(cluster: &'c Cluster, prefix: &str) -> Self {
        let namespace = cluster.namespace(prefix).await;
        let name = namespace.name().to_owned();
        cluster.create(node(&name).finalizer(FINALIZER).provider_id(&format!("file://{name}"))).await;
        Self { cluster, node: name, namespace }
    }

    /// A ready pod on the node.
    pub(crate) fn pod(&self, name: &str) -> Builder<Pod> {
        pod(name).on(&self.node).ready_at("198.18.255.1")
    }

    pub(crate) async fn drain(&self) {
        self.cluster.annotate::<Node>(&self.node, "sluice.dev/drain", "true").await;
    }

    pub(crate) async fn cancel(&self) {
        self.cluster.annotate::<Node>(&self.node, "sluice.dev/drain", None).await;
    }

    pub(crate) async fn terminate(&self) {
        self.cluster.delete::<Node>(&self.node).await;
    }

    pub(crate) async fn node(&self) -> Value {
        json!(self.cluster.get::<Node>(&self.node).await)
    }

    /// Waits for a condition such as `Drained=False/DrainingWorkloads`.
    pub(crate) async fn reaches(&self, wanted: &str) {
        eventually(wanted, async || {
            let conditions = conditions(&self.node().await);
            check!(conditions.iter().any(|condition| condition == wanted), "the Node has {conditions:?}");
            Ok(())
        })
        .await;
    }

    pub(crate) async fn node_goes(&self) {
        eventually("the Node is gone", async || {
            let node = self.cluster.find::<Node>(&self.node).await;
            check!(node.is_none(), "it has {:?}", conditions(&json!(node)));
            Ok(())
        })
        .await;
    }

    pub(crate) async fn is_terminating(&self, pod: &str) -> bool {
        self.get::<Pod>(pod).await.metadata.deletion_timestamp.is_some()
    }

    pub(crate) async fn is_told_to_stop(&self, pod: &str) {
        eventually(&format!("{pod} is terminating"), async || {
            check!(self.is_terminating(pod).await);
            Ok(())
        })
        .await;
    }

    /// Waits for an Event on the Node, and returns the messages of all with that reason.
    pub(crate) async fn events(&self, reason: &str) -> Vec<String> {
        eventually(&format!("the Node has a {reason} Event"), async || {
            let mut events = self.cluster.within("default").list::<Event>("").await;
            events.retain(|event| event.involved_object.name.as_ref() == Some(&self.node));
            let reasons: Vec<_> = events.iter().map(|event| event.reason.clone()).collect();
            events.retain(|event| event.reason.as_deref() == Some(reason));
            check!(!events.is_empty(), "it has {reasons:?}");
            Ok(events.into_iter().filter_map(|event| event.message).collect())
        })
        .await
    }

    /// Waits until a pod's eviction has had this answer so many times, and returns those calls.
    pub(crate) async fn evictions(&self, pod: &str, code: u16, count: usize) -> Vec<Call> {
        eventually(&format!("{pod}'s eviction got {code} {count} time(s)"), async || {
            let mut calls = self.writes();
            calls.retain(|call| call.resource == "pods/eviction" && call.name == pod);
            let codes: Vec<_> = calls.iter().map(|call| call.code).collect();
            calls.retain(|call| call.code == code);
            check!(calls.len() >= count, "it got {codes:?}");
            Ok(calls)
        })
        .await
    }

    /// Every condition that Sluice has stored on the Node, in order, once its finalizer has gone.
    pub(crate) async fn conditions_written(&self) -> Vec<String> {
        eventually("the finalizer's removal is on record", async || {
            let mut calls = self.cluster.writes();
            calls.retain(|call| {
                call.name == self.node && call.resource.starts_with("nodes") && call.succeeded()
            });
            check!(calls.iter().any(|call| call.body["metadata"]["finalizers"] == json!([])));
            Ok(calls.iter().flat_map(|call| conditions(&call.body)).collect())
        })
        .await
    }
}

impl Deref for Scene<'_> {
    type Target = Namespace;

    fn deref(&self) -> &Namespace {
        &self.namespace
    }
}

/// An object's conditions but Ready, each as `TYPE=STATUS/REASON`.
pub(crate) fn conditions(object: &Value) -> Vec<String> {
    let all = object["status"]["conditions"].as_array().into_iter().flatten();
    (all.filter(|it| it["type"] != "Ready"))
        .map(|it| format!("{}={}/{}", it["type"], it["status"], it["reason"]).replace('"', ""))
        .collect()
}
