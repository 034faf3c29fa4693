//! A Service, with its floor and its withdraw delay.

use std::time::Duration;

use jiff::SignedDuration;
use sluice_names::{self as names, Selector, syntax::quoted};
use sluice_proto::planner::v1;

use crate::view::{
    clock,
    policy::Policy,
    wording::{reference, title, warning},
};

/// A longer delay is surely a slip, and would keep a pod out of service and its node from draining.
const LONGEST_DELAY: SignedDuration = SignedDuration::from_hours(24);
/// The time that a node gets to leave the load balancers before its pod is withdrawn.
const NODE_FIRST: SignedDuration = SignedDuration::from_secs(2);

pub(crate) struct Service<'a> {
    pub(crate) message: &'a v1::Service,
    pub(crate) selector: Selector,
    /// Whether its slices follow the annotation that withdraws a pod.
    pub(crate) published: bool,
    pub(crate) floor: u32,
    pub(crate) withdraw_delay: SignedDuration,
    /// About annotations that are ignored.
    pub(crate) notes: Vec<v1::Note>,
}

impl<'a> Service<'a> {
    /// `None` for a Service that selects no pods.
    pub(crate) fn read(message: &'a v1::Service, published: bool, policy: &Policy) -> Option<Self> {
        let selector = Selector::of_service(message)?.ok()?;
        let withdraw_delay = policy.withdraw_delay;
        let mut service = Self { message, selector, published, floor: 1, withdraw_delay, notes: Vec::new() };
        if let Some(floor) = service.setting(names::MIN_READY_ENDPOINTS, "a count", |text| text.parse().ok())
        {
            service.floor = floor;
        }
        if let Some(delay) = service.setting(names::WITHDRAW_DELAY, "a duration of at most 24h", parse_delay)
        {
            service.withdraw_delay = delay;
        }
        Some(service)
    }

    fn setting<T>(&mut self, key: &str, kind: &str, parse: impl Fn(&str) -> Option<T>) -> Option<T> {
        let text = self.message.annotations.get(key)?;
        let value = parse(text.trim());
        if value.is_none() {
            let message = format!("{key} of {} is ignored: {} is not {kind}", self.title(), quoted(text));
            self.notes.push(warning("InvalidAnnotation", self.reference(), message));
        }
        value
    }

    /// How long a new endpoint must have been ready before the Service can rely on it.
    pub(crate) fn warm_up(&self) -> SignedDuration {
        match is_node_local(self.message) {
            true => self.withdraw_delay.saturating_add(NODE_FIRST),
            false => SignedDuration::ZERO,
        }
    }

    pub(crate) fn reference(&self) -> v1::ObjectRef {
        reference("v1", "Service", &self.message.namespace, &self.message.name, &self.message.uid)
    }

    pub(crate) fn title(&self) -> String {
        title(&self.reference())
    }
}

/// Whether a load balancer sends the Service's traffic only to nodes that have one of its pods.
pub fn is_node_local(service: &v1::Service) -> bool {
    service.r#type == "LoadBalancer" && service.external_traffic_policy == "Local"
}

fn parse_delay(text: &str) -> Option<SignedDuration> {
    clock::parse_duration(text).filter(|delay| *delay <= LONGEST_DELAY)
}

/// The time that a Service's proxies get to follow a withdrawal. `usual` is for one that does not say.
pub fn withdraw_delay(service: &v1::Service, usual: Duration) -> Duration {
    let own = service.annotations.get(names::WITHDRAW_DELAY).and_then(|text| parse_delay(text));
    own.map_or(usual, SignedDuration::unsigned_abs)
}

/// The fewest ready endpoints that a Service is to keep.
pub fn floor(service: &v1::Service) -> u32 {
    service.annotations.get(names::MIN_READY_ENDPOINTS).and_then(|text| text.trim().parse().ok()).unwrap_or(1)
}

/// The preStop sleep that covers a withdraw delay.
///
/// A sleep is fixed for its pod's life, so a slip in a Service's annotation must not make the pod undeletable.
pub fn sleep_seconds(delay: Duration) -> i64 {
    const LONGEST: u16 = 3600;
    u16::try_from(delay.as_millis().div_ceil(1000)).unwrap_or(LONGEST).min(LONGEST).into()
}
