//! Why a workload would lose requests. Each rule gives at most one finding.

use sluice_names::{self as names, Selector};
use sluice_plan::shared::{self, TEMPLATE_HASH};
use sluice_runtime::duration;

use super::{
    budgets,
    finding::{Cause, Finding, Outcome, Verdict, word},
    space::{Cover, Service, Space},
    stop,
    workload::{Kind, Workload},
};

const TURN_ADMISSION_ON: &str = "helm upgrade --install sluice deploy/chart -n sluice-system --create-namespace --set admission.enabled=true";

/// `excesses` has the [`budgets::excess`] of each of the namespace's budgets.
pub(super) fn judge(space: &Space, workload: &Workload, excesses: &[Option<i64>]) -> Verdict {
    let case = Case { space, workload };
    let is_drained = !matches!(workload.kind, Kind::DaemonSet);
    let rules = [
        case.budget(excesses),
        case.only_replica(),
        case.strategy(),
        stop::judge(space, workload),
        case.probe(),
        case.annotations(),
    ];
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
        affects.extend((!self.workload.is_admitted() || obstacle.is_some()).then_some(Cause::Drain));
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

    fn annotations(&self) -> Option<Finding> {
        let ignored = |it: &&Service| shared::ignored_annotations(&it.message);
        let notes: Vec<_> = self.workload.services.iter().flat_map(ignored).collect();
        Some(Finding {
            reason: "InvalidAnnotation",
            affects: vec![Cause::Drain, Cause::Rollout, Cause::ScaleDown],
            outcome: Outcome::MayLose,
            message: Vec::from_iter(notes.iter().map(|note| format!("{}.", note.message))).join(" "),
            remedy: format!(
                "kubectl -n {} edit service {}",
                self.space.name,
                notes.first()?.object.as_ref()?.name
            ),
        })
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

    fn is_replaced_first(&self) -> bool {
        self.workload.is_admitted() && self.obstacle().is_none()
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
                "# Admission leaves out its own namespace, what has the label {0}={1}, and kube-system without {0}={2}.",
                names::ADMISSION,
                names::DISABLED,
                names::ENABLED
            ),
            _ => TURN_ADMISSION_ON.into(),
        }
    }
}
