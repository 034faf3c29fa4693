//! The actuator reads pods and slices in protobuf, and the other programs in JSON, so the two must agree.

use k8s_openapi::api::{
    core::v1::{ConfigMap, Pod},
    discovery::v1::EndpointSlice,
};
use serde_json::json;
use sluice_objects::{
    self as objects,
    protobuf::{StoredEndpoint, StoredSlice},
    requests::slice_protobuf_request,
};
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
        pod("gated")
            .spec(json!({"readinessGates": [{"conditionType": "example.com/in-balancer"}]}))
            .status(json!({"conditions": [{"type": "ContainersReady", "status": "True"}]})),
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
        let protobuf = objects::Pod::from_protobuf(ns.protobuf::<Pod>(&name).await.into()).unwrap();
        assert_eq!(protobuf.ready_transition(), json.ready_transition());
        assert_eq!(v1::Pod::from(protobuf), v1::Pod::from(json));
    }
}

#[tokio::test]
async fn a_slice_reads_the_same_from_protobuf_and_a_whole_write_changes_only_what_was_planned() {
    let cluster = crate::slices::fixture::shared().await;
    let ns = cluster.namespace("protobuf-slice").await;
    let owner: ConfigMap = ns.create(object("owner")).await;
    let endpoint = |name: &str, address| {
        json!({
            "addresses": [address], "conditions": {"ready": true, "terminating": false},
            "hostname": name, "nodeName": "n1", "zone": "a",
            "hints": {"forZones": [{"name": "a"}], "forNodes": [{"name": "n1"}]},
            "targetRef": {"kind": "Pod", "namespace": "shop", "name": name, "uid": name, "fieldPath": "unread"},
        })
    };
    let content = json!({
        "addressType": "IPv4",
        "endpoints": [endpoint("a", "192.0.2.1"), endpoint("b", "192.0.2.2")],
        "ports": [{"name": "dns", "protocol": "UDP", "port": 53, "appProtocol": "dns"}, {"name": ""}],
        "metadata": {"generateName": "full-"},
    });
    let slice = object::<EndpointSlice>("full").with(content).owned_by(&owner).finalizer("example.com/hold");
    let before = ns.create(slice.label("a", "b").annotation("example.com/unread", "x")).await;
    let stored = StoredSlice::decode(&ns.protobuf::<EndpointSlice>("full").await).unwrap();
    let from_json: objects::EndpointSlice = serde_json::from_value(json!(before)).unwrap();
    let endpoints = stored.endpoints().map(StoredEndpoint::message).collect();
    assert_eq!(v1::EndpointSlice { endpoints, ..stored.header.clone() }, from_json.into());

    let [omitted, changed] = Vec::from_iter(stored.endpoints())[..] else { panic!("two endpoints") };
    let endpoints = vec![v1::Endpoint { ready: Some(false), ..changed.message() }];
    let planned = v1::EndpointSlice { endpoints, omitted_count: 1, ..stored.header.clone() };
    let put = async |slice| {
        let operation = v1::SliceOperation::Update.into();
        let write = v1::SliceWrite { operation, slice: Some(slice), ..Default::default() };
        let it = slice_protobuf_request(&write, Some(&stored), &[omitted]).unwrap();
        let request = http::Request::put(it.path).header("content-type", it.content_type);
        ns.client().send(request.body(it.body.into()).unwrap()).await.unwrap().status()
    };
    assert_eq!(put(v1::EndpointSlice { uid: "another".into(), ..planned.clone() }).await, 409);
    assert_eq!(put(planned.clone()).await, 200);
    assert_eq!(put(planned).await, 409, "its resourceVersion is stale");

    let (mut expected, after) = (json!(before), json!(ns.get::<EndpointSlice>("full").await));
    expected["endpoints"][1]["conditions"]["ready"] = false.into();
    for key in ["resourceVersion", "generation", "managedFields"] {
        expected["metadata"][key] = after["metadata"][key].clone();
    }
    assert_eq!(after, expected);
}
