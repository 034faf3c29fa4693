//! Sends the writes of drains and departures, and finds out what became of them.

use std::{sync::Arc, time::Duration};

use serde::Deserialize;
use sluice_objects::{self as objects, Metadata, Object, requests::Request};
use sluice_plan::shared::Answer;
use sluice_proto::planner::v1::{self, termination_write::Action};
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;
use tracing::warn;

use super::{guard::Guarded, report::Reporter};
use crate::{
    cluster::{Api, ApiError, Outside, Reply},
    index::Name,
    work::{BackOff, Now, Slots},
};

const CALLS_PER_LANE: usize = 16;
const CALLS_IN_ALL: usize = 48;
const SHORTEST_REST: Duration = Duration::from_millis(5);
const LONGEST_REST: Duration = Duration::from_secs(2);

/// Calls that are likely to hang together.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Lane {
    /// A namespace's evictions have webhooks of their own, which must not keep its pods from returning to service.
    Evictions(Name),
    Pods(Name),
    Node(Name),
    Finalizers,
    Provider,
}

/// How a write ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Effect {
    /// The object has moved on from the snapshot, so the watch must show that before it is written again.
    Changed,
    /// Nothing is to be waited for. The write was not sent, or its answer says all there is to know.
    Unchanged,
    /// The write had no effect, and should not be repeated at once.
    Failed,
}

pub(crate) struct Writer {
    pub outside: Arc<dyn Outside>,
    pub api: Api,
    pub reporter: Arc<Reporter>,
    pub slots: Slots<Lane>,
    pub stop: CancellationToken,
}

impl Writer {
    pub(crate) fn new(outside: Arc<dyn Outside>, stop: CancellationToken) -> Self {
        let slots = Slots::new(CALLS_PER_LANE, CALLS_IN_ALL);
        Self { api: Api::new(outside.clone()), outside, reporter: Reporter::new().into(), slots, stop }
    }

    pub(crate) fn now(&self) -> Now {
        Now { wall: self.outside.now(), instant: Instant::now() }
    }

    /// Ends a sync with a pause, so that a key which is always due leaves most of the time to others.
    pub(crate) async fn rest(&self, snapshot_took: Duration, at_least: Duration) {
        self.pause((snapshot_took * 10).max(at_least).clamp(SHORTEST_REST, LONGEST_REST)).await;
    }

    pub(crate) async fn pause(&self, duration: Duration) {
        self.stop.run_until_cancelled(sleep(duration)).await;
    }

    /// Also returns the resourceVersion that the write has left its target at.
    pub(crate) async fn send(&self, guarded: &Guarded, request: &Request) -> (Reply, Option<String>) {
        #[derive(Deserialize)]
        struct Written {
            metadata: Metadata,
        }
        let result = self.api.write(request.clone()).await;
        let written = result.map(|success| success.decode().ok().map(|it: Written| it.metadata));
        let mut reply = read(guarded, &written);
        reply.0.dry_run = matches!(guarded.write.action, Some(Action::Evict(eviction)) if eviction.dry_run);
        self.reporter.wrote(guarded, &reply);
        let version = written.ok().flatten().filter(|_| reply.kind() == Answer::Accepted);
        (reply, version.map(|it| it.resource_version))
    }

    /// Asks until it is known whether the write's target is still as the snapshot had it.
    pub(crate) async fn has_changed(&self, Guarded { target, write, .. }: &Guarded) -> bool {
        async fn version<T: Object>(api: &Api, target: &v1::ObjectRef) -> Result<Option<String>, ApiError> {
            let object = api.get::<T>(&target.namespace, &target.name).await?;
            Ok(object.map(|object| object.metadata().resource_version.clone()))
        }
        let mut back_off = BackOff::new(Duration::from_millis(250), Duration::from_secs(16));
        while !self.stop.is_cancelled() {
            let version = match target.kind.as_str() {
                "Pod" => version::<objects::Pod>(&self.api, target).await,
                "Node" => version::<objects::Node>(&self.api, target).await,
                "NodeClaim" => version::<objects::NodeClaim>(&self.api, target).await,
                _ => version::<objects::PodDisruptionBudget>(&self.api, target).await,
            };
            match version {
                Ok(version) => return version.as_ref() != Some(&write.resource_version),
                // The next write carries the same precondition, so without the right to look it is safe to go on.
                Err(error) if error.code() == Some(403) => return false,
                Err(error) => {
                    warn!(kind = target.kind, name = target.name, %error, "cannot learn what became of a write")
                }
            }
            self.stop.run_until_cancelled(back_off.wait()).await;
        }
        false
    }
}

fn read(Guarded { target, write, .. }: &Guarded, result: &Result<Option<Metadata>, ApiError>) -> Reply {
    // A write that removes the object is answered with its old version too.
    let changed_nothing = |written: &Option<Metadata>| {
        written.as_ref().is_some_and(|metadata| {
            let removed = target.kind == "Node"
                && metadata.deletion_timestamp.is_some()
                && metadata.finalizers.is_empty();
            metadata.resource_version == write.resource_version && !removed
        })
    };
    match (result, &write.action) {
        (Ok(_), Some(Action::Evict(_))) => Reply::new(201, ""),
        // No watch event may follow a write that changed nothing, so it must not count as a success.
        (Ok(written), Some(Action::Delete(_) | Action::Reserve(_))) if changed_nothing(written) => {
            Reply::new(409, "")
        }
        (Ok(written), _) if changed_nothing(written) => {
            Reply::new(422, "the change was dropped, perhaps by a webhook")
        }
        (Ok(_), _) => Reply::new(200, ""),
        (Err(error), _) => error.reply(),
    }
}
