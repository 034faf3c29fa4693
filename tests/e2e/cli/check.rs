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
    pod("web").container(json!({"readinessProbe": {"tcpSocket": {"port": 8080}}}))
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
        &["only pod stops", "admission.enabled=true", "sleep: {seconds: 5}", "Karpenter", "is off"],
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
    let cases = [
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
    for (objects, without, with) in cases {
        let found = [summary(&judge(false, &objects).await), summary(&judge(true, &objects).await)];
        assert_eq!(found, [without, with], "{}", json!(objects));
    }
}

#[tokio::test]
async fn a_budget_that_stops_drainers_is_named_even_with_no_service_and_its_name_stays_text() {
    let tight = budget("db").max_unavailable(0).with(json!({"metadata": {"name": "a'; reboot"}}));
    let report = judge(true, &[manifest(stateful_set(pod("db"), 3)), manifest(tight)]).await;
    assert_eq!(report["workloads"], json!([]));
    assert_says(report["budgets"][0]["remedy"].as_str().unwrap(), &[r"patch pdb 'a'\''; reboot' --type"]);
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
