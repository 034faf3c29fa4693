//! Pods that have no stop delay, on the routes where making them unready helps and on those where it does not.

use k8s_openapi::api::core::v1::{self as core, Pod, Service};
use k8s_openapi::api::networking::v1::Ingress;
use kube::ResourceExt;
use kube::api::PostParams;
use serde_json::json;
use sluice_names::{
    ADMISSION, ALB_TARGET_TYPE, ENABLED, HELD_CONDITIONS, KUBE_SYSTEM, STOP_DELAY, WITHDRAW_DELAY,
};
use sluice_tests::field::condition;
use sluice_tests::{Scope, check, deployment, eventually, node, object, pod, service};

use super::clusters::usual;
use super::site::{SHORT, Site, assert_withdrawn_first, serves};

/// Waits until a pod with the label would get this sleep, which shows that the actuator has seen what leads to it.
async fn until_sleep_is(seconds: i64, ns: &Scope, app: &str) {
    let labelled = pod("probe").label("app", app).label(STOP_DELAY, ENABLED).grace(600).build();
    eventually(&format!("a labelled pod sleeps for {seconds} s"), async || {
        let params = PostParams { dry_run: true, ..PostParams::default() };
        let container =
            json!(ns.api::<Pod>().create(&params, &labelled).await?)["spec"]["containers"][0].take();
        check!(container["lifecycle"]["preStop"]["sleep"]["seconds"] == seconds, "{container}");
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn a_pod_behind_a_local_policy_with_a_hook_of_its_own_leaves_as_it_would_without_sluice() {
    let site = Site::new("local", SHORT).await;
    let local = json!({"type": "NodePort", "externalTrafficPolicy": "Local"});
    site.patch::<Service>("web", json!({"spec": local, "metadata": {"annotations": {WITHDRAW_DELAY: "2s"}}}))
        .await;
    until_sleep_is(2, &site, "web").await;
    let hooked =
        pod("web").container(json!({"lifecycle": {"preStop": {"exec": {"command": ["/wait-shutdown"]}}}}));
    let (names, history) = (site.run(deployment(hooked, 2), 2).await, site.history().await);
    site.cordon().await;

    site.keep_asking(&names[0]).await;
    let stops = history.stops().await;
    assert_eq!(
        Vec::from_iter(stops.iter().map(|(pod, _)| (pod.name_any(), serves(pod)))),
        [(names[0].clone(), true)]
    );
    assert!(!site.changes().iter().any(|it| it.starts_with("pods/status")), "{:?}", site.changes());
}

#[tokio::test]
async fn a_pod_behind_aws_ip_targets_loses_both_conditions_in_one_write_before_it_stops() {
    let site = Site::new("aws", SHORT).await;
    let backend = json!({"defaultBackend": {"service": {"name": "web", "port": {"number": 80}}}});
    site.create(object::<Ingress>("web").annotation(ALB_TARGET_TYPE, "ip").spec(backend)).await;
    let (names, history) = (site.run(deployment(pod("web"), 2), 2).await, site.history().await);
    site.cordon().await;

    site.keep_asking(&names[0]).await;
    assert_withdrawn_first(&history, &names[..1]).await;
    let changes = history.changes().await;
    let versions = changes
        .iter()
        .filter(|it| it.pod.name_any() == names[0] && it.pod.metadata.deletion_timestamp.is_none());
    let mut statuses: Vec<_> = versions
        .map(|it| HELD_CONDITIONS.map(|kind| condition(&json!(*it.pod), kind)["status"] == "False"))
        .collect();
    statuses.dedup();
    assert_eq!(statuses, [[false, false], [true, true]]);
}

#[tokio::test]
async fn once_kube_system_opts_in_one_of_two_dns_pods_on_a_drained_node_keeps_serving() {
    let (cluster, ..) = usual().await;
    let system = cluster.within(KUBE_SYSTEM);
    cluster.create(node("dns-old")).await;
    cluster.create(node("dns-new")).await;
    let kubelet = system.kubelet();
    kubelet.schedule_on(&["dns-old", "dns-new"]);
    system.create(service("dns").selects("app", "dns").annotation(WITHDRAW_DELAY, SHORT)).await;
    system.create(deployment(pod("dns"), 2)).await;
    let names: Vec<_> = eventually("both pods serve", async || {
        let pods = system.list::<Pod>("app=dns").await;
        check!(pods.iter().filter(|pod| serves(pod)).count() == 2);
        Ok(pods.iter().map(Pod::name_any).collect())
    })
    .await;
    let labelled = pod("probe").label("app", "dns").label(STOP_DELAY, ENABLED).build();
    let params = PostParams { dry_run: true, ..PostParams::default() };
    let untouched = system.api::<Pod>().create(&params, &labelled).await.unwrap();
    assert!(
        !untouched.annotations().contains_key(STOP_DELAY),
        "no webhook sees kube-system before it opts in"
    );

    cluster.label::<core::Namespace>(KUBE_SYSTEM, ADMISSION, ENABLED).await;
    until_sleep_is(1, &system, "dns").await;
    let history = system.history().await;
    kubelet.start_pods_after(2);
    cluster.kubectl(&["drain", "dns-old", "--timeout=110s"]).stdout().await;
    assert_eq!(history.fewest_serving("dns").await, 1);
    assert_withdrawn_first(&history, &names).await;
}
