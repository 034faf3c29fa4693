//! Which route each way of declaring one is taken for.

use std::time::Duration;

use serde_json::{Value, json};
use sluice_names as names;
use sluice_proto::planner::v1;

use super::{Routes, Sources};

const GATEWAY_API: &str = "gateway.networking.k8s.io";

/// The delay of the Service `shop/web`, with these fields and among these objects.
fn seconds(fields: Value, sources: &[Value]) -> u64 {
    let service = v1::Service { namespace: "shop".into(), name: "web".into(), ..decode(fields) };
    let sources: Vec<_> = sources.iter().cloned().map(decode).collect();
    Routes::of(&service, &Sources::read(&sources).unwrap(), Duration::from_secs(5), false).delay().as_secs()
}

fn decode<T: serde::de::DeserializeOwned>(value: Value) -> T {
    serde_json::from_value(value).unwrap()
}

fn front(group: &str, kind: &str, mut fields: Value) -> Value {
    let web = json!({"namespace": "shop", "name": "web"});
    let usual = json!({"group": group, "kind": kind, "namespace": "shop", "name": "web", "services": [web]});
    for (key, value) in usual.as_object().unwrap() {
        fields.as_object_mut().unwrap().entry(key).or_insert(value.clone());
    }
    fields
}

fn ingress(fields: Value) -> Value {
    front("networking.k8s.io", "Ingress", fields)
}

fn class(name: &str, controller: &str) -> Value {
    json!({"group": "networking.k8s.io", "kind": "IngressClass", "name": name, "controllers": [controller]})
}

fn binding(fields: Value) -> Value {
    front("elbv2.k8s.aws", "TargetGroupBinding", fields)
}

fn annotated(key: &str, value: &str) -> Value {
    json!({"annotations": {key: value}})
}

#[test]
fn only_an_external_local_policy_waits_for_a_health_check() {
    assert_eq!(seconds(json!({}), &[ingress(json!({"className": "nginx"}))]), 5);
    assert_eq!(seconds(json!({"internalTrafficPolicy": "Local"}), &[]), 5);
    assert_eq!(seconds(json!({"type": "NodePort", "externalTrafficPolicy": "Local"}), &[]), 30);
}

#[test]
fn a_services_own_delay_wins_over_every_route() {
    for (text, expected) in [("2s", 2), ("10m", 600), ("20", 120)] {
        assert_eq!(
            seconds(annotated(names::WITHDRAW_DELAY, text), &[binding(json!({}))]),
            expected,
            "{text}"
        );
    }
}

#[test]
fn an_alb_counts_only_where_its_targets_are_pods() {
    let (node_port, by_ip) = (json!({"type": "NodePort"}), ingress(annotated(names::ALB_TARGET_TYPE, "ip")));
    let of = |controller| [ingress(json!({"className": "public"})), class("public", controller)];
    assert_eq!(seconds(node_port.clone(), std::slice::from_ref(&by_ip)), 30);
    assert_eq!(seconds(annotated(names::ALB_TARGET_TYPE, "ip"), &[]), 30);
    assert_eq!(seconds(annotated(names::ALB_TARGET_TYPE, "instance"), &[by_ip]), 5);
    assert_eq!(seconds(node_port.clone(), &of("ingress.k8s.aws/alb")), 5);
    assert_eq!(seconds(json!({}), &of("ingress.k8s.aws/alb")), 30);
    assert_eq!(seconds(node_port, &of("eks.amazonaws.com/alb")), 30);
    assert_eq!(seconds(json!({}), &[ingress(json!({"className": "alb"}))]), 30);
    assert_eq!(
        seconds(json!({}), &[ingress(json!({"className": "alb"})), class("alb", "k8s.io/ingress-nginx")]),
        5
    );
}

#[test]
fn a_service_that_asks_for_an_nlb_with_ip_targets_has_one_and_no_health_check_of_nodes() {
    let local = |class: &str, balancer: &str, targets: &str| {
        let annotations = json!({names::AWS_BALANCER_TYPE: balancer, names::NLB_TARGET_TYPE: targets});
        let service = json!({"type": "LoadBalancer", "externalTrafficPolicy": "Local", "loadBalancerClass": class, "annotations": annotations});
        let routes = Routes::of(&decode(service), &Sources::default(), Duration::ZERO, false);
        (routes.delay().as_secs(), routes.heed(super::Withdrawal::Hold))
    };
    assert_eq!(local("", "nlb-ip", ""), (120, true));
    assert_eq!(local("", "external", "ip"), (120, true));
    assert_eq!(local("eks.amazonaws.com/nlb", "", ""), (120, true));
    assert_eq!(local("eks.amazonaws.com/nlb", "", "instance"), (30, false));
    assert_eq!(local("", "nlb", "ip"), (30, false));
}

#[test]
fn a_binding_of_either_group_gets_the_delay_of_its_kind_of_balancer() {
    for group in ["elbv2.k8s.aws", "eks.amazonaws.com"] {
        let of = |fields| seconds(json!({"type": "NodePort"}), &[front(group, "TargetGroupBinding", fields)]);
        assert_eq!(of(json!({"targetType": "ip", "targetProtocol": "HTTPS"})), 30);
        assert_eq!(of(json!({"targetType": "ip", "targetProtocol": "TCP"})), 120);
        assert_eq!(of(json!({"targetType": "ip", "labels": {"ingress.k8s.aws/stack": "shop"}})), 30);
        assert_eq!(of(json!({"targetType": "ip"})), 120);
        assert_eq!(of(json!({"targetType": "instance"})), 5);
    }
    assert_eq!(
        seconds(json!({}), &[binding(json!({})), ingress(annotated(names::ALB_TARGET_TYPE, "ip"))]),
        30
    );
}

#[test]
fn a_neg_counts_only_if_it_is_in_use_and_holds_pods() {
    let offered = annotated(names::NEG, r#"{"ingress": true}"#);
    assert_eq!(seconds(offered.clone(), &[]), 5);
    assert_eq!(seconds(offered.clone(), &[ingress(json!({"className": "nginx"}))]), 5);
    assert_eq!(seconds(offered.clone(), &[ingress(json!({}))]), 60);
    assert_eq!(seconds(offered, &[ingress(annotated(names::INGRESS_CLASS, "gce-internal"))]), 60);
    assert_eq!(seconds(json!({}), &[ingress(json!({}))]), 5);
    assert_eq!(seconds(annotated(names::NEG, r#"{"exposed_ports": {"80": {}}}"#), &[]), 60);
    assert_eq!(seconds(annotated(names::NEG, "{"), &[]), 5);
    for (port, expected) in [("80", 60), ("0", 5)] {
        let status = json!({"network_endpoint_groups": {port: "k8s1-web"}, "zones": ["a"]});
        assert_eq!(seconds(annotated(names::NEG_STATUS, &status.to_string()), &[]), expected, "port {port}");
    }
}

#[test]
fn an_application_gateway_is_known_by_its_class_however_that_is_named() {
    let controller = "azure/application-gateway";
    let mut default = class("main", controller);
    default["annotations"] = json!({names::DEFAULT_INGRESS_CLASS: "true"});
    assert_eq!(seconds(json!({}), &[ingress(annotated(names::INGRESS_CLASS, controller))]), 90);
    assert_eq!(seconds(json!({}), &[ingress(json!({"className": "azure-application-gateway"}))]), 90);
    assert_eq!(seconds(json!({}), &[ingress(json!({"className": "main"})), class("main", controller)]), 90);
    assert_eq!(seconds(json!({}), &[ingress(json!({})), default.clone()]), 90);
    assert_eq!(seconds(json!({}), &[ingress(json!({"className": "nginx"})), default]), 5);
}

#[test]
fn a_gateway_api_route_is_known_by_its_status_or_by_its_gateways_class() {
    let by_status = |controller| [front(GATEWAY_API, "GRPCRoute", json!({"controllers": [controller]}))];
    assert_eq!(seconds(json!({}), &by_status("networking.gke.io/gateway")), 60);
    assert_eq!(seconds(json!({}), &by_status("gateway.k8s.aws/alb")), 30);
    assert_eq!(seconds(json!({}), &by_status("gateway.envoyproxy.io/gatewayclass-controller")), 5);

    let route = front(GATEWAY_API, "TCPRoute", json!({"gateways": [{"namespace": "edge", "name": "main"}]}));
    let gateway = |class| json!({"group": GATEWAY_API, "kind": "Gateway", "namespace": "edge", "name": "main", "className": class});
    let nlb = json!({"group": GATEWAY_API, "kind": "GatewayClass", "name": "l4", "controllers": ["gateway.k8s.aws/nlb"]});
    assert_eq!(seconds(json!({}), &[route.clone(), gateway("l4"), nlb]), 120);
    assert_eq!(seconds(json!({}), &[route, gateway("gke-l7-rilb")]), 60);
}

#[test]
fn another_namespaces_route_counts_only_once_its_controller_has_resolved_it() {
    for (resolved, expected) in [(false, 5), (true, 60)] {
        let fields = json!({"namespace": "other", "controllers": ["networking.gke.io/gateway"], "resolvedRefs": resolved});
        assert_eq!(seconds(json!({}), &[front(GATEWAY_API, "HTTPRoute", fields)]), expected);
    }
}
