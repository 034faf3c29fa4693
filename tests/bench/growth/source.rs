//! A synthetic API server: it lists a workload, takes writes, and sends watch events.

use std::{
    collections::HashMap,
    convert::Infallible,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, MutexGuard},
    time::Duration,
};

use futures::channel::mpsc;
use http::{Method, Request, Response, StatusCode};
use http_body_util::{BodyExt, Either, Full, StreamBody};
use hyper::{
    body::{Bytes, Frame, Incoming},
    server::conn::http1,
    service::service_fn,
};
use hyper_util::rt::TokioIo;
use k8s_openapi::api::admissionregistration::v1::ValidatingWebhookConfiguration;
use serde_json::{Value, json};
use sluice_names::REQUESTERS;
use sluice_tests::{protobuf, scratch_dir};
use tokio::{net::TcpListener, sync::watch};

use super::pods::{PAGE, Pods};
use crate::workload::{NAMESPACE, Workload};

type Chunk = Result<Frame<Bytes>, Infallible>;
type Body = Either<Full<Bytes>, StreamBody<mpsc::UnboundedReceiver<Chunk>>>;

/// What admission lists besides. The workload has none of these.
const EMPTY: [&str; 9] = [
    "endpointslices",
    "poddisruptionbudgets",
    "deployments",
    "replicasets",
    "statefulsets",
    "networkpolicies",
    "namespaces",
    "persistentvolumeclaims",
    "volumeattachments",
];

pub(super) struct Source {
    kubeconfig: PathBuf,
    store: Arc<Mutex<Store>>,
}

struct Store {
    pods: Pods,
    /// The other resources' objects as JSON, made beforehand so that the cold start does not wait for us.
    lists: HashMap<&'static str, Vec<String>>,
    /// By resource, each with a receiver for the watch to take: no event is lost before it connects.
    watches: HashMap<&'static str, (mpsc::UnboundedSender<Chunk>, Option<mpsc::UnboundedReceiver<Chunk>>)>,
    /// By resource, the last object created, such as the Secret and the webhook configurations.
    created: HashMap<String, Bytes>,
    version: u64,
    ready_by_slice: HashMap<String, usize>,
    ready: watch::Sender<usize>,
}

impl Source {
    pub(super) async fn serve(workload: Workload, pods: Pods) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.expect("listen on loopback");
        let server = format!("http://{}", listener.local_addr().expect("an address"));
        let kubeconfig = scratch_dir("growth").join("kubeconfig");
        let config = json!({
            "clusters": [{"name": "source", "cluster": {"server": server}}],
            "contexts": [{"name": "source", "context": {"cluster": "source"}}],
            "current-context": "source",
        });
        std::fs::write(&kubeconfig, config.to_string()).expect("write the kubeconfig");

        let store = Arc::new(Mutex::new(Store::new(workload, pods)));
        let served = store.clone();
        tokio::spawn(async move {
            while let Ok((socket, _)) = listener.accept().await {
                socket.set_nodelay(true).expect("set TCP_NODELAY");
                let store = served.clone();
                let service = service_fn(move |request| answer(store.clone(), request));
                tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(socket), service));
            }
        });
        Self { kubeconfig, store }
    }

    pub(super) fn kubeconfig(&self) -> &Path {
        &self.kubeconfig
    }

    pub(super) fn make_unready(&self, pod: usize) {
        let store = lock(&self.store);
        store.send("pods", store.pods.unready_event(pod));
    }

    pub(super) fn webhook_configuration(&self) -> Option<ValidatingWebhookConfiguration> {
        serde_json::from_slice(lock(&self.store).created.get("validatingwebhookconfigurations")?).ok()
    }

    /// Waits until the slices hold exactly this many ready endpoints.
    pub(super) async fn shows_ready(&self, count: usize) {
        let mut ready = lock(&self.store).ready.subscribe();
        let reached = tokio::time::timeout(Duration::from_secs(600), ready.wait_for(|ready| *ready == count));
        reached.await.expect("the slices follow the pods").expect("the store lives");
    }
}

fn lock(store: &Mutex<Store>) -> MutexGuard<'_, Store> {
    store.lock().expect("no panic")
}

async fn answer(store: Arc<Mutex<Store>>, request: Request<Incoming>) -> hyper::Result<Response<Body>> {
    let (head, body) = request.into_parts();
    let body = body.collect().await?.to_bytes();
    let mut segments = head.uri.path().rsplit('/');
    let [last, parent] = [segments.next(), segments.next()].map(Option::unwrap_or_default);
    let parameter = |name| head.uri.query()?.split('&').find_map(|pair| pair.strip_prefix(name));
    let mut store = lock(&store);
    let from = parameter("continue=").map_or(0, |at| at.parse().expect("our token"));
    let text = match head.method {
        Method::GET if parameter("watch=").is_some() => {
            let events = store.watches.get_mut(last).and_then(|(_, events)| events.take());
            return Ok(Response::new(Either::Right(StreamBody::new(events.expect("one watch a resource")))));
        }
        Method::GET if last == "pods" => return Ok(whole(store.pods.page(from))),
        Method::GET if last == "endpointslices" => {
            return Ok(whole(protobuf::seal_slices(
                &json!({"metadata": {"resourceVersion": "1"}, "items": []}),
            )));
        }
        Method::GET if store.lists.contains_key(last) => store.page(last, from),
        Method::GET => return Ok(store.created.get(parent).cloned().map_or_else(|| failure(404), whole)),
        Method::PATCH if parent == "configmaps" => return Ok(whole(body)),
        Method::PATCH if parent == "pods" => store.record_request(last, &body),
        Method::PUT if parent == "endpointslices" => return Ok(whole(store.write_slice(&body))),
        Method::POST if last == "endpointslices" => return Ok(whole(store.write_slice(&body))),
        // So every departure stays in its first phase, and is planned again and again.
        Method::POST if last == "eviction" => return Ok(failure(429)),
        Method::POST => {
            store.created.insert(last.into(), body.clone());
            return Ok(whole(body));
        }
        _ => panic!("unexpected {} {}", head.method, head.uri),
    };
    Ok(whole(text))
}

fn whole(body: impl Into<Bytes>) -> Response<Body> {
    Response::new(Either::Left(Full::new(body.into())))
}

fn failure(code: u16) -> Response<Body> {
    let status = StatusCode::from_u16(code).expect("a status");
    let reason = status.canonical_reason().unwrap_or_default().replace(' ', "");
    let mut response = whole(json!({"status": "Failure", "code": code, "reason": reason}).to_string());
    *response.status_mut() = status;
    response
}

impl Store {
    fn new(workload: Workload, pods: Pods) -> Self {
        let list = |count, make: &dyn Fn(usize) -> Value| {
            (0..count).map(|n| stored(make(n), 1).to_string()).collect()
        };
        let service = |n| workload.service(n).spec(json!({"clusterIP": "10.96.0.2", "ipFamilies": ["IPv4"]}));
        let cordoned = |n| workload.node(n).spec(json!({"unschedulable": true}));
        let mut lists = HashMap::from(EMPTY.map(|resource| (resource, Vec::new())));
        lists.insert("nodes", list(workload.nodes(), &|n| cordoned(n).into_json()));
        lists.insert("services", list(workload.services(), &|n| service(n).into_json()));
        let watch = |resource| {
            let (sender, receiver) = mpsc::unbounded();
            (resource, (sender, Some(receiver)))
        };
        let watches = lists.keys().copied().chain(["pods"]).map(watch).collect();
        Self {
            pods,
            lists,
            watches,
            created: HashMap::new(),
            version: 1_000_000,
            ready_by_slice: HashMap::new(),
            ready: watch::Sender::new(0),
        }
    }

    fn page(&self, resource: &str, from: usize) -> String {
        let objects = &self.lists[resource];
        let to = objects.len().min(from + PAGE);
        let metadata =
            json!({"resourceVersion": "1", "continue": (to < objects.len()).then(|| to.to_string())});
        format!(r#"{{"metadata":{metadata},"items":[{}]}}"#, objects[from..to].join(","))
    }

    fn write_slice(&mut self, body: &[u8]) -> Vec<u8> {
        let slice = protobuf::open_slice(body).expect("a slice");
        let name = slice["metadata"]["name"].as_str().expect("a name").to_owned();
        let endpoints = slice["endpoints"].as_array().into_iter().flatten();
        let ready = endpoints.filter(|endpoint| endpoint["conditions"]["ready"] == true).count();
        let before = self.ready_by_slice.insert(name, ready).unwrap_or(0);
        self.ready.send_modify(|total| *total = *total + ready - before);
        self.version += 1;
        let slice = protobuf::encode_slice(&stored(slice, self.version));
        self.send("endpointslices", protobuf::watch_event(&slice));
        protobuf::envelope(&slice)
    }

    fn record_request(&mut self, name: &str, patch: &[u8]) -> String {
        let mut pod: Value = serde_json::from_slice(patch).expect("a patch");
        let index = name.rsplit('-').next().and_then(|it| it.parse().ok()).expect("one of our pods");
        let requesters = pod["metadata"]["annotations"][REQUESTERS].as_str().expect("an eviction's record");
        self.version += 1;
        self.send("pods", self.pods.annotated_event(index, self.version, REQUESTERS, requesters));
        pod["metadata"]["name"] = name.into();
        stored(pod, self.version).to_string()
    }

    fn send(&self, resource: &str, event: Vec<u8>) {
        self.watches[resource].0.unbounded_send(Ok(Frame::data(event.into()))).expect("the watch is open");
    }
}

/// The object with what an API server would add.
fn stored(mut object: Value, version: u64) -> Value {
    let metadata = &mut object["metadata"];
    let name = metadata["name"].as_str().expect("a name");
    let uid = format!("{:0>36}", &name[name.len().saturating_sub(36)..]);
    metadata["uid"] = uid.into();
    metadata["namespace"] = NAMESPACE.into();
    metadata["resourceVersion"] = version.to_string().into();
    object
}
