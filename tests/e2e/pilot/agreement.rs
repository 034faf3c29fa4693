//! For random workloads, the verdict of `check` on a manifest must agree with what a real drain and rollout record.

use futures::{StreamExt, stream};
use k8s_openapi::api::core::v1::{Namespace, Service};
use serde_json::{Value, json};
use sluice_objects::history::{Outcome, Record};
use sluice_tests::{
    Cluster, budget, check, deployment, eventually,
    field::{Field, serves},
    kubectl_sluice, seeds, stateful_set,
};

use super::{kubectl_drain, summary};

const CASES_AT_ONCE: usize = 6;
const CASES_PER_CLUSTER: usize = 40;

#[derive(Debug, Clone, Copy)]
struct Case {
    is_stateful: bool,
    replicas: u32,
    /// Its own preStop sleep. The Service needs 2 s.
    sleep: Option<u32>,
    strategy: &'static str,
    budget: &'static str,
    service: &'static str,
    has_volume: bool,
    /// The namespace's label that says `disabled`.
    opts_out_of: Option<&'static str>,
}

impl Case {
    fn of(seed: u64) -> Self {
        let mut rng = fastrand::Rng::with_seed(seed);
        Self {
            is_stateful: rng.u8(..4) == 0,
            replicas: rng.choice([1, 1, 2, 3]).unwrap(),
            sleep: rng.choice([None, None, Some(1), Some(2)]).unwrap(),
            strategy: rng.choice(["usual", "usual", "usual", "Recreate", "no surge"]).unwrap(),
            budget: rng.choice(["none", "none", "one unavailable", "all available"]).unwrap(),
            service: rng
                .choice(["usual", "usual", "usual", "Local", "publishes unready", "floor of two"])
                .unwrap(),
            has_volume: rng.u8(..10) == 0,
            opts_out_of: rng
                .choice([None, None, Some("sluice.dev/stop-delay"), Some("sluice.dev/admission")])
                .unwrap(),
        }
    }

    fn kind(self) -> &'static str {
        if self.is_stateful { "StatefulSet" } else { "Deployment" }
    }

    /// The workload, and its budget if it has one.
    fn manifests(self, field: &Field) -> Vec<Value> {
        let hook = self.sleep.map(|seconds| json!({"preStop": {"sleep": {"seconds": seconds}}}));
        let volumes = self.has_volume.then(|| json!([{"name": "data", "iscsi": {"targetPortal": "192.0.2.1", "iqn": "iqn.2001-04.com.example:a", "lun": 0, "readOnly": true}}]));
        let pod = field
            .pod("web")
            .container(json!({"lifecycle": hook, "readinessProbe": {"tcpSocket": {"port": 8080}}}));
        let pod = pod.spec(json!({"volumes": volumes}));
        let strategy = match self.strategy {
            "Recreate" => json!({"type": "Recreate"}),
            "no surge" => json!({"rollingUpdate": {"maxSurge": 0, "maxUnavailable": 1}}),
            _ => Value::Null,
        };
        let typed = json!({"apiVersion": "apps/v1", "kind": self.kind()});
        let workload = match self.is_stateful {
            true => stateful_set(pod, self.replicas).with(typed).into_json(),
            false => {
                deployment(pod, self.replicas).spec(json!({"strategy": strategy})).with(typed).into_json()
            }
        };
        let budget = match self.budget {
            "one unavailable" => Some(budget("web").max_unavailable(1)),
            "all available" => Some(budget("web").min_available(self.replicas)),
            _ => None,
        };
        let budget = budget
            .map(|it| it.with(json!({"apiVersion": "policy/v1", "kind": "PodDisruptionBudget"})).into_json());
        [workload].into_iter().chain(budget).collect()
    }

    fn service(self) -> Value {
        let floor = (self.service == "floor of two").then_some("2");
        let spec = match self.service {
            "Local" => json!({"type": "LoadBalancer", "externalTrafficPolicy": "Local"}),
            "publishes unready" => json!({"publishNotReadyAddresses": true}),
            _ => json!({}),
        };
        json!({"metadata": {"annotations": {"sluice.dev/withdraw-delay": "2s", "sluice.dev/min-ready-endpoints": floor}}, "spec": spec})
    }
}

#[tokio::test]
async fn the_verdict_of_check_agrees_with_the_recorded_outcomes() {
    let mut faults = Vec::new();
    for seeds in Vec::from_iter(seeds(CASES_AT_ONCE as u64)).chunks(CASES_PER_CLUSTER) {
        let cluster = Cluster::start().await;
        let _controllers = cluster.workload_controllers();
        let _sluice = cluster.sluice_with_admission(&[]).await;
        faults.extend(
            stream::iter(seeds)
                .map(|&seed| compare(&cluster, seed))
                .buffer_unordered(CASES_AT_ONCE)
                .concat()
                .await,
        );
    }
    assert!(faults.is_empty(), "{} fault(s):\n{}", faults.len(), faults.join("\n"));
}

async fn compare(cluster: &Cluster, seed: u64) -> Vec<String> {
    let (case, field) = (Case::of(seed), Field::on(cluster, &format!("seed-{seed}")).await);
    let labels = Value::from_iter(case.opts_out_of.map(|key| (key, "disabled")));
    let namespace = cluster.patch::<Namespace>(field.name(), json!({"metadata": {"labels": labels}})).await;
    let service = field.patch::<Service>("web", case.service()).await;
    let list = |items: Vec<Value>| json!({"apiVersion": "v1", "kind": "List", "items": items}).to_string();
    let input = list([case.manifests(&field), vec![json!(namespace), json!(service)]].concat());
    let check = kubectl_sluice(&["check", "-f", "-", "--admission", "-o", "json", "-n", field.name()]);
    let verdict =
        serde_json::from_str::<Value>(&check.stdin(input).stdout().await).unwrap()["workloads"][0].take();

    let kubectl = |args: &[&str]| cluster.kubectl(args).flag("namespace", field.name());
    kubectl(&["apply", "--filename=-"]).stdin(list(case.manifests(&field))).stdout().await;
    let (replicas, workload) = (case.replicas as usize, format!("{}/web", case.kind()));
    let is_whole = async || {
        eventually(&format!("seed {seed} has all its pods"), async || {
            let pods = field.pods().await;
            check!(pods.len() == replicas && pods.iter().all(serves), "{case:?}");
            Ok(())
        })
        .await
    };
    is_whole().await;
    field.set_cordon(&field.new, false).await;

    let mut results = Vec::new();
    if verdict["drain"] == "Blocked" {
        let drain = cluster.kubectl(&["drain", &field.old, "--timeout=12s"]).run().await;
        results.push((
            "drain",
            drain.stderr.contains("disruption budget") && field.pods_on_old().await.len() == replicas,
            Vec::new(),
        ));
    } else {
        kubectl_drain(&field).stdout().await;
        let records = cluster.outcomes(field.name(), replicas).await;
        results.push(("drain", agrees(&verdict["drain"], &records), records));
    }
    is_whole().await;
    let before = results[0].2.len();
    kubectl(&["rollout", "restart", &workload]).stdout().await;
    let records = cluster.outcomes(field.name(), before + replicas).await.split_off(before);
    results.push(("rollout", agrees(&verdict["rollout"], &records), records));

    let describe = |(cause, _, records): &(&str, _, Vec<Record>)| {
        format!(
            "SLUICE_SEED={seed}: the {cause} is {} and gave {:?}\n  {case:?}\n  {records:?}\n  {verdict}",
            verdict[cause],
            summary(records)
        )
    };
    results.iter().for_each(|it| println!("{}", describe(it).lines().next().unwrap_or_default()));
    results.iter().filter(|(_, agrees, _)| !agrees).map(describe).collect()
}

fn agrees(verdict: &Value, records: &[Record]) -> bool {
    let has_lost = records.iter().any(|it| it.outcome == Outcome::Unprotected);
    match verdict.as_str() {
        Some("Safe") => !has_lost,
        Some("Loses") => has_lost,
        other => other == Some("MayLose"),
    }
}
