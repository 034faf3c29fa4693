//! Floors hold with two actuators, whichever gets each review.
//!
//! The API server keeps its connection to one replica, so these tests send the reviews themselves, and evict nothing.

use futures::future::join_all;
use serde_json::json;
use sluice_tests::webhook::Endpoint;
use sluice_tests::{check, eventually, pod, stateful_set};

use super::clusters::hurried;
use super::site::{SHORT, Site};

/// Either pod could go at once, but not both. No budget stands behind Sluice.
async fn two_pods_with_a_stop_delay() -> Site<'static> {
    let site = Site::hurried("two-actuators", SHORT).await;
    let sleeps = pod("web").container(json!({"lifecycle": {"preStop": {"sleep": {"seconds": 5}}}}));
    site.run(stateful_set(sleeps, 2), 2).await;
    site.cordon().await;
    site
}

async fn is_allowed(site: &Site<'_>, replica: usize, pod: &str) -> bool {
    let endpoint = Endpoint::of(site.cluster)
        .await
        .expect("the webhook is registered")
        .at(hurried().await.replicas[replica]);
    let request = json!({
        "uid": "u",
        "namespace": site.name(),
        "name": pod,
        "userInfo": {"username": "drainer"},
        "object": {"kind": "Eviction"},
    });
    endpoint.review("eviction", request).await.expect("it answers")["allowed"] == true
}

#[tokio::test]
async fn a_pod_that_one_replica_has_let_through_counts_as_gone_on_the_other() {
    let ask_in_turn = async |[first, second]: [usize; 2]| {
        let site = two_pods_with_a_stop_delay().await;
        [is_allowed(&site, first, "web-0").await, is_allowed(&site, second, "web-1").await]
    };
    assert_eq!(join_all([[0, 1], [1, 0], [0, 0], [1, 1]].map(ask_in_turn)).await, [[true, false]; 4]);
}

#[tokio::test]
async fn two_replicas_that_are_asked_at_once_never_both_let_a_pod_through() {
    for site in join_all((0..6).map(|_| two_pods_with_a_stop_delay())).await {
        // Each may see the other's write and refuse, but not for ever.
        let allowed = eventually("a pod is let through", async || {
            let allowed = tokio::join!(is_allowed(&site, 0, "web-0"), is_allowed(&site, 1, "web-1"));
            check!(allowed != (false, false));
            Ok(allowed)
        })
        .await;
        assert_ne!(allowed, (true, true), "{:#?}", site.changes());
    }
}
