//! Which new pods get a preStop sleep, and how long it is. The webhook gives it, and `check` predicts it.

use std::{collections::BTreeMap, time::Duration};

use sluice_names as names;
use sluice_proto::planner::v1;

use crate::{
    route::Routes,
    view::pod::{DEFAULT_GRACE_SECONDS, controller},
};

/// A sleep is fixed for its pod's life and also runs before a liveness restart, so no annotation may make it longer.
pub const LONGEST_SLEEP_SECONDS: i64 = 300;
/// The kinds of `apps/v1` whose pods get a sleep without asking. None compares a pod's spec with its template.
pub const USUAL_OWNERS: [&str; 3] = ["ReplicaSet", "StatefulSet", "DaemonSet"];

/// A pod that is about to be created, and what is known around it.
pub struct NewPod<'a> {
    /// Its labels, and its lifecycle's owners, grace and volumes.
    pub pod: &'a v1::Pod,
    /// Whether a container declares a port.
    pub has_ports: bool,
    /// What says how many such pods there should be: its Deployment, or else its controller.
    pub workload: Option<&'a v1::Workload>,
    /// Whether one of its volumes can be mounted on only one node.
    pub has_single_writer: bool,
    /// The Services that select it, each with its routes to the pod.
    pub services: Vec<(&'a v1::Service, Routes)>,
}

/// What a pod is given.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Sleep {
    /// For each container that has no preStop hook.
    pub seconds: i64,
    /// The pod's `terminationGracePeriodSeconds`, of which the sleep takes its part.
    pub grace_seconds: i64,
}

/// Why a pod gets no sleep.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Exempt {
    /// No requests reach it that a sleep would save.
    NotNeeded,
    /// No other pod serves while it sleeps, and its successor waits for it to be gone.
    LengthensOutage,
    /// Its grace may not be raised, and has no room for a sleep.
    GraceTooShort,
}

/// Whether the labels let a pod have a sleep. `is_for_all` is `--stop-delay=all`.
pub fn is_asked_for(pod: &v1::Pod, namespace_labels: &BTreeMap<String, String>, is_for_all: bool) -> bool {
    let says = |value| {
        [&pod.labels, namespace_labels]
            .iter()
            .any(|it| it.get(names::STOP_DELAY).is_some_and(|it| it == value))
    };
    !says(names::DISABLED) && (says(names::ENABLED) || (is_for_all && has_usual_owner(pod)))
}

impl NewPod<'_> {
    /// `usual_delay` is `--withdraw-delay`.
    pub fn sleep(&self, usual_delay: Duration) -> Result<Sleep, Exempt> {
        let seconds = sleep_seconds(self.delay(usual_delay));
        let grace = self.pod.lifecycle.as_ref().and_then(|it| it.grace_seconds);
        let grace = grace.unwrap_or(DEFAULT_GRACE_SECONDS).max(0);
        match () {
            () if seconds == 0 => Err(Exempt::NotNeeded),
            () if self.would_lengthen_outage() => Err(Exempt::LengthensOutage),
            // The sleep is taken out of the grace, and the application must keep all that it had.
            () if has_usual_owner(self.pod) => {
                Ok(Sleep { seconds, grace_seconds: grace.saturating_add(seconds) })
            }
            // Whoever made the pod may apply it again, and a grace cannot be changed back.
            () => Sleep { seconds, grace_seconds: grace.saturating_add(seconds) }
                .within(grace)
                .ok_or(Exempt::GraceTooShort),
        }
    }

    fn delay(&self, usual: Duration) -> Duration {
        // In one `kubectl apply`, a Deployment's first pods often come before their Service.
        if self.services.is_empty() && self.has_ports && controller(self.pod).is_some() {
            return usual;
        }
        // Such a Service lists a terminating pod as ready, so its traffic does not move during a sleep.
        let following = self.services.iter().filter(|(service, _)| !service.publish_not_ready_addresses);
        following.map(|(_, routes)| routes.delay()).max().unwrap_or_default()
    }

    fn would_lengthen_outage(&self) -> bool {
        self.workload.is_some_and(|workload| {
            let waits_for_the_old_pod = workload.kind == "StatefulSet" || self.has_single_writer;
            workload.strategy == "Recreate" || (workload.replicas.unwrap_or(1) == 1 && waits_for_the_old_pod)
        })
    }
}

impl Sleep {
    /// The sleep that fits a lower grace. The application keeps what it had, or at least half of what there is.
    pub fn within(self, grace_seconds: i64) -> Option<Self> {
        let applications = self.grace_seconds.saturating_sub(self.seconds).max(1);
        let room = grace_seconds.saturating_sub(applications).max(grace_seconds / 2);
        Some(Self { seconds: self.seconds.min(room), grace_seconds }).filter(|it| it.seconds > 0)
    }
}

/// The preStop sleep that covers a withdraw delay, as far as one may.
fn sleep_seconds(delay: Duration) -> i64 {
    i64::try_from(delay.as_millis().div_ceil(1000)).unwrap_or(i64::MAX).min(LONGEST_SLEEP_SECONDS)
}

fn has_usual_owner(pod: &v1::Pod) -> bool {
    controller(pod).is_some_and(|it| it.api_version == "apps/v1" && USUAL_OWNERS.contains(&it.kind.as_str()))
}
