use http::Method;
use serde_json::Value;

use crate::protobuf::open_slice;

/// A request on its way to the API server.
#[derive(Clone, Debug)]
pub struct Request {
    pub method: Method,
    /// As in RBAC: `endpointslices`, `nodes/status`, `pods/eviction`. Empty for other paths.
    pub resource: String,
    pub namespace: String,
    /// From the path, or for a create from the body.
    pub name: String,
    pub query: String,
    /// `Null` unless it is JSON, or a slice in protobuf.
    pub body: Value,
}

impl Request {
    pub(super) fn parse(head: &http::request::Parts, body: &[u8]) -> Self {
        let holds_a_slice = head.uri.path().contains("/endpointslices") && head.method != Method::DELETE;
        let body: Value = serde_json::from_slice(body)
            .ok()
            .or_else(|| holds_a_slice.then(|| open_slice(body))?)
            .unwrap_or_default();
        let segments: Vec<_> = head.uri.path().split('/').skip(1).collect();
        let within_group = match &segments[..] {
            ["api", _, rest @ ..] | ["apis", _, _, rest @ ..] => rest,
            _ => &[],
        };
        let (namespace, object) = match within_group {
            ["namespaces", namespace, rest @ ..] if !rest.is_empty() => (*namespace, rest),
            rest => ("", rest),
        };
        let (resource, name) = match object {
            [] => (String::new(), ""),
            [resource] => (resource.to_string(), body["metadata"]["name"].as_str().unwrap_or_default()),
            [resource, name] => (resource.to_string(), *name),
            [resource, name, subresource, ..] => (format!("{resource}/{subresource}"), *name),
        };
        Self {
            method: head.method.clone(),
            resource,
            namespace: namespace.to_owned(),
            name: name.to_owned(),
            query: head.uri.query().unwrap_or_default().to_owned(),
            body,
        }
    }

    pub fn is_write(&self) -> bool {
        self.method != Method::GET
    }

    pub fn is_watch(&self) -> bool {
        self.query.split('&').any(|option| option == "watch=true" || option == "watch=1")
    }

    pub fn writes(&self, resource: &str) -> bool {
        self.is_write() && self.resource == resource
    }
}
