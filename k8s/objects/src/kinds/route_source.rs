//! The kinds that say how traffic reaches a Service.
//!
//! Most are custom resources, whose versions and schemas differ from cluster to cluster. So they are read from plain
//! JSON, and a field of the wrong type counts as absent.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;
use sluice_names as names;
use sluice_proto::planner::v1;

const GATEWAY_API: &str = "gateway.networking.k8s.io";

/// One kind of [`v1::RouteSource`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct RouteKind {
    pub group: &'static str,
    pub kind: &'static str,
}

impl RouteKind {
    pub const ALL: [Self; 11] = [
        Self { group: "networking.k8s.io", kind: "Ingress" },
        Self { group: "networking.k8s.io", kind: "IngressClass" },
        Self { group: GATEWAY_API, kind: "HTTPRoute" },
        Self { group: GATEWAY_API, kind: "GRPCRoute" },
        Self { group: GATEWAY_API, kind: "TLSRoute" },
        Self { group: GATEWAY_API, kind: "TCPRoute" },
        Self { group: GATEWAY_API, kind: "UDPRoute" },
        Self { group: GATEWAY_API, kind: "Gateway" },
        Self { group: GATEWAY_API, kind: "GatewayClass" },
        Self { group: "elbv2.k8s.aws", kind: "TargetGroupBinding" },
        Self { group: "eks.amazonaws.com", kind: "TargetGroupBinding" },
    ];

    /// The kind of an object, whatever its version.
    pub fn of(api_version: &str, kind: &str) -> Option<Self> {
        let (group, _) = api_version.split_once('/')?;
        Self::ALL.into_iter().find(|it| (it.group, it.kind) == (group, kind))
    }

    /// Whether its objects belong to no namespace.
    pub fn is_class(self) -> bool {
        self.kind.ends_with("Class")
    }

    /// The facts of an object of this kind.
    pub fn read(self, object: &Value) -> v1::RouteSource {
        let (metadata, spec) = (&object["metadata"], &object["spec"]);
        let namespace = text(&metadata["namespace"]);
        let local = |name| (namespace, text(name));
        let mut source = v1::RouteSource {
            group: self.group.into(),
            kind: self.kind.into(),
            namespace: namespace.into(),
            name: text(&metadata["name"]).into(),
            labels: entries(&metadata["labels"], |key| key.contains("/stack")),
            annotations: entries(&metadata["annotations"], |key| {
                [names::INGRESS_CLASS, names::DEFAULT_INGRESS_CLASS, names::ALB_TARGET_TYPE].contains(&key)
            }),
            ..Default::default()
        };
        match self.kind {
            "Ingress" => {
                let paths = items(&spec["rules"]).flat_map(|rule| items(&rule["http"]["paths"]));
                let backends = paths.map(|path| &path["backend"]).chain([&spec["defaultBackend"]]);
                source.services = references(backends.map(|it| local(&it["service"]["name"])));
                source.class_name = text(&spec["ingressClassName"]).into();
            }
            "IngressClass" => source.controllers = distinct([&spec["controller"]]),
            "Gateway" => source.class_name = text(&spec["gatewayClassName"]).into(),
            "GatewayClass" => source.controllers = distinct([&spec["controllerName"]]),
            "TargetGroupBinding" => {
                source.services = references([local(&spec["serviceRef"]["name"])]);
                source.target_type = text(&spec["targetType"]).into();
                source.target_protocol = text(&spec["targetGroupProtocol"]).into();
            }
            _ => {
                let backends = items(&spec["rules"]).flat_map(|rule| items(&rule["backendRefs"]));
                source.services = references(of_kind(backends, ("", "Service"), namespace));
                source.gateways =
                    references(of_kind(items(&spec["parentRefs"]), (GATEWAY_API, "Gateway"), namespace));
                let parents = || items(&object["status"]["parents"]);
                source.controllers = distinct(parents().map(|it| &it["controllerName"]));
                source.resolved_refs = (parents().flat_map(|it| items(&it["conditions"])))
                    .any(|it| it["type"] == "ResolvedRefs" && it["status"] == "True");
            }
        }
        source
    }
}

/// The namespace and the name in each Gateway API reference that is to its usual kind.
fn of_kind<'a>(
    references: impl Iterator<Item = &'a Value>,
    (group, kind): (&'a str, &'a str),
    namespace: &'a str,
) -> impl Iterator<Item = (&'a str, &'a str)> {
    let field = |it: &'a Value, name: &str, default| it[name].as_str().unwrap_or(default);
    references
        .filter(move |it| field(it, "group", group) == group && field(it, "kind", kind) == kind)
        .map(move |it| (field(it, "namespace", namespace), text(&it["name"])))
}

fn references<'a>(names: impl IntoIterator<Item = (&'a str, &'a str)>) -> Vec<v1::ObjectRef> {
    let names: BTreeSet<_> = names.into_iter().filter(|(_, name)| !name.is_empty()).collect();
    let reference = |(namespace, name): (&str, &str)| v1::ObjectRef {
        namespace: namespace.into(),
        name: name.into(),
        ..Default::default()
    };
    names.into_iter().map(reference).collect()
}

fn distinct<'a>(values: impl IntoIterator<Item = &'a Value>) -> Vec<String> {
    let texts: BTreeSet<_> = values.into_iter().map(text).filter(|it| !it.is_empty()).collect();
    texts.into_iter().map(String::from).collect()
}

fn entries(map: &Value, is_read: impl Fn(&str) -> bool) -> BTreeMap<String, String> {
    let read = map.as_object().into_iter().flatten().filter(|(key, _)| is_read(key));
    read.map(|(key, value)| (key.clone(), text(value).into())).collect()
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
