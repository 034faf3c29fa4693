//! Kubernetes Events, deduplicated and sent in the background so that they never delay a write.

use std::{
    collections::HashMap,
    hash::BuildHasher,
    sync::{Arc, Mutex},
    time::Duration,
};

use futures::{StreamExt, stream};
use jiff::Timestamp;
use serde_json::json;
use sluice_objects::requests::{JSON, Request};
use sluice_proto::planner::v1::{Note, ObjectRef, Severity};
use tokio::{sync::mpsc, time::Instant};
use tracing::debug;

use super::{api::Api, outside::Outside};
use crate::work::Slots;

/// The API server keeps an Event for an hour, so one that is still true is said again before that.
const REPEAT_AFTER: Duration = Duration::from_secs(30 * 60);
/// A fault shared by thousands of pods must not become thousands of Events.
const NOTES_PER_REASON: usize = 5;
const BACKLOG: usize = 1024;
const AT_ONCE: usize = 4;
/// An Event that could not be sent in this time is dropped, which bounds the memory that waiting ones take.
const LONGEST_WAIT: Duration = Duration::from_secs(15);
const LONGEST_MESSAGE: usize = 1024;

#[derive(Clone)]
pub(crate) struct Events {
    outbox: mpsc::Sender<(u64, Request)>,
    sent: Arc<Mutex<Sent>>,
    outside: Arc<dyn Outside>,
}

/// When each Event, by its hash, was last sent.
#[derive(Default)]
struct Sent {
    at: HashMap<u64, Instant>,
    swept_size: usize,
}

impl Events {
    /// The handle, and the task that sends what it is given. The task ends when every handle has gone.
    pub(crate) fn new(outside: Arc<dyn Outside>) -> (Self, impl Future<Output = ()>) {
        let (outbox, mut inbox) = mpsc::channel(BACKLOG);
        let api = Api::new(outside.clone());
        let events = Self { outbox, sent: Arc::default(), outside };
        let sent = events.sent.clone();
        let sender = async move {
            // The path holds the namespace, so a webhook that hangs on one namespace's Events delays no others.
            let slots = Slots::new(1, AT_ONCE);
            let send = async |(hash, request): (u64, Request)| {
                let sent_it =
                    slots.run(request.path.clone(), Instant::now() + LONGEST_WAIT, api.write(request)).await;
                if !matches!(sent_it, Some(Ok(_))) {
                    debug!(error = sent_it.and_then(Result::err).map(display), "an Event was not recorded");
                    let _ = sent.lock().map(|mut sent| sent.at.remove(&hash));
                }
            };
            stream::poll_fn(|context| inbox.poll_recv(context)).for_each_concurrent(None, send).await;
        };
        (events, sender)
    }

    /// Records a plan's notes on one object.
    pub(crate) fn publish_notes(&self, object: &ObjectRef, notes: &[Note]) {
        let mut per_reason = HashMap::<&str, usize>::new();
        for note in notes {
            let count = per_reason.entry(&note.reason).or_default();
            *count += 1;
            if *count <= NOTES_PER_REASON {
                self.publish(object, note.severity(), &note.reason, &note.message);
            }
        }
    }

    pub(crate) fn warn(&self, object: &ObjectRef, reason: &str, message: &str) {
        self.publish(object, Severity::Warning, reason, message);
    }

    /// Records an Event, unless the same one was recorded lately.
    pub(crate) fn publish(&self, object: &ObjectRef, severity: Severity, reason: &str, message: &str) {
        let r#type = match severity {
            Severity::Normal => "Normal",
            Severity::Warning => "Warning",
            Severity::Unspecified | Severity::Detail => return,
        };
        let Ok(mut sent) = self.sent.lock() else { return };
        let hash = sent.at.hasher().hash_one((object, reason, message));
        if sent.at.get(&hash).is_some_and(|at| at.elapsed() < REPEAT_AFTER) {
            return;
        }
        if self.outbox.try_send((hash, request(object, r#type, reason, message, self.outside.now()))).is_ok()
        {
            sent.remember(hash);
        }
    }
}

impl Sent {
    fn remember(&mut self, hash: u64) {
        self.at.insert(hash, Instant::now());
        if self.at.len() > 2 * self.swept_size {
            self.at.retain(|_, at| at.elapsed() < REPEAT_AFTER);
            self.swept_size = self.at.len();
        }
    }
}

fn request(object: &ObjectRef, r#type: &str, reason: &str, message: &str, now: Timestamp) -> Request {
    // A cluster-scoped object's Events live in `default`.
    let namespace = if object.namespace.is_empty() { "default" } else { &object.namespace };
    // kubectl prints a message as it is, so it must not hold terminal escapes.
    let message = message[..message.floor_char_boundary(LONGEST_MESSAGE)].replace(char::is_control, " ");
    let prefix = object.name[..object.name.floor_char_boundary(200)].trim_end_matches(['-', '.']);
    let body = json!({
        "apiVersion": "v1",
        "kind": "Event",
        "metadata": {"name": format!("{prefix}.{:x}", now.as_nanosecond())},
        "involvedObject": {
            "apiVersion": object.api_version,
            "kind": object.kind,
            "namespace": object.namespace,
            "name": object.name,
            "uid": object.uid,
        },
        "type": r#type,
        "reason": reason,
        "message": message,
        "source": {"component": "sluice"},
        "reportingComponent": "sluice",
        "firstTimestamp": now,
        "lastTimestamp": now,
        "count": 1,
    });
    let path = format!("/api/v1/namespaces/{namespace}/events");
    Request { method: "POST", path, content_type: JSON, body: body.to_string() }
}
