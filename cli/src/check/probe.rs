//! Whether a new pod gets requests only once it listens.

use sluice_objects::declared::Container;
use sluice_proto::planner::v1::{self, service_port::Target};

use super::{
    finding::{Cause, Finding, Outcome},
    workload::Workload,
};

pub(super) fn judge(workload: &Workload) -> Option<Finding> {
    let containers = &workload.spec.containers;
    let has_probe = |it: &Container| it.readiness_probe.is_some() || it.startup_probe.is_some();
    let targets: Vec<_> = workload.services.iter().flat_map(|it| it.request_ports()).map(target).collect();
    let serving = |target: &String| {
        containers.iter().find(|it| {
            it.ports.iter().any(|it| it.name == *target || it.container_port.to_string() == *target)
        })
    };
    // The Service's other ports may be a helper's, such as a reloader's, on which no client waits.
    let (place, port) = match targets.iter().find_map(|it| Some((serving(it)?, it))) {
        Some((container, _)) if has_probe(container) => return None,
        Some((container, port)) => (format!("the container {}", container.name), port.as_str()),
        None if containers.iter().any(has_probe) => return None,
        None => ("the container that serves".into(), targets.first().map_or("PORT", String::as_str)),
    };
    Some(Finding::new(
        "NoReadinessProbe",
        &[Cause::Drain, Cause::Rollout],
        Outcome::MayLose,
        "A new pod gets requests as soon as it starts, whether or not it listens yet.".into(),
        format!("# In {place}:\nreadinessProbe:\n  tcpSocket: {{port: {port}}}"),
    ))
}

fn target(port: &v1::ServicePort) -> String {
    match &port.target {
        Some(Target::TargetPort(number)) => number.to_string(),
        Some(Target::TargetPortName(name)) => name.clone(),
        None => port.port.to_string(),
    }
}
