//! One namespace's objects, and what admission does there.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use sluice_files::{ByName, Manifests};
use sluice_names::{self as names, Selector};
use sluice_objects::declared::Limits;
use sluice_plan::shared::is_admitted;
use sluice_proto::planner::v1;

/// What the actuator does, or is assumed to.
pub(super) struct Settings {
    /// `None` if it is off.
    pub admission: Option<Admission>,
    pub withdraw_delay: Duration,
    pub stop_delay_for_all: bool,
    pub holds: bool,
}

/// Which namespaces Sluice's webhooks see.
pub(super) enum Admission {
    Registered(Vec<v1::LabelSelector>),
    /// Those that they see by default.
    Assumed,
}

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
    /// Those that publish unready pods too.
    pub services: Vec<Service>,
    pub budgets: Vec<Budget<'a>>,
    pub claims: Vec<v1::VolumeClaim>,
}

pub(super) struct Service {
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
            Some(Service { selector: Selector::of_service(&message)?.ok()?, message })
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
            services: services.collect(),
            budgets: budgets.collect(),
            claims: within(&manifests.volume_claims, name).cloned().map(Into::into).collect(),
        }
    }
}

fn cover(name: &str, labels: &BTreeMap<String, String>, admission: &Admission) -> Cover {
    let is_seen = match admission {
        Admission::Registered(selectors) => {
            selectors.iter().any(|it| Selector::try_from(it).is_ok_and(|it| it.matches(labels)))
        }
        Admission::Assumed => is_admitted(name, labels),
    };
    if is_seen { Cover::On } else { Cover::LeftOut }
}

pub(super) fn within<'a, T>(objects: &'a ByName<T>, namespace: &'a str) -> impl Iterator<Item = &'a T> {
    let from = objects.range((namespace.to_owned(), String::new())..);
    from.take_while(move |((its, _), _)| its == namespace).map(|(_, object)| object)
}
