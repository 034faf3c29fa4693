//! Gives a new pod a preStop sleep, so that it serves while its routes hear of its end.
//!
//! This covers what sends no eviction: rollouts, scale-downs, preemption and plain deletes. The webhooks' selectors
//! have already passed over the pods whose labels or owner rule a sleep out.

use serde::{Deserialize, de::IgnoredAny};
use serde_json::{Value, json};
use sluice_names as names;
use sluice_objects::{self as objects, Hooks, declared::Declared};
use sluice_plan::shared::Sleep;
use sluice_proto::planner::v1;

use super::{
    delay::Delays,
    review::{self, Decision, Request},
};

/// A pod with more gets no sleep. The patch takes about 3 KiB of memory for each container.
const MOST_CONTAINERS: usize = 1000;
const GRACE: &str = "/spec/terminationGracePeriodSeconds";

pub(super) struct Pod {
    pub message: v1::Pod,
    shape: Shape,
}

/// What a patch must know beyond the pod's message.
#[derive(Debug, Deserialize)]
struct Shape {
    #[serde(default)]
    metadata: Metadata,
    spec: Spec,
}

#[derive(Debug, Default, Deserialize)]
struct Metadata {
    annotations: Option<IgnoredAny>,
}

#[derive(Debug, Deserialize)]
struct Spec {
    /// Native sidecars are not among these. They need no sleep, since they stop last.
    containers: Vec<Container>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct Container {
    ports: Vec<IgnoredAny>,
    lifecycle: Option<Hooks>,
}

impl Pod {
    pub(super) fn read(body: &[u8]) -> Option<Self> {
        let Request { namespace, object, .. } = review::read::<Request<Declared<objects::Pod, Shape>>>(body)?;
        Some(Self { message: v1::Pod { namespace, ..object.slim.into() }, shape: object.more })
    }

    pub(super) fn review(&self, delays: &Delays) -> Decision {
        // The kubelet runs a static pod from its own file, whatever its mirror in the API says.
        let is_mirror = self.message.lifecycle.as_ref().is_some_and(|it| it.mirror);
        let containers = &self.shape.spec.containers;
        let patch = match self.given() {
            _ if is_mirror || containers.len() > MOST_CONTAINERS => Vec::new(),
            Some(given) => self.amend(given),
            None => {
                let has_ports = containers.iter().any(|container| !container.ports.is_empty());
                delays.of_pod(&self.message, has_ports).map(|sleep| self.give(sleep)).unwrap_or_default()
            }
        };
        if patch.is_empty() { Decision::Allow } else { Decision::Patch(patch) }
    }

    fn give(&self, sleep: Sleep) -> Vec<Value> {
        let mut patch: Vec<_> = self.add_hooks(sleep.seconds).collect();
        if !patch.is_empty() {
            patch.extend(
                (sleep.grace_seconds != self.grace()).then(|| add(GRACE, sleep.grace_seconds.into())),
            );
            let lacks_annotations = self.shape.metadata.annotations.is_none();
            patch.extend(lacks_annotations.then(|| add("/metadata/annotations", json!({}))));
            patch.extend(record(sleep));
        }
        patch
    }

    /// After another webhook has changed the pod. It may have added a container, or lowered the grace, and the API
    /// server refuses a pod whose sleep is longer than that.
    fn amend(&self, given: Sleep) -> Vec<Value> {
        if self.grace() >= given.grace_seconds {
            return self.add_hooks(given.seconds).collect();
        }
        let ours = self.sleeping(given.seconds).map(|at| format!("/spec/containers/{at}/lifecycle/preStop"));
        match given.within(self.grace()) {
            Some(sleep) => {
                let shortened = ours.map(|path| add(&path, hook(sleep.seconds)));
                shortened.chain(self.add_hooks(sleep.seconds)).chain(record(sleep)).collect()
            }
            None => {
                let keys = [names::STOP_DELAY, names::STOP_DELAY_GRACE].into_iter();
                let records =
                    keys.filter(|key| self.message.annotations.contains_key(*key)).map(annotation_path);
                ours.chain(records).map(|path| json!({"op": "remove", "path": path})).collect()
            }
        }
    }

    /// The sleep that an earlier call gave the pod.
    fn given(&self) -> Option<Sleep> {
        let number = |key| self.message.annotations.get(key)?.parse::<i64>().ok();
        // The annotation alone proves nothing, since it may have been copied into a template.
        let seconds = number(names::STOP_DELAY).filter(|&it| it > 0 && self.sleeping(it).next().is_some())?;
        Some(Sleep { seconds, grace_seconds: number(names::STOP_DELAY_GRACE).unwrap_or(0).max(seconds) })
    }

    /// The positions of the containers whose preStop hook is a native sleep of this length.
    fn sleeping(&self, seconds: i64) -> impl Iterator<Item = usize> {
        let containers = self.shape.spec.containers.iter().enumerate();
        let sleeps =
            move |it: &Container| it.lifecycle.as_ref().and_then(Hooks::native_sleep) == Some(seconds);
        containers.filter(move |(_, container)| sleeps(container)).map(|(at, _)| at)
    }

    /// An operation for each container whose one preStop hook is not taken.
    fn add_hooks(&self, seconds: i64) -> impl Iterator<Item = Value> {
        self.shape.spec.containers.iter().enumerate().filter_map(move |(at, container)| {
            let path = format!("/spec/containers/{at}/lifecycle");
            match &container.lifecycle {
                None => Some(add(&path, json!({"preStop": hook(seconds)}))),
                Some(hooks) => {
                    (!hooks.has_pre_stop()).then(|| add(&format!("{path}/preStop"), hook(seconds)))
                }
            }
        })
    }

    /// The API server has filled it in before any webhook.
    fn grace(&self) -> i64 {
        self.message.lifecycle.as_ref().and_then(|it| it.grace_seconds).unwrap_or_default()
    }
}

fn record(sleep: Sleep) -> [Value; 2] {
    [(names::STOP_DELAY, sleep.seconds), (names::STOP_DELAY_GRACE, sleep.grace_seconds)]
        .map(|(key, number)| add(&annotation_path(key), number.to_string().into()))
}

fn annotation_path(key: &str) -> String {
    format!("/metadata/annotations/{}", key.replace('/', "~1"))
}

fn hook(seconds: i64) -> Value {
    json!({"sleep": {"seconds": seconds}})
}

fn add(path: &str, value: Value) -> Value {
    json!({"op": "add", "path": path, "value": value})
}
