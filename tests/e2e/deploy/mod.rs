//! The manifests in `deploy/`. The `nodes` suite runs them as real pods.

mod admission;
mod marks;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use sluice_tests::{Cluster, Launch, binary, check, eventually, scratch_dir, tool};

/// By kind and name.
type Objects = BTreeMap<String, Value>;

const HA: &str = "actuator.replicas=2,planner.autoscaling.enabled=true";

/// Each kustomization, with the Helm values that must give the same objects.
const OVERLAYS: [(&str, &str); 8] = [
    ("base", ""),
    ("overlays/admission", "admission.enabled=true"),
    ("overlays/observe", "admission.enabled=true,admission.mode=observe"),
    ("overlays/opt-in", "admission.enabled=true,admission.namespaces=sluice.dev/admission=enabled"),
    ("overlays/all", "services=all"),
    ("overlays/shadow", "services=shadow"),
    ("overlays/ha", HA),
    ("overlays/cert-manager", "certManager=true"),
];

fn deploy(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../deploy").join(path)
}

fn parse(yaml: &str) -> Objects {
    let objects: Vec<Value> = serde_saphyr::from_multiple(yaml).expect("the output is YAML");
    let keyed = objects.into_iter().filter(Value::is_object).map(|mut object| {
        if let Some(Value::Array(env)) = object.pointer_mut("/spec/template/spec/containers/0/env") {
            env.sort_by_key(|variable| variable["name"].to_string());
        }
        (format!("{}/{}", object["kind"], object["metadata"]["name"]).replace('"', ""), object)
    });
    keyed.collect()
}

async fn kustomize(folder: &Path) -> String {
    Launch::new(tool("kustomize")).arg("build").arg(folder).stdout().await
}

fn helm(values: &str) -> Launch {
    Launch::new(tool("helm"))
        .args(["template", "sluice", "--namespace=sluice-system", "--kube-version=1.33.0"])
        .arg(deploy("chart"))
        .flag("set", values)
}

/// A user's own kustomization, with every component that can go together.
async fn everything() -> Objects {
    let dir = scratch_dir("kustomization");
    std::os::unix::fs::symlink(deploy(""), dir.join("sluice")).expect("link the manifests");
    let components = ["all", "ha", "cert-manager", "node-claims", "admission"]
        .map(|name| format!("sluice/components/{name}"));
    let kustomization = json!({"resources": ["sluice/base"], "components": components});
    std::fs::write(dir.join("kustomization.yaml"), kustomization.to_string()).expect("write a file");
    parse(&kustomize(&dir).await)
}

async fn assert_chart_gives(mut expected: Objects, values: &str) {
    // Helm installs into a namespace, and does not own it.
    expected.remove("Namespace/sluice-system").expect("the kustomization has a namespace");
    let chart = parse(&helm(values).arg("--no-hooks").stdout().await);
    assert_eq!(Vec::from_iter(chart.keys()), Vec::from_iter(expected.keys()), "with {values:?}");
    for (name, object) in &chart {
        assert_eq!(object.to_string(), expected[name].to_string(), "{name} with {values:?}");
    }
}

#[tokio::test]
async fn the_chart_and_the_kustomizations_give_the_same_objects() {
    for (overlay, values) in OVERLAYS {
        assert_chart_gives(parse(&kustomize(&deploy(overlay)).await), values).await;
    }
    assert_chart_gives(
        everything().await,
        &format!("services=all,{HA},certManager=true,nodeClaims=true,admission.enabled=true"),
    )
    .await;
}

#[tokio::test]
async fn the_uninstall_hook_is_the_uninstall_job_with_an_account_of_its_own() {
    let mut job = parse(&kustomize(&deploy("uninstall")).await)["Job/sluice-uninstall"]["spec"].clone();
    job["template"]["spec"]["serviceAccountName"] = "sluice-uninstall".into();
    assert_eq!(parse(&helm("").stdout().await)["Job/sluice-uninstall"]["spec"], job);
}

#[tokio::test]
async fn every_setting_is_one_that_its_binary_reads_and_images_have_its_version() {
    let objects = everything().await;
    for name in ["sluice-planner", "sluice-actuator"] {
        let help = Launch::new(binary(name)).arg("--help").stdout().await;
        let container = &objects[&format!("Deployment/{name}")]["spec"]["template"]["spec"]["containers"][0];
        assert_eq!(container["image"], format!("localhost/{name}:{}", env!("CARGO_PKG_VERSION")));
        for variable in container["env"].as_array().unwrap() {
            let variable = variable["name"].as_str().unwrap();
            assert!(help.contains(&format!("{variable}=")), "{name} does not read {variable}");
        }
    }
}

#[tokio::test]
async fn chart_flags_replace_defaults_and_keep_their_form() {
    let flags = r#"actuator.flags={"planner-fallback": false, "concurrent-syncs": 1000000, "network": ["a=10.1.0.0/16", "b=10.2.0.0/16"]}"#;
    let objects = parse(&helm("services=all").flag("set-json", flags).stdout().await);
    let env = objects["Deployment/sluice-actuator"].pointer("/spec/template/spec/containers/0/env").unwrap();
    let values = |name: &str| {
        let matching = env.as_array().unwrap().iter().filter(|variable| variable["name"] == name);
        matching.map(|variable| variable["value"].as_str().unwrap()).collect::<Vec<_>>()
    };
    assert_eq!(values("SLUICE_PLANNER_FALLBACK"), ["false"]);
    assert_eq!(values("SLUICE_CONCURRENT_SYNCS"), ["1000000"]);
    assert_eq!(values("SLUICE_NETWORK"), ["a=10.1.0.0/16,b=10.2.0.0/16"]);
}

#[tokio::test]
async fn the_chart_restores_the_labelled_stop_delay_and_turns_holds_off() {
    let values = "admission.enabled=true,admission.stopDelay=labelled,admission.holdUnready=false";
    let objects = parse(&helm(values).stdout().await);
    let env = objects["Deployment/sluice-actuator"].pointer("/spec/template/spec/containers/0/env").unwrap();
    for (name, value) in [("SLUICE_STOP_DELAY", "labelled"), ("SLUICE_HOLD_UNREADY", "false")] {
        assert!(env.as_array().unwrap().contains(&json!({"name": name, "value": value})), "{env}");
    }
}

#[tokio::test]
async fn the_chart_refuses_a_mistyped_value_and_one_that_would_do_nothing() {
    for (values, cause) in [
        ("admission.enabled=true,admission.stopDelay=labeled", "/admission/stopDelay"),
        ("services=everything", "/services"),
        ("admission.namespaceSelector=team=a", "'namespaceSelector' not allowed"),
        ("admission.enabled=true,admission.namespaces=a'b", "/admission/namespaces"),
        ("admission.mode=observe", "need admission.enabled"),
        ("actuator.hostNetwork=true", "set actuator.nodeCIDRs"),
    ] {
        let output = helm(values).run().await;
        assert!(!output.status.success() && output.stderr.contains(cause), "{output:?}");
    }
}

#[tokio::test]
async fn the_chart_places_its_pods_as_asked_and_has_objects_for_the_prometheus_operator() {
    let values = "admission.enabled=true,actuator.hostNetwork=true,actuator.nodeCIDRs={10.0.0.0/16},monitoring.podMonitor=true,\
                  monitoring.prometheusRule=true,monitoring.labels.release=mine,planner.topologySpreadConstraints[0].maxSkew=2";
    let objects =
        parse(&helm(values).flag("set-json", r#"actuator.affinity={"nodeAffinity": {}}"#).stdout().await);
    let pod = |name: &str| &objects[&format!("Deployment/sluice-{name}")]["spec"]["template"]["spec"];
    assert_eq!(
        (&pod("actuator")["hostNetwork"], &pod("actuator")["affinity"]),
        (&json!(true), &json!({"nodeAffinity": {}}))
    );
    assert_eq!(pod("actuator")["containers"][0]["ports"][0]["containerPort"], 10260, "the kubelet has 10250");
    assert_eq!(pod("planner")["topologySpreadConstraints"], json!([{"maxSkew": 2}]));
    assert!(objects["NetworkPolicy/sluice-planner"].to_string().contains("10.0.0.0/16"));
    let alerts: Value =
        serde_saphyr::from_str(&std::fs::read_to_string(deploy("monitoring/alerts.yaml")).unwrap()).unwrap();
    assert_eq!(objects["PrometheusRule/sluice"]["spec"], alerts);
    assert_eq!(objects["PodMonitor/sluice"]["metadata"]["labels"]["release"], "mine");
}

#[tokio::test]
async fn the_api_server_accepts_the_manifests_as_restricted_and_grants_no_more_than_they_need() {
    let cluster = Cluster::start().await;
    // Pod Security warns about a workload whose pods it would refuse.
    let apply = async |folder| {
        let apply = cluster.kubectl(&["apply", "--warnings-as-errors", "--validate=strict", "--filename=-"]);
        apply.stdin(kustomize(&deploy(folder)).await).stdout().await
    };
    let may = async |verb, resource| {
        let account = "--as=system:serviceaccount:sluice-system:sluice-actuator";
        cluster.kubectl(&["auth", "can-i", account, verb, resource]).run().await.stdout.trim() == "yes"
    };

    apply("overlays/shadow").await;
    assert!(may("watch", "endpointslices").await && !may("create", "endpointslices").await);

    for folder in ["overlays/ha", "overlays/all", "uninstall"] {
        apply(folder).await;
    }
    assert!(may("create", "endpointslices").await);
    for (verb, resource) in [
        ("patch", "endpointslices"),
        ("get", "secrets"),
        ("create", "pods"),
        ("delete", "nodes"),
        ("create", "leases"),
    ] {
        assert!(!may(verb, resource).await, "the actuator may {verb} {resource}");
    }
}

#[tokio::test]
async fn the_rights_follow_another_lease_and_the_managed_profile_writes_no_slices() {
    let objects =
        parse(&helm("actuator.flags.lease-name=blue,actuator.flags.lease-namespace=leases").stdout().await);
    let role = &objects["Role/sluice-lease"];
    assert!(
        role["metadata"]["namespace"] == "leases" && role["rules"][1]["resourceNames"] == json!(["blue"]),
        "{role}"
    );

    let managed = parse(&helm("").flag("values", deploy("chart/values-managed.yaml")).stdout().await);
    assert!(
        managed.contains_key("Service/sluice-admission")
            && !managed.contains_key("ClusterRole/sluice-slice-writer")
    );
}

#[tokio::test]
async fn the_actuator_has_its_flow_schemas() {
    let cluster = Cluster::start().await;
    cluster.kubectl(&["apply", "--filename=-"]).stdin(kustomize(&deploy("base")).await).stdout().await;
    let kubectl = |line: &str| cluster.kubectl(&line.split(' ').collect::<Vec<_>>());
    let actuator = "--as=system:serviceaccount:sluice-system:sluice-actuator";

    for (schema, request) in
        [("sluice-lease", "get lease/sluice-actuator -n sluice-system"), ("sluice-actuator", "get pods -A")]
    {
        let uid =
            kubectl(&format!("get flowschema/{schema} --output=jsonpath={{.metadata.uid}}")).stdout().await;
        let is_used = async || {
            check!(kubectl(request).args([actuator, "-v=8"]).run().await.stderr.contains(&uid));
            Ok(())
        };
        eventually(&format!("{request} falls under {schema}"), is_used).await;
    }
}
