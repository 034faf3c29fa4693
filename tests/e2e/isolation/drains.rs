//! Faults that could hold up other nodes' drains.

use k8s_openapi::api::core::v1::{Event, Node, Pod};
use sluice_tests::isolation::{Bystander, Fault, FaultyTenant};
use sluice_tests::{check, eventually};

use crate::isolation::site::shared;

/// Drains a bystander's node, with no gap in its Service, while the fault is in place.
async fn a_drain_finishes_despite(fault: Fault) -> FaultyTenant<'static> {
    let site = shared().await;
    let faulty = FaultyTenant::cause(site, fault).await;
    let bystander = Bystander::arrive(site).await;
    bystander.is_drained().await;
    assert!(bystander.was_replaced_first().await);
    faulty
}

#[tokio::test]
async fn a_drain_finishes_ahead_of_110_evictions_whose_webhook_hangs() {
    let faulty = a_drain_finishes_despite(Fault::HungEvictions).await;
    // In a single line, all 110 would have had their turn first.
    assert!(faulty.calls_caught() < Some(110), "{:?}", faulty.calls_caught());
    let pods = faulty.tenant.namespace.list::<Pod>("app=odd").await;
    assert_eq!(pods.iter().filter(|pod| pod.metadata.deletion_timestamp.is_none()).count(), 110);
    faulty.leave().await;
}

#[tokio::test]
async fn a_drain_finishes_while_the_provider_hangs_on_40_other_nodes() {
    let faulty = a_drain_finishes_despite(Fault::HungProvider).await;
    let its_nodes = format!("faulty={}", faulty.tenant.namespace.name());
    assert_eq!(shared().await.cluster.list::<Node>(&its_nodes).await.len(), 40);
    faulty.leave().await;
}

#[tokio::test]
async fn five_network_policies_of_12_500_peers_have_no_effect_on_a_drain() {
    a_drain_finishes_despite(Fault::WidePolicies).await.leave().await;
}

#[tokio::test]
async fn a_peer_that_selects_on_the_template_hash_stops_replacing_first_only_where_it_applies() {
    let faulty = a_drain_finishes_despite(Fault::PolicyOnTemplateHash).await;
    faulty.tenant.is_moved().await;
    assert!(!faulty.tenant.was_replaced_first().await);
    faulty.leave().await;
}

#[tokio::test]
async fn a_drain_finishes_beside_40_unreadable_annotations_of_250_kb() {
    let faulty = a_drain_finishes_despite(Fault::UnreadableAnnotations).await;
    let (cluster, name) = (&shared().await.cluster, faulty.tenant.namespace.name());
    let (on_services, on_node) = eventually("each Service and the node have a Warning", async || {
        let mut events = cluster.list::<Event>("").await;
        events.retain(|event| event.reason.as_deref() == Some("InvalidAnnotation"));
        events.retain(|event| event.message.as_ref().is_some_and(|it| it.contains(name)));
        let is_on_service = |event: &Event| event.involved_object.kind.as_deref() == Some("Service");
        let (on_services, on_node): (Vec<_>, Vec<_>) = events.into_iter().partition(is_on_service);
        check!(on_services.len() >= 40 && !on_node.is_empty(), "{} and {}", on_services.len(), on_node.len());
        Ok((on_services, on_node))
    })
    .await;
    assert_eq!((on_services.len(), on_node.len().max(5)), (40, 5), "one for each, and a few for the drain");
    let mut messages = on_services.iter().chain(&on_node).filter_map(|event| event.message.as_ref());
    assert!(messages.all(|message| message.len() < 400));
    faulty.leave().await;
}
