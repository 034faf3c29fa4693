//! Whether a workload's pods go on serving until their routes have heard of their end.

use sluice_names as names;
use sluice_plan::shared::{Exempt, LONGEST_SLEEP_SECONDS, Withdrawal};

use super::{
    finding::{Cause, Finding, Outcome},
    space::Space,
    workload::{Kind, Workload, stop_delay},
};

pub(super) fn judge(space: &Space, workload: &Workload) -> Option<Finding> {
    let Workload { delay, containers, running_stop_delay, sleep, .. } = *workload;
    let hooked = || containers.iter().filter(|it| it.lifecycle.has_pre_stop());
    let short_hook = hooked().find(|it| it.lifecycle.sleep_seconds() < delay);
    let is_all_hooked = hooked().count() == containers.len();
    let is_given_enough = matches!(sleep, Some(Ok(it)) if it.seconds >= delay);
    let new_pods_wait =
        stop_delay(&workload.pod) >= delay || (is_given_enough && short_hook.is_none() && !is_all_hooked);
    if running_stop_delay.map_or(new_pods_wait, |seconds| seconds >= delay) {
        return None;
    }
    let mut affects = vec![Cause::Rollout, Cause::ScaleDown];
    affects.splice(..0, (!can_be_held(space, workload)).then_some(Cause::Drain));
    let own_sleep = format!("# In each container:\nlifecycle:\n  preStop:\n    sleep: {{seconds: {delay}}}");
    let more_grace = |seconds| format!("# In the pod's spec:\nterminationGracePeriodSeconds: {seconds}");
    let none = |why: &str, remedy| {
        let message = format!("A pod is told to stop while proxies still send it requests.{why}");
        ("NoStopDelay", Outcome::Loses, message, remedy)
    };
    let (reason, outcome, mut message, remedy) = match (short_hook, sleep) {
        (Some(container), _) => (
            "PreStopMayBeTooShort",
            Outcome::MayLose,
            format!("The preStop hook of container {} does not begin with a sleep of {delay} s.", container.name),
            format!("# Unless the hook waits that long by other means, make its first command:\nsleep {delay}"),
        ),
        _ if new_pods_wait => (
            "RunningPodsLackStopDelay",
            Outcome::Loses,
            "Some running pods do not wait long enough before they stop. They are older than the stop delay or than \
             their route, or were given a container without one."
                .into(),
            restart(space, workload),
        ),
        _ if is_all_hooked => (
            "GraceTooShort",
            Outcome::Loses,
            format!("Its grace ends before its preStop sleep has lasted {delay} s."),
            more_grace(delay + 30),
        ),
        (_, Some(Err(Exempt::LengthensOutage))) => none(
            " It gets no stop delay, since its successor waits for it and the outage would be longer.",
            "# Let two pods run at once: with a second replica, and with the strategy RollingUpdate.".into(),
        ),
        (_, Some(_)) if delay > LONGEST_SLEEP_SECONDS => none(
            &format!(" Sluice's stop delay lasts at most {LONGEST_SLEEP_SECONDS} s."),
            format!("{own_sleep}\n{}", more_grace(delay + 30)),
        ),
        (_, Some(_)) => (
            "GraceTooShort",
            Outcome::Loses,
            format!("Its grace is not raised, and a stop delay of {delay} s may take only half of it."),
            more_grace(2 * delay),
        ),
        (_, None) if workload.is_admitted() => none("", opt_in(space, workload)),
        (_, None) => none("", own_sleep),
    };
    let slowest = workload.routes.iter().zip(&workload.services).max_by_key(|(routes, _)| routes.delay());
    if let Some((route, service)) = slowest.and_then(|(routes, it)| Some((routes.name()?, &it.message.name)))
    {
        message += &format!(" Service {service} has {route}.");
    }
    Some(Finding { reason, affects, outcome, message, remedy })
}

/// Whether an eviction would find the pod withdrawn from all of its Services.
fn can_be_held(space: &Space, workload: &Workload) -> bool {
    workload.is_admitted()
        && space.settings.holds
        && workload.routes.iter().all(|it| it.heed(Withdrawal::Hold) || !it.carry_requests())
        && !workload.routes.iter().any(|it| it.suffer_from(Withdrawal::Hold))
}

/// What would have admission give its pods the stop delay.
fn opt_in(space: &Space, workload: &Workload) -> String {
    let (key, enabled) = (names::STOP_DELAY, names::ENABLED);
    let label = match workload.pod.labels.get(key) {
        Some(value) if value == names::DISABLED => {
            format!("# Take the label {key} out of the pod's template.")
        }
        _ => format!("kubectl label --overwrite namespace {} {key}={enabled}", space.name),
    };
    format!("{label}\n{}", restart(space, workload))
}

fn restart(space: &Space, workload: &Workload) -> String {
    match workload.kind {
        Kind::Other(_) => "# Only new pods get the delay, so have these replaced.".into(),
        _ => format!("kubectl -n {} rollout restart {}", space.name, workload.title()),
    }
}
