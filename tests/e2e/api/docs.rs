//! The docs' examples. An `sh` block is run, and a `text` block straight after it holds lines that it must
//! print, in order. A `go` or `rust` block must be an excerpt of an example that other tests run.

use std::{collections::BTreeSet, env, fs};

use k8s_openapi::api::discovery::v1::EndpointSlice;
use kube::ResourceExt;
use serde_json::Value;
use sluice_tests::{Cluster, Launch, binary, check, eventually, node, pod, service, tool};

use crate::api::{controller, in_checkout, json::send_to, planner};

const PAGES: [&str; 2] = ["docs/api.md", "docs/kubectl-sluice.md"];
const SOURCES: [&str; 4] = [
    "proto/go/example/main.go",
    "proto/go/example/maintenance/main.go",
    "proto/examples/plan_over_grpc.rs",
    "planner/core/examples/plan_in_process.rs",
];

struct Block {
    language: String,
    code: String,
    /// Whether only blank lines part it from the block before.
    follows_on: bool,
}

fn blocks() -> Vec<Block> {
    let text = PAGES.map(|page| fs::read_to_string(in_checkout(page)).unwrap()).concat();
    let parts: Vec<_> = text.split("```").collect();
    let block = |pair: &[&str]| {
        let (language, code) = pair[1].split_once('\n').unwrap();
        Block { language: language.into(), code: code.into(), follows_on: pair[0].trim().is_empty() }
    };
    parts.chunks_exact(2).map(block).collect()
}

#[track_caller]
fn assert_holds_lines(text: &str, excerpt: &str) {
    let mut lines = text.lines().map(str::trim);
    for wanted in excerpt.lines().map(str::trim).filter(|line| *line != "...") {
        assert!(
            lines.any(|line| line.contains(wanted)),
            "{wanted:?} is missing, or out of order, in:\n{text}"
        );
    }
}

#[tokio::test]
async fn every_command_prints_what_the_docs_show() {
    // A stock cluster, in which upstream's controller publishes a Service.
    let cluster = Cluster::start().await;
    let (_upstream, default) =
        (cluster.controller_manager("endpointslice-controller", &[]), cluster.within("default"));
    cluster.create(node("node-a")).await;
    default.create(service("web").selects("app", "web")).await;
    default.create(pod("web-0").label("app", "web").on("node-a").ready_at("10.1.0.1")).await;
    default.create(pod("report").on("node-a").ready_at("10.1.0.2")).await;
    let endpoints = async || {
        let slices = default.list::<EndpointSlice>("").await;
        let of = |slice: &EndpointSlice| {
            let service = &slice.labels()[sluice_names::SERVICE_NAME];
            Vec::from_iter(slice.endpoints.iter().map(|it| format!("{service} {}", it.addresses[0])))
        };
        slices.iter().flat_map(of).collect::<Vec<_>>()
    };
    eventually("upstream has published", async || {
        check!(endpoints().await.contains(&"web 10.1.0.1".into()));
        Ok(())
    })
    .await;
    let _controller = controller::start(&cluster).await;
    let programs = [binary("kubectl-sluice"), tool("kubectl"), tool("grpcurl")];
    let folders = programs.iter().map(|program| program.parent().unwrap().to_owned());
    let path = env::join_paths(folders.chain(env::split_paths(&env::var_os("PATH").unwrap()))).unwrap();
    let shell = Launch::new(tool("bash"))
        .env("PATH", path)
        .env("KUBECONFIG", cluster.kubeconfig())
        .env("PLANNER", planner().await.address().to_string())
        .env("CHECKOUT", in_checkout(""));

    let blocks = blocks();
    assert!(blocks.iter().filter(|block| block.language == "sh").count() >= 8);
    for (index, block) in blocks.iter().enumerate().filter(|(_, block)| block.language == "sh") {
        let script = format!("set -euo pipefail; cd \"$CHECKOUT\"\n{}", block.code);
        let output = shell.clone().args(["-c", &script]).stdout().await;
        if let Some(expected) =
            blocks.get(index + 1).filter(|next| next.follows_on && next.language == "text")
        {
            assert_holds_lines(&output, &expected.code);
        }
        // An example that reads the cluster has its requests sent, as the page says.
        if let (true, Ok(answer)) =
            (block.code.contains("kubectl get"), serde_json::from_str::<Value>(&output))
        {
            for part in answer["services"].as_array().into_iter().flatten().chain([&answer]) {
                let answers = send_to(&cluster, &part["requests"]).await;
                assert!(answers.iter().all(|it| it.contains(" 20")), "{answers:?}: {}", block.code);
            }
        }
        let endpoints = endpoints().await;
        assert_eq!(BTreeSet::from_iter(&endpoints).len(), endpoints.len(), "{endpoints:?}: {}", block.code);
    }
}

#[test]
fn code_is_quoted_from_the_examples() {
    let sources = SOURCES.map(|source| fs::read_to_string(in_checkout(source)).unwrap()).concat();
    let quotes: Vec<_> =
        blocks().into_iter().filter(|block| ["go", "rust"].contains(&&*block.language)).collect();
    assert!(!quotes.is_empty());
    quotes.iter().for_each(|quote| assert_holds_lines(&sources, &quote.code));
}
