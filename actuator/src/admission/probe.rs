//! Finds out whether the API server gets the webhooks' answers.
//!
//! A webhook that fails open fails silently, as behind a firewall that keeps the control plane from its port.
//! So each replica asks for a dry run of the eviction of a pod that does not exist. Whichever replica reviews
//! that adds a warning, which the API server passes back.

use std::{sync::Arc, time::Duration};

use http::header::{CONTENT_TYPE, WARNING};
use prometheus::IntGauge;
use serde_json::json;
use tokio::time::{sleep, timeout};
use tracing::{info, warn};

use super::eviction_request::EvictionRequest;
use crate::cluster::Outside;

pub(super) const ECHO: &str = "Sluice's admission webhook answers";
/// The echo of a replica that lets every eviction through for now.
pub(super) const IDLE_ECHO: &str = "Sluice's admission webhook answers, but has no leader or no planner";
const POD: &str = "sluice-admission-probe";
/// Every cluster has both. The second is for clusters where the first has opted out.
const NAMESPACES: [&str; 2] = ["default", "kube-public"];
/// Time for a leader to be elected and to register the webhooks, and the pause after a failure.
const SHORT_PAUSE: Duration = Duration::from_secs(20);
const PAUSE: Duration = Duration::from_secs(60);
const PATIENCE: Duration = Duration::from_secs(30);

pub(super) fn is_probe(request: &EvictionRequest) -> bool {
    request.dry_run && request.name == POD
}

/// Probes for ever.
pub(super) async fn repeat(outside: Arc<dyn Outside>, unreachable: IntGauge) {
    sleep(SHORT_PAUSE).await;
    loop {
        let is_echoed = is_echoed(&*outside).await;
        match (is_echoed, unreachable.get() == 1) {
            (Some(false), false) => {
                warn!("the API server gets no answer from the webhooks, so no pod is protected")
            }
            (Some(true), true) => info!("the API server gets the webhooks' answers again"),
            _ => {}
        }
        if let Some(is_echoed) = is_echoed {
            unreachable.set((!is_echoed).into());
        }
        sleep(if is_echoed == Some(true) { PAUSE } else { SHORT_PAUSE }).await;
    }
}

/// `None` if the API server itself does not answer, which says nothing about the webhooks.
async fn is_echoed(outside: &dyn Outside) -> Option<bool> {
    let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": POD}});
    for namespace in NAMESPACES {
        let path = format!("/api/v1/namespaces/{namespace}/pods/{POD}/eviction?dryRun=All");
        let head = http::Request::post(path).header(CONTENT_TYPE, "application/json");
        let request = head.body(eviction.to_string().into_bytes()).ok()?;
        let response = timeout(PATIENCE, outside.send(request)).await.ok()?.ok()?;
        let mut warnings = response.headers().get_all(WARNING).iter();
        if warnings.any(|warning| warning.to_str().is_ok_and(|text| text.contains(ECHO))) {
            return Some(true);
        }
    }
    Some(false)
}
