//! A Service, with its floor and its routes.

use std::time::Duration;

use jiff::SignedDuration;
use sluice_names::{self as names, Selector, syntax::quoted};
use sluice_proto::planner::v1;

use crate::{
    route::{self, Routes, Sources},
    view::{
        policy::Policy,
        wording::{reference, title, warning},
    },
};

/// The time that a node gets to leave the load balancers before its pod is withdrawn.
const NODE_FIRST: Duration = Duration::from_secs(2);

pub(crate) struct Service<'a> {
    pub(crate) message: &'a v1::Service,
    pub(crate) selector: Selector,
    /// Whether its slices follow the annotation that withdraws a pod.
    pub(crate) published: bool,
    pub(crate) floor: u32,
    routes: Routes,
    /// If it is headless, its routes to the pods that it names.
    routes_to_named: Option<Routes>,
    /// About annotations that are ignored.
    pub(crate) notes: Vec<v1::Note>,
}

impl<'a> Service<'a> {
    /// `None` for a Service that selects no pods.
    pub(crate) fn read(
        message: &'a v1::Service,
        published: bool,
        sources: &Sources,
        policy: &Policy,
    ) -> Option<Self> {
        let routes = |is_named| Routes::of(message, sources, policy.withdraw_delay.unsigned_abs(), is_named);
        Some(Self {
            message,
            selector: Selector::of_service(message)?.ok()?,
            published,
            floor: floor(message),
            routes: routes(false),
            routes_to_named: (message.cluster_ip == "None").then(|| routes(true)),
            notes: ignored_annotations(message),
        })
    }

    pub(crate) fn routes_to(&self, pod: &v1::Pod) -> &Routes {
        let named = self.routes_to_named.as_ref().filter(|_| route::names_pod(self.message, pod));
        named.unwrap_or(&self.routes)
    }

    /// The time that its routes get to follow the pod's withdrawal.
    pub(crate) fn withdraw_delay(&self, pod: &v1::Pod) -> SignedDuration {
        signed(self.routes_to(pod).delay())
    }

    /// How long a new endpoint must have been ready before the Service can rely on it.
    pub(crate) fn warm_up(&self, pod: &v1::Pod) -> SignedDuration {
        let gates = pod.lifecycle.as_ref().map_or(&[][..], |it| &it.readiness_gates);
        let node_first = if is_node_local(self.message) { NODE_FIRST } else { Duration::ZERO };
        signed(self.routes_to(pod).warm_up(gates).saturating_add(node_first))
    }

    /// The longest wait for a pod's traffic to stop, if the Service names one.
    pub(crate) fn quiet_timeout(&self) -> Option<SignedDuration> {
        route::parse_delay(self.message.annotations.get(names::QUIET_TIMEOUT)?)
    }

    pub(crate) fn reference(&self) -> v1::ObjectRef {
        reference_to(self.message)
    }

    pub(crate) fn title(&self) -> String {
        title(&self.reference())
    }
}

fn reference_to(service: &v1::Service) -> v1::ObjectRef {
    reference("v1", "Service", &service.namespace, &service.name, &service.uid)
}

fn signed(span: Duration) -> SignedDuration {
    span.try_into().unwrap_or(SignedDuration::MAX)
}

/// Whether a load balancer sends the Service's traffic only to nodes that have one of its pods.
pub fn is_node_local(service: &v1::Service) -> bool {
    service.r#type == "LoadBalancer" && service.external_traffic_policy == "Local"
}

/// The fewest ready endpoints that a Service is to keep.
pub fn floor(service: &v1::Service) -> u32 {
    service.annotations.get(names::MIN_READY_ENDPOINTS).and_then(|text| parse_floor(text)).unwrap_or(1)
}

fn parse_floor(text: &str) -> Option<u32> {
    text.trim().parse().ok()
}

/// A warning for each of a Service's settings for departures that cannot be read.
pub fn ignored_annotations(service: &v1::Service) -> Vec<v1::Note> {
    let check = |key: &str, kind: &str, is_valid: fn(&str) -> bool| {
        let text = service.annotations.get(key).filter(|text| !is_valid(text))?;
        let object = reference_to(service);
        let message = format!("{key} of {} is ignored: {} is not {kind}", title(&object), quoted(text));
        Some(warning("InvalidAnnotation", object, message))
    };
    let floor = check(names::MIN_READY_ENDPOINTS, "a count", |it| parse_floor(it).is_some());
    let delays = [names::WITHDRAW_DELAY, names::QUIET_TIMEOUT].map(|key| {
        check(key, "a duration of at most 24h, such as 20s", |it| route::parse_delay(it).is_some())
    });
    floor.into_iter().chain(delays.into_iter().flatten()).collect()
}
