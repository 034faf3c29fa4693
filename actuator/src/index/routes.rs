//! Ingresses, Gateway API routes and the like, by the Services that they name.

use std::collections::{BTreeMap, BTreeSet};

use sluice_objects::RouteKind;
use sluice_proto::planner::v1;

use super::{
    Change, Key,
    labels::remove_member,
    store::{Store, Stored},
};

#[derive(Debug, Default)]
pub struct RouteSources {
    kinds: BTreeMap<RouteKind, Store<v1::RouteSource>>,
    by_service: BTreeMap<Key, BTreeSet<(RouteKind, Key)>>,
    /// Whether their first lists are still waited for.
    pub(super) are_awaited: bool,
}

impl RouteSources {
    /// Returns whether anything differs.
    pub(super) fn apply(&mut self, kind: RouteKind, change: Change<v1::RouteSource>) -> bool {
        let diffs = self.kinds.entry(kind).or_default().apply(change);
        for diff in &diffs {
            for (service, source) in diff.old.iter().flat_map(|it| filings(it)) {
                remove_member(&mut self.by_service, &service, &(kind, source));
            }
            for (service, source) in diff.new.iter().flat_map(|it| filings(it)) {
                self.by_service.entry(service).or_default().insert((kind, source));
            }
        }
        !diffs.is_empty()
    }

    /// What bears on the routes of these Services. Of a Service's many Ingresses that say the same, one is enough.
    pub fn of<'a>(&self, services: impl IntoIterator<Item = &'a Key>) -> Vec<v1::RouteSource> {
        let mut found = BTreeMap::new();
        for service in services {
            let mut said = BTreeSet::new();
            for (kind, key) in self.by_service.get(service).into_iter().flatten() {
                let source = self.get(*kind, &key.namespace, &key.name);
                let Some(source) = source.filter(|it| said.insert((kind, what_it_says(it, service)))) else {
                    continue;
                };
                let named = v1::ObjectRef {
                    namespace: service.namespace.to_string(),
                    name: service.name.to_string(),
                    ..Default::default()
                };
                found
                    .entry((*kind, key.clone()))
                    .or_insert_with(|| without_services(source))
                    .services
                    .push(named);
                for (kind, above) in self.above(*kind, source) {
                    found.entry((kind, above.key())).or_insert_with(|| above.clone());
                }
            }
        }
        found.into_values().collect()
    }

    /// The Gateways and the classes that say whose the source is.
    fn above(&self, of: RouteKind, source: &v1::RouteSource) -> Vec<(RouteKind, &v1::RouteSource)> {
        let [ingress_class, gateway, gateway_class] =
            ["IngressClass", "Gateway", "GatewayClass"].map(|kind| RouteKind { kind, ..of });
        if of.kind == "Ingress" {
            // A cluster has few, and any of them may be the default.
            let classes = self.kinds.get(&ingress_class).into_iter().flat_map(|it| it.within(""));
            return classes.map(|it| (ingress_class, it)).collect();
        }
        let gateways = source.gateways.iter().filter_map(|it| self.get(gateway, &it.namespace, &it.name));
        let class =
            |it: &v1::RouteSource| Some((gateway_class, self.get(gateway_class, "", &it.class_name)?));
        gateways.flat_map(|it| [Some((gateway, it)), class(it)]).flatten().collect()
    }

    fn get(&self, kind: RouteKind, namespace: &str, name: &str) -> Option<&v1::RouteSource> {
        self.kinds.get(&kind)?.get(namespace, name)
    }
}

fn filings(source: &v1::RouteSource) -> impl Iterator<Item = (Key, Key)> {
    source.services.iter().map(|service| (Key::new(&service.namespace, &service.name), source.key()))
}

fn what_it_says<'a>(source: &'a v1::RouteSource, service: &Key) -> impl Ord + use<'a> {
    let v1::RouteSource { annotations, class_name, controllers, target_type, target_protocol, .. } = source;
    let gateways: Vec<_> = source.gateways.iter().map(|it| (&it.namespace, &it.name)).collect();
    let may_name_it = source.resolved_refs || source.namespace == *service.namespace;
    let labels: Vec<_> = source.labels.keys().collect();
    (annotations, class_name, controllers, target_type, target_protocol, gateways, may_name_it, labels)
}

fn without_services(source: &v1::RouteSource) -> v1::RouteSource {
    v1::RouteSource { services: Vec::new(), ..source.clone() }
}

impl Stored for v1::RouteSource {
    fn key(&self) -> Key {
        Key::new(&self.namespace, &self.name)
    }
}
