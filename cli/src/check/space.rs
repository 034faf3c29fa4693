//! One namespace's objects, and what admission does there.

use std::collections::{BTreeMap, BTreeSet};

use sluice_files::{ByName, Manifests};
use sluice_names::{self as names, Selector};
use sluice_objects::declared::Limits;
use sluice_plan::shared::is_admitted;
use sluice_proto::planner::v1;

use super::settings::{Admission, Settings};

/// What admission does for some pods.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Cover {
    Off,
    /// It is on, but leaves them alone.
    LeftOut,
    On,
}

pub(super) struct Space<'a> {
    pub name: &'a str,
    pub manifests: &'a Manifests,
    pub settings: &'a Settings,
    pub labels: BTreeMap<String, String>,
    pub cover: Cover,
    pub services: Vec<Service>,
    pub budgets: Vec<Budget<'a>>,
    pub claims: Vec<v1::VolumeClaim>,
    /// Those that can bear on its Services.
    pub route_sources: Vec<v1::RouteSource>,
}

pub(super) struct Service {
    /// Its position in the namespace.
    pub at: usize,
    pub message: v1::Service,
    pub selector: Selector,
}

pub(super) struct Budget<'a> {
    pub message: v1::Budget,
    pub selector: Selector,
    pub limits: &'a Limits,
}

impl<'a> Space<'a> {
    /// Every namespace that has a Service or a budget.
    pub(super) fn all(manifests: &'a Manifests, settings: &'a Settings) -> impl Iterator<Item = Self> {
        let keys = manifests.services.keys().chain(manifests.budgets.keys());
        let names: BTreeSet<_> = keys.map(|(namespace, _)| namespace.as_str()).collect();
        names.into_iter().map(move |name| Self::new(manifests, name, settings))
    }

    fn new(manifests: &'a Manifests, name: &'a str, settings: &'a Settings) -> Self {
        let services = within(&manifests.services, name).filter_map(|service| {
            let message = v1::Service::from(service.clone());
            Some((Selector::of_service(&message)?.ok()?, message))
        });
        let budgets = within(&manifests.budgets, name).filter_map(|budget| {
            let message = v1::Budget::from(budget.slim.clone());
            let selector = Selector::try_from(message.selector.as_ref()?).ok()?;
            Some(Budget { message, selector, limits: &budget.more.spec })
        });
        let namespace = manifests.namespaces.get(&(String::new(), name.into()));
        let mut labels = namespace.map(|it| it.metadata.labels.clone()).unwrap_or_default();
        labels.insert(names::NAMESPACE_NAME.into(), name.into());
        Self {
            name,
            manifests,
            settings,
            cover: settings
                .admission
                .as_ref()
                .map_or(Cover::Off, |admission| cover(name, &labels, admission)),
            labels,
            services: services
                .enumerate()
                .map(|(at, (selector, message))| Service { at, message, selector })
                .collect(),
            budgets: budgets.collect(),
            route_sources: manifests
                .route_sources()
                .into_iter()
                .filter(|it| it.kind != "Ingress" || it.namespace == name)
                .collect(),
            claims: within(&manifests.volume_claims, name).cloned().map(Into::into).collect(),
        }
    }

    /// Whether admission applies here, but may promise no eviction.
    pub(super) fn has_other_eviction_webhook(&self) -> bool {
        let namespace = v1::Namespace { name: self.name.into(), labels: self.labels.clone() };
        let mut webhooks = self.manifests.webhook_configurations.values();
        self.cover == Cover::On
            && webhooks.any(|it| it.metadata.name != names::WEBHOOKS && it.covers_evictions(&namespace))
    }
}

impl Service {
    /// Its ports, less those that only Prometheus reads. A lost scrape is made again.
    pub(super) fn request_ports(&self) -> impl Iterator<Item = &v1::ServicePort> {
        self.message.ports.iter().filter(|it| !it.name.contains("metrics"))
    }

    pub(super) fn is_for_metrics(&self) -> bool {
        !self.message.ports.is_empty() && self.request_ports().next().is_none()
    }
}

fn cover(name: &str, labels: &BTreeMap<String, String>, admission: &Admission) -> Cover {
    let is_seen = match admission {
        Admission::Registered(selectors) => {
            selectors.iter().any(|it| Selector::try_from(it).is_ok_and(|it| it.matches(labels)))
        }
        Admission::Assumed => is_admitted(&v1::Namespace { name: name.into(), labels: labels.clone() }, None),
    };
    if is_seen { Cover::On } else { Cover::LeftOut }
}

pub(super) fn within<'a, T>(objects: &'a ByName<T>, namespace: &'a str) -> impl Iterator<Item = &'a T> {
    let from = objects.range((namespace.to_owned(), String::new())..);
    from.take_while(move |((its, _), _)| its == namespace).map(|(_, object)| object)
}
