//! The ways in which traffic reaches a Service's pods, and what each needs when a pod leaves.
//!
//! 1. `sources` finds the Ingresses, Gateway API routes and TargetGroupBindings that name a Service.
//! 2. `table` has one entry for each route, and `aws`, `gke` and `azure` recognise each cloud's.
//! 3. [`Routes`] sums up the entries that one Service has. Departures, the stop delay and `check` all ask it.

mod aws;
mod azure;
mod gke;
mod sources;
mod table;
#[cfg(test)]
mod tests;

use std::time::Duration;

use jiff::SignedDuration;
use sluice_names as names;
use sluice_proto::planner::v1;

pub use self::sources::Sources;
pub(crate) use self::table::Withdrawal;
use self::table::{Joins, Reaction, Route, TABLE};
use crate::view::clock;

/// A longer delay is surely a slip, and would keep a pod out of service and its node from draining.
const LONGEST_DELAY: SignedDuration = SignedDuration::from_hours(24);

/// The routes by which one Service's traffic reaches a pod.
pub struct Routes {
    entries: Vec<&'static Route>,
    /// What the Service's annotation asks for.
    own_delay: Option<SignedDuration>,
    usual_delay: SignedDuration,
    measured_delay: Duration,
    publishes_unready: bool,
}

impl Routes {
    /// `usual_delay` is `--withdraw-delay`, and `is_named` is [`names_pod`] for the pod in question.
    pub fn of(service: &v1::Service, sources: &Sources, usual_delay: Duration, is_named: bool) -> Self {
        let own_delay = service.annotations.get(names::WITHDRAW_DELAY).and_then(|text| parse_delay(text));
        let evidence = sources.evidence(service);
        let mut entries: Vec<_> = TABLE.iter().filter(|route| (route.recognises)(&evidence)).collect();
        // A delay of its own, or anything that sends it requests, shows that it is more than a list of peers.
        let lists_peers = is_named || (service.cluster_ip == "None" && service.publish_not_ready_addresses);
        if lists_peers && own_delay.is_none() && evidence.fronts.is_empty() && entries.len() == 1 {
            entries = vec![&table::PEERS];
        }
        Self {
            entries,
            own_delay,
            usual_delay: usual_delay.try_into().unwrap_or(SignedDuration::MAX),
            measured_delay: Duration::ZERO,
            publishes_unready: service.publish_not_ready_addresses,
        }
    }

    /// The same routes, where a gauge has seen traffic go on for so long. It lengthens only [`Self::delay`].
    pub fn measured(self, delay: Option<Duration>) -> Self {
        // Measurements differ by about a second. With no margin, half of the pods would exit before they were seen quiet.
        const MARGIN: Duration = Duration::from_secs(2);
        let delay = delay.filter(|_| self.carry_requests()).map(|it| it.saturating_add(MARGIN));
        Self { measured_delay: delay.unwrap_or_default(), ..self }
    }

    /// Whether requests come this way, so that the pod must serve on until they have stopped.
    pub fn carry_requests(&self) -> bool {
        self.entries.iter().any(|route| route.lag.is_some())
    }

    /// Whether every route then stops sending to the pod.
    pub(crate) fn heed(&self, withdrawal: Withdrawal) -> bool {
        self.entries.iter().all(|route| route.reaction(withdrawal) == Reaction::Stops)
    }

    /// Whether some route is then worse off than if the pod had been left alone.
    pub(crate) fn suffer_from(&self, withdrawal: Withdrawal) -> bool {
        let is_noticed = withdrawal == Withdrawal::Label || !self.publishes_unready;
        is_noticed && self.entries.iter().any(|route| route.reaction(withdrawal) == Reaction::Suffers)
    }

    /// The time that the slowest route gets to follow a withdrawal.
    pub fn delay(&self) -> Duration {
        self.entries
            .iter()
            .map(|route| self.delay_of(route).unsigned_abs())
            .fold(self.measured_delay, Ord::max)
    }

    /// How long a new pod with these readiness gates must have been ready before every route sends to it.
    pub fn warm_up(&self, readiness_gates: &[String]) -> Duration {
        let is_late = |route: &&&Route| match route.joins {
            Joins::AtOnce => false,
            Joins::Late => true,
            Joins::LateWithoutGate(gate) => !readiness_gates.iter().any(|it| it.starts_with(gate)),
        };
        let delays = self.entries.iter().filter(is_late).map(|route| self.delay_of(route));
        delays.max().unwrap_or_default().unsigned_abs()
    }

    /// What to call the slowest route, unless that is the one that every Service has.
    pub fn name(&self) -> Option<&'static str> {
        self.entries.iter().filter(|route| !route.name.is_empty()).max_by_key(|it| it.lag).map(|it| it.name)
    }

    fn delay_of(&self, route: &Route) -> SignedDuration {
        route.lag.map_or(SignedDuration::ZERO, |lag| self.own_delay.unwrap_or(lag.max(self.usual_delay)))
    }
}

/// Whether the Service gives the pod a DNS name of its own.
pub fn names_pod(service: &v1::Service, pod: &v1::Pod) -> bool {
    service.cluster_ip == "None" && service.name == pod.subdomain && !pod.hostname.is_empty()
}

/// Reads a Service's `sluice.dev/withdraw-delay`.
pub(crate) fn parse_delay(text: &str) -> Option<SignedDuration> {
    clock::parse_duration(text).filter(|delay| *delay <= LONGEST_DELAY)
}
