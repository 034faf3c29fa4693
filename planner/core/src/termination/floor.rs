//! Keeps each Service's fewest ready endpoints, counted across all draining nodes.

use foldhash::HashSet;
use jiff::{SignedDuration, Timestamp};
use sluice_names::{self as names, Selector};
use sluice_proto::planner::v1::{self, PodStep, termination_write::Action};

use super::{
    blocker, clock,
    outcome::Outcome,
    pod::{Pod, reference},
    policy::Policy,
    snapshot::Snapshot,
};

pub(super) struct Service<'a> {
    pub message: &'a v1::Service,
    pub selector: Selector,
    /// Whether its slices follow the annotation that withdraws a pod.
    pub published: bool,
    pub floor: u32,
    pub withdraw_delay: SignedDuration,
    /// About annotations that are ignored.
    pub notes: Vec<v1::Note>,
}

impl<'a> Service<'a> {
    /// `None` for a Service that selects no pods.
    pub(super) fn read(message: &'a v1::Service, published: bool, policy: &Policy) -> Option<Self> {
        let selector = Selector::of_service(message)?.ok()?;
        let mut service = Self {
            message,
            selector,
            published,
            floor: 1,
            withdraw_delay: policy.withdraw_delay,
            notes: Vec::new(),
        };
        if let Some(floor) = service.setting(names::MIN_READY_ENDPOINTS, "a count", |text| text.parse().ok())
        {
            service.floor = floor;
        }
        if let Some(delay) = service.setting(names::WITHDRAW_DELAY, "a duration", clock::parse_duration) {
            service.withdraw_delay = delay;
        }
        Some(service)
    }

    fn setting<T>(&mut self, key: &str, kind: &str, parse: impl Fn(&str) -> Option<T>) -> Option<T> {
        let text = self.message.annotations.get(key)?;
        let value = parse(text.trim());
        if value.is_none() {
            let message = format!("{key} of {} is ignored: {text:?} is not {kind}", self.title());
            self.notes.push(blocker::warning("InvalidAnnotation", self.reference(), message));
        }
        value
    }

    pub(super) fn reference(&self) -> v1::ObjectRef {
        reference("v1", "Service", &self.message.namespace, &self.message.name, &self.message.uid)
    }

    pub(super) fn title(&self) -> String {
        blocker::title(&self.reference())
    }
}

/// Each Service's count of ready endpoints, less those that this plan takes.
pub(super) struct Floors<'s, 'a> {
    services: &'s [Service<'a>],
    counts: Vec<Count>,
}

#[derive(Clone, Default)]
struct Count {
    in_service: u32,
    /// Starting and terminating pods too.
    pods: u32,
    newest_ready: Option<Timestamp>,
}

impl<'s, 'a> Floors<'s, 'a> {
    pub(super) fn new(snapshot: &'s Snapshot<'a>) -> Self {
        let mut counts = vec![Count::default(); snapshot.services.len()];
        for pod in snapshot.pods.iter().filter(|pod| !pod.is_finished()) {
            for &service in &pod.services {
                let count = &mut counts[service];
                count.pods += 1;
                if is_in_service(pod) {
                    count.in_service += 1;
                    count.newest_ready = count.newest_ready.max(pod.creation_time());
                }
            }
        }
        Self { services: &snapshot.services, counts }
    }

    /// A Service that would be under its floor without the pod, and whether it has other pods to hope for.
    pub(super) fn broken_without(&self, pod: &Pod) -> Option<(&'s Service<'a>, bool)> {
        let own = u32::from(is_in_service(pod));
        (pod.services.iter().filter(|_| pod.is_endpoint()))
            .map(|&service| (&self.services[service], &self.counts[service]))
            .filter(|(service, count)| count.in_service.saturating_sub(own) < service.floor)
            .map(|(service, count)| (service, count.pods > 1))
            .min_by_key(|(_, has_others)| !has_others)
    }

    /// When the youngest ready pod of the pod's Services was created.
    pub(super) fn last_progress(&self, pod: &Pod) -> Option<Timestamp> {
        pod.services.iter().filter_map(|&service| self.counts[service].newest_ready).max()
    }

    pub(super) fn take(&mut self, pod: &Pod) {
        for &service in pod.services.iter().filter(|_| is_in_service(pod)) {
            let count = &mut self.counts[service].in_service;
            *count = count.saturating_sub(1);
        }
    }

    pub(super) fn in_service(&self, service: usize) -> u32 {
        self.counts[service].in_service
    }
}

/// For each Service that loses a pod in this plan, as many of the pods that stay as its floor asks for.
pub(super) fn witnesses(snapshot: &Snapshot, outcomes: &[(&Pod, Outcome)]) -> Vec<String> {
    let mut wanted = vec![0; snapshot.services.len()];
    let mut leaving = HashSet::default();
    for (pod, outcome) in outcomes.iter().filter(|(pod, _)| pod.is_endpoint()) {
        let evicts = matches!(&outcome.request, Some((_, Action::Evict(eviction))) if !eviction.dry_run);
        let withdraws = outcome.marks.withdrawn.is_some() && !pod.is_withdrawn();
        if evicts || withdraws {
            pod.services.iter().for_each(|&service| wanted[service] = snapshot.services[service].floor);
        }
        if evicts || withdraws || outcome.step == PodStep::Deleting {
            leaving.insert(pod.key());
        }
    }
    let mut witnesses = Vec::new();
    for pod in &snapshot.pods {
        let is_wanted = pod.services.iter().any(|&service| wanted[service] > 0);
        if is_wanted && is_in_service(pod) && !leaving.contains(&pod.key()) {
            pod.services.iter().for_each(|&service| wanted[service] = wanted[service].saturating_sub(1));
            witnesses.push(pod.message.uid.clone());
        }
    }
    witnesses
}

fn is_in_service(pod: &Pod) -> bool {
    pod.is_endpoint() && !pod.is_withdrawn() && !pod.is_in_doubt()
}
