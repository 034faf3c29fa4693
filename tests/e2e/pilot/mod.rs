//! The path to adoption: observe, one namespace, the cluster. And the outcomes by which an operator judges each step.

#![allow(clippy::unwrap_used, reason = "tests")]

mod agreement;
mod history;
mod modes;

use k8s_openapi::api::apps::v1::Deployment;
use serde_json::json;
use sluice_objects::history::Record;
use sluice_tests::{Launch, field::Field};

/// The cause, the outcome and the reason of each.
fn summary(records: &[Record]) -> Vec<String> {
    records.iter().map(|it| format!("{} {} {}", it.cause, it.outcome, it.reason)).collect()
}

fn kubectl_drain(field: &Field) -> Launch {
    field.cluster.kubectl(&["drain", &field.old, "--timeout=110s"])
}

async fn restart(field: &Field<'_>) {
    field
        .patch::<Deployment>(
            "web",
            json!({"spec": {"template": {"metadata": {"annotations": {"run": "2"}}}}}),
        )
        .await;
}
