//! An Application Load Balancer's objects, and which pods the AWS Load Balancer Controller registers with it, as
//! read in its `pkg/backend/endpoint_resolver.go`.

use k8s_openapi::api::discovery::v1::Endpoint;
use k8s_openapi::api::networking::v1::Ingress;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind};
use kube::{Api, ResourceExt};
use serde_json::json;

use super::late::{Backends, is_terminating};
use crate::{Builder, Cluster, Namespace};

const GROUP: &str = "elbv2.k8s.aws";
const VERSION: &str = "v1beta1";
const KIND: &str = "TargetGroupBinding";

/// Defines the controller's kind, with no schema.
pub(super) async fn install(cluster: &Cluster) {
    let name = format!("targetgroupbindings.{GROUP}");
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let definition = json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": name},
        "spec": {
            "group": GROUP,
            "scope": "Namespaced",
            "names": {"kind": KIND, "plural": "targetgroupbindings"},
            "versions": [{"name": VERSION, "served": true, "storage": true, "schema": schema}],
        },
    });
    cluster.kubectl(&["apply", "--filename=-"]).stdin(definition.to_string()).stdout().await;
    cluster.kubectl(&["wait", "--for=condition=established", "crd", &name]).stdout().await;
}

/// Creates the user's Ingress, and the binding that the controller makes for it.
pub(super) async fn declare(ns: &Namespace, ingress: Builder<Ingress>) {
    ns.create(ingress.annotation("alb.ingress.kubernetes.io/target-type", "ip")).await;
    let resource = ApiResource::from_gvk(&GroupVersionKind::gvk(GROUP, VERSION, KIND));
    let spec =
        json!({"serviceRef": {"name": "web", "port": 80}, "targetType": "ip", "targetGroupProtocol": "HTTP"});
    let mut binding = DynamicObject::new("web", &resource).data(json!({"spec": spec}));
    let stack = [("ingress.k8s.aws/stack-namespace", ns.name()), ("ingress.k8s.aws/stack-name", "web")];
    binding.labels_mut().extend(stack.map(|(key, value)| (key.into(), value.into())));
    let bindings = Api::<DynamicObject>::namespaced_with(ns.client(), ns.name(), &resource);
    bindings.create(&Default::default(), &binding).await.expect("create the binding");
}

pub(super) fn targets(backends: &Backends) -> Vec<&Endpoint> {
    let with = |wanted| {
        Vec::from_iter(backends.endpoints.iter().filter(|it| standing(backends, it) == Some(wanted)))
    };
    let registered = with(Standing::Registered);
    if registered.is_empty() { with(Standing::LastResort) } else { registered }
}

#[derive(Clone, Copy, PartialEq)]
enum Standing {
    Registered,
    /// Its node is not heard from, so it may well serve.
    LastResort,
}

fn standing(backends: &Backends, endpoint: &Endpoint) -> Option<Standing> {
    let pod = backends.pod_of(endpoint)?;
    if endpoint.conditions.as_ref().and_then(|conditions| conditions.ready) != Some(false) {
        return Some(Standing::Registered);
    }
    // An unready pod may be waiting for the controller's own readiness gate, so its containers decide.
    let conditions = pod.status.as_ref()?.conditions.as_ref()?;
    conditions.iter().find(|it| it.type_ == "ContainersReady" && it.status == "True")?;
    let node_name = pod.spec.as_ref()?.node_name.as_ref()?;
    let node = backends.nodes.iter().find(|node| node.name_any() == *node_name)?;
    let ready = node.status.as_ref()?.conditions.as_ref()?.iter().find(|it| it.type_ == "Ready")?;
    match ready.status.as_str() {
        "True" if !is_terminating(endpoint) => Some(Standing::Registered),
        "Unknown" => Some(Standing::LastResort),
        _ => None,
    }
}
