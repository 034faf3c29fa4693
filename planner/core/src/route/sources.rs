//! The objects that send traffic to each Service, with the controllers that carry them out.

use std::collections::BTreeMap;

use foldhash::HashMap;
use sluice_names as names;
use sluice_proto::planner::v1;

use crate::{InvalidRequest, view::lists::by_key};

/// The Gateway API allows a route no more parents than this.
const MOST_PARENTS: usize = 32;

/// Ingresses, Gateway API routes and TargetGroupBindings, by the Services that they name.
#[derive(Default)]
pub struct Sources<'a> {
    fronts: Vec<Front<'a>>,
    by_service: HashMap<(&'a str, &'a str), Vec<usize>>,
}

/// An object that names Services.
pub(super) struct Front<'a> {
    pub source: &'a v1::RouteSource,
    /// The name of its IngressClass, or those of its Gateways' classes.
    classes: Vec<&'a str>,
    controllers: Vec<&'a str>,
}

/// All that a route is recognised by.
pub(super) struct Evidence<'a> {
    pub service: &'a v1::Service,
    pub fronts: Vec<&'a Front<'a>>,
}

type ByName<'a> = BTreeMap<(&'a str, &'a str, &'a str, &'a str), &'a v1::RouteSource>;

impl<'a> Sources<'a> {
    /// Fails if the list is too long, or has an object twice.
    pub fn read(sources: &'a [v1::RouteSource]) -> Result<Self, InvalidRequest> {
        let all: ByName =
            by_key("route_sources", sources, |it| (&*it.group, &*it.kind, &*it.namespace, &*it.name))?;
        let is_default = |it: &&&v1::RouteSource| {
            it.kind == "IngressClass" && annotation(&it.annotations, names::DEFAULT_INGRESS_CLASS) == "true"
        };
        let default_class = all.values().find(is_default).map(|it| it.name.as_str());
        let mut read = Self::default();
        for source in all.values().filter(|it| !it.services.is_empty()) {
            // Anyone may name another namespace's Service. Only the route's controller knows whether that is allowed.
            let counts = |it: &&v1::ObjectRef| source.resolved_refs || it.namespace == source.namespace;
            for service in source.services.iter().filter(counts) {
                read.by_service
                    .entry((&service.namespace, &service.name))
                    .or_default()
                    .push(read.fronts.len());
            }
            read.fronts.push(Front::new(source, &all, default_class));
        }
        Ok(read)
    }

    pub(super) fn evidence<'e>(&'e self, service: &'e v1::Service) -> Evidence<'e> {
        let by_service: &HashMap<(&str, &str), _> = &self.by_service;
        let numbers = by_service.get(&(service.namespace.as_str(), service.name.as_str()));
        Evidence { service, fronts: numbers.into_iter().flatten().map(|&it| &self.fronts[it]).collect() }
    }
}

impl<'a> Front<'a> {
    fn new(source: &'a v1::RouteSource, all: &ByName<'a>, default_class: Option<&'a str>) -> Self {
        let find = |kind, namespace, name| all.get(&(source.group.as_str(), kind, namespace, name)).copied();
        let (class_kind, classes): (_, Vec<_>) = if source.kind == "Ingress" {
            let named = [annotation(&source.annotations, names::INGRESS_CLASS), &source.class_name];
            (
                "IngressClass",
                named.into_iter().find(|it| !it.is_empty()).or(default_class).into_iter().collect(),
            )
        } else {
            let gateways = source.gateways.iter().take(MOST_PARENTS);
            let gateways = gateways.filter_map(|it| find("Gateway", &it.namespace, &it.name));
            ("GatewayClass", gateways.map(|it| it.class_name.as_str()).collect())
        };
        let of_classes = classes.iter().filter_map(|name| find(class_kind, "", name)?.controllers.first());
        let controllers = source.controllers.iter().take(MOST_PARENTS).chain(of_classes);
        Self { source, controllers: controllers.map(String::as_str).collect(), classes }
    }

    pub(super) fn has_controller(&self, name: &str) -> bool {
        self.controllers.contains(&name)
    }

    /// A class's name counts only where the class itself is not at hand, as in a chart, since anyone may use any name.
    pub(super) fn has_class(&self, is_it: impl Fn(&str) -> bool) -> bool {
        self.controllers.is_empty() && self.classes.iter().any(|it| is_it(it))
    }
}

/// Empty if it is not set.
pub(super) fn annotation<'a>(annotations: &'a BTreeMap<String, String>, key: &str) -> &'a str {
    annotations.get(key).map_or("", |value| value.trim())
}
