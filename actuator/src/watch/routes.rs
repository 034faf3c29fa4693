//! The watches for Ingresses, Gateway API routes and TargetGroupBindings.
//!
//! Any of these kinds may be absent, be installed later, or be forbidden to Sluice. That only hides some routes, so
//! nothing waits long for them.

use std::{pin::pin, time::Duration};

use futures::{StreamExt, future::join_all};
use kube::{
    Api, Client,
    api::{ApiResource, DynamicObject},
    discovery,
    error::DiscoveryError,
    runtime::watcher::{self, Event as Step, watcher},
};
use serde_json::json;
use sluice_objects::RouteKind;
use sluice_proto::planner::v1;
use tokio::{sync::SetOnce, time::timeout};
use tracing::{info, warn};

use crate::{
    causes::causes,
    index::{Change, Event, RelatedEvent, Sink},
    work::BackOff,
};

/// For how long departures and admission wait for the first lists.
const PATIENCE: Duration = Duration::from_secs(10);
const FIRST_RETRY: Duration = Duration::from_secs(2);
/// A kind that is installed or allowed later is found within this time.
const LONGEST_RETRY: Duration = Duration::from_secs(30);

/// It never returns.
pub(super) async fn follow(client: &Client, sink: Sink<'_>) {
    sink(Event::Related(RelatedEvent::RoutesAwaited(true)));
    let watches = RouteKind::ALL.map(|kind| Watch { client, kind, sink, tried: SetOnce::new() });
    let first_lists = async {
        let _ = timeout(PATIENCE, join_all(watches.iter().map(|it| it.tried.wait()))).await;
        sink(Event::Related(RelatedEvent::RoutesAwaited(false)));
    };
    tokio::join!(join_all(watches.iter().map(Watch::keep)), first_lists);
}

struct Watch<'a> {
    client: &'a Client,
    kind: RouteKind,
    sink: Sink<'a>,
    /// Set once the kind has been listed, or has turned out to be absent or unreadable.
    tried: SetOnce<()>,
}

impl Watch<'_> {
    /// While the kind cannot be read, the index keeps what it had.
    async fn keep(&self) {
        let RouteKind { group, kind } = self.kind;
        let (mut back_off, mut is_failing) = (BackOff::jittered(FIRST_RETRY, LONGEST_RETRY), false);
        loop {
            let failure = match self.served().await {
                Ok(Some(resource)) => {
                    let listed = || {
                        if std::mem::take(&mut is_failing) {
                            info!(group, kind, "can read this kind again");
                        }
                    };
                    self.watch(&resource, listed).await
                }
                Ok(None) => {
                    [Change::ListStarted, Change::ListDone].into_iter().for_each(|it| self.send(it));
                    None
                }
                Err(error) => Some(causes(&error)),
            };
            if let Some(error) = failure.filter(|_| !std::mem::replace(&mut is_failing, true)) {
                warn!(
                    group,
                    kind, error, "cannot read this kind, so a slow route may go unrecognised; retrying"
                );
            }
            let _ = self.tried.set(());
            back_off.wait().await;
        }
    }

    /// The kind's most stable version, if the API server has any.
    async fn served(&self) -> kube::Result<Option<ApiResource>> {
        let group = match discovery::group(self.client, self.kind.group).await {
            Err(kube::Error::Discovery(DiscoveryError::MissingApiGroup(_))) => return Ok(None),
            group => group?,
        };
        let mut resources = group.resources_by_stability().into_iter().map(|(resource, _)| resource);
        Ok(resources.find(|it| it.kind == self.kind.kind))
    }

    /// Returns why the watch has failed, unless that is only because the kind has gone.
    async fn watch(&self, resource: &ApiResource, mut listed: impl FnMut()) -> Option<String> {
        let api = Api::<DynamicObject>::all_with(self.client.clone(), resource);
        let mut steps = pin!(watcher(api, watcher::Config::default()));
        let read = |object| self.kind.read(&json!(object));
        loop {
            match steps.next().await? {
                Ok(Step::Init) => self.send(Change::ListStarted),
                Ok(Step::InitApply(object) | Step::Apply(object)) => self.send(Change::Put(read(object))),
                Ok(Step::Delete(object)) => self.send(Change::Deleted(read(object))),
                Ok(Step::InitDone) => {
                    self.send(Change::ListDone);
                    let _ = self.tried.set(());
                    listed();
                }
                // The watcher lists again by itself.
                Err(watcher::Error::WatchError(status)) if status.code == 410 => {}
                Err(watcher::Error::WatchStartFailed(kube::Error::Api(status)))
                    if matches!(status.code, 404 | 410) =>
                {
                    return None;
                }
                Err(error) => return Some(causes(&error)),
            }
        }
    }

    fn send(&self, change: Change<v1::RouteSource>) {
        (self.sink)(Event::Related(RelatedEvent::Route(self.kind, change)));
    }
}
