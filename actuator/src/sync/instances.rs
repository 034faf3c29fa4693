//! Asks the provider about the instances of deleted Nodes.

use std::{collections::BTreeSet, time::Duration};

use futures::{StreamExt, stream::FuturesUnordered};
use tokio::time::{Instant, MissedTickBehavior, interval};

use super::shift::{Lane, Shift};

const INTERVAL: Duration = Duration::from_secs(2);
const LONGEST_WAIT_FOR_A_SLOT: Duration = Duration::from_secs(60);

/// Never returns. Each instance is asked about on its own, so that one slow answer delays no other.
pub(super) async fn check(shift: &Shift) {
    if !shift.state.lock().drains.settings().policy.instance_provider {
        return std::future::pending().await;
    }
    let (mut calls, mut asked) = (FuturesUnordered::new(), BTreeSet::new());
    let mut ticks = interval(INTERVAL);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        tokio::select! {
            biased;
            Some(uid) = calls.next() => drop(asked.remove(&uid)),
            _ = ticks.tick() => {
                let instances = shift.state.edit(|state| state.drains.instances_to_check(&state.index));
                for (node, uid, provider_id) in instances.into_iter().filter(|(_, uid, _)| asked.insert(uid.clone())) {
                    calls.push(async move {
                        let call = async { shift.outside.get_instance(provider_id.clone()).await };
                        let start_by = Instant::now() + LONGEST_WAIT_FOR_A_SLOT;
                        if let Some(answer) = shift.slots.run(Lane::Provider, start_by, call).await {
                            shift.reporter.provider_answered(&provider_id, &answer);
                            shift.state.edit(|state| state.drains.instance_checked(&node, &uid, answer));
                        }
                        uid
                    });
                }
            }
        }
    }
}
