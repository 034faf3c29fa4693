//! An HTTP request, as the API server understands it.

use std::fmt;

use serde_json::Value;
use sluice_tests::protobuf::open_slice;

use super::{json::Json, object::Kind};

const SLUICE: &str = "sluice";

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Verb {
    Get,
    List,
    Create,
    /// A replacement of the whole object.
    Update,
    Patch,
    /// A patch of the subresource `status`.
    PatchStatus,
    Delete,
    Evict,
}

#[derive(Clone)]
pub(crate) struct Request {
    pub(crate) verb: Verb,
    pub(crate) kind: Kind,
    pub(crate) namespace: String,
    pub(crate) name: String,
    pub(crate) body: Value,
    pub(crate) user: &'static str,
    pub(super) query: String,
}

impl Request {
    pub(crate) fn new(verb: Verb, kind: Kind, namespace: &str, name: &str, body: Value) -> Self {
        Self {
            verb,
            kind,
            namespace: namespace.into(),
            name: name.into(),
            body,
            user: SLUICE,
            query: String::new(),
        }
    }

    pub(crate) fn parse(request: &http::Request<Vec<u8>>) -> Self {
        let path = request.uri().path().split_once("/v1/").expect("a versioned path").1;
        let (namespace, path) =
            path.strip_prefix("namespaces/").and_then(|rest| rest.split_once('/')).unwrap_or(("", path));
        let mut parts = path.split('/');
        let kind = Kind::of_resource(parts.next().unwrap_or_default());
        let body = match request.body().as_slice() {
            [] => Value::Null,
            body => open_slice(body).unwrap_or_else(|| serde_json::from_slice(body).expect("a body in JSON")),
        };
        let name = parts.next().unwrap_or(body["metadata"]["name"].text()).to_owned();
        let verb = match (request.method().as_str(), parts.next()) {
            ("GET", None) if name.is_empty() => Verb::List,
            ("GET", None) => Verb::Get,
            ("POST", None) => Verb::Create,
            ("POST", Some("eviction")) => Verb::Evict,
            ("PUT", None) => Verb::Update,
            ("PATCH", None) => Verb::Patch,
            ("PATCH", Some("status")) => Verb::PatchStatus,
            ("DELETE", None) => Verb::Delete,
            (method, _) => panic!("the model API server cannot {method} {}", request.uri()),
        };
        let query = request.uri().query().unwrap_or_default().replace("%3D", "=").replace("%2F", "/");
        Self { verb, kind, namespace: namespace.into(), name, body, user: SLUICE, query }
    }

    pub(crate) fn is_read(&self) -> bool {
        matches!(self.verb, Verb::Get | Verb::List)
    }

    pub(crate) fn is_from_sluice(&self) -> bool {
        self.user == SLUICE
    }

    /// The options of a delete or an eviction.
    pub(crate) fn delete_options(&self) -> &Value {
        if self.verb == Verb::Evict { &self.body["deleteOptions"] } else { &self.body }
    }

    pub(crate) fn is_dry_run(&self) -> bool {
        !self.delete_options()["dryRun"].is_null() || self.parameter("dryRun").is_some()
    }

    pub(super) fn parameter(&self, name: &str) -> Option<&str> {
        self.query.split('&').find_map(|pair| pair.strip_prefix(name)?.strip_prefix('='))
    }
}

impl fmt::Display for Request {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let dry_run = if self.is_dry_run() { " (dry run)" } else { "" };
        write!(f, "{:?} {:?} {}/{}{dry_run}", self.verb, self.kind, self.namespace, self.name)
    }
}
