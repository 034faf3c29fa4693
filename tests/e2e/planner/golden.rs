//! `proto/golden/departures`: a request for each phase of a departure, and its plan.

use std::{fs, path::Path};

use serde_json::{Value, json};
use sluice_plan::shared::{REVISION, REVISION_KEY};
use sluice_proto::planner::v1::{
    DeparturePlan, PlanDeparturesRequest, planner_service_client::PlannerServiceClient,
};
use sluice_tests::planner;

/// Sentences are for people, and may change.
fn without_sentences(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|key, _| !["message", "remedy", "afterwards"].contains(&key.as_str()));
            fields.values_mut().for_each(without_sentences);
        }
        Value::Array(items) => items.iter_mut().for_each(without_sentences),
        _ => {}
    }
}

#[tokio::test]
async fn departures_get_the_golden_plans() {
    let planner = planner().start().await;
    let mut client = PlannerServiceClient::connect(planner.url()).await.unwrap();
    let files =
        fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("../proto/golden/departures")).unwrap();
    let files: Vec<_> = files.map(|file| file.unwrap().path()).collect();
    assert!(!files.is_empty());
    let mut differences = Vec::new();
    for file in files {
        let mut case: Value = serde_json::from_slice(&fs::read(&file).unwrap()).unwrap();
        let request: PlanDeparturesRequest = serde_json::from_value(case["request"].take()).unwrap();
        if request.policy.as_ref().is_some_and(|policy| policy.admission) {
            let refusal = client.plan_departures(request.clone()).await.unwrap_err();
            assert_eq!(refusal.code(), tonic::Code::Unimplemented, "admission needs the same revision");
        }
        let mut request = tonic::Request::new(request);
        request.metadata_mut().insert(REVISION_KEY, REVISION.parse().unwrap());
        let mut plan = json!(client.plan_departures(request).await.unwrap().into_inner().plan);
        without_sentences(&mut plan);
        let expected: DeparturePlan = serde_json::from_value(case["plan"].take()).unwrap();
        if serde_json::from_value::<DeparturePlan>(plan.clone()).unwrap() != expected {
            differences.push(format!("{} gets {plan}", file.display()));
        }
    }
    assert!(differences.is_empty(), "{}", differences.join("\n"));
}
