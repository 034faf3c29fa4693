//! The pod watch reads protobuf and everything else JSON, so the two must agree.

use k8s_openapi::api::core::v1::{ConfigMap, Pod};
use serde_json::json;
use sluice_objects as objects;
use sluice_proto::planner::v1;
use sluice_tests::{object, pod};

#[tokio::test]
async fn a_pod_reads_the_same_from_protobuf_as_from_json() {
    let cluster = crate::slices::fixture::shared().await;
    let ns = cluster.namespace("protobuf").await;
    let owner: ConfigMap = ns.create(object("owner")).await;
    let sidecar = json!({"name": "proxy", "image": "proxy", "restartPolicy": "Always", "ports": [
        {"name": "dns", "containerPort": 53, "protocol": "UDP"},
        {"name": "signal", "containerPort": 54, "protocol": "SCTP"},
    ]});
    let scratch = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    let volumes = json!([
        {"name": "tmp", "emptyDir": {}},
        {"name": "scratch", "ephemeral": {"volumeClaimTemplate": {"spec": scratch}}},
    ]);
    let spec = json!({"hostname": "a", "subdomain": "b", "initContainers": [sidecar], "volumes": volumes});
    let full = pod("full").on("n1").spec(spec).port("http", 80).claim("data").grace(7).critical();
    let full =
        full.tolerates_everything().owned_by(&owner).finalizer("example.com/hold").label("app", "full");
    let full = full.annotation("sluice.dev/replace-first", "true").annotation("example.com/unread", "x");
    let mut pods = vec![
        full.running(&["10.1.0.1", "fd00::1"], true),
        pod("bare"),
        pod("mirror").on("n1").annotation("kubernetes.io/config.mirror", "hash").phase("Failed"),
        pod("late"),
    ];
    for (source, disk) in [
        ("gcePersistentDisk", json!({"pdName": "d"})),
        ("awsElasticBlockStore", json!({"volumeID": "d"})),
        ("iscsi", json!({"targetPortal": "p", "iqn": "iqn.2001-04.com.example:d", "lun": 0})),
        ("rbd", json!({"monitors": ["m"], "image": "d"})),
        ("cinder", json!({"volumeID": "d"})),
        ("fc", json!({"wwids": ["d"]})),
        ("vsphereVolume", json!({"volumePath": "d"})),
        ("azureDisk", json!({"diskName": "d", "diskURI": "/subscriptions/d", "kind": "Managed"})),
        ("portworxVolume", json!({"volumeID": "d"})),
    ] {
        pods.push(pod(&source.to_lowercase()).spec(json!({"volumes": [{"name": "disk", source: disk}]})));
    }
    for (name, hook) in [
        ("sleep", json!({"sleep": {"seconds": 4}})),
        ("exec", json!({"exec": {"command": ["sh", "-c", "sleep 6 && true"]}})),
    ] {
        let container = json!({"name": "app", "image": "app", "lifecycle": {"preStop": hook}});
        pods.push(pod(name).grace(30).spec(json!({"containers": [container]})));
    }
    let expression = json!({"key": "tier", "operator": "In", "values": ["web"]});
    let constraint = json!({
        "maxSkew": 2, "topologyKey": "zone", "whenUnsatisfiable": "DoNotSchedule", "matchLabelKeys": ["version"],
        "labelSelector": {"matchLabels": {"app": "web"}, "matchExpressions": [expression]},
    });
    for (name, extra) in [
        ("plain", json!({})),
        ("domains", json!({"minDomains": 3})),
        ("taints", json!({"nodeTaintsPolicy": "Honor"})),
        ("ignore", json!({"nodeAffinityPolicy": "Ignore"})),
    ] {
        let mut constraint = constraint.clone();
        constraint.as_object_mut().unwrap().extend(extra.as_object().unwrap().clone());
        pods.push(
            pod(name)
                .spec(json!({"nodeSelector": {"disk": "ssd"}, "topologySpreadConstraints": [constraint]})),
        );
    }
    pods.push(
        pod("affine")
            .spec(json!({"affinity": {"nodeAffinity": {}}, "topologySpreadConstraints": [constraint]})),
    );
    let unscheduled =
        json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": "full"});
    pods.push(pod("unscheduled").status(json!({"conditions": [unscheduled]})));
    for field in ["containerStatuses", "initContainerStatuses"] {
        let state = json!({"waiting": {"reason": "ErrImagePull"}});
        let status = json!({"name": "app", "image": "", "imageID": "", "ready": false, "restartCount": 0, "state": state});
        pods.push(pod(&field.to_lowercase()).status(json!({field: [status]})));
    }
    for pod in pods {
        ns.create(pod).await;
    }
    ns.delete::<Pod>("full").await;
    // Beyond what k8s-openapi can read back.
    let late = json!({"status": {"startTime": "9999-12-31T23:59:59Z"}}).to_string();
    let patch = ["patch", "pod/late", "-n", ns.name(), "--subresource=status", "-p", &late];
    cluster.kubectl(&patch).stdout().await;

    for pod in ns.api::<Pod>().list_metadata(&Default::default()).await.unwrap() {
        let name = pod.metadata.name.unwrap();
        let request = http::Request::get(format!("/api/v1/namespaces/{}/pods/{name}", ns.name()));
        let json: objects::Pod = ns.client().request(request.body(Vec::new()).unwrap()).await.unwrap();
        let protobuf = objects::Pod::from_protobuf(ns.pod_protobuf(&name).await.into()).unwrap();
        assert_eq!(protobuf.ready_transition(), json.ready_transition());
        assert_eq!(v1::Pod::from(protobuf), v1::Pod::from(json));
    }
}
