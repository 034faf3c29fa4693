//! Whether a workload's pods go on serving until their routes have heard of their end.

use sluice_names as names;
use sluice_plan::shared::{Exempt, LONGEST_SLEEP_SECONDS, Routes};
use sluice_proto::planner::v1::Waiver;

use super::{
    finding::{Cause, Finding, Outcome},
    rehearsal::Drain,
    remedy,
    space::{Service, Space},
    workload::{Kind, Workload},
};

fn with_routes<'a>(workload: &'a Workload) -> impl Iterator<Item = (&'a Routes, &'a Service)> {
    workload.routes.iter().zip(workload.services.iter().copied()).filter(|(_, it)| !it.is_for_metrics())
}

pub(super) fn unready_published(workload: &Workload) -> Option<Finding> {
    let (_, service) = with_routes(workload)
        .find(|(routes, it)| it.message.publish_not_ready_addresses && routes.carry_requests())?;
    Some(Finding::new(
        "PublishesUnready",
        &[Cause::Drain, Cause::Rollout, Cause::ScaleDown],
        Outcome::Loses,
        format!(
            "Service {} has publishNotReadyAddresses, so it sends requests to a pod until that is gone.",
            service.message.name
        ),
        format!(
            "# Give clients a Service without that field, unless they must reach unready pods.\n{}",
            remedy::accept("PublishesUnready")
        ),
    ))
}

pub(super) fn cuts(space: &Space, workload: &Workload) -> Option<Finding> {
    let count = space
        .settings
        .cuts
        .get(&(space.name.into(), format!("{}/{}", workload.kind.name(), workload.name)))?;
    Some(Finding::new(
        "CutsRequests",
        &[Cause::Drain, Cause::Rollout, Cause::ScaleDown],
        Outcome::Loses,
        format!("Its last pod to stop exited with {count} request(s) under way."),
        "# On SIGTERM, have the server close its listener, finish its requests, and only then exit.".into(),
    ))
}

pub(super) fn judge(space: &Space, workload: &Workload, drains: &[Drain]) -> Option<Finding> {
    let following = with_routes(workload).filter(|(_, it)| !it.message.publish_not_ready_addresses);
    let (routes, slowest) = following.max_by_key(|(routes, _)| routes.delay())?;
    let delay = i64::try_from(routes.delay().as_millis().div_ceil(1000))
        .ok()
        .filter(|it| workload.stop_delay() < *it)?;
    let (containers, sleep) = (&workload.spec.containers, workload.sleep);
    let hooked = || containers.iter().filter(|it| it.lifecycle.has_pre_stop());
    let short_hook = hooked().find(|it| it.lifecycle.sleep_seconds() < delay);
    let (is_all_hooked, new_pods_wait) =
        (hooked().count() == containers.len(), workload.stop_delay_of_new_pods() >= delay);

    // Other findings speak of these two.
    let is_withdrawn = |it: &Drain| {
        it.last.waivers.iter().all(|it| matches!(it, Waiver::NoReplacement | Waiver::PublishesUnready))
    };
    let is_switched_first = matches!(workload.kind, Kind::Rollout(it) if it.seconds_after_switch() >= Some(delay) && it.switches(&slowest.message.name));
    let affects = [
        (!workload.is_admitted() || !drains.iter().all(is_withdrawn)).then_some(Cause::Drain),
        (!is_switched_first).then_some(Cause::Rollout),
        Some(Cause::ScaleDown),
    ];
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
            format!("# That changes only once a new pod may start beside an old one.\n{}", remedy::accept("NoStopDelay")),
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
    if space.settings.measured.get(&slowest.message.uid) == Some(&routes.delay()) {
        message +=
            &format!(" The traffic of Service {} was measured to go on for {delay} s.", slowest.message.name);
    } else if let Some(route) = routes.name() {
        message += &format!(" Service {} has {route}.", slowest.message.name);
    }
    Some(Finding::new(reason, &Vec::from_iter(affects.into_iter().flatten()), outcome, message, remedy))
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
        Kind::Rollout(_) => format!("kubectl argo rollouts -n {} restart {}", space.name, workload.name),
        Kind::Other(_) => "# Only new pods get the delay, so have these replaced.".into(),
        _ => format!("kubectl -n {} rollout restart {}", space.name, workload.title()),
    }
}
