//! `plan`, which needs no cluster. tests/e2e/api runs the examples in its docs.

use std::fs;

use prost::Message;
use sluice_proto::planner::v1::PlanSlicesRequest;
use sluice_tests::{Launch, free_address, kubectl_sluice, planner, scratch_dir};

use crate::cli::{assert_fails, assert_says, parse};

const DUMP: &str = include_str!("../../../proto/examples/web.yaml");

fn plan(input: &str, args: &[&str]) -> Launch {
    kubectl_sluice(&["plan", "-f", "-"]).args(args).stdin(input)
}

fn manifest(name: &str, port: u32) -> String {
    let spec = format!("{{selector: {{app: web}}, ports: [{{name: http, port: {port}}}]}}");
    format!("\n---\nkind: Service\nmetadata: {{name: {name}, namespace: shop}}\nspec: {spec}\n")
}

#[tokio::test]
async fn a_folder_reads_as_its_files_joined() {
    let folder = scratch_dir("manifests");
    fs::create_dir(folder.join("inner")).unwrap();
    for (name, document) in ["a.yaml", "b.YML", "c.json", "inner/d.yaml"].into_iter().zip(DUMP.split("---\n"))
    {
        fs::write(folder.join(name), document).unwrap();
    }
    fs::write(folder.join("README.md"), "not an object").unwrap();
    let from_folder = kubectl_sluice(&["plan"]).flag("filename", &folder);
    assert_eq!(from_folder.clone().arg("-R").stdout().await, plan(DUMP, &[]).stdout().await);
    assert_says(&from_folder.stdout().await, &["+ create EndpointSlice"]);
}

#[tokio::test]
async fn a_manifest_after_a_dump_shows_the_effect_of_the_edit() {
    let diff = plan(&(DUMP.to_owned() + &manifest("web", 9090)), &[]).stdout().await;
    assert_says(&diff, &["~ update EndpointSlice web-x7k2p", "- port http 8080/TCP", "+ port http 9090/TCP"]);
}

#[tokio::test]
async fn upstreams_slices_are_planned_as_a_takeover_unless_told_otherwise() {
    let stock = DUMP.replace("managed-by: sluice.dev", "managed-by: endpointslice-controller.k8s.io");
    assert_says(&plan(&stock, &[]).stdout().await, &["0 slices to create, 1 to update"]);
    assert_says(&plan(&stock, &["--managed-by=mine"]).stdout().await, &["1 slice to create, 0 to update"]);
}

#[tokio::test]
async fn a_draining_node_shows_its_next_step() {
    let dump =
        DUMP.replace("  name: node-a\n", "  name: node-a\n  annotations: {sluice.dev/drain: 'true'}\n");
    assert_says(&plan(&dump, &[]).stdout().await, &["Node node-a: cordoning", "~ Cordon: Node node-a"]);
}

#[tokio::test]
async fn a_remote_planner_gives_the_same_answer() {
    let planner = planner().start().await;
    let local = parse(&plan(DUMP, &["-o", "json"]).stdout().await);
    assert_eq!(local["services"][0]["requests"][0]["method"], "PATCH");
    let remote = plan(DUMP, &["-o", "yaml", "--planner", &planner.url()]).stdout().await;
    assert_eq!(serde_saphyr::from_str::<serde_json::Value>(&remote).unwrap(), local);

    let nobody = format!("http://{}", free_address());
    assert_fails(&plan(DUMP, &["--planner", &nobody]).run().await, 1, &format!("the planner at {nobody}"));
}

#[tokio::test]
async fn a_ghz_payload_is_the_request_in_json_or_binary() {
    let [json, binary] = ["request.json", "request.bin"].map(|name| scratch_dir("payload").join(name));
    for file in [&json, &binary] {
        plan(DUMP, &[]).flag("ghz-payload", file).stdout().await;
    }
    let request: PlanSlicesRequest = serde_json::from_slice(&fs::read(json).unwrap()).unwrap();
    assert_eq!(request, PlanSlicesRequest::decode_length_delimited(&*fs::read(binary).unwrap()).unwrap());
    assert_eq!(sluice_plan::plan_slices(&request).unwrap().endpoints_added, 1);
}

#[tokio::test]
async fn one_bad_service_does_not_stop_the_others() {
    let input = manifest("bad", 99_999) + "---\n" + DUMP;
    let output = plan(&input, &[]).run().await;
    assert_fails(&output, 1, "standard input: Service shop/bad: service.ports[0].port");
    assert_says(&output.stdout, &["~ update EndpointSlice web-x7k2p"]);
    assert_says(&plan(&input, &["service/web"]).stdout().await, &["1 of 1 Service"]);
}

#[tokio::test]
async fn nothing_to_plan_is_an_error() {
    assert_fails(&plan("", &[]).run().await, 1, "the input has no Service");
    assert_fails(&plan(DUMP, &["-n", "other"]).run().await, 1, "no Service in the input matches");
    assert_fails(&plan(DUMP, &["db"]).run().await, 1, "no Service named \"db\"");
    assert_fails(&plan(DUMP, &["-f", "missing.yaml"]).run().await, 1, "missing.yaml: No such file");
}

#[tokio::test]
async fn users_text_cannot_drive_the_terminal() {
    let hostile = DUMP.replace("zone: west\n    target", "zone: \"\\e[2J\\x9b\\u202e\\nX\"\n    target");
    let diff = plan(&hostile, &[]).stdout().await;
    assert_says(&diff, &[r"zone=\u{1b}[2J\u{9b}\u{202e}\nX"]);

    let hostile = DUMP.replace("5b0f6c1e-0000-4000-8000-000000000013", r#""x\e\x9b\u202e""#);
    for format in ["json", "yaml"] {
        let data = plan(&hostile, &["-o", format]).stdout().await;
        assert!(data.is_ascii() && !data.contains('\x1b'), "{data}");
        let parsed = serde_saphyr::from_str::<serde_json::Value>(&data).unwrap();
        let endpoint = &parsed["services"][0]["plan"]["writes"][0]["slice"]["endpoints"][2];
        assert_eq!(endpoint["targetRef"]["uid"], "x\x1b\u{9b}\u{202e}");
    }
}
