//! Taking over from the real kube-controller-manager, and handing back.

use k8s_openapi::api::{
    core::v1::{Node, Service},
    discovery::v1::EndpointSlice,
};
use kube::ResourceExt;
use serde_json::json;
use sluice_names as names;
use sluice_tests::{Cluster, Scope, Server, check, eventually, node, service};

use crate::slices::{
    fixture::{cluster, upstream, web, web_pod},
    observe::{GapWatch, Observe, endpoints},
};

const LIMIT: &str = "--max-endpoints-per-slice=4";

/// Six Services of as many kinds over nine pods in three zones. Settled, they have 56 endpoints.
async fn populate(cluster: &Cluster, ns: &Scope) {
    cluster.label::<Node>("n1", "node-role.kubernetes.io/control-plane", "").await;
    for zone in 0..3 {
        cluster.create(node(&format!("z{zone}")).zone(&zone.to_string())).await;
    }
    for number in 1..=9 {
        let pod = web_pod(number).on(&format!("z{}", number % 3)).port("serve", 8000 + u16::from(number % 2));
        let ips = [format!("10.1.0.{number}"), format!("fd00::{number}")];
        let ips = if number <= 2 { vec![&*ips[0], &*ips[1]] } else { vec![&*ips[0]] };
        ns.create(pod.running(&ips, true).spec(json!({"hostname": "pod", "subdomain": "headless"}))).await;
    }
    let other = |name| service(name).selects("app", "web").label("team", "shop");
    let ports = json!([{"name": "z", "port": 1}, {"name": "a", "port": 2, "protocol": "UDP"}, {"name": "m", "port": 3}]);
    ns.create(web()).await;
    ns.create(other("named").target_port("serve")).await;
    ns.create(other("headless").headless().ports(json!([]))).await;
    ns.create(other("dual").dual_stack().ports(ports)).await;
    ns.create(other("near").spec(json!({"trafficDistribution": "PreferSameNode"}))).await;
    ns.create(other("auto").annotation(names::TOPOLOGY_MODE, "Auto")).await;
    ns.create(service("empty").selects("app", "none")).await;
}

/// Waits until `web-1` is ready, or is not, in all seven of its endpoints.
async fn first_pod_is(ns: &Scope, ready: bool) {
    eventually(&format!("web-1 is ready: {ready}"), async || {
        let slices = ns.list::<EndpointSlice>("").await;
        let its =
            slices.iter().flat_map(endpoints).filter(|e| ["10.1.0.1", "fd00::1"].contains(&&*e.addresses[0]));
        let states: Vec<_> = its.map(|endpoint| endpoint.conditions.as_ref().and_then(|c| c.ready)).collect();
        check!(states == [Some(ready); 7], "{states:?}");
        Ok(())
    })
    .await;
}

async fn metric_is(actuator: &Server, name: &str, expected: f64) {
    eventually(&format!("{name} is {expected}"), async || {
        let value = actuator.metrics().await.get(name, &[]);
        check!(value == Some(expected), "it is {value:?}");
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn a_takeover_rewrites_nothing_and_neither_direction_leaves_a_gap() {
    let cluster = cluster().await;
    let ns = cluster.namespace("takeover").await;
    populate(&cluster, &ns).await;
    let controller = upstream(&cluster, &[LIMIT]);
    eventually("upstream has settled", async || {
        // It may have synced the Auto Service before it had counted every Node, and hinted at other zones.
        let now = jiff::Timestamp::now().to_string();
        ns.annotate::<k8s_openapi::api::core::v1::Service>("auto", "example.com/nudge", &*now).await;
        let slices = ns.list::<EndpointSlice>("").await;
        let all: Vec<_> = slices.iter().flat_map(endpoints).collect();
        let hinted =
            all.iter().filter(|it| json!(it.hints)["forZones"] == json!([{"name": it.zone}])).count();
        let placeholders = slices.iter().filter(|slice| endpoints(slice).count() == 0).count();
        check!((all.len(), hinted, placeholders) == (56, 18, 1), "{} {hinted} {placeholders}", all.len());
        Ok(())
    })
    .await;
    let watch = GapWatch::start(&ns).await;
    controller.kill();

    let sluice = cluster.sluice(&["--services=all", LIMIT]).await;
    metric_is(&sluice.actuator, "endpoint_slice_controller_endpoints_desired", 56.0).await;
    assert!(ns.writes().is_empty(), "{:#?}", ns.writes());
    assert_eq!(sluice.actuator.metrics().await.sum("endpoint_slice_controller_changes", &[]), 0.0);
    ns.set_ready("web-1", false).await;
    first_pod_is(&ns, false).await;
    metric_is(&sluice.actuator, "sluice_slice_upstream_writing", 0.0).await;
    assert!(!sluice.actuator.log().contains("still writes"));

    sluice.actuator.terminate().await;
    controller.respawn();
    ns.set_ready("web-1", true).await;
    first_pod_is(&ns, true).await;
    watch.assert_no_gap(&ns).await;
}

#[tokio::test]
async fn sluice_stands_back_while_upstream_writes_and_resumes_when_it_has_gone() {
    let cluster = cluster().await;
    let ns = cluster.namespace("rival").await;
    // The two disagree for good on a pod whose Node is unknown.
    ns.create(web_pod(1)).await;
    ns.create(web_pod(2).on("nowhere")).await;
    ns.create(web()).await;
    let sluice = cluster.sluice(&["--services=all"]).await;
    ns.shows(&["10.1.0.1 ready", "10.1.0.2 ready"]).await;

    let started = std::time::Instant::now();
    let controller = upstream(&cluster, &[]);
    assert!(sluice.actuator.logged("kube-controller-manager still writes").await.contains("ERROR"));
    metric_is(&sluice.actuator, "sluice_slice_upstream_writing", 1.0).await;
    ns.set_ready("web-1", false).await;
    ns.shows(&["10.1.0.1 unready"]).await;
    // The first publication, and at most one more try for each ten seconds of silence.
    let allowed = 1 + started.elapsed().as_secs() as usize / 10;
    assert!(ns.slice_writes().len() <= allowed, "{:#?}", ns.slice_writes());

    controller.kill();
    ns.create(web_pod(3)).await;
    ns.shows(&["10.1.0.1 unready", "10.1.0.2 ready", "10.1.0.3 ready"]).await;
    metric_is(&sluice.actuator, "sluice_slice_upstream_writing", 0.0).await;
}

#[tokio::test]
async fn the_manuals_commands_clear_what_upstream_leaves_of_a_converted_service() {
    let cluster = cluster().await;
    let controllers = "endpoints-controller,endpointslice-controller,endpointslice-mirroring-controller";
    let _upstream = cluster.controller_manager(controllers, &[]);
    let _sluice = cluster.sluice(&[]).await;
    let ns = cluster.namespace("convert").await;
    ns.create(web_pod(1)).await;
    ns.create(web()).await;
    ns.shows(&["10.1.0.1 ready"]).await;
    let watch = GapWatch::start(&ns).await;

    let convert =
        json!({"metadata": {"annotations": {names::SELECTOR: "app=web"}}, "spec": {"selector": null}});
    ns.patch::<Service>("web", convert).await;
    ns.event("LeftoverSlices").await;
    ns.event("MirroredSlices").await;
    ns.has_slices(3).await;
    let manual = include_str!("../../../docs/endpointslices.md").replace("\\\n", "");
    let commands = manual.lines().skip_while(|line| *line != "kubectl delete endpoints web");
    for command in commands.take_while(|line| line.starts_with("kubectl ")) {
        cluster.kubectl(&["--namespace", ns.name()]).args(command.split_whitespace().skip(1)).stdout().await;
    }
    assert_eq!(ns.has_slices(1).await[0].labels()[names::MANAGED_BY], "sluice.dev");
    watch.assert_no_gap(&ns).await;
}
