//! The actuator learns of routes from kinds that may be absent, be installed later, or be forbidden to it.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use serde_json::{Value, json};
use sluice_tests::{Cluster, Verdict, check, eventually, kubectl_sluice, object, planner, service};

use super::new_pods::{admitted, until_admitted_as, web};

/// A definition with no schema, so that it also stores objects that are odd.
async fn install(cluster: &Cluster, api_version: &str, kind: &str) {
    let (group, version) = api_version.split_once('/').expect("a group and a version");
    let plural = format!("{}s", kind.to_lowercase());
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let version = json!({"name": version, "served": true, "storage": true, "schema": schema});
    let spec = json!({"group": group, "scope": "Namespaced", "names": {"kind": kind, "plural": plural}, "versions": [version]});
    let definition = object::<CustomResourceDefinition>(&format!("{plural}.{group}")).spec(spec);
    cluster.create(definition.annotation("api-approved.kubernetes.io", "unapproved, for a test")).await;
}

async fn apply(cluster: &Cluster, namespace: &str, object: Value) {
    eventually("the object is stored", async || {
        let output =
            cluster.kubectl(&["apply", "-n", namespace, "-f", "-"]).stdin(object.to_string()).run().await;
        check!(output.status.success(), "{output:?}");
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn routes_are_found_once_their_kinds_are_installed_or_allowed_and_nothing_waits_for_that() {
    let cluster = Cluster::start().await;
    let (proxy, planner, ns) = (cluster.proxy(), planner().start().await, cluster.namespace("routes").await);
    proxy.intercept(|request| match request.resource == "ingresses" {
        true => Verdict::refuse(403, "ingresses are forbidden"),
        false => Verdict::Forward,
    });
    let actuator =
        cluster.actuator().kubeconfig(proxy.kubeconfig()).planner(&planner).admission().start().await;
    cluster.webhooks_answer().await;

    let grpc = json!({"rules": [{"backendRefs": [{"name": "gke"}]}]});
    let by_gke = json!({"parents": [{"controllerName": "networking.gke.io/gateway"}]});
    let azure = json!({"ingressClassName": "azure-application-gateway", "defaultBackend": {"service": {"name": "azure", "port": {"number": 80}}}});
    let binding = |name, protocol| json!({"serviceRef": {"name": name}, "targetType": "ip", "targetGroupProtocol": protocol});
    let routes = [
        ("azure", 90, "networking.k8s.io/v1", "Ingress", azure, Value::Null),
        ("alb", 30, "elbv2.k8s.aws/v1beta1", "TargetGroupBinding", binding("alb", "HTTP"), Value::Null),
        ("nlb", 120, "eks.amazonaws.com/v1", "TargetGroupBinding", binding("nlb", "TCP"), Value::Null),
        ("gke", 60, "gateway.networking.k8s.io/v1alpha2", "GRPCRoute", grpc, by_gke),
    ];
    for (name, _, api_version, kind, spec, status) in &routes {
        ns.create(service(name).selects("app", name)).await;
        until_admitted_as((vec![Some(5)], 35), &ns, web().label("app", name)).await;
        let object = |name: &str, spec: &Value| json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, "spec": spec, "status": status});
        if *kind != "Ingress" {
            install(&cluster, api_version, kind).await;
            apply(&cluster, ns.name(), object("a-odd", &json!({"serviceRef": 7, "rules": "none"}))).await;
        }
        apply(&cluster, ns.name(), object(name, spec)).await;
    }
    assert_eq!(admitted(&ns, web().label("app", "azure")).await, (vec![Some(5)], 35));
    assert!(actuator.log().contains("ingresses are forbidden"), "it says what it may not read");
    let check = kubectl_sluice(&["check", "-n", ns.name()]).env("KUBECONFIG", proxy.kubeconfig()).run().await;
    assert!(check.status.success() && check.stderr.contains("cannot list ingresses"), "{check:?}");

    proxy.intercept(|_| Verdict::Forward);
    for (name, seconds, ..) in routes {
        until_admitted_as((vec![Some(seconds)], 30 + seconds), &ns, web().label("app", name)).await;
    }
    cluster.kubectl(&["delete", "crd", "targetgroupbindings.elbv2.k8s.aws"]).stdout().await;
    until_admitted_as((vec![Some(5)], 35), &ns, web().label("app", "alb")).await;
}
