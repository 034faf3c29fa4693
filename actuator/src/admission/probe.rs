//! Finds out whether the API server gets the webhooks' answers.
//!
//! A webhook that fails open fails silently, as behind a firewall that keeps the control plane from its port.
//! So each replica asks for a dry run of the eviction of a pod that does not exist. Whichever replica reviews
//! that adds a warning, which the API server passes back.

use std::{sync::Arc, time::Duration};

use http::header::{CONTENT_TYPE, WARNING};
use prometheus::IntGauge;
use serde_json::json;
use sluice_objects::status::Webhooks;
use tokio::{
    sync::watch,
    time::{Instant, sleep, timeout},
};
use tracing::{info, warn};

use super::eviction_request::EvictionRequest;
use crate::{cluster::Outside, state::Shared};

pub(super) const ECHO: &str = "Sluice's admission webhook answers";
/// The echo of a replica that lets every eviction through for now.
pub(super) const IDLE_ECHO: &str = "Sluice's admission webhook answers, but has no leader or no planner";
pub(super) const POD: &str = "sluice-admission-probe";
/// Every cluster has both. The second is for clusters where the first has opted out.
const NAMESPACES: [&str; 2] = ["default", "kube-public"];
/// Time for a leader to be elected and to register the webhooks, and the pause after a failure.
const SHORT_PAUSE: Duration = Duration::from_secs(20);
const PAUSE: Duration = Duration::from_secs(60);
const PATIENCE: Duration = Duration::from_secs(30);

pub(super) fn is_probe(request: &EvictionRequest) -> bool {
    request.dry_run && request.name == POD
}

/// Why the webhooks protect no pod.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum Fault {
    #[error(
        "the API server gets no answer from the webhooks. Let it reach the actuator's webhook port: look for a \
         firewall or a NetworkPolicy, and set actuator.hostNetwork if the control plane cannot reach pods"
    )]
    Silent,
    #[error("the webhooks answer, but the actuator has no leader or no planner. See its log")]
    Idle,
}

/// Probes for ever. `unregistered` says why the webhooks could not be registered, if that is so.
pub(super) async fn repeat(
    outside: Arc<dyn Outside>,
    state: Shared,
    unregistered: watch::Receiver<Option<String>>,
    unreachable: IntGauge,
) {
    sleep(SHORT_PAUSE).await;
    loop {
        let found = probe(&*outside).await;
        if let Some(found) = found {
            let is_silent = found == Err(Fault::Silent);
            match (is_silent, unreachable.get() == 1) {
                (true, false) => {
                    warn!("the API server gets no answer from the webhooks, so no pod is protected")
                }
                (false, true) => info!("the API server gets the webhooks' answers again"),
                _ => {}
            }
            unreachable.set(is_silent.into());
            let cause =
                unregistered.borrow().as_ref().map(|it| format!("the webhooks cannot be registered: {it}"));
            let fault = found.err().map(|fault| cause.filter(|_| is_silent).unwrap_or(fault.to_string()));
            state.lock().webhooks = Some(Webhooks { fault });
        }
        sleep(if found == Some(Ok(())) { PAUSE } else { SHORT_PAUSE }).await;
    }
}

/// Probes until the webhooks work, which they may not just after an install.
pub(crate) async fn await_echo(outside: &dyn Outside) -> Result<(), Fault> {
    let end = Instant::now() + PAUSE;
    loop {
        let found = probe(outside).await.unwrap_or(Err(Fault::Silent));
        if found.is_ok() || end <= Instant::now() {
            return found.inspect(|()| info!("the API server gets the webhooks' answers"));
        }
        sleep(Duration::from_secs(1)).await;
    }
}

/// `None` if the API server itself does not answer, which says nothing about the webhooks.
async fn probe(outside: &dyn Outside) -> Option<Result<(), Fault>> {
    let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": POD}});
    for namespace in NAMESPACES {
        let path = format!("/api/v1/namespaces/{namespace}/pods/{POD}/eviction?dryRun=All");
        let head = http::Request::post(path).header(CONTENT_TYPE, "application/json");
        let request = head.body(eviction.to_string().into_bytes()).ok()?;
        let response = timeout(PATIENCE, outside.send(request)).await.ok()?.ok()?;
        let mut warnings = response.headers().get_all(WARNING).iter().filter_map(|it| it.to_str().ok());
        if let Some(echo) = warnings.find(|text| text.contains(ECHO)) {
            return Some(if echo.contains(IDLE_ECHO) { Err(Fault::Idle) } else { Ok(()) });
        }
    }
    Some(Err(Fault::Silent))
}
