//! Why a workload would lose requests. Each rule gives at most one finding.

use sluice_names::{self as names, Selector};
use sluice_plan::shared::{self, TEMPLATE_HASH};
use sluice_runtime::duration;

use super::{
    budgets,
    finding::{Cause, Finding, Outcome, Verdict, word},
    space::{Cover, Space},
    workload::{Kind, Workload, stop_delay},
};

const TURN_ADMISSION_ON: &str = "helm upgrade --install sluice deploy/chart -n sluice-system --create-namespace --set admission.enabled=true";

/// `excesses` has the [`budgets::excess`] of each of the namespace's budgets.
pub(super) fn judge(space: &Space, workload: &Workload, excesses: &[Option<i64>]) -> Verdict {
    let case = Case { space, workload };
    let is_drained = !matches!(workload.kind, Kind::DaemonSet);
    let rules = [case.budget(excesses), case.only_replica(), case.strategy(), case.stop(), case.probe()];
    let mut findings: Vec<_> = rules.into_iter().flatten().collect();
    findings.iter_mut().for_each(|it| it.affects.retain(|&cause| cause != Cause::Drain || is_drained));
    findings.retain(|it| !it.affects.is_empty());
    let worst = |cause| {
        let outcomes = findings.iter().filter(|it| it.affects.contains(&cause)).map(|it| it.outcome);
        outcomes.max().unwrap_or(Outcome::Safe)
    };
    Verdict {
        namespace: space.name.into(),
        kind: workload.kind_name().into(),
        name: workload.name.clone(),
        services: workload.services.iter().map(|service| service.message.name.clone()).collect(),
        drain: if is_drained { worst(Cause::Drain) } else { Outcome::NotApplicable },
        rollout: worst(Cause::Rollout),
        scale_down: worst(Cause::ScaleDown),
        findings,
    }
}

struct Case<'a> {
    space: &'a Space<'a>,
    workload: &'a Workload<'a>,
}

impl Case<'_> {
    fn budget(&self, excesses: &[Option<i64>]) -> Option<Finding> {
        let name = |&at: &usize| self.space.budgets[at].message.name.as_str();
        let (reason, message, remedy) = match self.workload.budgets[..] {
            [] => return None,
            [at] if excesses[at]? < 0
                || (excesses[at] == Some(0)
                    && self.is_replaced_first()
                    && self.selects_new_pods(&self.space.budgets[at].selector)) =>
            {
                return None;
            }
            [at] => (
                "BudgetNeverAllows",
                format!("The budget {} allows no disruption even with every pod ready.", name(&at)),
                budgets::loosen(self.space, &self.space.budgets[at]),
            ),
            ref several @ [.., last] => (
                "SeveralBudgets",
                format!(
                    "The API server evicts no pod that has more than one budget: {}.",
                    Vec::from_iter(several.iter().map(name)).join(", ")
                ),
                format!(
                    "# Keep one of them.\nkubectl -n {} delete pdb {}",
                    self.space.name,
                    word(name(&last))
                ),
            ),
        };
        Some(Finding { reason, affects: vec![Cause::Drain], outcome: Outcome::Blocked, message, remedy })
    }

    fn only_replica(&self) -> Option<Finding> {
        let (mut affects, workload) = (Vec::new(), self.workload);
        let is_left_out = workload.services.iter().any(|it| !self.selects_new_pods(&it.selector));
        let obstacle = self.obstacle().or(is_left_out.then_some("its Service would not select the new pod"));
        affects.extend((!self.is_admitted() || obstacle.is_some()).then_some(Cause::Drain));
        affects.extend((!matches!(workload.kind, Kind::Deployment { .. })).then_some(Cause::Rollout));
        let scale = format!("kubectl -n {} scale {} --replicas=2", self.space.name, workload.title());
        let (why, remedy) = match (obstacle, &workload.kind) {
            (None, _) => {
                (String::new(), format!("# Have Sluice start the replacement first.\n{}", self.admit()))
            }
            (Some(why), Kind::Deployment { .. }) => (format!(" It cannot be replaced first: {why}."), scale),
            (Some(_), Kind::StatefulSet) => (String::new(), scale),
            (Some(_), _) => (String::new(), "# Run a second replica.".into()),
        };
        (workload.replicas == 1).then(|| Finding {
            reason: "OnlyReplica",
            affects,
            outcome: Outcome::Loses,
            message: format!("Its only pod stops before the next one starts.{why}"),
            remedy,
        })
    }

    fn strategy(&self) -> Option<Finding> {
        let Kind::Deployment { message, most_unavailable } = &self.workload.kind else { return None };
        // A rolling update with no surge stops one pod even if it may stop none.
        let stopped_first = (*most_unavailable).max((shared::max_surge(message) == 0).into());
        (message.strategy == "Recreate" || stopped_first >= self.workload.replicas).then(|| Finding {
            reason: "RolloutStopsEveryPod",
            affects: vec![Cause::Rollout],
            outcome: Outcome::Loses,
            message: "Its strategy stops every old pod before a new one is ready.".into(),
            remedy: "# In spec, if two versions may run at once:\nstrategy:\n  type: RollingUpdate\n  \
                     rollingUpdate: {maxSurge: 1, maxUnavailable: 0}"
                .into(),
        })
    }

    /// Whether a pod goes on serving until the proxies have heard of its end.
    fn stop(&self) -> Option<Finding> {
        let Workload { delay, cover, containers, running_stop_delay, .. } = *self.workload;
        let hooked = || containers.iter().filter(|it| it.lifecycle.has_pre_stop());
        let short_hook = hooked().find(|it| it.lifecycle.sleep_seconds() < delay);
        let new_pods_wait = stop_delay(&self.workload.pod) >= delay
            || (cover == Cover::StopDelay && short_hook.is_none() && hooked().count() < containers.len());
        if running_stop_delay.map_or(new_pods_wait, |seconds| seconds >= delay) {
            return None;
        }
        // An unready pod stays registered with a load balancer that targets it, so withdrawing does not help there.
        let by_pod = self.workload.services.iter().find(|service| service.is_targeted_by_pod);
        let mut affects = vec![Cause::Rollout, Cause::ScaleDown];
        affects.splice(..0, (!self.is_admitted() || by_pod.is_some()).then_some(Cause::Drain));
        let sleep = format!("lifecycle:\n  preStop:\n    sleep: {{seconds: {delay}}}");
        let (reason, outcome, mut message, remedy) = match short_hook {
            Some(container) => (
                "PreStopMayBeTooShort",
                Outcome::MayLose,
                format!("The preStop hook of container {} does not begin with a sleep of {delay} s.", container.name),
                format!("# Unless the hook waits that long by other means, make its first command:\nsleep {delay}"),
            ),
            None if new_pods_wait => (
                "RunningPodsLackStopDelay",
                Outcome::Loses,
                "Some running pods do not wait before they stop. They are older than the stop delay, or were given a \
                 container without one."
                    .into(),
                self.opt_in(),
            ),
            None if hooked().count() == containers.len() => (
                "GraceTooShort",
                Outcome::Loses,
                format!("Its grace ends before its preStop sleep has lasted {delay} s."),
                format!("# In the pod's spec:\nterminationGracePeriodSeconds: {}", delay + 30),
            ),
            None => (
                "NoStopDelay",
                Outcome::Loses,
                "A pod is told to stop while proxies still send it requests.".into(),
                if self.is_admitted() { self.opt_in() } else { format!("# In each container:\n{sleep}") },
            ),
        };
        if let Some(service) = by_pod {
            message += &format!(
                " The load balancer of Service {} targets pods, and may need a longer {}.",
                service.message.name,
                names::WITHDRAW_DELAY
            );
        }
        Some(Finding { reason, affects, outcome, message, remedy })
    }

    fn probe(&self) -> Option<Finding> {
        let mut containers = self.workload.containers.iter();
        containers.all(|it| it.readiness_probe.is_none() && it.startup_probe.is_none()).then(|| Finding {
            reason: "NoReadinessProbe",
            affects: vec![Cause::Drain, Cause::Rollout],
            outcome: Outcome::MayLose,
            message: "A new pod gets requests as soon as it starts, whether or not it listens yet.".into(),
            remedy: format!(
                "# In the container that serves:\nreadinessProbe:\n  tcpSocket: {{port: {}}}",
                self.first_port()
            ),
        })
    }

    fn first_port(&self) -> String {
        use sluice_proto::planner::v1::service_port::Target;
        let port = self.workload.services.iter().flat_map(|service| &service.message.ports).next();
        port.map_or("PORT".into(), |port| match &port.target {
            Some(Target::TargetPort(number)) => number.to_string(),
            Some(Target::TargetPortName(name)) => name.clone(),
            None => port.port.to_string(),
        })
    }

    fn is_admitted(&self) -> bool {
        matches!(self.workload.cover, Cover::Evictions | Cover::StopDelay)
    }

    fn is_replaced_first(&self) -> bool {
        self.is_admitted() && self.obstacle().is_none()
    }

    /// Why no replacement could start while the pod still serves.
    fn obstacle(&self) -> Option<&'static str> {
        let Workload { kind, pod, services, .. } = self.workload;
        let Kind::Deployment { message, .. } = kind else { return Some("it is not a Deployment") };
        let reads_hash = services.iter().any(|service| service.selector.reads(TEMPLATE_HASH));
        // A mark that names a duration ends by itself.
        let never_ends = |value: &String| {
            !value.trim().eq_ignore_ascii_case("false") && duration::parse(value.trim()).is_err()
        };
        let is_marked = [names::DO_NOT_DISRUPT, names::KARPENTER_DO_NOT_DISRUPT]
            .iter()
            .any(|key| pod.annotations.get(*key).is_some_and(never_ends));
        shared::lasting_obstacle(pod, message, shared::has_single_writer(pod, &self.space.claims), reads_hash)
            .or(is_marked.then_some("it has a do-not-disrupt annotation"))
    }

    /// A label that was set at run time, as on a leader, is not on a replacement.
    fn selects_new_pods(&self, selector: &Selector) -> bool {
        selector.matches(&self.workload.pod.labels)
    }

    /// What would make admission look after the workload.
    fn admit(&self) -> String {
        match self.workload.cover {
            Cover::LeftOut => format!(
                "# Admission leaves out kube-system, its own namespace, and what has the label {}={}.",
                names::ADMISSION,
                names::DISABLED
            ),
            _ => TURN_ADMISSION_ON.into(),
        }
    }

    /// What would give all of its pods the stop delay.
    fn opt_in(&self) -> String {
        let namespace = self.space.name;
        let mut steps = Vec::from_iter((!self.is_admitted()).then(|| self.admit()));
        steps.extend((self.workload.cover != Cover::StopDelay).then(|| {
            format!("kubectl label namespace {namespace} {}={}", names::STOP_DELAY, names::ENABLED)
        }));
        steps.push(match self.workload.kind {
            Kind::Other(_) => "# Only new pods get the delay, so have these replaced.".into(),
            _ => format!("kubectl -n {namespace} rollout restart {}", self.workload.title()),
        });
        steps.join("\n")
    }
}
