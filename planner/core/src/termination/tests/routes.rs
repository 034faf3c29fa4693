//! A departure does what each of its pod's routes heeds, and nothing that would harm one.

use sluice_names as names;
use sluice_proto::planner::v1;

use super::{
    caller::{ask, cordoned, open},
    world::{World, at},
};

const HELD: &str = "Probe web-1; Withdraw web-1; SetUnready web-1";
const AS_WITHOUT_SLUICE: &str = "allow [NeedsStopDelay]";

fn web(world: &mut World) -> &mut v1::Service {
    &mut world.request.services[0]
}

fn local(world: &mut World) {
    (web(world).r#type, web(world).external_traffic_policy) = ("LoadBalancer".into(), "Local".into());
}

fn internal_local(world: &mut World) {
    web(world).internal_traffic_policy = "Local".into();
}

fn neg(world: &mut World) {
    web(world).annotations.insert(names::NEG.into(), r#"{"exposed_ports": {"80": {}}}"#.into());
}

fn ingress(world: &mut World, class: &str) {
    world.request.route_sources.push(v1::RouteSource {
        kind: "Ingress".into(),
        namespace: "ns".into(),
        class_name: class.into(),
        services: vec![v1::ObjectRef { namespace: "ns".into(), name: "web".into(), ..Default::default() }],
        ..Default::default()
    });
}

fn alb(world: &mut World) {
    ingress(world, "alb");
}

fn azure(world: &mut World) {
    ingress(world, "azure-application-gateway");
}

fn headless(world: &mut World) {
    web(world).cluster_ip = "None".into();
    let pod = world.pod("web-1").0;
    (pod.hostname, pod.subdomain) = ("web-1".into(), "web".into());
}

type Route = fn(&mut World);

fn behind(route: Route, replicas: i32) -> World {
    let mut world = cordoned(replicas);
    route(&mut world);
    world
}

/// Adds a plain Service that selects the same pods, and that upstream publishes.
fn with_plain_service(mut world: World) -> World {
    world.service("plain").selector = [("app".into(), "web".into())].into();
    world.request.published_service_uids.clear();
    world
}

#[test]
fn a_pod_behind_a_local_policy_is_never_made_unready_even_for_another_service() {
    for route in [local, internal_local] {
        assert_eq!(ask(&mut behind(route, 2), "web-1"), AS_WITHOUT_SLUICE);
        assert_eq!(ask(&mut with_plain_service(behind(route, 2)), "web-1"), AS_WITHOUT_SLUICE);
        let mut asked_once = open(2);
        route(&mut asked_once);
        assert_eq!(ask(&mut asked_once, "web-1"), AS_WITHOUT_SLUICE);
    }
}

/// `web-1` has a stop delay, `web-2` is terminating beside it, and `web-3` serves on another node.
fn beside_a_terminating_pod(route: Route) -> World {
    let mut world = behind(route, 3);
    world.pod("web-1").life().stop_delay_seconds = 30;
    world.pod("web-2").deleted(-20, 60);
    world.pod("web-3").on("n2");
    world
}

#[test]
fn a_nodes_last_pod_under_a_local_policy_waits_until_its_terminating_neighbours_have_gone() {
    let mut world = beside_a_terminating_pod(local);
    assert_eq!(ask(&mut world, "web-1"), "wait");
    assert!(!world.settle().contains("AwaitEviction"));
    assert_eq!(ask(world.remove("web-2"), "web-1"), "allow");
}

#[test]
fn it_waits_for_no_neighbour_that_cannot_get_its_nodes_traffic_or_is_overdue() {
    let changes: [fn(&mut World); 5] = [
        |world| web(world).external_traffic_policy = "Cluster".into(),
        |world| _ = world.pod("web-2").on("n2"),
        |world| _ = world.pod("web-2").ready(false),
        |world| _ = world.pod("web-3").on("n1"),
        |world| _ = world.wait(60),
    ];
    for (number, change) in changes.into_iter().enumerate() {
        let mut world = beside_a_terminating_pod(local);
        change(&mut world);
        assert_eq!(ask(&mut world, "web-1"), "allow", "change {number}");
    }
}

#[test]
fn a_held_pod_is_put_back_when_its_service_turns_local() {
    let mut world = cordoned(2);
    ask(&mut world, "web-1");
    assert_eq!(world.settle(), HELD);
    local(&mut world);
    assert_eq!(world.step(), "UndoWithdrawal web-1");
}

#[test]
fn a_pod_behind_aws_ip_targets_is_held_for_the_balancers_delay() {
    let mut world = behind(alb, 2);
    assert_eq!((ask(&mut world, "web-1"), world.settle()), ("wait".into(), HELD.into()));
    assert_eq!(world.show_withdrawal("web-1").wait(24).settle(), "");
    assert_eq!(world.wait(1).settle(), "AwaitEviction web-1");
}

#[test]
fn a_pod_that_only_its_readiness_gate_keeps_unready_loses_containers_ready_before_its_delay_begins() {
    let mut world = behind(alb, 2);
    world.pod("web-2").on("n2");
    world.pod("web-1").ready(false).life().only_containers_ready = true;
    world.budget("web", 1, 1, 2);
    world.drain("n1").step();
    assert_eq!(world.step(), "Withdraw web-1");
    assert_eq!(world.plan().withdrawals, []);
    assert_eq!(world.settle(), "SetUnready web-1");
    assert_eq!(world.show_withdrawal("web-1").wait(25).settle(), "Evict web-1");
}

#[test]
fn a_stop_delay_protects_only_if_it_fits_the_route_and_an_older_pod_is_reported() {
    for (route, seconds) in [(local as Route, 30), (neg, 60), (azure, 90)] {
        for (sleep, answer) in [(0, AS_WITHOUT_SLUICE), (seconds - 1, AS_WITHOUT_SLUICE), (seconds, "allow")]
        {
            let mut world = behind(route, 2);
            world.pod("web-1").life().stop_delay_seconds = sleep;
            assert_eq!(ask(&mut world, "web-1"), answer, "a sleep of {sleep} s of {seconds}");
        }
    }
    let mut world = behind(neg, 2);
    world.pod("web-2").on("n2");
    world.drain("n1").step();
    assert!(world.progress().notes[0].message.contains("Restart it once"));
    assert_eq!(world.settle(), "Evict web-1");
}

#[test]
fn a_service_that_cannot_be_helped_does_not_keep_the_pod_in_another() {
    let mut world = with_plain_service(behind(neg, 2));
    assert_eq!((ask(&mut world, "web-1"), world.settle()), ("wait".into(), HELD.into()));
    assert_eq!(world.plan().withdrawals[0].services, ["plain"]);
    assert_eq!(world.show_withdrawal("web-1").settle(), "AwaitEviction web-1");
    assert_eq!(ask(&mut world, "web-1"), AS_WITHOUT_SLUICE);
}

#[test]
fn sluices_own_slices_withdraw_a_pod_from_every_route_that_reads_slices() {
    for (route, answer) in
        [(local as Route, "wait"), (alb, "wait"), (neg, "wait"), (azure, AS_WITHOUT_SLUICE)]
    {
        let mut world = behind(route, 2);
        world.request.published_service_uids.push("web".into());
        assert_eq!(ask(&mut world, "web-1"), answer);
        assert!(!world.settle().contains("SetUnready"));
    }
}

#[test]
fn no_label_is_removed_that_a_local_service_selects_on() {
    for (route, loses_label) in [(neg as Route, true), (azure, true), (local, false)] {
        let mut world = with_plain_service(behind(route, 1));
        world.policy().withdraw_by_label = true;
        world.drain("n1").settle();
        world.replica("web-new");
        world.step();
        assert_eq!(!world.pod("web-1").0.labels.contains_key("app"), loses_label);
    }
}

#[test]
fn a_pod_keeps_the_name_that_a_headless_service_gives_it() {
    assert_eq!(ask(&mut behind(headless, 2), "web-1"), "allow");
    assert_eq!(ask(&mut behind(headless, 2), "web-2"), "wait", "it has no name there");
    assert_eq!(ask(&mut with_plain_service(behind(headless, 2)), "web-1"), AS_WITHOUT_SLUICE);

    let mut published = with_plain_service(behind(headless, 2));
    published.request.published_service_uids = vec!["web".into(), "plain".into()];
    assert_eq!(ask(&mut published, "web-1"), AS_WITHOUT_SLUICE);

    let mut keeps_unready = with_plain_service(behind(headless, 2));
    web(&mut keeps_unready).publish_not_ready_addresses = true;
    let mut takes_requests = behind(headless, 2);
    ingress(&mut takes_requests, "nginx");
    for mut world in [keeps_unready, takes_requests] {
        assert_eq!((ask(&mut world, "web-1"), world.settle()), ("wait".into(), HELD.into()));
    }
}

/// `web-1` is the only replica, and its replacement has just turned ready.
fn replaced(route: Route, gate: Option<&str>, after: i64) -> World {
    let mut world = behind(route, 1);
    world.pod("web-1").life().stop_delay_seconds = 120;
    assert_eq!(world.drain("n1").settle(), "Cordon n1; Release web-1");
    let mut new = world.wait(after).replica("web-new");
    (new.life().ready_time, new.life().readiness_gates) =
        (at(after), gate.into_iter().map(Into::into).collect());
    world
}

#[test]
fn a_replacement_behind_a_cloud_balancer_counts_after_the_routes_delay_unless_it_has_its_gate() {
    for (route, seconds) in [(alb as Route, 30), (neg, 60), (azure, 90)] {
        let mut world = replaced(route, Some("example.com/other"), 0);
        assert_eq!(world.wait(seconds - 1).settle(), "");
        assert_eq!(world.wait(1).settle(), "Evict web-1");
    }
    assert_eq!(replaced(alb, Some("target-health.elbv2.k8s.aws/web"), 0).settle(), "Evict web-1");
    assert_eq!(replaced(neg, Some("cloud.google.com/load-balancer-neg-ready"), 0).settle(), "Evict web-1");
}

#[test]
fn a_replacement_that_was_ready_in_time_is_given_the_routes_delay_too() {
    let mut world = replaced(neg, None, 290);
    assert_eq!(world.wait(59).settle(), "");
    assert_eq!((world.wait(1).notes(), world.settle()), (vec![], "Evict web-1".into()));
}

#[test]
fn with_holds_off_no_pod_is_made_unready_and_a_held_one_is_put_back() {
    let mut world = cordoned(3);
    ask(&mut world, "web-1");
    assert_eq!(world.settle(), HELD);
    world.policy().no_holds = true;
    assert_eq!(world.step(), "UndoWithdrawal web-1");
    assert_eq!(ask(&mut world, "web-2"), "allow [HoldOff]");
}

#[test]
fn a_held_pods_labels_change_once_however_long_it_is_held() {
    let mut world =
        behind(|world| drop(web(world).annotations.insert(names::WITHDRAW_DELAY.into(), "2m".into())), 2);
    let mut seen = vec![world.pod("web-1").0.labels.clone()];
    for _ in 0..20 {
        assert_eq!(ask(&mut world, "web-1"), "wait");
        world.settle();
        seen.push(world.wait(5).pod("web-1").0.labels.clone());
    }
    seen.dedup();
    assert_eq!(seen.len(), 2);
}

/// The waivers under which a drain takes `web-1` from kube-system.
fn in_kube_system(mut world: World, labels: &[(&str, &str)]) -> Vec<v1::Waiver> {
    let request = &mut world.request;
    let namespaces = (request.pods.iter_mut().map(|it| &mut it.namespace))
        .chain(request.services.iter_mut().map(|it| &mut it.namespace))
        .chain(request.workloads.iter_mut().map(|it| &mut it.namespace));
    namespaces.for_each(|it| *it = names::KUBE_SYSTEM.into());
    let (namespace, name) = (names::KUBE_SYSTEM.to_owned(), "web-1".to_owned());
    let labels = labels.iter().map(|(key, value)| (key.to_string(), value.to_string())).collect();
    let pod = v1::ObjectRef { namespace: namespace.clone(), uid: name.clone(), name, ..Default::default() };
    let request = v1::PlanDeparturesRequest {
        namespace: Some(v1::Namespace { name: namespace, labels }),
        asks: vec![v1::Ask { pod: Some(pod), turn: v1::Turn::Now.into(), ..Default::default() }],
        ..world.departures()
    };
    crate::plan_departures(&request).unwrap().departures[0].waivers().collect()
}

#[test]
fn kube_system_is_protected_once_it_opts_in() {
    assert_eq!(in_kube_system(cordoned(2), &[]), [v1::Waiver::OptedOut]);
    assert_eq!(in_kube_system(cordoned(2), &[(names::ADMISSION, names::ENABLED)]), []);
}

#[test]
fn in_kube_system_no_services_last_endpoint_is_held_for_the_sake_of_another_service() {
    let mut world = cordoned(2);
    world.pod("web-1").label("role", "dns");
    let dns = world.service("dns");
    dns.selector = [("role".into(), "dns".into())].into();
    dns.annotations.insert(names::MIN_READY_ENDPOINTS.into(), "0".into());
    world.request.published_service_uids.clear();
    assert_eq!(in_kube_system(world, &[(names::ADMISSION, names::ENABLED)]), [v1::Waiver::LastEndpoint]);
}
