//! Decides whether an eviction goes ahead now. The rules are the core's; this gathers their facts and records the
//! request.

use std::{sync::Arc, time::Duration};

use serde_json::json;
use sluice_names as names;
use sluice_objects::{
    self as objects, Metadata,
    requests::{MERGE_PATCH, Request, object_path},
};
use sluice_plan::shared::{self, Eviction, Requests, Review, Ruling};
use sluice_proto::planner::v1;
use sluice_runtime::telemetry;
use tokio::time::Instant;
use tracing::{Instrument, info, info_span, warn};

use super::eviction_request::EvictionRequest;
use crate::{
    cluster::{Api, Outside},
    index::Key,
    state::{Shared, State},
    work::Now,
};

/// The answer to an eviction.
#[derive(Debug, PartialEq, Eq)]
pub enum Verdict {
    Allow,
    /// The caller gets a 429 with this message.
    Wait(String),
}

enum Next {
    Done(Verdict),
    /// The index does not show this node as closed, but a drainer evicts the moment after it has closed one.
    ReadNode(String),
    /// The caller waits with this message, once the write has succeeded.
    Record {
        write: Request,
        pod_uid: String,
        message: String,
    },
}

/// What is known of the pod's node besides the index.
enum FreshNode {
    NotRead,
    Read(Option<v1::Node>),
}

/// Runs on any replica, while some replica holds the Lease and a planner answers.
pub async fn review(request: &EvictionRequest, state: &Shared, outside: &Arc<dyn Outside>) -> Verdict {
    if request.dry_run || request.is_sluices_own() {
        return Verdict::Allow;
    }
    let (api, mut node) = (Api::new(outside.clone()), FreshNode::NotRead);
    wait_for_the_watch(request, state, &api).await;
    loop {
        let now = Now { wall: outside.now(), instant: Instant::now() };
        let next = decide(request, &mut state.lock(), node, now);
        node = match next {
            Next::Done(verdict) => return verdict,
            Next::ReadNode(name) => {
                FreshNode::Read(api.get::<objects::Node>("", &name).await.ok().flatten().map(Into::into))
            }
            Next::Record { write, pod_uid, message } => {
                let span = info_span!(parent: None, "departure", namespace = request.namespace, pod = request.name, step = "Request");
                telemetry::join_trace_of(&span, &pod_uid);
                let version = record(request, &api, write).instrument(span).await;
                let verdict = if version.is_some() { Verdict::Wait(message) } else { Verdict::Allow };
                state.lock().departures.recorded.wrote(&Key::new(&request.namespace, &request.name), version);
                return verdict;
            }
        };
    }
}

/// A pod that the watch has not yet shown on its node may already serve. Its eviction would be allowed, or be
/// recorded without the cordon whose removal withdraws it.
async fn wait_for_the_watch(request: &EvictionRequest, state: &Shared, api: &Api) {
    const PATIENCE: Duration = Duration::from_millis(1500);
    let (namespace, name, until) = (&request.namespace, &request.name, Instant::now() + PATIENCE);
    let is_known = || state.lock().index.pods.get(namespace, name).is_some_and(|pod| !pod.node.is_empty());
    let is_bound = |pod: objects::Pod| !v1::Pod::from(pod).node_name.is_empty();
    if !is_known() && api.get(namespace, name).await.ok().flatten().is_some_and(is_bound) {
        while !is_known() && Instant::now() < until {
            tokio::time::sleep(PATIENCE / 50).await;
        }
    }
}

/// All of it runs under the lock, so two reviews never count on the same room in a budget.
fn decide(request: &EvictionRequest, state: &mut State, node: FreshNode, now: Now) -> Next {
    let key = Key::new(&request.namespace, &request.name);
    let Some(mut snapshot) = state.departures.for_review(&state.index, &state.slices, &key, now) else {
        return Next::Done(Verdict::Allow);
    };
    let pod = snapshot.pods[0].clone();
    let is_retry = Requests::of(&pod).is_some_and(|it| it.has_requester(&request.user));
    let must_read_node = match node {
        FreshNode::NotRead => {
            let is_closed = snapshot.nodes.iter().any(|it| it.name == pod.node_name && shared::is_closed(it));
            !is_retry && !pod.node_name.is_empty() && !is_closed
        }
        FreshNode::Read(None) => false,
        FreshNode::Read(Some(node)) => {
            snapshot.nodes.retain(|it| it.name != node.name);
            snapshot.nodes.push(node);
            false
        }
    };
    let eviction = Eviction {
        name: &request.name,
        uid: request.uid.as_deref(),
        resource_version: request.resource_version.as_deref(),
        user: &request.user,
        grace_seconds: request.grace_seconds,
    };
    let begun = state.departures.recorded.begun_by(&request.user);
    match shared::review(&Review { snapshot: &snapshot, eviction, begun: &begun }) {
        Ruling::Allow => Next::Done(Verdict::Allow),
        _ if must_read_node => Next::ReadNode(pod.node_name),
        Ruling::Wait(message) => Next::Done(Verdict::Wait(message)),
        Ruling::Record(requests, message) => {
            let annotation = requests.to_string();
            let Some(write) = annotate(&pod, &annotation) else { return Next::Done(Verdict::Allow) };
            state.departures.recorded.writing(&pod, &requests, annotation, now.instant);
            Next::Record { write, pod_uid: pod.uid, message }
        }
    }
}

/// The patch names no resourceVersion. A kubelet's write in between would fail it, and let the eviction through.
fn annotate(pod: &v1::Pod, annotation: &str) -> Option<Request> {
    let (namespace, name) = (pod.namespace.clone(), pod.name.clone());
    let path =
        object_path(&v1::ObjectRef { kind: "Pod".into(), namespace, name, ..Default::default() }).ok()?;
    let body = json!({"metadata": {"uid": pod.uid, "annotations": {names::REQUESTERS: annotation}}});
    Some(Request { method: "PATCH", path, content_type: MERGE_PATCH, body: body.to_string() })
}

/// Returns the pod's new resourceVersion, or `None` if the request is not on record.
async fn record(request: &EvictionRequest, api: &Api, write: Request) -> Option<String> {
    #[derive(serde::Deserialize)]
    struct Written {
        metadata: Metadata,
    }
    let EvictionRequest { namespace, name: pod, user, .. } = request;
    match api.write_as_any_replica(write).await.and_then(|answer| answer.decode()) {
        // Another webhook may have dropped the annotation.
        Ok(Written { metadata }) if metadata.annotations.kept.contains_key(names::REQUESTERS) => {
            info!(namespace, pod, user, "put off an eviction");
            return Some(metadata.resource_version);
        }
        Ok(_) => warn!(namespace, pod, "the record of an eviction was dropped, so it goes ahead"),
        Err(error) => warn!(namespace, pod, %error, "cannot record an eviction, so it goes ahead"),
    }
    None
}
