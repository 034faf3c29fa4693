//! Other software's evictions, which pass through the real review on their way to the API server.

use std::{sync::Arc, time::Duration};

use sluice_actuator::{
    admission::{EvictionRequest, Verdict, review_eviction},
    cluster::Outside,
    state::Shared,
};
use tokio::time::timeout;

use super::{link::Link, outside::Model};
use crate::simulation::{
    cluster::{Actor, Request},
    journal,
};

const WEBHOOK_TIMEOUT: Duration = Duration::from_secs(3);

/// The webhook fails open.
pub(super) async fn evict(link: Arc<Link>, state: Shared, request: Request) {
    let eviction = EvictionRequest {
        namespace: request.namespace.clone(),
        name: request.name.clone(),
        uid: request.delete_options()["preconditions"]["uid"].as_str().map(Into::into),
        user: "drainer".into(),
        ..Default::default()
    };
    let outside: Arc<dyn Outside> = Arc::new(Model(link.clone()));
    let verdict = match link.fault(30) {
        true => None,
        false => timeout(WEBHOOK_TIMEOUT, review_eviction(&eviction, &state, &outside)).await.ok(),
    };
    journal::say(|| format!("actuator {} reviews {request}: {verdict:?}", link.number));
    if !matches!(verdict, Some(Verdict::Wait(_))) {
        let _ = link.world.land(Actor::Drainer, &request, 0);
    }
}
