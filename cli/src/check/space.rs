//! One namespace's objects, and what admission does there.

use std::collections::BTreeSet;

use sluice_files::{ByName, Manifests};
use sluice_names::{self as names, Selector};
use sluice_objects::declared::Limits;
use sluice_plan::shared::opts_out;
use sluice_proto::planner::v1;

/// Service annotations, with a part of their value, under which a cloud's load balancer sends straight to pods.
const TARGETS_PODS: [(&str, &str); 3] = [
    ("service.beta.kubernetes.io/aws-load-balancer-nlb-target-type", "ip"),
    ("alb.ingress.kubernetes.io/target-type", "ip"),
    ("cloud.google.com/neg-status", "network_endpoint_groups"),
];

/// Which namespaces Sluice's webhooks see.
pub(super) enum Admission {
    Registered(v1::LabelSelector),
    /// Those that they see by default.
    Assumed,
}

/// What admission does for some pods.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Cover {
    Off,
    /// It is on, but leaves them alone.
    LeftOut,
    Evictions,
    /// New pods get the stop delay as well.
    StopDelay,
}

pub(super) struct Space<'a> {
    pub name: &'a str,
    pub manifests: &'a Manifests,
    pub cover: Cover,
    pub services: Vec<Service>,
    pub budgets: Vec<Budget<'a>>,
    pub claims: Vec<v1::VolumeClaim>,
}

pub(super) struct Service {
    pub message: v1::Service,
    pub selector: Selector,
    pub is_targeted_by_pod: bool,
}

pub(super) struct Budget<'a> {
    pub message: v1::Budget,
    pub selector: Selector,
    pub limits: &'a Limits,
}

impl<'a> Space<'a> {
    /// Every namespace that has a Service or a budget.
    pub(super) fn all(manifests: &'a Manifests, admission: Option<&Admission>) -> impl Iterator<Item = Self> {
        let keys = manifests.services.keys().chain(manifests.budgets.keys());
        let names: BTreeSet<_> = keys.map(|(namespace, _)| namespace.as_str()).collect();
        names.into_iter().map(move |name| Self::new(manifests, name, admission))
    }

    fn new(manifests: &'a Manifests, name: &'a str, admission: Option<&Admission>) -> Self {
        let services = within(&manifests.services, name).filter_map(|service| {
            let message = v1::Service::from(service.slim.clone());
            let annotations = &service.more.metadata.annotations;
            let has = |(key, part): &(&str, &str)| annotations.get(*key).is_some_and(|it| it.contains(part));
            // Such a Service lists peers, ready or not, and promises them no traffic.
            let selector =
                Selector::of_service(&message)?.ok().filter(|_| !message.publish_not_ready_addresses)?;
            Some(Service { message, selector, is_targeted_by_pod: TARGETS_PODS.iter().any(has) })
        });
        let budgets = within(&manifests.budgets, name).filter_map(|budget| {
            let message = v1::Budget::from(budget.slim.clone());
            let selector = Selector::try_from(message.selector.as_ref()?).ok()?;
            Some(Budget { message, selector, limits: &budget.more.spec })
        });
        Self {
            name,
            manifests,
            cover: admission.map_or(Cover::Off, |admission| cover(manifests, name, admission)),
            services: services.collect(),
            budgets: budgets.collect(),
            claims: within(&manifests.volume_claims, name).cloned().map(Into::into).collect(),
        }
    }
}

fn cover(manifests: &Manifests, name: &str, admission: &Admission) -> Cover {
    let namespace = manifests.namespaces.get(&(String::new(), name.into()));
    let mut labels = namespace.map(|it| it.metadata.labels.clone()).unwrap_or_default();
    labels.insert(names::NAMESPACE_NAME.into(), name.into());
    let is_seen = match admission {
        Admission::Registered(selector) => Selector::try_from(selector).is_ok_and(|it| it.matches(&labels)),
        Admission::Assumed => name != "kube-system" && !opts_out(&labels),
    };
    match labels.get(names::STOP_DELAY) {
        _ if !is_seen => Cover::LeftOut,
        Some(value) if value == names::ENABLED => Cover::StopDelay,
        _ => Cover::Evictions,
    }
}

pub(super) fn within<'a, T>(objects: &'a ByName<T>, namespace: &'a str) -> impl Iterator<Item = &'a T> {
    let from = objects.range((namespace.to_owned(), String::new())..);
    from.take_while(move |((its, _), _)| its == namespace).map(|(_, object)| object)
}
