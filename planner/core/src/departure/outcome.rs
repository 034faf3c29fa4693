//! How a pod's stop went, whoever caused it.
//!
//! The outcome rests on what the cluster showed at the stop, not on what the gates meant to do: whether each Service
//! kept its floor, and whether its routes had their time before the pod was told to stop. A waiver only names the reason.

use std::{collections::BTreeMap, fmt};

use jiff::{SignedDuration, Timestamp};
use sluice_proto::planner::v1::{self, Waiver};

use super::{
    facts::{
        pod::{Pod, lost_readiness_time},
        service::Service,
        snapshot::{Cluster, Snapshot},
        workloads::replicas,
    },
    words::notes::explain_waiver,
};
use crate::{
    route::Withdrawal,
    view::{clock, wording::listed},
};

/// One pod's stop.
pub struct Stop<'a> {
    /// The pod as it was just before, with its Node and what selects and owns it. Its `now` is the time of the stop.
    pub snapshot: &'a v1::PlanDeparturesRequest,
    /// The pod's name.
    pub name: &'a str,
    /// The grace that it was given. `None` if it ended without being deleted.
    pub grace_seconds: Option<i64>,
    /// How many other ready endpoints each of its Services had, by name. Past its floor, any number will do.
    pub others: &'a BTreeMap<String, u32>,
    /// The waivers that the last plan named. `None` if no plan had a departure for the pod.
    pub waivers: Option<&'a [Waiver]>,
}

/// What is known of a stop.
#[derive(Debug, Clone, PartialEq)]
pub struct Outcome {
    /// What made the pod stop.
    pub cause: Cause,
    /// What kept requests from it, or why nothing did.
    pub protection: Result<Protection, Waiver>,
    /// Empty if it was protected.
    pub harms: Vec<Harm>,
}

/// What made a pod stop.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Cause {
    /// Any caller's, or Sluice's own.
    Eviction,
    /// The scheduler needed its room.
    Preemption,
    /// Its Deployment has a newer template.
    Rollout,
    /// A scale-down, another kind's rollout, or a plain delete.
    Delete,
    /// It finished or failed, or its kubelet ended it.
    Exit,
}

/// What kept requests from a pod that stopped.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Protection {
    /// It got none: it had long been unready, or its Services only give it a name.
    NotServing,
    /// It served on through its preStop sleep.
    StopDelay,
    /// Sluice took it out of service first.
    Withdrawn,
}

/// How a stop may have cost a Service requests.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Harm {
    /// The Service was left with fewer ready endpoints than its floor.
    BelowFloor {
        /// Its name.
        service: String,
        /// How many it had left.
        left: u32,
    },
    /// The pod was told to stop before the Service's routes could follow.
    TooSoon {
        /// The Service's name.
        service: String,
        /// The whole seconds that they had.
        had: i64,
        /// The whole seconds that they need.
        needs: i64,
    },
}

/// `None` if no Service selects the pod.
pub fn outcome(stop: &Stop) -> Option<Outcome> {
    let (cluster, namespace) = Cluster::of_one_namespace(stop.snapshot).ok()?;
    let snapshot = Snapshot::of(&cluster, namespace).ok()?;
    let pod = snapshot.named(stop.name).filter(|pod| pod.is_member())?;
    let stopped = Stopped::new(stop, &snapshot, pod);

    let (mut harms, mut protection) = (Vec::new(), Protection::NotServing);
    for &number in &pod.services {
        let service = &snapshot.services[number];
        harms.extend(stopped.floor(service).filter(|_| pod.endpoint_of.contains(&number)));
        match stopped.delay(service) {
            Ok(kept) => protection = protection.max(kept),
            Err(harm) => harms.push(harm),
        }
    }
    let protection = if harms.is_empty() { Ok(protection) } else { Err(stopped.reason(&harms)) };
    Some(Outcome { cause: stopped.cause(), protection, harms })
}

struct Stopped<'s, 'a> {
    stop: &'s Stop<'s>,
    snapshot: &'a Snapshot<'a>,
    pod: &'a Pod<'a>,
    /// All that a plan or a review has named.
    waivers: Vec<Waiver>,
    /// Whether its kubelet was out of reach, so that it had stopped answering before anybody knew.
    has_lost_its_node: bool,
}

impl<'s, 'a> Stopped<'s, 'a> {
    fn new(stop: &'s Stop<'s>, snapshot: &'a Snapshot<'a>, pod: &'a Pod<'a>) -> Self {
        let of_review = pod.marks.requests.as_ref().and_then(|it| it.let_through?.waiver);
        let named = stop.waivers.into_iter().flatten().chain(&pod.marks.waivers).copied().chain(of_review);
        let is_unreachable =
            snapshot.node_of(pod).and_then(|it| it.lifecycle.as_ref()).is_some_and(|it| it.unreachable);
        let has_lost_its_node =
            is_unreachable || stop.snapshot.departed_nodes.contains(&pod.message.node_name);
        Self { stop, snapshot, pod, waivers: named.collect(), has_lost_its_node }
    }

    fn floor(&self, service: &Service) -> Option<Harm> {
        let name = &service.message.name;
        let left = self.stop.others.get(name).copied().unwrap_or(0);
        let floor = i64::from(service.floor).min(self.wanted_pods());
        (i64::from(left) < floor).then(|| Harm::BelowFloor { service: name.clone(), left })
    }

    /// A Service does not fall short where its owner has scaled down or deleted the workload.
    fn wanted_pods(&self) -> i64 {
        let Some(workload) = self.snapshot.workload_of(self.pod) else {
            let is_read =
                ["ReplicaSet", "Deployment", "StatefulSet"].iter().any(|it| self.pod.is_controlled_by(it));
            return if is_read { 0 } else { i64::MAX };
        };
        match workload.controller.as_ref().filter(|_| workload.kind == "ReplicaSet") {
            _ if workload.deleting => 0,
            Some(above) if above.kind == "Deployment" => 0,
            // A Rollout or the like scales each old ReplicaSet to zero.
            Some(_) => i64::MAX,
            None => replicas(workload),
        }
    }

    fn delay(&self, service: &Service) -> Result<Protection, Harm> {
        let (pod, now, needs) = (self.pod, self.snapshot.now, service.withdraw_delay(self.pod.message));
        if !service.routes_to(pod.message).carry_requests() || pod.is_pending() {
            return Ok(Protection::NotServing);
        }
        // Such a Service lists the pod as ready to the end, so only a lost label takes it out.
        let follows = !service.message.publish_not_ready_addresses;
        let failed = (follows && !pod.is_ready()).then(|| lost_readiness_time(pod.message));
        if failed == Some(None) {
            return Ok(Protection::NotServing);
        }
        let since = |time: Option<Timestamp>| time.map_or(SignedDuration::ZERO, |it| now.duration_since(it));
        let (unready, withdrawn) = (since(failed.flatten()), since(self.withdrawal_time(service)));
        let sleep = pod.lifecycle.stop_delay_seconds.min(self.stop.grace_seconds.unwrap_or(0)).max(0);
        let had = match () {
            () if self.has_lost_its_node => SignedDuration::ZERO,
            () if follows => unready.max(withdrawn).saturating_add(SignedDuration::from_secs(sleep)),
            () => withdrawn,
        };
        match () {
            () if had < needs => {
                let needs = needs.as_secs() + i64::from(needs.subsec_nanos() > 0);
                Err(Harm::TooSoon { service: service.message.name.clone(), had: had.as_secs().max(0), needs })
            }
            () if withdrawn.is_positive() => Ok(Protection::Withdrawn),
            () if unready >= needs && !pod.is_ready() => Ok(Protection::NotServing),
            () => Ok(Protection::StopDelay),
        }
    }

    /// Since when Sluice has kept the pod out of every route of the Service.
    fn withdrawal_time(&self, service: &Service) -> Option<Timestamp> {
        let (pod, routes) = (self.pod, service.routes_to(self.pod.message));
        let follows = !service.message.publish_not_ready_addresses;
        let is_held = pod.marks.readiness.is_some() && !pod.message.ready;
        let has_lost_a_label = pod.marks.removed_labels.keys().any(|key| service.selector.reads(key));
        let ways = [
            (Withdrawal::Annotation, service.published && follows, pod.marks.withdrawn),
            (Withdrawal::Label, has_lost_a_label, pod.marks.withdrawn),
            (Withdrawal::Hold, is_held && follows, clock::read(pod.lifecycle.unready_time)),
        ];
        // Under these, nobody has seen the slices show it for long enough.
        let is_in_doubt =
            [Waiver::OutOfTime, Waiver::WithdrawalNotShown].iter().any(|it| self.waivers.contains(it));
        let heeded =
            ways.into_iter().filter(|&(way, applies, _)| applies && routes.heed(way) && !is_in_doubt);
        heeded.filter_map(|(.., time)| time).min()
    }

    fn reason(&self, harms: &[Harm]) -> Waiver {
        let (snapshot, pod) = (self.snapshot, self.pod);
        let is_short = harms.iter().any(|it| matches!(it, Harm::BelowFloor { .. }));
        let explains =
            |it: &Waiver| is_short || !matches!(it, Waiver::NoReplacement | Waiver::ReplacementTimeout);
        let is_cut = self.stop.grace_seconds.is_none_or(|it| it < pod.lifecycle.stop_delay_seconds.max(1));
        let was_reviewed = self.stop.waivers.is_some()
            || pod.marks.requests.as_ref().is_some_and(|it| it.let_through.is_some());
        let publishes_unready = |service: &Service| {
            service.message.publish_not_ready_addresses && service.routes_to(pod.message).carry_requests()
        };
        match self.waivers.iter().copied().filter(explains).min() {
            _ if self.has_lost_its_node => Waiver::NoNotice,
            Some(named) => named,
            None if is_cut => Waiver::NoNotice,
            None if snapshot.policy.observe => Waiver::Observing,
            None if !snapshot.policy.admission => Waiver::AdmissionOff,
            None if !snapshot.admits(pod) => Waiver::OptedOut,
            None if self.cause() == Cause::Eviction && !was_reviewed => Waiver::Unavailable,
            None if is_short => Waiver::NoReplacement,
            None if snapshot.services_of(pod).any(publishes_unready) => Waiver::PublishesUnready,
            None => Waiver::NeedsStopDelay,
        }
    }

    fn cause(&self) -> Cause {
        let (set, workload) = (self.snapshot.replica_set_of(self.pod), self.snapshot.workload_of(self.pod));
        match self.pod.lifecycle.disruption_reason.as_str() {
            _ if self.stop.grace_seconds.is_none() => Cause::Exit,
            "EvictionByEvictionAPI" => Cause::Eviction,
            "PreemptionByScheduler" => Cause::Preemption,
            _ if set.zip(workload).is_some_and(|(set, it)| set.revision != it.revision) => Cause::Rollout,
            _ => Cause::Delete,
        }
    }
}

/// What happened, in a sentence that goes on from the pod's name.
impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&match self.protection {
            Ok(Protection::NotServing) => "was getting no requests".into(),
            Ok(Protection::StopDelay) => "served on until its routes had followed".into(),
            Ok(Protection::Withdrawn) => "was taken out of service before it stopped".into(),
            Err(_) => listed(self.harms.iter().map(Harm::to_string)),
        })
    }
}

impl Outcome {
    /// The same with the pod's name, and with the remedy if there is one.
    pub fn message(&self, pod: &str) -> String {
        match self.protection {
            Ok(_) => format!("Pod {pod} {self}"),
            Err(waiver) => {
                format!("Pod {pod} {self}, so requests may have been lost: {}", explain_waiver(waiver))
            }
        }
    }
}

impl fmt::Display for Harm {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::BelowFloor { service, left: 0 } => write!(f, "emptied Service {service}"),
            Self::BelowFloor { service, left } => {
                write!(f, "left Service {service} {left} ready endpoint(s)")
            }
            Self::TooSoon { service, had, needs } => {
                write!(f, "gave Service {service} {had}s of {needs}s to follow")
            }
        }
    }
}
