//! Gives a new pod a preStop sleep, so that it serves while the proxies hear of its end.
//!
//! This covers what sends no eviction: rollouts, scale-downs, preemption and plain deletes.

use std::collections::BTreeMap;

use serde::{Deserialize, de::IgnoredAny};
use serde_json::{Value, json};
use sluice_names as names;
use sluice_objects::Hooks;

use super::{
    delay::Delays,
    review::{Decision, Request},
};

const USUAL_GRACE_SECONDS: i64 = 30;
/// A pod with more gets no sleep. The patch takes about 3 KiB of memory for each container.
const MOST_CONTAINERS: usize = 1000;
/// The kubelet runs a static pod from its own file, whatever its mirror in the API says.
const MIRROR: &str = "kubernetes.io/config.mirror";

#[derive(Debug, Deserialize)]
pub(super) struct Pod {
    #[serde(default)]
    metadata: Metadata,
    spec: Spec,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Metadata {
    labels: BTreeMap<String, String>,
    annotations: Option<BTreeMap<String, String>>,
    owner_references: Vec<Owner>,
}

#[derive(Debug, Deserialize)]
struct Owner {
    controller: Option<bool>,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Spec {
    /// Native sidecars are not among these. They need no sleep, since they stop last.
    containers: Vec<Container>,
    termination_grace_period_seconds: Option<i64>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct Container {
    ports: Vec<IgnoredAny>,
    lifecycle: Option<Hooks>,
}

pub(super) fn review(request: &Request<Pod>, delays: &Delays) -> Decision {
    let pod = &request.object;
    if pod.spec.containers.len() > MOST_CONTAINERS {
        return Decision::Allow;
    }
    let given = pod.given_seconds();
    let Some(seconds) = given.or_else(|| wanted_seconds(request, delays)) else { return Decision::Allow };
    let containers = pod.spec.containers.iter().enumerate();
    let mut patch: Vec<_> = containers.filter_map(|(at, container)| container.sleep(at, seconds)).collect();
    if patch.is_empty() {
        return Decision::Allow;
    }
    if given.is_none() {
        // The sleep is taken out of the grace, and the application must keep all that it had.
        let grace = pod.spec.termination_grace_period_seconds.unwrap_or(USUAL_GRACE_SECONDS).max(0);
        patch.push(add("/spec/terminationGracePeriodSeconds", grace.saturating_add(seconds).into()));
        patch.extend(pod.metadata.annotations.is_none().then(|| add("/metadata/annotations", json!({}))));
        let path = format!("/metadata/annotations/{}", names::STOP_DELAY.replace('/', "~1"));
        patch.push(add(&path, seconds.to_string().into()));
    }
    Decision::Patch(patch)
}

fn wanted_seconds(request: &Request<Pod>, delays: &Delays) -> Option<i64> {
    let pod = &request.object;
    let selected = delays.of_pod(&request.namespace, &pod.metadata.labels);
    let delay = selected.or_else(|| pod.may_get_a_service().then_some(delays.usual))?;
    let seconds = sluice_plan::shared::sleep_seconds(delay);
    (seconds > 0 && pod.annotation(MIRROR).is_none()).then_some(seconds)
}

impl Pod {
    /// The sleep that an earlier call gave the pod. Its grace has been raised already.
    fn given_seconds(&self) -> Option<i64> {
        let seconds = self.annotation(names::STOP_DELAY)?.parse().ok()?;
        // The annotation alone proves nothing, since it may have been copied into a template.
        let mut hooks = self.spec.containers.iter().filter_map(|container| container.lifecycle.as_ref());
        let fits = (1..=self.spec.termination_grace_period_seconds?).contains(&seconds);
        (fits && hooks.any(|hooks| hooks.sleep_seconds() == seconds)).then_some(seconds)
    }

    /// In one `kubectl apply`, a Deployment's first pods often come before their Service.
    fn may_get_a_service(&self) -> bool {
        self.metadata.owner_references.iter().any(|owner| owner.controller == Some(true))
            && self.spec.containers.iter().any(|container| !container.ports.is_empty())
    }

    fn annotation(&self, key: &str) -> Option<&String> {
        self.metadata.annotations.as_ref()?.get(key)
    }
}

impl Container {
    /// The operation that adds the sleep, unless the container's one preStop hook is taken.
    fn sleep(&self, at: usize, seconds: i64) -> Option<Value> {
        let (path, hook) =
            (format!("/spec/containers/{at}/lifecycle"), json!({"sleep": {"seconds": seconds}}));
        match &self.lifecycle {
            None => Some(add(&path, json!({"preStop": hook}))),
            Some(hooks) => (!hooks.has_pre_stop()).then(|| add(&format!("{path}/preStop"), hook)),
        }
    }
}

fn add(path: &str, value: Value) -> Value {
    json!({"op": "add", "path": path, "value": value})
}
