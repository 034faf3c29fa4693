//! The JSON service, through grpcurl. Its requests go to a real API server as they are.

use base64::{Engine, prelude::BASE64_STANDARD};
use k8s_openapi::api::{
    core::v1::{Node, Pod, Service},
    discovery::v1::EndpointSlice,
};
use serde_json::{Value, json};
use sluice_tests::{Cluster, Launch, Namespace, Server, node, pod, service, tool};

use crate::api::{cluster, planner};

fn grpcurl(planner: &Server, method: &str, request: &Value) -> Launch {
    let method = format!("sluice.planner.v1.JsonService/{method}");
    let arguments = ["-plaintext", "-d", "@", &planner.address().to_string(), &method];
    Launch::new(tool("grpcurl")).args(arguments).stdin(request.to_string())
}

async fn call(method: &str, request: Value) -> Value {
    serde_json::from_str(&grpcurl(planner().await, method, &request).stdout().await).unwrap()
}

async fn dump(ns: &Namespace, format: &str) -> String {
    let kinds = "services,pods,endpointslices,nodes";
    cluster()
        .await
        .kubectl(&["get", kinds, "-n", ns.name(), "--show-managed-fields", "-o", format])
        .stdout()
        .await
}

async fn objects(ns: &Namespace) -> Value {
    serde_json::from_str(&dump(ns, "json").await).unwrap()
}

async fn slice_requests(ns: &Namespace) -> Value {
    call("PlanSlices", json!({"objects": objects(ns).await})).await["services"][0]["requests"].take()
}

/// Each request's method with the API server's answer.
async fn send(requests: &Value) -> Vec<String> {
    send_to(cluster().await, requests).await
}

pub(super) async fn send_to(cluster: &Cluster, requests: &Value) -> Vec<String> {
    let mut answers = Vec::new();
    for request in requests.as_array().into_iter().flatten() {
        let text = |key: &str| request[key].as_str().unwrap();
        let head = http::Request::builder().method(text("method")).uri(text("path"));
        let body = text("body").as_bytes().to_vec().into();
        let http = head.header("content-type", text("contentType")).body(body).unwrap();
        let status = cluster.client().send(http).await.unwrap().status();
        answers.push(format!("{} {}", text("method"), status.as_u16()));
    }
    answers
}

async fn web(prefix: &str) -> Namespace {
    let ns = cluster().await.namespace(prefix).await;
    ns.create(service("web").selects("app", "web")).await;
    // Its managedFields then nest as deeply as a real pod's.
    let env = json!({"env": [{"name": "NODE", "valueFrom": {"fieldRef": {"fieldPath": "spec.nodeName"}}}]});
    ns.create(pod("web-1").label("app", "web").container(env).ready_at("10.1.0.1")).await;
    ns
}

#[tokio::test]
async fn its_requests_create_update_and_delete_a_slice() {
    let ns = web("json").await;
    assert_eq!(send(&slice_requests(&ns).await).await, ["POST 201"]);

    ns.set_ready("web-1", false).await;
    let update = slice_requests(&ns).await;
    assert_eq!(send(&update).await, ["PATCH 200"]);
    assert_eq!(send(&update).await, ["PATCH 409"], "a stale request must not apply");
    assert_eq!(json!(ns.list::<EndpointSlice>("").await)[0]["endpoints"][0]["conditions"]["ready"], false);
    assert_eq!(slice_requests(&ns).await, Value::Null);

    ns.patch::<Service>("web", json!({"spec": {"selector": null}})).await;
    assert_eq!(send(&slice_requests(&ns).await).await, ["DELETE 200"]);
    assert_eq!(ns.list::<EndpointSlice>("").await, []);
}

#[tokio::test]
async fn its_requests_cordon_a_node_and_evict_its_pod() {
    let cluster = cluster().await;
    let ns = cluster.namespace("json-drain").await;
    cluster.create(node("leaving").annotation("sluice.dev/drain", "true")).await;
    ns.create(pod("job").on("leaving").ready_at("10.1.0.9")).await;
    for _ in 0..3 {
        let request = json!({"objects": objects(&ns).await, "now": jiff::Timestamp::now()});
        let answers = send(&call("PlanTermination", request).await["requests"]).await;
        assert!(answers.iter().all(|it| ["PATCH 200", "POST 201"].contains(&it.as_str())), "{answers:?}");
    }
    assert_eq!(json!(cluster.get::<Node>("leaving").await)["spec"]["unschedulable"], true);
    assert!(ns.get::<Pod>("job").await.metadata.deletion_timestamp.is_some());
}

#[tokio::test]
async fn a_service_that_upstream_publishes_gets_a_warning_and_by_default_no_requests() {
    let ns = web("json-twice").await;
    let upstream = json!({"managedBy": sluice_names::MANAGED_BY_UPSTREAM});
    let first = call("PlanSlices", json!({"objects": objects(&ns).await, "policy": upstream})).await;
    assert_eq!(send(&first["services"][0]["requests"]).await, ["POST 201"]);
    for (policy, has_requests) in [(json!({}), false), (json!({"managedBy": "mine"}), true)] {
        let answer = call("PlanSlices", json!({"objects": objects(&ns).await, "policy": policy})).await;
        assert!(answer["warnings"].to_string().contains("published twice"), "{answer}");
        assert_eq!(answer["services"][0]["requests"].is_array(), has_requests, "{answer}");
    }
}

#[tokio::test]
async fn its_requests_publish_ready_made_endpoints_once() {
    let ns = cluster().await.namespace("json-endpoints").await;
    let plan = async |manager, addresses: &[&str]| {
        let endpoints: Vec<_> = addresses.iter().map(|address| json!({"addresses": [address]})).collect();
        let groups = json!([{"addressType": "ADDRESS_TYPE_IPV4", "endpoints": endpoints}]);
        let wanted =
            json!({"namespace": ns.name(), "serviceName": "vm", "managedBy": manager, "groups": groups});
        call("PlanEndpoints", json!({"objects": objects(&ns).await, "wanted": wanted})).await
    };
    assert_eq!(send(&plan("mine", &["192.0.2.1"]).await["requests"]).await, ["POST 201"]);
    assert_eq!(plan("mine", &["192.0.2.1"]).await, json!({"plan": {}}));
    assert_eq!(send(&plan("mine", &["192.0.2.1", "192.0.2.2"]).await["requests"]).await, ["PATCH 200"]);
    assert!(plan("theirs", &["192.0.2.2"]).await["warnings"].to_string().contains("published twice"));
}

#[tokio::test]
async fn its_requests_evict_only_the_pod_that_is_asked_by_name() {
    let ns = cluster().await.namespace("json-departure").await;
    for name in ["asked", "other"] {
        ns.create(pod(name).on("staying").ready_at("10.1.0.9")).await;
    }
    let asks = json!([{"pod": {"name": "asked"}, "turn": "TURN_NOW"}]);
    let request = json!({"objects": objects(&ns).await, "namespace": ns.name(), "asks": asks, "now": jiff::Timestamp::now()});
    assert_eq!(send(&call("PlanDepartures", request).await["requests"]).await, ["POST 201"]);
    let going = ns.list::<Pod>("").await.into_iter().map(|pod| pod.metadata.deletion_timestamp.is_some());
    assert_eq!(Vec::from_iter(going), [true, false]);
}

#[tokio::test]
async fn its_reads_show_that_the_pod_which_a_request_counts_on_has_failed() {
    let (cluster, ns) = (cluster().await, web("json-reads").await);
    let sleep = json!({"lifecycle": {"preStop": {"sleep": {"seconds": 5}}}});
    ns.create(pod("asked").label("app", "web").container(sleep).on("staying").ready_at("10.1.0.2")).await;
    let asks = json!([{"pod": {"name": "asked"}, "turn": "TURN_NOW"}]);
    let holds = async |read: &Value| {
        let list = cluster.kubectl(&["get", "--raw", read["path"].as_str().unwrap()]).stdout().await;
        let list: Value = serde_json::from_str(&list).unwrap();
        let items = list["items"].as_array().unwrap().iter();
        Value::from_iter(items.map(|it| it["metadata"]["resourceVersion"].clone()))
            == read["resourceVersions"]
    };
    // First it has a witness. Then it is the last endpoint, unless its sibling has turned ready again.
    for turns_ready in [false, true] {
        let request = json!({"objects": objects(&ns).await, "namespace": ns.name(), "asks": asks, "now": jiff::Timestamp::now(),
            "policy": {"replacementTimeout": "0s"}});
        let answer = call("PlanDepartures", request).await;
        assert_eq!(answer["requests"][0]["readFirst"], json!([0]), "{answer}");
        assert!(holds(&answer["reads"][0]).await, "{answer}");
        ns.set_ready("web-1", turns_ready).await;
        assert!(!holds(&answer["reads"][0]).await, "{answer}");
    }
}

#[tokio::test]
async fn its_follow_ups_make_a_pod_unready_with_no_second_plan() {
    let ns = web("json-order").await;
    ns.create(pod("asked").label("app", "web").on("staying").ready_at("10.1.0.2")).await;
    let asks = json!([{"pod": {"name": "asked"}, "turn": "TURN_NOW"}]);
    let request = json!({"objects": objects(&ns).await, "namespace": ns.name(), "asks": asks, "now": jiff::Timestamp::now(),
        "policy": {"admission": true}});
    let answer = call("PlanDepartures", request).await;
    assert_eq!(send(&answer["requests"]).await, ["PATCH 200"]);
    let follow_up = &answer["followUps"][0];
    assert_eq!((&follow_up["after"], &follow_up["versionFrom"]), (&json!([0]), &json!(0)), "{answer}");

    let mut request = follow_up["request"].clone();
    assert_eq!(send(&json!([request])).await, ["PATCH 409"], "it must not apply as it is");
    let mut body: Value = serde_json::from_str(request["body"].as_str().unwrap()).unwrap();
    let pod = async || ns.get::<Pod>("asked").await;
    body["metadata"]["resourceVersion"] = json!(pod().await.metadata.resource_version);
    request["body"] = body.to_string().into();
    assert_eq!(send(&json!([request])).await, ["PATCH 200"]);
    let conditions = pod().await.status.unwrap().conditions.unwrap();
    assert_eq!(conditions.iter().find(|it| it.type_ == "Ready").unwrap().status, "False");
}

#[tokio::test]
async fn an_ingress_among_the_objects_sets_the_delay_of_its_service() {
    let lifecycle = json!({"preStop": {"sleep": {"seconds": 5}}});
    let web = |name: &str| {
        let pod =
            pod(name).label("app", "web").container(json!({"lifecycle": lifecycle})).ready_at("10.1.0.1");
        pod.with(json!({"kind": "Pod"})).into_json()
    };
    let waivers = async |class| {
        let spec = json!({"ingressClassName": class, "defaultBackend": {"service": {"name": "web"}}});
        let ingress = json!({"apiVersion": "networking.k8s.io/v1", "kind": "Ingress", "metadata": {"name": "web"}, "spec": spec});
        let service = service("web").selects("app", "web").with(json!({"kind": "Service"})).into_json();
        let (objects, asks) =
            ([web("a"), web("b"), service, ingress], json!([{"pod": {"name": "a"}, "turn": "TURN_NOW"}]));
        let request = json!({"objects": objects, "asks": asks, "now": "2030-01-01T00:00:00Z"});
        call("PlanDepartures", request).await["plan"]["departures"][0]["waivers"].take()
    };
    assert_eq!(
        [waivers("nginx").await, waivers("alb").await],
        [Value::Null, json!(["WAIVER_ADMISSION_OFF"])]
    );
}

#[tokio::test]
async fn every_form_of_input_gives_the_same_plan() {
    let ns = web("json-forms").await;
    let yaml = dump(&ns, "yaml").await;
    let powershell = format!("\u{feff}{}", yaml.replace('\n', "\r\n"));
    let powershell: Vec<_> = powershell.encode_utf16().flat_map(u16::to_le_bytes).collect();

    let clean = call("PlanSlices", json!({"objects": objects(&ns).await})).await;
    assert_eq!(clean["services"][0]["plan"]["endpointsAdded"], 1);
    for request in [json!({"text": yaml}), json!({"file": BASE64_STANDARD.encode(powershell)})] {
        assert_eq!(call("PlanSlices", request).await["services"], clean["services"]);
    }
}

#[tokio::test]
async fn a_made_up_uid_never_reaches_a_request() {
    let text = "{kind: Service, metadata: {name: web}, spec: {selector: {app: web}, ports: [{port: 80}]}}";
    let answer = call("PlanSlices", json!({"text": text})).await;
    assert_eq!(answer["services"][0]["plan"]["writes"][0]["operation"], "SLICE_OPERATION_CREATE");
    assert_eq!(answer["services"][0]["requests"], Value::Null);
    assert!(answer["warnings"].to_string().contains("Service web has no metadata.uid"), "{answer}");
}

#[tokio::test]
async fn a_bad_request_names_its_cause() {
    let bad_port =
        json!({"kind": "Service", "metadata": {"name": "web"}, "spec": {"ports": [{"port": "x"}]}});
    let bomb = (1..30).map(|n| format!("a{n}: &a{n} [*a{0}, *a{0}]\n", n - 1)).collect::<String>();
    let cases = [
        ("PlanSlices", json!({}), "input: one of objects, text and file is required"),
        ("PlanSlices", json!({"objects": bad_port}), "objects: Service web (document 1): spec.ports[0].port"),
        ("PlanSlices", json!({"text": format!("a0: &a0 x\n{bomb}")}), "text: not valid YAML"),
        ("PlanSlices", json!({"text": format!("a:\n{}x", "- ".repeat(999))}), "text: not valid YAML"),
        ("PlanTermination", json!({"objects": []}), "now: is required"),
        ("PlanEndpoints", json!({"objects": []}), "wanted: is required"),
        (
            "PlanDepartures",
            json!({"objects": [], "now": "2030-01-01T00:00:00Z", "asks": [{}]}),
            "asks[0].pod.name",
        ),
    ];
    for (method, request, expected) in cases {
        let refusal = grpcurl(planner().await, method, &request).run().await.stderr;
        assert!(refusal.contains("InvalidArgument") && refusal.contains(expected), "{refusal}");
    }
}

#[tokio::test]
async fn it_can_be_switched_off() {
    use sluice_proto::planner::v1::{self, json_service_client::JsonServiceClient};

    let planner = sluice_tests::planner().arg("--json-service=false").start().await;
    let mut client = JsonServiceClient::connect(planner.url()).await.unwrap();
    let refusal = client.plan_slices(v1::JsonServicePlanSlicesRequest::default()).await.unwrap_err();
    assert_eq!(refusal.code(), tonic::Code::Unimplemented);
    let list = Launch::new(tool("grpcurl")).args(["-plaintext", &planner.address().to_string(), "list"]);
    let services = list.stdout().await;
    assert!(services.contains("PlannerService") && !services.contains("JsonService"), "{services}");
}
