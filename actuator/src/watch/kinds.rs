//! The watch for every kind but pods and slices, on kube's watcher.

use std::fmt::Debug;

use futures::{Stream, StreamExt, stream};
use kube::{
    Api,
    runtime::watcher::{self, Error, Event, watcher},
};
use sluice_objects::Object;
use tracing::{debug, warn};

use super::{Slim, retry};
use crate::{causes::causes, index::Change};

pub(crate) trait Watchable: Object + Clone + Debug + Send + 'static {}
impl<T: Object + Clone + Debug + Send + 'static> Watchable for T {}

/// Lists, watches, and lists again whenever an event may have been lost.
pub(crate) fn changes<T: Watchable>(
    api: Api<Slim<T>>,
    config: watcher::Config,
) -> impl Stream<Item = Change<T>> {
    let start = move || watcher(api.clone(), config.clone()).boxed();
    stream::unfold((start(), start, retry::back_off()), |(mut events, start, mut back_off)| async move {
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

/// kube lists again only after a 410 inside the stream. It would skip an event that it cannot decode, and
/// ask for ever for a version that a restored API server has never had.
fn cannot_resume(error: &Error) -> bool {
    match error {
        Error::WatchFailed(error) => matches!(error, kube::Error::Api(_) | kube::Error::SerdeError(_)),
        Error::WatchStartFailed(kube::Error::Api(status)) | Error::WatchError(status) => {
            matches!(status.code, 410 | 504)
        }
        // The API server is away, and may come back with a restored store whose versions have caught up.
        Error::WatchStartFailed(_) => true,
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
