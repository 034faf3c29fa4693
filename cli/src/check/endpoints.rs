//! Whether each of a workload's Services keeps its floor of ready endpoints.

use sluice_plan::shared;

use super::{
    census::Census,
    finding::{Cause, Finding, Outcome},
    rehearsal::Drain,
    remedy,
    space::{Service, Space},
    workload::{Kind, Workload},
};

pub(super) struct Case<'a> {
    pub space: &'a Space<'a>,
    pub census: &'a Census<'a>,
    pub workload: &'a Workload<'a>,
    pub drains: &'a [Drain<'a>],
}

impl Case<'_> {
    /// A Service that is below its floor once so many of the workload's pods have stopped, and how many it has left.
    fn short<'s>(
        &self,
        services: impl Iterator<Item = &'s Service>,
        stopped: i64,
    ) -> Option<(&'s Service, i64)> {
        let left = |service: &'s Service| {
            let own =
                self.workload.groups.iter().filter(|it| it.services.contains(&service.at)).map(|it| it.count);
            let serving = self.census.serving(service);
            let left = serving - stopped.min(own.sum());
            (left < serving.min(shared::floor(&service.message).into())).then_some((service, left))
        };
        services.filter(|it| !it.is_for_metrics()).filter_map(left).min_by_key(|(_, left)| *left)
    }

    fn short_after(&self, stopped: i64) -> Option<(&Service, i64)> {
        self.short(self.workload.services.iter().copied(), stopped)
    }

    /// One pod stops, and no other has taken its place.
    pub(super) fn one_too_few(&self) -> Option<Finding> {
        let (space, workload) = (self.space, self.workload);
        let (service, left) = self.short_after(1)?;
        let is_short =
            |it: &&Drain| self.short(it.group.services.iter().map(|&at| &space.services[at]), 1).is_some();
        let unreplaced = self.drains.iter().filter(is_short).find(|it| !it.is_replaced_first);
        let mut affects = Vec::from_iter(unreplaced.map(|_| Cause::Drain));
        // An update that stops every pod has a finding of its own.
        let is_updated_in_place = workload.kind.hash_label().is_none() && workload.stopped_first > 0;
        let loses_its_role = workload.replicas > 1 && !service.selector.matches(&workload.pod.labels);
        affects.extend((is_updated_in_place || loses_its_role).then_some(Cause::Rollout));

        let quota = self.census.full_quota(workload).filter(|_| workload.kind.hash_label().is_some());
        let obstacle = unreplaced.and_then(|it| it.first.obstacle);
        let why = match (quota, obstacle.filter(|_| workload.kind.hash_label().is_some())) {
            (Some(quota), Some(_)) => {
                format!(" It cannot be replaced first: the quota {quota} has no room for another pod.")
            }
            (_, Some(why)) => format!(" It cannot be replaced first: {why}."),
            (_, None) => String::new(),
        };
        let (name, floor) = (&service.message.name, shared::floor(&service.message));
        let (reason, outcome, message) = match left {
            0 if workload.replicas == 1 => {
                ("OnlyReplica", Outcome::Loses, "Its only pod stops before the next one starts.".into())
            }
            0 => (
                "ServiceOfOnePod",
                Outcome::Loses,
                format!("Service {name} selects one pod, and is empty while that one is away."),
            ),
            _ => (
                "BelowFloor",
                Outcome::MayLose,
                format!("Service {name} falls below its floor of {floor} ready endpoints."),
            ),
        };
        let remedy = match (obstacle, quota) {
            (None, _) if !is_updated_in_place && !loses_its_role => {
                format!("# Have Sluice start the replacement first.\n{}", remedy::admit(space, workload))
            }
            (_, Some(quota)) => {
                format!("# Leave room for one more pod.\nkubectl -n {} edit quota {quota}", space.name)
            }
            _ if reason == "OnlyReplica" => remedy::second_replica(space, workload, reason),
            _ if reason == "BelowFloor" => "# Run one more pod than the floor.".into(),
            _ => format!(
                "# Its clients must try again, or use a Service that selects every pod.\n{}",
                remedy::accept(reason)
            ),
        };
        Some(Finding::new(reason, &affects, outcome, message + &why, remedy))
    }

    pub(super) fn strategy(&self) -> Option<Finding> {
        let Workload { kind, stopped_first, .. } = self.workload;
        let (service, left) = self.short_after(*stopped_first)?;
        // `one_too_few` has said it.
        if self.short_after(1).is_some_and(|it| it.1 == left)
            && (kind.hash_label().is_none() || self.workload.replicas > 1)
        {
            return None;
        }
        let remedy = match kind {
            _ if self.workload.has_single_writer(self.space) && kind.hash_label().is_some() => {
                format!(
                    "# Its volume takes one pod at a time, so keep the strategy.\n{}",
                    remedy::accept("RolloutStopsEveryPod")
                )
            }
            Kind::Deployment(_) => {
                "# In spec, if two versions may run at once:\nstrategy:\n  type: RollingUpdate\n  \
                                    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}"
                    .into()
            }
            Kind::Rollout(_) => "# In spec.strategy.canary:\nmaxSurge: 1\nmaxUnavailable: 0".into(),
            _ => "# In spec, if two versions may run at once:\nupdateStrategy:\n  type: RollingUpdate\n  \
                  rollingUpdate: {maxUnavailable: 1}"
                .into(),
        };
        let (reason, outcome, message) = match left {
            0 => (
                "RolloutStopsEveryPod",
                Outcome::Loses,
                "Its strategy stops every old pod before a new one is ready.".into(),
            ),
            _ => (
                "BelowFloor",
                Outcome::MayLose,
                format!("Its strategy takes Service {} below its floor.", service.message.name),
            ),
        };
        Some(Finding::new(reason, &[Cause::Rollout], outcome, message, remedy))
    }

    /// A drainer evicts all of a node's pods together, and only admission or a budget makes them take turns.
    pub(super) fn all_at_once(&self) -> Option<Finding> {
        let workload = self.workload;
        let allowed = workload
            .budgets
            .iter()
            .map(|&at| self.census.disruptions_allowed(at))
            .fold(workload.replicas, i64::min);
        let is_spread = workload.spec.keeps_apart()
            || workload.pod.lifecycle.as_ref().is_some_and(|it| it.spread.is_some());
        let is_at_risk = !workload.is_admitted()
            && !is_spread
            && self.short_after(1).is_none()
            && self.short_after(allowed).is_some();
        let remedy = format!(
            "# Give it a PodDisruptionBudget with maxUnavailable: 1, or have Sluice make its pods take turns.\n{}",
            remedy::admit(self.space, workload)
        );
        let message = "Its pods can share a node, and a drain then evicts them all at once.";
        is_at_risk.then(|| {
            Finding::new("EvictedTogether", &[Cause::Drain], Outcome::MayLose, message.into(), remedy)
        })
    }

    pub(super) fn pinned(&self) -> Option<Finding> {
        // A running pod always names its node, so only a template tells.
        let node =
            self.workload.spec.only_node().filter(|_| !matches!(self.workload.kind, Kind::Other(_)))?;
        self.short_after(self.workload.replicas)?;
        let message =
            format!("It can run only on the node {node}, so no replacement starts while that is drained.");
        let remedy =
            format!("# Unless it needs that node, let it run on others.\n{}", remedy::accept("PinnedToNode"));
        Some(Finding::new("PinnedToNode", &[Cause::Drain], Outcome::Loses, message, remedy))
    }

    pub(super) fn quota(&self) -> Option<Finding> {
        let quota = self.census.full_quota(self.workload).filter(|_| self.workload.stopped_first == 0)?;
        let message = format!(
            "Its rollout must start a pod before it stops one, and the quota {quota} has no room for that."
        );
        let remedy =
            format!("# Leave room for one more pod.\nkubectl -n {} edit quota {quota}", self.space.name);
        Some(Finding::new("QuotaIsFull", &[Cause::Rollout], Outcome::Blocked, message, remedy))
    }
}
