//! Whether a pod still gets traffic, by a gauge's reading. The `quiet` gate and outcomes both ask this.

use jiff::{SignedDuration, Timestamp};
use sluice_proto::planner::v1;

use crate::view::clock;

/// A pod is quiet once nothing has come for this long.
const SILENCE: SignedDuration = SignedDuration::from_secs(2);
/// A pod's request counts only once it has taken this long. A client that keeps calling always has a younger one.
const SLOW: SignedDuration = SignedDuration::from_secs(1);
const USUAL_PROBE_PERIOD: i64 = 10;

/// Whether connections or datagrams have just come, beyond what the pod's probes make.
pub fn has_arrivals(traffic: &v1::Traffic, pod: &v1::PodLifecycle, serves_udp: bool) -> bool {
    let window = span(traffic.window).as_secs();
    let probes =
        pod.probe_periods.iter().map(|&it| window / if it > 0 { it.into() } else { USUAL_PROBE_PERIOD } + 1);
    // The answers to a pod's own DNS queries are datagrams too.
    traffic.new_connections > probes.fold(0, i64::saturating_add).unsigned_abs()
        || (serves_udp && traffic.datagrams > 0)
}

/// Whether waiting can help the connection. `delay_end` is when the routes should have followed.
pub fn is_in_use(connection: &v1::Connection, now: Timestamp, delay_end: Timestamp) -> bool {
    let since_received = span(connection.since_received);
    let is_responding =
        connection.unsent_bytes > 0 || (span(connection.since_sent) < SILENCE && SILENCE <= since_received);
    let is_under_way = connection.unanswered || is_responding;
    match connection.from_pod {
        // A balancer stops using its pool once it has heard of the withdrawal.
        false => is_under_way || since_received < SILENCE,
        // A pod keeps an old connection until the server closes it, so only a request that began in time is waited for.
        true => {
            is_under_way
                && SLOW <= since_received
                && (connection.is_new || clock::after(now, -since_received) <= delay_end)
        }
    }
}

/// Whether the Service has a port for datagrams.
pub fn serves_udp(service: &v1::Service) -> bool {
    service.ports.iter().any(|it| it.protocol() == v1::Protocol::Udp)
}

/// Zero if it is unset or negative.
pub(crate) fn span(duration: Option<sluice_proto::Duration>) -> SignedDuration {
    let (seconds, nanos) = duration
        .map_or((0, 0), |it| (it.seconds.clamp(0, i64::from(i32::MAX)), it.nanos.clamp(0, 999_999_999)));
    SignedDuration::new(seconds, nanos)
}
