//! Flags, environment variables and metrics are promised for good. These tests hold the binaries, the alerts
//! and the dashboard to the tables in `docs/operations.md`, and those and the plugin to `promised.txt`.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::Path,
};

use k8s_openapi::api::core::v1::Node;
use serde_json::Value;
use sluice_tests::{Authority, Launch, binary, check, eventually, node, planner, pod, tool};

use crate::operations::site::Site;

const MANUAL: &str = include_str!("../../../docs/operations.md");
const PROMISED: &str = include_str!("promised.txt");
const ALERTS: &str = include_str!("../../../deploy/monitoring/alerts.yaml");
const DASHBOARD: &str = include_str!("../../../deploy/monitoring/dashboard.json");

/// Metrics, each with its labels.
type Families = BTreeMap<String, BTreeSet<String>>;

/// The names in the first two cells of each table row under a heading of the manual.
fn rows(heading: &str) -> impl Iterator<Item = [BTreeSet<String>; 2]> {
    let (_, rest) = MANUAL.split_once(&format!("\n{heading}\n")).expect("the heading");
    let level = |line: &str| line.split(' ').next().filter(|marks| marks.starts_with('#')).map(str::len);
    let own = level(heading);
    let section = rest.lines().take_while(move |line| level(line).is_none() || level(line) > own);
    section.filter(|line| line.starts_with("| `")).map(|row| {
        let cell =
            |at| row.split('|').nth(at).expect("a cell").split('`').skip(1).step_by(2).map(String::from);
        [cell(1).collect(), cell(2).collect()]
    })
}

fn listed(heading: &str) -> BTreeSet<String> {
    rows(heading).flat_map(|[names, _]| names).collect()
}

fn listed_metrics() -> Families {
    rows("## Metrics").map(|[names, labels]| (names.into_iter().collect(), labels)).collect()
}

fn families(scrape: &str) -> Families {
    let mut families = Families::new();
    let mut family = "";
    for line in scrape.lines() {
        if let Some(declared) = line.strip_prefix("# TYPE ") {
            family = declared.split(' ').next().expect("a name");
        } else if !line.starts_with('#') && !family.starts_with("process_") {
            let labels = line.split(['{', ',']).filter_map(|pair| Some(pair.split_once('=')?.0));
            families
                .entry(family.into())
                .or_default()
                .extend(labels.filter(|name| *name != "le").map(Into::into));
        }
    }
    families
}

/// The keys and conditions that Sluice reads or writes, and what its libraries export beside the schema.
fn keys_and_exports() -> Vec<String> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    let read = |path: &Path| std::fs::read_to_string(root.join(path)).expect("read the source");
    let words = |text: &str| {
        let words = text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').filter(|it| !it.is_empty());
        words.map(String::from).collect::<Vec<_>>()
    };
    let mut names = Vec::from_iter(sluice_names::CONDITIONS.map(|name| format!("condition {name}")));
    let keys = read("k8s/names/src/keys.rs".as_ref());
    names.extend(keys.split('"').filter(|it| it.starts_with("sluice.dev/")).map(|key| format!("key {key}")));
    for export in
        read("planner/core/src/lib.rs".as_ref()).lines().filter_map(|it| it.strip_prefix("pub use "))
    {
        names.extend(words(export)[1..].iter().map(|item| format!("sluice-plan {item}")));
    }
    let files = std::fs::read_dir(root.join("proto/go/kube"))
        .expect("read the source")
        .map(|file| file.expect("read the source").path());
    for source in files.filter(|path| !path.to_string_lossy().ends_with("_test.go")).map(|path| read(&path)) {
        let declared = source.lines().filter_map(|line| {
            ["func (a *Applier) ", "func ", "type "].into_iter().find_map(|start| line.strip_prefix(start))
        });
        let exported = declared.filter(|rest| rest.starts_with(char::is_uppercase));
        names.extend(exported.map(|rest| format!("go/kube {}", words(rest)[0])));
    }
    names
}

/// Every string under `key`, at any depth.
fn strings(document: &Value, key: &str) -> Vec<String> {
    let inner: Vec<_> = match document {
        Value::Object(fields) => fields.values().collect(),
        Value::Array(items) => items.iter().collect(),
        _ => Vec::new(),
    };
    let own = document[key].as_str().map(String::from);
    own.into_iter().chain(inner.into_iter().flat_map(|value| strings(value, key))).collect()
}

#[tokio::test]
async fn the_flags_are_those_of_the_manual_and_each_reads_its_variable() {
    for program in ["sluice-planner", "sluice-actuator", "sluice-gauge"] {
        let help = Launch::new(binary(program)).arg("--help").stdout().await;
        let entries = help.split("\n      --").skip(1);
        let mut flags = BTreeSet::new();
        for entry in entries {
            let name = entry.split([' ', '[', '=', '\n']).next().unwrap();
            let variable = format!("[env: SLUICE_{}=", name.to_uppercase().replace('-', "_"));
            assert!(entry.contains(&variable), "{program} --{name} lacks {variable}]");
            flags.insert(format!("--{name}"));
        }
        let promised = &listed("### Every program") | &listed(&format!("### {program}"));
        let odd = &flags ^ &promised;
        assert!(odd.is_empty(), "{program} and docs/operations.md disagree on {odd:?}");
    }
}

#[tokio::test]
async fn no_promised_name_is_gone_and_every_name_is_promised() {
    let mut names = BTreeSet::new();
    for program in ["sluice-planner", "sluice-actuator", "sluice-gauge"] {
        let flags = &listed("### Every program") | &listed(&format!("### {program}"));
        names.extend(flags.iter().map(|flag| format!("{program} {flag}")));
    }
    for command in ["drain", "explain", "cancel", "plan", "check", "status", "history", "measure"] {
        let help = Launch::new(binary("kubectl-sluice")).args([command, "--help"]).stdout().await;
        let entries = help
            .lines()
            .map(|line| line.split_whitespace().take_while(|word| word.starts_with('-') && *word != "-"));
        names.extend(
            entries
                .flatten()
                .map(|flag| format!("kubectl-sluice {command} {}", flag.split([',', '[']).next().unwrap())),
        );
    }
    for (metric, labels) in listed_metrics() {
        names.extend(labels.iter().map(|label| format!("{metric} {label}")));
        names.insert(metric);
    }
    names.extend(keys_and_exports());
    let promised: BTreeSet<_> =
        PROMISED.lines().filter(|line| !line.starts_with('#')).map(String::from).collect();
    assert_eq!(&promised - &names, BTreeSet::new(), "these are promised, so put them back");
    assert_eq!(&names - &promised, BTreeSet::new(), "add these to promised.txt");
}

#[tokio::test]
async fn the_metrics_and_their_labels_are_those_of_the_manual() {
    let site = Site::new("metrics").await;
    let authority = Authority::named("ca");
    let planner = planner().serving_tls(&authority.issue("127.0.0.1")).start().await;
    let actuator = site.actuator().flag("planner", format!("https://{}", planner.address()));
    let actuator = actuator.calling_tls(&authority.issue("actuator"));
    // A metric with labels shows only once it has been used. One drain ends, and one evicts and is blocked.
    let protected = pod("protected").annotation("sluice.dev/do-not-disrupt", "true");
    site.ns.create(protected.on("busy").unready_at("10.1.0.2")).await;
    site.ns.create(pod("evicted").on("busy").unready_at("10.1.0.3")).await;
    for name in ["empty", "busy"] {
        site.cluster.create(node(name).annotation("sluice.dev/drain", "true")).await;
    }
    let (actuator, gauge) = (actuator.start().await, sluice_tests::gauge().start().await);
    site.published().await;

    let pairs = |families: Families| families.into_iter().collect::<BTreeSet<_>>();
    eventually("the binaries export what docs/operations.md lists", async || {
        let scrape =
            planner.metrics().await.text + &actuator.metrics().await.text + &gauge.metrics().await.text;
        let odd = &pairs(families(&scrape)) ^ &pairs(listed_metrics());
        check!(odd.is_empty(), "they disagree on {odd:?}");
        check!(
            scrape.contains("process_cpu_seconds_total") && scrape.contains("process_resident_memory_bytes")
        );
        Ok(())
    })
    .await;
    drop(actuator);
    for name in ["empty", "busy"] {
        site.cluster.delete::<Node>(name).await;
    }
}

#[test]
fn alerts_and_dashboard_use_only_metrics_that_are_exported() {
    let promised = listed_metrics();
    for document in [serde_saphyr::from_str(ALERTS).unwrap(), serde_json::from_str(DASHBOARD).unwrap()] {
        let queries = strings(&document, "expr");
        assert!(queries.len() > 10);
        for query in queries {
            let words = query.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
            let names =
                words.filter(|word| word.starts_with("sluice_") || word.starts_with("endpoint_slice_"));
            let names: Vec<_> = names.map(|name| name.trim_end_matches("_bucket")).collect();
            let is_borrowed = query.contains("process_") || query.contains("apiserver_");
            assert!(!names.is_empty() || is_borrowed, "{query}");
            assert!(names.iter().all(|name| promised.contains_key(*name)), "{query}");
        }
    }
}

#[test]
fn every_alert_has_a_test_and_a_remedy_in_the_manual() {
    let named = |text, key| BTreeSet::from_iter(strings(&serde_saphyr::from_str(text).unwrap(), key));
    let alerts = named(ALERTS, "alert");
    assert_eq!(alerts, listed("## Alerts"));
    assert_eq!(alerts, named(include_str!("../../../deploy/monitoring/alerts.test.yaml"), "alertname"));
}

#[tokio::test]
async fn promtool_accepts_the_alerts_and_their_tests_pass() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../deploy/monitoring");
    for (verb, file) in [("check", "alerts.yaml"), ("test", "alerts.test.yaml")] {
        let output = Launch::new(tool("promtool")).args([verb, "rules"]).arg(folder.join(file)).run().await;
        assert!(output.status.success(), "{}{}", output.stdout, output.stderr);
    }
}
