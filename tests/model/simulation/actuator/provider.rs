//! An instance provider that is slow, and fails before or after it has acted.

use serde_json::Value;
use sluice_proto::planner::v1::InstanceState;
use tokio::time::sleep;

use super::link::Link;
use crate::simulation::{
    bug::Bug,
    cluster::{Actor, Kind, Request, Verb},
};

pub(super) async fn terminate(link: &Link, provider_id: String) -> Result<InstanceState, String> {
    reach(link).await?;
    let request = Request::new(Verb::Delete, Kind::Instance, "", name(&provider_id), Value::Null);
    // An instance that is not found is gone, which the answer will say.
    let _ = link.world.land(&request, &link.decide(Actor::Leader(link.number)));
    get(link, provider_id).await
}

pub(super) async fn get(link: &Link, provider_id: String) -> Result<InstanceState, String> {
    reach(link).await?;
    Ok(match link.world.lock().store.get(Kind::Instance, "", name(&provider_id)) {
        Some(instance) if !instance.is_deleting => InstanceState::Running,
        Some(_) if !link.world.has(Bug::InstanceGoneEarly) => InstanceState::Terminating,
        _ => InstanceState::Gone,
    })
}

async fn reach(link: &Link) -> Result<(), String> {
    let longest = if link.fault(10) { 20_000 } else { 300 };
    let latency = link.world.lock().faults.up_to(longest);
    sleep(latency).await;
    if link.fault(6) { Err("the cloud is unavailable".into()) } else { Ok(()) }
}

fn name(provider_id: &str) -> &str {
    provider_id.trim_start_matches("model://")
}
