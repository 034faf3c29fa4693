//! An actuator that serves admission on loopback.

use anyhow::ensure;
use http::header::{CONTENT_TYPE, WARNING};
use k8s_openapi::api::admissionregistration::v1::MutatingWebhookConfiguration;
use serde_json::json;
use sluice_objects::history::{History, Record};

use crate::{Cluster, ServerLaunch, Sluice, eventually, free_address, planner};

/// The actuator's flag under which a test's pods get no stop delay, like pods that are older than Sluice.
pub const OLDER_PODS: &str = "--stop-delay=labelled";

impl ServerLaunch {
    /// Turns admission on, at a free port. Follow its start with [`Cluster::webhooks_answer`].
    pub fn admission(self) -> Self {
        let address = free_address();
        self.flag("webhook-listen", address.to_string()).flag("webhook-url", format!("https://{address}"))
    }
}

impl Cluster {
    /// Like [`Cluster::sluice`], with admission on. The webhooks cover the whole cluster, so start only one.
    pub async fn sluice_with_admission(&self, actuator_args: &[&str]) -> Sluice {
        let planner = planner().start().await;
        let actuator = self.actuator().planner(&planner).admission().args(actuator_args).start().await;
        self.webhooks_answer().await;
        Sluice { planner, actuator }
    }

    /// Waits until the API server calls the webhooks, and the replica that answers has a leader and a planner.
    pub async fn webhooks_answer(&self) {
        eventually("the API server calls the webhooks", async || {
            let warnings = self.probe_webhooks().await?;
            ensure!(
                warnings == ["299 - \"Sluice's admission webhook answers\""],
                "the probe got {warnings:?}"
            );
            let mutating = self.find::<MutatingWebhookConfiguration>("sluice-admission").await;
            ensure!(mutating.is_some_and(|it| it.webhooks.is_some()), "the mutating webhooks are missing");
            Ok(())
        })
        .await;
    }

    /// Waits until `kubectl sluice history` has so many records for the namespace, and returns them.
    pub async fn outcomes(&self, namespace: &str, count: usize) -> Vec<Record> {
        eventually(&format!("{count} outcome(s) are recorded"), async || {
            let output = self.kubectl_sluice(&["history", "-n", namespace, "-o", "json"]).run().await;
            ensure!(output.status.success(), "{output:?}");
            let records = History::parse(&output.stdout)?.records;
            ensure!(records.len() >= count, "there are {records:?}");
            Ok(records)
        })
        .await
    }

    /// The warnings that come back from the actuator's own probe: a dry run of evicting a pod that does not exist.
    pub async fn probe_webhooks(&self) -> anyhow::Result<Vec<String>> {
        let name = "sluice-admission-probe";
        let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}});
        let request =
            http::Request::post(format!("/api/v1/namespaces/default/pods/{name}/eviction?dryRun=All"))
                .header(CONTENT_TYPE, "application/json")
                .body(eviction.to_string().into_bytes().into())?;
        let response = self.client().send(request).await?;
        response.headers().get_all(WARNING).iter().map(|warning| Ok(warning.to_str()?.to_owned())).collect()
    }
}
