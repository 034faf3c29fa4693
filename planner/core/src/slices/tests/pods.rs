//! Which pods are published, and what is said about them.

use sluice_proto::{
    Timestamp,
    planner::v1::{AddressType, MissingNode, Network, PodPhase, Severity, service_port::Target},
};

use super::*;

#[test]
fn pod_ip_is_used_only_when_pod_ips_is_empty() {
    let mut case = case(2);
    case.pod(1).ip = "10.7.7.1".into();
    (case.pod(2).ip, case.pod(2).ips) = ("10.7.7.2".into(), Vec::new());
    assert_eq!(case.addresses(), ["10.1.0.1", "10.7.7.2"]);
}

#[test]
fn without_ip_families_the_cluster_ip_decides() {
    use AddressType::{Ipv4, Ipv6};
    for (cluster_ip, families) in
        [("", &[Ipv4][..]), ("10.96.0.9", &[Ipv4]), ("fd00::9", &[Ipv6]), ("None", &[Ipv4, Ipv6])]
    {
        let mut case = case(0);
        case.service().cluster_ip = cluster_ip.into();
        let plan = case.plan();
        assert_eq!(
            Vec::from_iter((0..plan.writes.len()).map(|i| written(&plan, i).address_type())),
            families
        );
    }
}

#[test]
fn a_withdrawn_pod_is_published_exactly_as_a_terminating_one() {
    for publish_not_ready in [false, true] {
        let mut case = case(2);
        case.service().publish_not_ready_addresses = publish_not_ready;
        case.pod(1).annotations.insert(names::WITHDRAWN.into(), String::new());
        case.pod(2).deletion_time = Some(Timestamp::default());
        let conditions = Vec::from_iter(case.endpoints().iter().map(|e| [e.ready, e.serving, e.terminating]));
        assert_eq!(conditions, [[Some(publish_not_ready), Some(true), Some(true)]; 2]);
    }
}

#[test]
fn skipping_unknown_nodes_yields_to_publish_not_ready_but_a_departure_does_not() {
    let mut case = case(3);
    case.policy().set_missing_node(MissingNode::Skip);
    (case.pod(2).node_name, case.pod(3).node_name) = ("unknown".into(), "gone".into());
    // A Node that has come back is both.
    case.0.departed_nodes = vec!["gone".into(), "node".into()];
    assert_eq!(note(&case.plan(), "NodeUnknown").severity(), Severity::Warning);
    assert_eq!(case.addresses(), ["10.1.0.1"]);
    case.service().publish_not_ready_addresses = true;
    assert_eq!(case.addresses(), ["10.1.0.1", "10.1.0.2"]);
}

#[test]
fn a_fault_that_many_pods_share_is_one_note() {
    let mut case = case(8);
    case.service().ports[0].target = Some(Target::TargetPortName("serve".into()));
    let plan = case.plan();
    let [note] = &plan.notes[..] else { panic!("{:#?}", plan.notes) };
    assert_eq!((&*note.reason, &*note.object.as_ref().unwrap().name), ("PortNotFound", "web"));
    assert!(note.message.ends_with(r#""web-5" lacks "serve", and 3 more."#), "{}", note.message);
}

#[test]
fn a_pods_text_is_escaped_in_notes() {
    let mut case = case(1);
    case.pod(1).ips = vec!["\u{1b}[2J".into()];
    assert!(note(&case.plan(), "InvalidAddress").message.contains(r#""\u{1b}[2J" of "web-1""#));
}

#[test]
fn explain_gives_every_pod_its_reason() {
    let mut case = case(9);
    assert!(case.plan().notes.is_empty());
    case.policy().explain = true;
    case.0.departed_nodes = vec!["gone".into()];
    case.pod(2).ready = false;
    case.pod(3).annotations.insert(names::WITHDRAWN.into(), "true".into());
    case.pod(4).labels.clear();
    case.pod(5).namespace = "elsewhere".into();
    case.pod(6).set_phase(PodPhase::Succeeded);
    case.pod(7).ips.clear();
    case.pod(8).ips = vec!["fd00::8".into()];
    case.pod(9).node_name = "gone".into();
    let plan = case.plan();
    let reasons =
        "Ready NotReady Withdrawn NotSelected OtherNamespace Finished NoAddress OtherFamily NodeDeparted";
    assert_eq!(Vec::from_iter(plan.notes.iter().map(|note| &*note.reason)).join(" "), reasons);
    assert!(plan.notes.iter().all(|note| note.severity() == Severity::Detail));
    assert_eq!(plan.notes[0].message, "An endpoint at 10.1.0.1, ready.");
    assert_eq!(plan.notes[8].message, r#"Not an endpoint: its Node "gone" was deleted."#);
}

#[test]
fn a_bad_or_blank_selector_is_a_warning_and_no_write() {
    for selector in ["app in web", " "] {
        let mut case = case(1).settled();
        case.select_by_annotation(selector);
        let plan = case.plan();
        assert_eq!((plan.writes.len(), note(&plan, "InvalidSelector").severity()), (0, Severity::Warning));
    }
}

#[test]
fn slices_carry_the_selector_annotation_only_while_it_is_in_force() {
    let mut case = case(1);
    case.select_by_annotation("app");
    assert_eq!(written(&case.apply(), 0).annotations[names::SELECTOR], "app");
    case.service().selector = [("app".into(), "web".into())].into();
    let plan = case.plan();
    assert_eq!(plan.writes[0].remove_annotations, [names::SELECTOR]);
    assert_eq!(note(&plan, "SelectorIgnored").severity(), Severity::Warning);
}

#[test]
fn a_multus_network_replaces_the_pods_own_addresses() {
    let mut case = case(5);
    case.policy().networks = vec![Network { name: "shop/lan".into(), cidr: "10.9.0.0/16".into() }];
    case.annotate(names::NETWORK, "lan");
    for (number, status) in [
        (1, r#"[{"name": "pod"}, {"name": "shop/lan", "ips": ["fe80::1", "10.9.0.1", "10.9.0.11"]}]"#),
        (2, r#"[{"name": "other/lan", "ips": ["10.9.0.2"]}]"#),
        (3, r#"[{"name": "shop/lan", "ips": ["10.1.0.3"]}]"#),
        (4, "{"),
    ] {
        case.pod(number).annotations.insert(names::NETWORK_STATUS.into(), status.into());
    }
    let plan = case.plan();
    assert!(note(&plan, "AddressNotAllowed").message.contains("web-3"));
    assert!(note(&plan, "InvalidNetworkStatus").message.contains("web-4"));
    assert_eq!(plan.notes.len(), 2, "an interface's own link-local address is no fault");
    assert_eq!(case.addresses(), ["10.9.0.1"]);
}

#[test]
fn ip_families_outrank_the_cluster_ip() {
    let mut case = case(1);
    case.pod(1).ips.push("fd00::1".into());
    case.service().ip_families = vec![AddressType::Ipv6.into()];
    assert_eq!(case.addresses(), ["fd00::1"]);
}

#[test]
fn a_hostname_is_published_only_under_the_pods_subdomain() {
    let mut case = case(3);
    for (number, hostname, subdomain) in [(1, "a", "web"), (2, "b", "other"), (3, "", "web")] {
        (case.pod(number).hostname, case.pod(number).subdomain) = (hostname.into(), subdomain.into());
    }
    let endpoints = case.endpoints();
    assert_eq!(Vec::from_iter(endpoints.iter().map(|it| it.hostname.as_deref())), [Some("a"), None, None]);
    assert_eq!(endpoints[0].node_name.as_deref(), Some("node"));
}

#[test]
fn a_link_local_address_is_left_out_with_a_warning() {
    let mut case = case(2);
    case.pod(1).ips = vec!["169.254.0.1".into()];
    assert!(note(&case.plan(), "InvalidAddress").message.contains("link-local"));
    assert_eq!(case.addresses(), ["10.1.0.2"]);
}

#[test]
fn upstreams_slices_of_a_service_that_lost_its_selector_are_pointed_out_and_only_a_takeover_deletes_them() {
    let mut case = case(1);
    case.policy().managed_by = names::MANAGED_BY_UPSTREAM.into();
    case.apply();
    case.service().selector.clear();
    let takeover = case.plan();
    assert_eq!(writes(&takeover), ["delete 0"]);
    assert!(note(&takeover, "LeftoverSlices").message.contains("are deleted"));

    case.policy().managed_by = names::MANAGED_BY_SLUICE.into();
    let beside = case.plan();
    assert_eq!(beside.writes, []);
    assert!(note(&beside, "LeftoverSlices").message.contains("still get traffic"));
}
