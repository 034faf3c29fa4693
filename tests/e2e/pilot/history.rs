//! The history under many stops and through a failover, and what the plugin says when the webhooks get no calls.

use futures::{StreamExt, stream};
use k8s_openapi::api::core::v1::{ConfigMap, Pod};
use sluice_objects::history::{History, KEY, NAME, Outcome};
use sluice_tests::{Cluster, check, eventually, free_address, node, planner, pod, service};

use super::summary;

/// `SLUICE_PODS` asks for more.
const STOPS: usize = 90;

#[tokio::test]
async fn every_stop_is_recorded_once_although_the_leader_is_killed_and_writes_are_few() {
    let stops = std::env::var("SLUICE_PODS").map_or(STOPS, |it| it.parse().expect("a count"));
    let (cluster, planner) = (Cluster::start().await, planner().start().await);
    let ns = cluster.namespace("history").await;
    cluster.create(node("n1")).await;
    ns.create(service("web").selects("app", "web")).await;
    let name = |number: usize| format!("web-{number}");
    let create = async |number| {
        drop(ns.create(pod(&name(number)).label("app", "web").on("n1").ready_at("198.18.0.1")).await)
    };
    stream::iter(0..=stops).for_each_concurrent(16, create).await;
    let delete = async |numbers| {
        stream::iter(numbers).for_each_concurrent(16, async |it| ns.delete::<Pod>(&name(it)).await).await
    };
    let launch = || cluster.actuator().planner(&planner).args(["--services=none", "--lease-duration=4s"]);
    let leader = launch().start().await;
    let recorded = async |count: usize| {
        eventually(&format!("{count} stops are recorded"), async || {
            let stored = cluster.within("default").find::<ConfigMap>(NAME).await.and_then(|it| it.data);
            let history = History::parse(stored.as_ref().map_or("{}", |it| &it[KEY]))?;
            check!(
                history.totals.get(&Outcome::Unprotected) >= Some(&(count as u64)),
                "{:?}",
                history.totals
            );
            Ok(history)
        })
        .await
    };
    delete(0..1).await;
    recorded(1).await;

    let _standby = launch().start().await;
    let start = std::time::Instant::now();
    delete(1..stops / 2).await;
    recorded(stops / 2).await;
    leader.kill();
    delete(stops / 2..stops).await;
    let sent = start.elapsed();
    let history = recorded(stops).await;
    assert_eq!(
        (history.totals[&Outcome::Unprotected], history.records.len()),
        (stops as u64, stops.min(500))
    );
    assert!(
        summary(&history.records).iter().all(|it| it == "Delete unprotected AdmissionOff"),
        "{history:?}"
    );
    let writes = cluster.calls().into_iter().filter(|it| it.name == NAME && it.is_write()).count();
    println!(
        "{stops} stops in {sent:.1?} took {writes} writes of up to {} bytes",
        serde_json::json!(history).to_string().len()
    );
    assert!(writes as u64 <= 3 + start.elapsed().as_secs() / 2, "{writes} writes");

    // The last pod's Service is empty then, and a pod that fails gives no notice.
    ns.patch_status::<Pod>(&name(stops), serde_json::json!({"phase": "Failed"})).await;
    let last = recorded(stops + 1).await.records.split_off(stops.min(499));
    assert!(
        summary(&last) == ["Exit unprotected NoNotice"] && last[0].detail.contains("emptied"),
        "{last:?}"
    );
}

#[tokio::test]
async fn status_and_check_say_that_no_pod_is_protected_while_the_api_server_cannot_reach_the_webhooks() {
    let (cluster, planner) = (Cluster::start().await, planner().start().await);
    let launch = cluster.actuator().planner(&planner).flag("webhook-listen", free_address().to_string());
    let _actuator = launch.flag("webhook-url", format!("https://{}", free_address())).start().await;
    for command in ["status", "check"] {
        eventually(&format!("{command} names the fault"), async || {
            let text = cluster.kubectl_sluice(&[command]).stdout().await;
            check!(
                text.contains("No pod is protected: the API server gets no answer")
                    && !text.contains("admission is on"),
                "{text}"
            );
            Ok(())
        })
        .await;
    }
}
