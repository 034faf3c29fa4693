//! What the syncs of drains and of departures share while this actuator leads.

use std::{sync::Arc, time::Duration};

use serde::Deserialize;
use sluice_objects::{self as objects, Metadata, Object, requests::Request};
use sluice_proto::planner::v1::{self, termination_write::Action};
use tokio::{
    sync::Mutex,
    time::{Instant, sleep},
};
use tokio_util::sync::CancellationToken;
use tracing::warn;

use super::report::Reporter;
use crate::{
    api::{Api, ApiError, Success},
    back_off::BackOff,
    checked::Checked,
    index::Name,
    outside::Outside,
    reply::Reply,
    schedule::Now,
    slots::Slots,
    state::Shared,
};

const CALLS_PER_LANE: usize = 16;
const CALLS_IN_ALL: usize = 48;
const SHORTEST_REST: Duration = Duration::from_millis(5);
const LONGEST_REST: Duration = Duration::from_secs(2);

/// Calls that are likely to hang together.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Lane {
    /// A namespace's evictions have webhooks of their own, which must not keep its pods from returning to service.
    Evictions(Name),
    Pods(Name),
    Node(Name),
    Finalizers,
    Provider,
}

pub(super) struct Shift {
    pub state: Shared,
    pub outside: Arc<dyn Outside>,
    pub api: Api,
    pub reporter: Reporter,
    pub slots: Slots<Lane>,
    /// The last list of every attachment, and when it was asked for.
    pub attachments: Mutex<Option<(Instant, Arc<Vec<v1::VolumeAttachment>>)>>,
    pub stop: CancellationToken,
}

impl Shift {
    pub(super) fn new(
        state: Shared,
        outside: Arc<dyn Outside>,
        reporter: Reporter,
        stop: CancellationToken,
    ) -> Self {
        let slots = Slots::new(CALLS_PER_LANE, CALLS_IN_ALL);
        Self {
            state,
            api: Api::new(outside.clone()),
            outside,
            reporter,
            slots,
            attachments: Mutex::default(),
            stop,
        }
    }

    pub(super) fn now(&self) -> Now {
        Now { wall: self.outside.now(), instant: Instant::now() }
    }

    /// Ends a sync with a pause, so that a key which is always due leaves most of the time to others.
    pub(super) async fn rest(&self, snapshot_took: Duration, at_least: Duration) {
        self.pause((snapshot_took * 10).max(at_least).clamp(SHORTEST_REST, LONGEST_REST)).await;
    }

    pub(super) async fn pause(&self, duration: Duration) {
        self.stop.run_until_cancelled(sleep(duration)).await;
    }

    pub(super) async fn send(&self, checked: &Checked, request: &Request) -> Reply {
        let mut reply = read(checked, self.api.write(request.clone()).await);
        reply.0.dry_run = matches!(checked.write.action, Some(Action::Evict(eviction)) if eviction.dry_run);
        self.reporter.wrote(checked, &reply);
        reply
    }

    /// Asks until it is known whether the write's target is still as the snapshot had it.
    pub(super) async fn has_changed(&self, Checked { target, write, .. }: &Checked) -> bool {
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

fn read(Checked { target, write, .. }: &Checked, result: Result<Success, ApiError>) -> Reply {
    #[derive(Deserialize)]
    struct Written {
        metadata: Metadata,
    }
    // A write that removes the object is answered with its old version too.
    let changed_nothing = |success: &Success| {
        success.decode().is_ok_and(|Written { metadata }| {
            let removed = target.kind == "Node"
                && metadata.deletion_timestamp.is_some()
                && metadata.finalizers.is_empty();
            metadata.resource_version == write.resource_version && !removed
        })
    };
    match (result, &write.action) {
        (Ok(_), Some(Action::Evict(_))) => Reply::new(201, ""),
        // No watch event may follow a write that changed nothing, so it must not count as a success.
        (Ok(success), Some(Action::Delete(_) | Action::Reserve(_))) if changed_nothing(&success) => {
            Reply::new(409, "")
        }
        (Ok(success), _) if changed_nothing(&success) => {
            Reply::new(422, "the change was dropped, perhaps by a webhook")
        }
        (Ok(_), _) => Reply::new(200, ""),
        (Err(error), _) => error.reply(),
    }
}
