//! Watches that never end, as streams of [`Change`]s to slim objects.

mod pods;
mod related;

use std::{borrow::Cow, fmt::Debug, time::Duration};

use futures::{Stream, StreamExt, stream};
use kube::{
    Api, Client, Resource,
    core::{DynamicResourceScope, ObjectMeta},
    runtime::watcher::{self, Error, Event, watcher},
};
use serde::{Deserialize, Deserializer};
use sluice_objects::{self as objects, Object};
use tracing::{debug, warn};

pub(crate) use self::related::feed_related;
use crate::{
    api::causes,
    index::Change,
    state::{self, Shared},
};

const FIRST_RETRY: Duration = Duration::from_millis(100);
/// Short, because slices go stale for as long as a watch is down.
const LONGEST_RETRY: Duration = Duration::from_secs(3);

/// Feeds the index for ever.
pub(crate) async fn feed(client: Client, state: Shared) {
    tokio::join!(
        pods::follow(&client, |change| state.apply(state::Event::Pod(change.map(Into::into)))),
        feed_kind::<objects::Service, _>(&client, &state, state::Event::Service),
        feed_kind::<objects::Node, _>(&client, &state, state::Event::Node),
        feed_kind::<objects::EndpointSlice, _>(&client, &state, state::Event::Slice),
    );
}

/// Feeds the state with one kind, from every namespace, for ever.
pub(crate) async fn feed_kind<T: Watchable, R: From<T>>(
    client: &Client,
    state: &Shared,
    event: impl Fn(Change<R>) -> state::Event,
) {
    let changes = changes::<T>(Api::all(client.clone()), watcher::Config::default());
    changes.for_each(async |change| state.apply(event(change.map(R::from)))).await;
}

pub(crate) trait Watchable: Object + Clone + Debug + Send + 'static {}
impl<T: Object + Clone + Debug + Send + 'static> Watchable for T {}

/// Lists, watches, and lists again whenever an event may have been lost.
pub(crate) fn changes<T: Watchable>(
    api: Api<Slim<T>>,
    config: watcher::Config,
) -> impl Stream<Item = Change<T>> {
    let start = move || watcher(api.clone(), config.clone()).boxed();
    stream::unfold((start(), start, BackOff::default()), |(mut events, start, mut back_off)| async move {
        let event = loop {
            match events.next().await {
                Some(Ok(event)) => break event,
                Some(Err(error)) => {
                    report(T::PLURAL, &error);
                    if cannot_resume(&error) {
                        events = start();
                    }
                    back_off.wait().await;
                }
                None => events = start(),
            }
        };
        if matches!(event, Event::Apply(_) | Event::Delete(_)) {
            back_off.reset();
        }
        let change = match event {
            Event::Init => Change::ListStarted,
            Event::InitApply(slim) | Event::Apply(slim) => Change::Put(slim.object),
            Event::Delete(slim) => Change::Deleted(slim.object),
            Event::InitDone => Change::ListDone,
        };
        Some((change, (events, start, back_off)))
    })
}

/// Reset it on an event, not on a list: a list that is always followed by a failed watch must slow down.
#[derive(Default)]
struct BackOff {
    failures: u32,
}

impl BackOff {
    async fn wait(&mut self) {
        let longest = FIRST_RETRY.saturating_mul(2u32.saturating_pow(self.failures)).min(LONGEST_RETRY);
        self.failures = self.failures.saturating_add(1);
        tokio::time::sleep(longest.mul_f64(0.5 + fastrand::f64() / 2.0)).await;
    }

    fn reset(&mut self) {
        self.failures = 0;
    }
}

/// kube lists again only after a 410 inside the stream. It would skip an event that it cannot decode, and
/// ask for ever for a version that a restored API server has never had.
fn cannot_resume(error: &Error) -> bool {
    match error {
        Error::WatchFailed(error) => matches!(error, kube::Error::Api(_) | kube::Error::SerdeError(_)),
        Error::WatchStartFailed(kube::Error::Api(status)) | Error::WatchError(status) => {
            matches!(status.code, 410 | 504)
        }
        _ => false,
    }
}

fn report(resource: &str, error: &Error) {
    match error {
        Error::WatchError(status) if status.code == 410 => {
            debug!(resource, "the watch expired; listing again")
        }
        // serde quotes the value that it could not read, and that may be a secret.
        Error::InitialListFailed(kube::Error::SerdeError(_))
        | Error::WatchFailed(kube::Error::SerdeError(_)) => {
            warn!(resource, "the API server sent an unreadable object; listing again");
        }
        _ => warn!(resource, error = causes(error), "the watch failed; retrying"),
    }
}

/// Presents a slim object to kube, whose watcher reads nothing of it but the resourceVersion.
#[derive(Debug, Clone)]
pub(crate) struct Slim<T> {
    meta: ObjectMeta,
    object: T,
}

impl<'de, T: Object> Deserialize<'de> for Slim<T> {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let object = T::deserialize(from)?;
        let resource_version = Some(object.metadata().resource_version.clone());
        Ok(Self { meta: ObjectMeta { resource_version, ..ObjectMeta::default() }, object })
    }
}

impl<T: Object> Resource for Slim<T> {
    type DynamicType = ();
    type Scope = DynamicResourceScope;

    fn kind((): &()) -> Cow<'_, str> {
        T::KIND.into()
    }

    fn group((): &()) -> Cow<'_, str> {
        T::GROUP.into()
    }

    fn version((): &()) -> Cow<'_, str> {
        T::VERSION.into()
    }

    fn plural((): &()) -> Cow<'_, str> {
        T::PLURAL.into()
    }

    fn meta(&self) -> &ObjectMeta {
        &self.meta
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.meta
    }
}
