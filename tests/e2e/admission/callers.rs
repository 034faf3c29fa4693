//! Calls that do not come from the API server, and reviews that make no sense.

use serde_json::{Value, json};
use sluice_tests::{pod, service, webhook::Endpoint};

use super::shared::shared;

#[tokio::test]
async fn a_review_without_the_token_is_not_read_and_starts_nothing() {
    let (cluster, sluice, _) = shared().await;
    let ns = cluster.namespace("stranger").await;
    ns.create(service("web").selects("app", "web")).await;
    ns.create(pod("web").label("app", "web").on("n1").ready_at("10.1.0.1")).await;
    let request = json!({"uid": "u", "namespace": ns.name(), "name": "web", "object": {"kind": "Eviction"}});
    let endpoint = Endpoint::of(cluster).await.unwrap();
    let token = endpoint.token();

    let paths = [
        "/eviction".into(),
        "//eviction".into(),
        format!("/{}/eviction", "0".repeat(token.len())),
        format!("/{}/eviction", &token[1..]),
        format!("/{token}/another"),
    ];
    for path in &paths {
        let (status, body) = endpoint.post(path, json!({"request": request}).to_string()).await.unwrap();
        assert_eq!((status, body.len()), (404, 0), "{path}");
    }
    let counted = sluice.actuator.metrics().await.sum("sluice_admission_unauthorized_requests_total", &[]);
    assert_eq!(counted, paths.len() as f64);
    assert!(ns.writes().is_empty(), "{:?}", ns.writes());
    assert!(!sluice.actuator.log().contains(token), "the token is in the log");
}

#[tokio::test]
async fn every_webhook_allows_a_review_that_it_cannot_read() {
    let (cluster, sluice, _) = shared().await;
    let endpoint = Endpoint::of(cluster).await.unwrap();
    let odd_object = json!({"request": {"uid": "u", "namespace": "a", "name": "b", "object": 7}}).to_string();
    for webhook in ["eviction", "hold", "stop-delay"] {
        for (body, uid) in [(odd_object.clone(), "u"), ("{\"request\":".into(), ""), (String::new(), "")] {
            let (status, reply) =
                endpoint.post(&format!("/{}/{webhook}", endpoint.token()), body).await.unwrap();
            let reply: Value = serde_json::from_slice(&reply).unwrap();
            assert_eq!(
                (status, &reply["response"]),
                (200, &json!({"uid": uid, "allowed": true})),
                "{webhook}"
            );
        }
    }
    let labels = [("webhook", "eviction"), ("answer", "unreadable")];
    assert_eq!(sluice.actuator.metrics().await.sum("sluice_admission_reviews_total", &labels), 3.0);
}

#[tokio::test]
async fn a_pod_with_too_many_containers_or_entries_is_passed_over() {
    let (cluster, _, _) = shared().await;
    let endpoint = Endpoint::of(cluster).await.unwrap();
    let is_patched = async |containers: usize, ports: usize| {
        let (containers, ports) = (",{}".repeat(containers - 1), ",{}".repeat(ports - 1));
        let spec = format!(r#"{{"containers": [{{"ports": [{{}}{ports}]}}{containers}]}}"#);
        let pod = json!({"metadata": {"ownerReferences": [{"controller": true}]}, "spec": "SPEC"});
        let review = json!({"request": {"uid": "u", "namespace": "a", "object": pod}}).to_string();
        let path = format!("/{}/stop-delay", endpoint.token());
        let (_, reply) = endpoint.post(&path, review.replace("\"SPEC\"", &spec)).await.unwrap();
        let response = serde_json::from_slice::<Value>(&reply).unwrap()["response"].take();
        assert_eq!((&response["uid"], &response["allowed"]), (&json!("u"), &json!(true)));
        response["patch"].is_string()
    };
    assert!(is_patched(1000, 40_000).await);
    assert!(!is_patched(1001, 1).await);
    assert!(!is_patched(1, 60_000).await);
    assert!(!is_patched(500_000, 1).await);
}
