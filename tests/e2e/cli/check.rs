//! `check`, from files and against a cluster.

use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::Pod;
use kube::Resource;
use serde_json::{Value, json};
use sluice_tests::{
    Builder, Verdict, budget, daemon_set, deployment, kubectl_sluice, object, pod, service, stateful_set,
};

use crate::cli::{assert_fails, assert_says, parse, stock_cluster};

/// As `helm template` prints it, with the keys that a chart leaves empty.
const CHART: &str = "---
# Source: web/templates/service.yaml
apiVersion: v1
kind: Service
metadata:
  name: web
  annotations:
spec:
  ports: [{port: 80, targetPort: http}]
  selector: {app.kubernetes.io/name: web}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: web}
spec:
  minAvailable: 1
  selector: {matchLabels: {app.kubernetes.io/name: web}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  selector: {matchLabels: {app.kubernetes.io/name: web}}
  template:
    metadata:
      annotations:
      labels: {app.kubernetes.io/name: web}
    spec:
      volumes:
      containers:
        - name: web
          lifecycle:
          ports: [{name: http, containerPort: 80}]
          readinessProbe: {httpGet: {path: /, port: http}}
";

fn manifest<K: Resource<DynamicType = ()>>(object: Builder<K>) -> Value {
    object.with(json!({"apiVersion": K::api_version(&()), "kind": K::kind(&())})).into_json()
}

fn web() -> Builder<Pod> {
    let apart =
        json!({"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {"app": "web"}}});
    let affinity = json!({"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [apart]}});
    pod("web")
        .container(json!({"readinessProbe": {"tcpSocket": {"port": 8080}}}))
        .spec(json!({"affinity": affinity}))
}

fn sleeping(seconds: u32) -> Builder<Pod> {
    web().container(json!({"lifecycle": {"preStop": {"sleep": {"seconds": seconds}}}}))
}

/// The outcomes of a drain, a rollout and a scale-down, and then the reasons.
fn summary(report: &Value) -> String {
    let workload = &report["workloads"][0];
    let reasons = workload["findings"].as_array().unwrap().iter().map(|finding| &finding["reason"]);
    let words = ["drain", "rollout", "scaleDown"].map(|cause| &workload[cause]).into_iter().chain(reasons);
    words.map(|word| word.as_str().unwrap()).collect::<Vec<_>>().join(" ")
}

async fn judge(admission: bool, objects: &[Value]) -> Value {
    let items: Vec<_> =
        [manifest(service("web").selects("app", "web"))].iter().chain(objects).cloned().collect();
    let check = kubectl_sluice(&["check", "-f", "-", "-o", "json", &format!("--admission={admission}")]);
    parse(&check.stdin(json!({"kind": "List", "items": items}).to_string()).stdout().await)
}

#[tokio::test]
async fn a_stock_chart_is_told_what_it_loses_and_the_remedy() {
    let check = kubectl_sluice(&["check", "-f", "-", "-n", "shop"]).stdin(CHART);
    let text = check.clone().stdout().await;
    assert_says(&text, &["DRAIN", "shop", "deployment/web", "blocked", "loses", "loses", "patch pdb web"]);
    assert_says(
        &text,
        &["only pod stops", "-f dist/values-managed.yaml", "sleep: {seconds: 5}", "Karpenter", "is off"],
    );

    let text = check.clone().arg("--admission").stdout().await;
    assert!(!text.contains("loses"), "{text}");
    let text = check.args(["--admission", "--stop-delay=labelled"]).stdout().await;
    assert_says(
        &text,
        &[
            "deployment/web",
            "safe",
            "loses",
            "loses",
            "kubectl label --overwrite namespace shop sluice.dev/stop-delay=enabled",
        ],
    );
    assert_says(
        &text,
        &["kubectl -n shop rollout restart deployment/web", "poddisruptionbudget/web in shop"],
    );

    let unquoted = CHART.replace("      labels: {app", "      labels: {version: 1, app");
    let output = kubectl_sluice(&["check", "-f", "-"]).stdin(unquoted).run().await;
    assert_fails(&output, 1, "spec.template.metadata.labels.version");
}

#[tokio::test]
async fn each_cause_of_loss_is_named_with_and_without_admission() {
    let strategy = |strategy| manifest(deployment(sleeping(5), 1).spec(json!({"strategy": strategy})));
    let opted_out =
        object::<k8s_openapi::api::core::v1::Namespace>("default").label("sluice.dev/stop-delay", "disabled");
    let plain = || service("web").selects("app", "web");
    let local = manifest(plain().spec(json!({"type": "LoadBalancer", "externalTrafficPolicy": "Local"})));
    let backend = json!({"service": {"name": "web", "port": {"number": 80}}});
    let azure = json!({"ingressClassName": "azure-application-gateway", "defaultBackend": backend});
    let azure = manifest(object::<k8s_openapi::api::networking::v1::Ingress>("web").spec(azure));
    let with_delay = |text| manifest(plain().annotation("sluice.dev/withdraw-delay", text));
    let hook = web().container(json!({"lifecycle": {"preStop": {"exec": {"command": ["/quit"]}}}}));
    let slow = service("web").selects("app", "web").annotation("sluice.dev/withdraw-delay", "20s");
    let by_pod =
        service("web").selects("app", "web").annotation("alb.ingress.kubernetes.io/target-type", "ip");
    let second_budget = budget("web").max_unavailable(1).with(json!({"metadata": {"name": "other"}}));
    let three = |pod| manifest(deployment(pod, 3));
    let marked =
        |value| manifest(deployment(sleeping(5).annotation("karpenter.sh/do-not-disrupt", value), 1));
    let owner = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "web", "uid": "web", "controller": true});
    let leader = sleeping(5).label("app", "web").label("role", "leader");
    let leader = manifest(leader.with(json!({"metadata": {"ownerReferences": [owner]}})));
    let of_leader =
        budget("web").max_unavailable(0).spec(json!({"selector": {"matchLabels": {"role": "leader"}}}));
    let to_leader = service("leader").selects("role", "leader");
    let other = |api_version: &str, kind: &str, spec: Value| json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": "web"}, "spec": spec});
    let one = || manifest(deployment(sleeping(5), 1));
    let target = json!({"kind": "Deployment", "name": "web"});
    let rollout = |strategy| {
        let template = manifest(deployment(web(), 1))["spec"]["template"].take();
        other("argoproj.io/v1alpha1", "Rollout", json!({"strategy": strategy, "template": template}))
    };
    let quota = |hard| other("v1", "ResourceQuota", json!({"hard": hard}));
    let hungry =
        manifest(deployment(sleeping(5).container(json!({"resources": {"limits": {"cpu": "300m"}}})), 1));
    let updated = |strategy| manifest(stateful_set(sleeping(5), 3).spec(json!({"updateStrategy": strategy})));
    let sidecars = |app: Value| {
        let hook = json!({"preStop": {"sleep": {"seconds": 5}}});
        let exporter = json!({"name": "exporter", "lifecycle": hook, "readinessProbe": {}, "ports": [{"containerPort": 9}]});
        three(
            web().spec(json!({"containers": [exporter, {"name": "app", "lifecycle": hook, "ports": [app]}]})),
        )
    };
    let canary = manifest(deployment(sleeping(5), 1).with(json!({"metadata": {"name": "canary"}})));
    let cases = [
        (
            vec![three(sleeping(5).spec(json!({"affinity": null})))],
            "MayLose Safe Safe EvictedTogether",
            "Safe Safe Safe",
        ),
        (
            vec![
                one(),
                manifest(budget("web").min_available(1)),
                other(
                    "autoscaling/v1",
                    "HorizontalPodAutoscaler",
                    json!({"scaleTargetRef": target, "minReplicas": 3}),
                ),
            ],
            "Safe Safe Safe",
            "Safe Safe Safe",
        ),
        (
            vec![
                three(sleeping(5)),
                other("keda.sh/v1alpha1", "ScaledObject", json!({"scaleTargetRef": {"name": "web"}})),
            ],
            "Loses Safe Safe OnlyReplica",
            "Safe Safe Safe",
        ),
        (
            vec![one(), quota(json!({"pods": "1"}))],
            "Loses Blocked Safe OnlyReplica QuotaIsFull",
            "Loses Blocked Safe OnlyReplica QuotaIsFull",
        ),
        (
            vec![hungry.clone(), quota(json!({"cpu": "500m"}))],
            "Loses Blocked Safe OnlyReplica QuotaIsFull",
            "Loses Blocked Safe OnlyReplica QuotaIsFull",
        ),
        (vec![hungry, quota(json!({"limits.cpu": 0.6}))], "Loses Safe Safe OnlyReplica", "Safe Safe Safe"),
        (
            vec![manifest(deployment(
                sleeping(5).spec(json!({"nodeSelector": {"kubernetes.io/hostname": "n1"}})),
                1,
            ))],
            "Loses Safe Safe OnlyReplica PinnedToNode",
            "Loses Safe Safe PinnedToNode",
        ),
        (vec![rollout(json!({"canary": {}}))], "Loses Loses Loses OnlyReplica NoStopDelay", "Safe Safe Safe"),
        (
            vec![rollout(json!({"blueGreen": {"activeService": "web"}}))],
            "Loses Safe Loses OnlyReplica NoStopDelay",
            "Loses Safe Safe OnlyReplica",
        ),
        (
            vec![three(sleeping(5)), manifest(plain().spec(json!({"publishNotReadyAddresses": true})))],
            "Loses Loses Loses PublishesUnready",
            "Loses Loses Loses PublishesUnready",
        ),
        (
            vec![sidecars(json!({"name": "http", "containerPort": 8080}))],
            "MayLose MayLose Safe NoReadinessProbe",
            "MayLose MayLose Safe NoReadinessProbe",
        ),
        (
            vec![
                updated(json!({})),
                manifest(service("second").selects("statefulset.kubernetes.io/pod-name", "web-1")),
            ],
            "Loses Loses Safe ServiceOfOnePod",
            "Loses Loses Safe ServiceOfOnePod",
        ),
        (
            vec![updated(json!({"rollingUpdate": {"maxUnavailable": "100%"}}))],
            "Safe Loses Safe RolloutStopsEveryPod",
            "Safe Loses Safe RolloutStopsEveryPod",
        ),
        (
            vec![updated(json!({"type": "Recreate"}))],
            "Safe Loses Safe RolloutStopsEveryPod",
            "Safe Loses Safe RolloutStopsEveryPod",
        ),
        (
            vec![manifest(stateful_set(web(), 1))],
            "Loses Loses NotApplicable OnlyReplica",
            "Loses Loses NotApplicable OnlyReplica",
        ),
        (vec![canary, three(sleeping(5))], "Safe Safe Safe", "Safe Safe Safe"),
        (vec![marked("true")], "Loses Safe Safe OnlyReplica", "Loses Safe Safe OnlyReplica"),
        (vec![marked("10m")], "Loses Safe Safe OnlyReplica", "Safe Safe Safe"),
        (
            vec![three(sleeping(5)), leader.clone(), manifest(of_leader)],
            "Blocked Safe Safe BudgetNeverAllows",
            "Blocked Safe Safe BudgetNeverAllows",
        ),
        (
            vec![manifest(deployment(sleeping(5), 1)), leader, manifest(to_leader)],
            "Loses Safe Safe OnlyReplica",
            "Loses Safe Safe OnlyReplica",
        ),
        (vec![three(sleeping(5))], "Safe Safe Safe", "Safe Safe Safe"),
        (vec![three(web())], "Loses Loses Loses NoStopDelay", "Safe Safe Safe"),
        (
            vec![three(web()), manifest(opted_out)],
            "Loses Loses Loses NoStopDelay",
            "Safe Loses Loses NoStopDelay",
        ),
        (vec![three(web()), azure.clone()], "Loses Loses Loses NoStopDelay", "Safe Safe Safe"),
        (
            vec![three(sleeping(5)), manifest(by_pod)],
            "MayLose MayLose MayLose PreStopMayBeTooShort",
            "Safe MayLose MayLose PreStopMayBeTooShort",
        ),
        (
            vec![three(sleeping(5)), azure],
            "MayLose MayLose MayLose PreStopMayBeTooShort",
            "MayLose MayLose MayLose PreStopMayBeTooShort",
        ),
        (
            vec![three(hook.clone()), local],
            "MayLose MayLose MayLose PreStopMayBeTooShort",
            "MayLose MayLose MayLose PreStopMayBeTooShort",
        ),
        (
            vec![three(sleeping(5)), with_delay("20")],
            "MayLose MayLose MayLose InvalidAnnotation",
            "MayLose MayLose MayLose InvalidAnnotation",
        ),
        (
            vec![three(web()), with_delay("24h")],
            "Loses Loses Loses NoStopDelay",
            "Safe Loses Loses NoStopDelay",
        ),
        (
            vec![manifest(stateful_set(web(), 3)), manifest(plain().headless())],
            "Safe Safe Safe",
            "Safe Safe Safe",
        ),
        (
            vec![manifest(deployment(web(), 3).spec(json!({"strategy": {"type": "Recreate"}})))],
            "Loses Loses Loses RolloutStopsEveryPod NoStopDelay",
            "Safe Loses Loses RolloutStopsEveryPod NoStopDelay",
        ),
        (
            vec![three(web().label("sluice.dev/admission", "disabled"))],
            "Loses Loses Loses NoStopDelay",
            "Loses Loses Loses NoStopDelay",
        ),
        (
            vec![three(hook)],
            "MayLose MayLose MayLose PreStopMayBeTooShort",
            "Safe MayLose MayLose PreStopMayBeTooShort",
        ),
        (
            vec![three(sleeping(5)), manifest(slow)],
            "MayLose MayLose MayLose PreStopMayBeTooShort",
            "Safe MayLose MayLose PreStopMayBeTooShort",
        ),
        (
            vec![three(sleeping(5).grace(2))],
            "Loses Loses Loses GraceTooShort",
            "Safe Loses Loses GraceTooShort",
        ),
        (
            vec![three(sleeping(5).container(json!({"readinessProbe": null})))],
            "MayLose MayLose Safe NoReadinessProbe",
            "MayLose MayLose Safe NoReadinessProbe",
        ),
        (vec![manifest(deployment(sleeping(5), 1))], "Loses Safe Safe OnlyReplica", "Safe Safe Safe"),
        (
            vec![manifest(deployment(sleeping(5).claim("data"), 1))],
            "Loses Safe Safe OnlyReplica",
            "Loses Safe Safe OnlyReplica",
        ),
        (
            vec![strategy(json!({"type": "Recreate"}))],
            "Loses Loses Safe OnlyReplica RolloutStopsEveryPod",
            "Loses Loses Safe OnlyReplica RolloutStopsEveryPod",
        ),
        (
            vec![strategy(json!({"rollingUpdate": {"maxUnavailable": 1}}))],
            "Loses Loses Safe OnlyReplica RolloutStopsEveryPod",
            "Safe Loses Safe RolloutStopsEveryPod",
        ),
        (
            vec![manifest(stateful_set(sleeping(5), 1))],
            "Loses Loses Safe OnlyReplica",
            "Loses Loses Safe OnlyReplica",
        ),
        (
            vec![manifest(daemon_set(web()))],
            "NotApplicable Loses Loses NoStopDelay",
            "NotApplicable Safe Safe",
        ),
        (
            vec![three(sleeping(5)), manifest(budget("web").min_available("70%"))],
            "Blocked Safe Safe BudgetNeverAllows",
            "Safe Safe Safe",
        ),
        (
            vec![three(sleeping(5)), manifest(budget("web").min_available(4))],
            "Blocked Safe Safe BudgetNeverAllows",
            "Blocked Safe Safe BudgetNeverAllows",
        ),
        (
            vec![three(sleeping(5)), manifest(budget("web").max_unavailable("10%")), manifest(second_budget)],
            "Blocked Safe Safe SeveralBudgets",
            "Blocked Safe Safe SeveralBudgets",
        ),
    ];
    let mut faults = Vec::new();
    for (objects, without, with) in cases {
        let found = [summary(&judge(false, &objects).await), summary(&judge(true, &objects).await)];
        faults.extend(
            (found != [without, with])
                .then(|| format!("{found:?}, not {:?}: {}", [without, with], json!(objects))),
        );
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[tokio::test]
async fn it_fails_a_pipeline_at_the_chosen_verdict_unless_the_finding_is_accepted() {
    let status = async |chart: &str, args: &[&str]| {
        kubectl_sluice(&["check", "-f", "-"]).args(args).stdin(chart).run().await.status.code()
    };
    let unprobed = CHART.replace("readinessProbe", "livenessProbe");
    assert_eq!(status(CHART, &[]).await, Some(0));
    assert_eq!(status(CHART, &["--fail-on=loses"]).await, Some(5));
    assert_eq!(status(&unprobed, &["--fail-on=loses", "--stop-delay"]).await, Some(0));
    assert_eq!(status(&unprobed, &["--fail-on=may-lose", "--stop-delay"]).await, Some(5));
    let accepting = |reasons: &str| {
        let annotated = format!(
            "kind: Deployment\nmetadata: {{name: web, annotations: {{sluice.dev/accept: '{reasons}'}}}}"
        );
        CHART.replace("kind: Deployment\nmetadata: {name: web}", &annotated)
    };
    assert_eq!(
        status(&accepting("OnlyReplica, NoStopDelay"), &["--fail-on=may-lose"]).await,
        Some(5),
        "it is blocked"
    );
    assert_eq!(
        status(&accepting("OnlyReplica, NoStopDelay,BudgetNeverAllows"), &["--fail-on=may-lose"]).await,
        Some(0)
    );
    for empty in ["", "---\n# Source: web/templates/service.yaml\n"] {
        assert_fails(
            &kubectl_sluice(&["check", "-f", "-"]).stdin(empty).run().await,
            1,
            "no Kubernetes object",
        );
    }
}

#[tokio::test]
async fn a_file_as_people_save_it_gives_the_same_verdicts() {
    let check = async |bytes: Vec<u8>| {
        let file = sluice_tests::scratch_dir("check").join("chart.yaml");
        std::fs::write(&file, bytes).unwrap();
        kubectl_sluice(&["check", "-o", "json", "-f"]).arg(file).stdout().await
    };
    let clean = check(CHART.into()).await;
    let windows = format!("\u{feff}{}", CHART.replace('\n', "\r\n"));
    let hook = "---\nkind: Pod\nmetadata: {name: test, labels: {app.kubernetes.io/name: web}, annotations: {helm.sh/hook: test}}\n";
    for saved in [
        windows.clone().into_bytes(),
        windows.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        [b"# caf\xe9\n", CHART.as_bytes(), b"---\n---\n"].concat(),
        format!("{CHART}{hook}").into_bytes(),
    ] {
        assert_eq!(check(saved).await, clean);
    }
}

#[tokio::test]
async fn what_cannot_be_judged_is_named_and_a_shared_finding_is_said_once() {
    let knative = json!({"apiVersion": "serving.knative.dev/v1", "kind": "Service", "metadata": {"name": "hello"}, "spec": {"template": {"spec": {"containers": []}}}});
    let mut items = vec![knative, manifest(service("operated").selects("app", "operated"))];
    for name in ["a", "b"] {
        items.extend([manifest(service(name).selects("app", name)), manifest(deployment(pod(name), 1))]);
    }
    items.extend([manifest(service("db").selects("app", "db")), manifest(stateful_set(pod("db"), 1))]);
    let text = kubectl_sluice(&["check", "-f", "-"]).stdin(json!(items).to_string()).stdout().await;
    assert_says(
        &text,
        &[
            "deployment/a, deployment/b in default",
            "It may hold data",
            "service.serving.knative.dev/hello",
            "service/operated",
        ],
    );
    assert!(text.matches("helm install").count() == 1 && !text.contains("replicas"), "{text}");
}

#[tokio::test]
async fn a_budget_that_stops_drainers_is_named_even_with_no_service_and_its_name_stays_text() {
    let tight = budget("db").max_unavailable(0).with(json!({"metadata": {"name": "a'; reboot"}}));
    let report = judge(true, &[manifest(stateful_set(pod("db"), 3)), manifest(tight)]).await;
    assert_eq!(report["workloads"], json!([]));
    assert_says(report["budgets"][0]["remedy"].as_str().unwrap(), &[r"patch pdb 'a'\''; reboot' --type"]);
}

#[tokio::test]
async fn it_names_the_evictions_that_another_webhook_keeps_sluice_from_protecting() {
    let cluster = stock_cluster().await;
    let ns = cluster.namespace("check-webhook").await;
    ns.create(service("web").selects("app", "web")).await;
    ns.create(deployment(web(), 1)).await;
    let check = async || {
        let check = kubectl_sluice(&["check", "--admission", "-n", ns.name()]);
        check.env("KUBECONFIG", cluster.kubeconfig()).stdout().await
    };
    assert!(!check().await.contains("Not judged"));
    let _webhook = cluster.other_webhook(&ns, "pods/eviction", |_| None).await;
    assert_says(&check().await, &["evictions from open nodes", "Cordon the node first"]);
}

#[tokio::test]
async fn in_a_cluster_it_only_reads_and_judges_the_running_pods() {
    let cluster = stock_cluster().await;
    let ns = cluster.namespace("check").await;
    ns.create(service("web").selects("app", "web")).await;
    let owner: Deployment = ns.create(deployment(sleeping(5), 2)).await;
    let proxy = cluster.proxy();
    proxy.intercept(|request| match request.is_write() {
        true => Verdict::refuse(403, "a check must not write"),
        false => Verdict::Forward,
    });
    let check = |args: &[&str]| kubectl_sluice(&["check"]).args(args).env("KUBECONFIG", proxy.kubeconfig());
    let judged = async || summary(&parse(&check(&["-n", ns.name(), "-o", "json"]).stdout().await));
    assert_eq!(judged().await, "Safe Safe Safe");

    ns.create(web().label("app", "web").owned_by(&owner).on("n1").ready_at("10.1.0.1")).await;
    assert_eq!(judged().await, "Loses Loses Loses RunningPodsLackStopDelay");
    assert_says(
        &check(&["-A", "-o", "yaml"]).stdout().await,
        &["admission: false", ns.name(), "kind: Deployment"],
    );
    assert_says(
        &check(&["-n", ns.name(), "-l", "app=db"]).stdout().await,
        &["No workload is behind a Service"],
    );
    assert_fails(&check(&["-n", "nowhere"]).run().await, 1, "namespace \"nowhere\" not found");
}
