//! The policy `sluice-marks`: only those who may drain a node can write what Sluice acts on. And `sluice-images`.

use k8s_openapi::api::core::v1::{Node, Pod};
use serde_json::{Value, json};
use sluice_names as names;
use sluice_tests::{Cluster, Shared, check, eventually, node, pod};

use super::{deploy, kustomize};

const PODS: &str = "/api/v1/namespaces/default/pods";
const ACTUATOR: &str = "system:serviceaccount:sluice-system:sluice-actuator";

/// The user `tenant` may write pods in every way, and the status of Nodes.
async fn cluster() -> &'static Cluster {
    static CLUSTER: Shared<Cluster> = Shared::const_new();
    let start = || async {
        let cluster = Cluster::start().await;
        cluster.kubectl(&["apply", "--filename=-"]).stdin(kustomize(&deploy("base")).await).stdout().await;
        let rule = json!({"apiGroups": [""], "verbs": ["get", "create", "update", "patch"], "resources": [
            "pods", "pods/status", "pods/binding", "bindings", "pods/ephemeralcontainers", "pods/resize", "pods/eviction",
            "nodes/status",
        ]});
        let role = json!({
            "apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "metadata": {"name": "tenant"}, "rules": [rule],
        });
        cluster.kubectl(&["create", "--filename=-"]).stdin(role.to_string()).stdout().await;
        cluster
            .kubectl(&["create", "clusterrolebinding", "tenant", "--clusterrole=tenant", "--user=tenant"])
            .stdout()
            .await;
        let forged = pod("probe").annotation(names::REQUESTERS, "{}").into_json();
        eventually("the policy is in force", async || {
            check!(is_refused(
                send(&cluster, "tenant", "POST", &format!("{PODS}?dryRun=All"), &forged).await
            ));
            Ok(())
        })
        .await;
        cluster
    };
    CLUSTER.get_or_init(start).await
}

/// Returns the code and the message of a refusal.
async fn send(
    cluster: &Cluster,
    user: &str,
    method: &str,
    path: &str,
    body: &Value,
) -> Result<(), (u16, String)> {
    let content_type = if method == "PATCH" { "application/merge-patch+json" } else { "application/json" };
    let head = http::Request::builder().method(method).uri(path).header("Content-Type", content_type);
    let request =
        head.header("Impersonate-User", user).body(body.to_string().into_bytes()).expect("a valid request");
    match cluster.client().request_text(request).await {
        Ok(_) => Ok(()),
        Err(kube::Error::Api(status)) => Err((status.code, status.message)),
        Err(error) => panic!("{method} {path}: {error}"),
    }
}

fn is_refused(answer: Result<(), (u16, String)>) -> bool {
    answer.is_err_and(|(code, message)| code == 403 && message.contains("Only Sluice writes"))
}

fn binding(metadata: &Value) -> Value {
    json!({"apiVersion": "v1", "kind": "Binding", "metadata": metadata, "target": {"kind": "Node", "name": "n1"}})
}

#[tokio::test]
async fn a_tenant_can_write_no_mark_through_any_subresource() {
    let cluster = cluster().await;
    let default = cluster.within("default");
    let before = default.create(pod("web")).await.metadata;
    let marks =
        names::POD_MARKS.map(|key| ("annotations", key)).into_iter().chain([("labels", names::HELD_UNREADY)]);
    for (map, key) in marks {
        let metadata = json!({"name": "web", map: {key: "true"}});
        let patch = json!({"metadata": metadata});
        for (method, path, body) in [
            ("POST", PODS.into(), pod("copy").with(json!({"metadata": {map: {key: "true"}}})).into_json()),
            ("PATCH", format!("{PODS}/web"), patch.clone()),
            ("PATCH", format!("{PODS}/web/status"), patch.clone()),
            ("POST", format!("{PODS}/web/binding"), binding(&metadata)),
            ("POST", "/api/v1/namespaces/default/bindings".into(), binding(&metadata)),
        ] {
            assert!(is_refused(send(cluster, "tenant", method, &path, &body).await), "{key} through {path}");
        }
        // The API server drops the metadata of these before the policy sees it.
        for subresource in ["ephemeralcontainers", "resize"] {
            let answer = send(cluster, "tenant", "PATCH", &format!("{PODS}/web/{subresource}"), &patch).await;
            assert!(answer.is_ok() || is_refused(answer), "{key} through {subresource}");
        }
    }
    let after = default.get::<Pod>("web").await.metadata;
    assert_eq!((after.labels, after.annotations), (before.labels, before.annotations));
}

#[tokio::test]
async fn the_actuator_can_annotate_a_pod_but_change_none_of_its_images() {
    let cluster = cluster().await;
    let with_init = json!({"initContainers": [{"name": "init", "image": "setup"}]});
    let spec = json!(cluster.within("kube-system").create(pod("agent").spec(with_init)).await.spec);
    let path = "/api/v1/namespaces/kube-system/pods/agent?dryRun=All";
    let patch = async |user, spec: &Value| {
        let body = json!({"metadata": {"annotations": {"example.com/seen": "true"}}, "spec": spec});
        send(cluster, user, "PATCH", path, &body).await
    };
    assert_eq!(patch(ACTUATOR, &json!({})).await, Ok(()));
    for list in ["containers", "initContainers"] {
        let mut changed = spec.clone();
        changed[list][0]["image"] = "other".into();
        eventually("the change is refused", async || {
            check!(patch(ACTUATOR, &changed).await.is_err_and(|it| it.1.contains("changes no image")));
            Ok(())
        })
        .await;
        assert_eq!(patch("tenant", &changed).await, Ok(()));
    }
}

#[tokio::test]
async fn the_right_to_write_a_nodes_status_starts_no_drain() {
    let cluster = cluster().await;
    cluster.create(node("n2")).await;
    let write = async |user, patch| send(cluster, user, "PATCH", "/api/v1/nodes/n2/status", &patch).await;
    for key in [names::DRAIN, names::DRAIN_STATE, names::DRAIN_OPTIONS, names::DEADLINE] {
        let patch = json!({"metadata": {"annotations": {key: "true"}}});
        assert!(is_refused(write("tenant", patch.clone()).await), "{key}");
        assert_eq!(write(ACTUATOR, patch).await, Ok(()));
    }
    let ordinary =
        json!({"metadata": {"annotations": {"example.com/cni": "up"}}, "status": {"phase": "Running"}});
    assert_eq!(write("tenant", ordinary).await, Ok(()));
    assert_eq!(write("tenant", json!({"metadata": {"annotations": null}})).await, Ok(()));
    assert_eq!(cluster.get::<Node>("n2").await.metadata.annotations, None);
}

#[tokio::test]
async fn others_write_a_marked_pod_as_they_would_without_sluice() {
    let cluster = cluster().await;
    let (default, path) = (cluster.within("default"), format!("{PODS}/marked"));
    default.create(pod("marked")).await;
    let mark = async |value: &str| {
        let annotations = Value::from_iter(names::POD_MARKS.map(|key| (key, value)));
        let patch = json!({"metadata": {"annotations": annotations, "labels": {names::HELD_UNREADY: value}}});
        assert_eq!(send(cluster, ACTUATOR, "PATCH", &path, &patch).await, Ok(()));
        json!(default.get::<Pod>("marked").await)
    };
    let write = async |method, subresource: &str, body: &Value| {
        send(cluster, "tenant", method, &format!("{path}{subresource}"), body).await
    };

    // A scheduler binds it, a kubelet reports its status, and a caller copies its metadata into an eviction.
    let stale = mark("1").await;
    assert_eq!(write("POST", "/binding", &binding(&json!({"name": "marked"}))).await, Ok(()));
    assert_eq!(write("PATCH", "/status", &json!({"status": {"phase": "Running"}})).await, Ok(()));
    assert_eq!(write("PATCH", "", &json!({"metadata": {"labels": {"tier": "front"}}})).await, Ok(()));
    let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": stale["metadata"]});
    assert_eq!(write("POST", "/eviction?dryRun=All", &eviction).await, Ok(()));

    // An operator writes the whole pod back: as it is, without what it does not know, or from a cache that is behind.
    for subresource in ["", "/status"] {
        assert_eq!(write("PUT", subresource, &mark("2").await).await, Ok(()));
        assert_eq!(write("PUT", subresource, &stale).await.map_err(|(code, _)| code), Err(409));
        for map in ["annotations", "labels"] {
            let mut stripped = mark("3").await;
            stripped["metadata"][map].take();
            assert_eq!(write("PUT", subresource, &stripped).await, Ok(()));
            assert!(json!(default.get::<Pod>("marked").await)["metadata"][map].is_null());
        }
    }
}
