//! Files as people have them: each form gives the clean form's snapshot, or a message that helps.

#![allow(clippy::unwrap_used, reason = "tests")]

use serde_json::{Value, json};
use sluice_files::{Objects, is_placeholder};
use sluice_proto::planner::v1::{self, AddressType};

fn service() -> Value {
    json!({"apiVersion": "v1", "kind": "Service", "metadata": {"namespace": "default", "name": "web", "uid": "s"},
        "spec": {"selector": {"app": "web"}, "ipFamilies": ["IPv4"], "ports": [{"protocol": "TCP", "port": 80}]}})
}

fn pod(name: &str, ip: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "Pod",
        "metadata": {"namespace": "default", "name": name, "uid": name, "labels": {"app": "web"}},
        "spec": {"nodeName": "a"}, "status": {"podIP": ip}})
}

fn list(items: &[Value]) -> Value {
    json!({"apiVersion": "v1", "items": items, "kind": "List"})
}

/// `object` with the value at a path such as "spec.type".
fn with(mut object: Value, path: &str, value: Value) -> Value {
    *path.split('.').fold(&mut object, |parent, key| &mut parent[key]) = value;
    object
}

fn yaml(value: &Value) -> String {
    serde_saphyr::to_string(value).unwrap()
}

fn snapshots(content: impl AsRef<[u8]>) -> Vec<v1::PlanSlicesRequest> {
    let mut objects = Objects::default();
    objects.read("in.yaml", content.as_ref(), "default").unwrap();
    objects.slice_requests(&Default::default()).collect()
}

fn snapshot(items: &[Value]) -> v1::PlanSlicesRequest {
    snapshots(list(items).to_string()).remove(0)
}

fn complaint(content: impl AsRef<[u8]>) -> String {
    Objects::default().read("in.yaml", content.as_ref(), "default").unwrap_err().to_string()
}

#[track_caller]
fn assert_reads_as_clean(content: impl AsRef<[u8]>) {
    let clean = snapshot(&[service(), pod("one", "10.0.0.1")]);
    assert_eq!(clean.pods.len(), 1);
    assert_eq!(snapshots(content), [clean]);
}

#[test]
fn every_way_of_listing_objects_reads_the_same() {
    let (service, pod) = (service(), pod("one", "10.0.0.1"));
    let both = [service.clone(), pod.clone()];
    let bare = with(with(pod.clone(), "kind", Value::Null), "apiVersion", Value::Null);
    let typed = json!({"apiVersion": "v1", "items": [bare], "kind": "PodList"});
    assert_reads_as_clean(yaml(&list(&both)));
    assert_reads_as_clean(json!(both).to_string());
    assert_reads_as_clean(format!("{service}\n{pod}\n"));
    assert_reads_as_clean(format!("{service}{typed}"));
    assert_reads_as_clean(format!("{service}\n---\n{pod}\n"));
    assert_reads_as_clean(format!("---\n# nothing\n---\n{}---\n{}...\n", yaml(&service), yaml(&typed)));
    assert_reads_as_clean(list(&[list(&[service]), typed]).to_string());
}

#[test]
fn every_encoding_reads_the_same() {
    let clean = list(&[service(), pod("one", "10.0.0.1")]);
    for text in [yaml(&clean), format!("{clean:#}")].map(|text| text.replace('\n', "\r\n")) {
        assert_reads_as_clean(&text);
        let marked = format!("\u{feff}{text}");
        assert_reads_as_clean(&marked);
        assert_reads_as_clean(marked.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>());
        assert_reads_as_clean(marked.encode_utf16().flat_map(u16::to_be_bytes).collect::<Vec<_>>());
    }
}

fn latin1(text: &str) -> Vec<u8> {
    text.chars().map(|character| u8::try_from(character).unwrap()).collect()
}

#[test]
fn legacy_bytes_in_comments_and_free_text_change_nothing() {
    let described = with(service(), "metadata.annotations.owner", json!("René"));
    let greeting = with(pod("one", "10.0.0.1"), "spec.containers", json!([{"env": [{"value": "café"}]}]));
    assert_reads_as_clean(latin1(&format!("# café\n{}", yaml(&list(&[described, greeting])))));
}

#[test]
fn bytes_that_would_be_misread_are_rejected() {
    let start = "kind: Service\nmetadata: {name: web}\nspec:\n";
    let unmarked = yaml(&service()).encode_utf16().flat_map(u16::to_le_bytes).collect();
    let cases = [
        (latin1(&format!("{start}  selector:\n    app: web\u{a0}\n")), "spec.selector.app: has bytes"),
        (latin1(&format!("{start}\u{a0}\u{a0}type: NodePort\n")), "type: has bytes"),
        (unmarked, "UTF-16 without a byte-order mark"),
        (vec![0x1f, 0x8b, 8, 0, 0, 0, 0, 0], "compressed"),
    ];
    for (bytes, expected) in cases {
        let message = complaint(bytes);
        assert!(message.contains(expected) && message.ends_with("as UTF-8"), "{message}");
    }
}

#[test]
fn text_that_passed_through_other_tools_reads_the_same() {
    let clean = list(&[service(), pod("one", "10.0.0.1")]);
    assert_reads_as_clean(format!("```yaml\n{}```\n", yaml(&clean).replace(' ', "\u{a0}")));
    assert_reads_as_clean(format!("// from staging\n{}", clean.to_string().replace(":80", ":80.0")));
}

#[test]
fn nulls_unknown_fields_and_other_kinds_change_nothing() {
    let noisy = with(service(), "metadata.managedFields", json!([{"fieldsV1": {"f:spec": {".": {}}}}]));
    let noisy = with(with(noisy, "metadata.labels", Value::Null), "spec.future", json!({"x": [1]}));
    let knative = with(with(service(), "apiVersion", json!("serving.knative.dev/v1")), "spec", json!(7));
    let other = json!({"kind": "Basket", "items": "three"});
    let pod = with(pod("one", "10.0.0.1"), "status.podIPs", Value::Null);
    assert_reads_as_clean(yaml(&list(&[noisy, knative, other, Value::Null, pod])));
}

#[test]
fn a_hash_that_looks_like_a_huge_number_stays_text() {
    let text = "kind: Service\nmetadata: {name: web}\nspec:\n  selector:\n    hash: 1234e567\n";
    assert_eq!(snapshots(text)[0].service.as_ref().unwrap().selector["hash"], "1234e567");
}

#[test]
fn a_manifest_gets_the_servers_defaults() {
    let manifest =
        "kind: Service\nmetadata: {name: web, uid: s}\nspec: {selector: {app: web}, ports: [{port: 80}]}";
    assert_reads_as_clean(format!("{manifest}\n---\n{}", pod("one", "10.0.0.1")));
}

#[test]
fn ip_families_follow_the_service_and_then_the_pods() {
    let families = |key: &str, value: Value, pod_ip| {
        let service = with(with(service(), "spec.ipFamilies", Value::Null), key, value);
        snapshot(&[service, pod("one", pod_ip)]).service.unwrap().ip_families().collect::<Vec<_>>()
    };
    let (v4, v6) = (AddressType::Ipv4, AddressType::Ipv6);
    assert_eq!(families("spec.clusterIP", json!("None"), "10.0.0.1"), [v4]);
    assert_eq!(families("spec.clusterIP", json!("None"), "fd00::1"), [v6]);
    assert_eq!(families("spec.clusterIP", json!("fd00::9"), "10.0.0.1"), [v6]);
    assert_eq!(families("spec.clusterIPs", json!(["fd00::9", "10.96.0.9"]), "10.0.0.1"), [v6, v4]);
    assert_eq!(families("spec.ipFamilyPolicy", json!("PreferDualStack"), "10.0.0.1"), [v4, v6]);
}

#[test]
fn a_manifest_takes_the_identity_of_the_object_that_it_edits() {
    let manifest = with(with(service(), "metadata.uid", Value::Null), "spec.type", json!("NodePort"));
    let slice = json!({"kind": "EndpointSlice", "metadata": {"name": "web-1",
        "labels": {"kubernetes.io/service-name": "web"},
        "ownerReferences": [{"kind": "Service", "name": "web", "uid": "s"}]}});
    for dumped in [service(), slice] {
        let edited = snapshot(&[dumped, manifest.clone()]).service.unwrap();
        assert_eq!((edited.uid.as_str(), edited.r#type.as_str()), ("s", "NodePort"));
    }
    assert!(is_placeholder(&snapshot(&[manifest]).service.unwrap().uid));
}

#[test]
fn a_snapshot_holds_only_what_its_service_needs() {
    let elsewhere = with(pod("two", "10.0.0.2"), "metadata.namespace", json!("other"));
    let unselected = with(pod("three", "10.0.0.3"), "metadata.labels.app", json!("db"));
    let named = |kind, name| json!({"kind": kind, "metadata": {"name": name}});
    let others = [named("Node", "a"), named("Node", "b"), named("EndpointSlice", "web-x")];
    let snapshot = snapshot(&[service(), pod("one", "10.0.0.1"), elsewhere, unselected, list(&others)]);
    assert_eq!(snapshot.pods.iter().map(|pod| &pod.name).collect::<Vec<_>>(), ["one"]);
    assert_eq!(snapshot.nodes.iter().map(|node| &node.name).collect::<Vec<_>>(), ["a"]);
    assert_eq!((snapshot.slices.len(), snapshot.taken_names), (0, vec!["web-x".to_owned()]));
}

#[test]
fn a_bad_object_is_named_with_its_file_and_field() {
    let bad = |path, value| complaint(yaml(&list(&[pod("one", ""), with(service(), path, value)])));
    assert_eq!(
        bad("spec.selector.version", json!(2)),
        "in.yaml: Service default/web (document 1, item 2): spec.selector.version: \
         invalid type: integer `2`, expected a string (put it in quotes)"
    );
    let cases = [
        ("spec.ports", json!([{"port": "80"}]), "spec.ports[0].port: invalid type: string \"80\""),
        ("spec.ports", json!([{"port": 80, "targetPort": "8080"}]), "write 8080 without quotes"),
        ("spec.ports", json!([{"port": 80, "protocol": "tcp"}]), "expected one of `TCP`"),
        ("spec", json!("none"), "spec: invalid type"),
        ("metadata.name", Value::Null, "Service (document 1, item 2): metadata.name is missing"),
        ("metadata.namespace", json!("Shop"), "metadata.namespace: \"Shop\" may hold only"),
        ("kind", json!("Service."), "is not the name of a kind"),
        ("metadata", json!("web"), "`metadata` is missing, or is not a mapping"),
        ("kind", Value::Null, "item 2: `kind` is missing"),
        ("kind", json!("service"), "write \"Service\""),
        ("apiVersion", json!("apps/v1"), "only v1 is read"),
    ];
    for (path, value, expected) in cases {
        let message = bad(path, value);
        assert!(message.contains(expected), "{message}");
    }
}

#[test]
fn a_file_that_would_lose_objects_is_refused() {
    let whole = list(&[service(), pod("one", "")]);
    let cases = [
        (yaml(&whole).replace("kind: List\n", ""), "cut short"),
        (whole.to_string()[..100].to_owned(), "not valid JSON: EOF"),
        (with(whole, "metadata.continue", json!("next")).to_string(), "only one page"),
        (yaml(&service()) + &yaml(&pod("one", "")), "`---` missing"),
        (json!({"kind": "Status", "message": "pods is forbidden"}).to_string(), "pods is forbidden"),
        ("NAME   READY\nweb-1  1/1\n".into(), "use -o yaml"),
    ];
    for (text, expected) in cases {
        let message = complaint(text);
        assert!(message.starts_with("in.yaml: ") && message.contains(expected), "{message}");
    }
}

#[test]
fn nesting_and_alias_expansion_are_bounded() {
    let laughs = (1..30).map(|n| format!("a{n}: &a{n} [*a{0}, *a{0}, *a{0}]\n", n - 1)).collect::<String>();
    let cases = [
        format!("kind: X\na0: &a0 [x]\n{laughs}"),
        format!("kind: X\na: &a {}\nb: [{}]", "x".repeat(50_000), "*a,".repeat(1000)),
        format!("{}{}", "[".repeat(5000), "]".repeat(5000)),
        format!("kind: X\nspec:\n{}x", "- ".repeat(5000)),
    ];
    for text in cases {
        assert!(complaint(text).starts_with("in.yaml: not valid"));
    }
}

#[test]
fn an_object_larger_than_any_real_one_is_refused() {
    let text = format!(r#"{{"kind": "Pod", "spec": [{}1]}}"#, "1,".repeat(300_000));
    assert!(complaint(text).contains("an object has over 300000 values"));
}

#[test]
fn a_dump_past_the_yaml_parsers_default_limits_loads() {
    let pods = (0..1100).map(|n| format!("---\nkind: Pod\nmetadata: {{name: p{n}, labels: {{app: web}}}}\n"));
    let wide = format!("---\nkind: X\nspec: [{}]\n", "1,".repeat(260_000));
    assert_eq!(snapshots(yaml(&service()) + &pods.collect::<String>() + &wide)[0].pods.len(), 1100);
}
