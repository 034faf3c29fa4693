//! A workload, with the facts that decide whether it loses requests.

use std::collections::{BTreeMap, BTreeSet};

use sluice_names::{self as names, TEMPLATE_HASH};
use sluice_objects::{
    Metadata, Object, Rollout,
    declared::{self, Declared, PodSpec, Spec},
};
use sluice_plan::shared::{self, Exempt, NewPod, Routes, Sleep, Sources};
use sluice_proto::planner::v1;

use super::{
    groups::{self, Group},
    space::{Cover, Service, Space, within},
};

/// Stands for the size of a DaemonSet whose pods are not among the objects.
const SEVERAL: i64 = 2;
/// Of a larger StatefulSet, only the first pods are given their own labels.
const MOST_ORDINALS: i64 = 100;

pub(super) enum Kind<'a> {
    Deployment(Box<v1::Workload>),
    Rollout(&'a Rollout),
    StatefulSet,
    DaemonSet,
    /// A bare pod, or the pods of a controller of which only the kind and the name are known.
    Other(String),
}

pub(super) struct Workload<'a> {
    pub kind: Kind<'a>,
    pub name: String,
    /// Under an autoscaler, its minimum.
    pub replicas: i64,
    pub is_autoscaled: bool,
    /// How many more it has now.
    pub above_minimum: i64,
    /// How many pods an update may stop before any new one is ready.
    pub stopped_first: i64,
    /// The reasons in its annotation `sluice.dev/accept`.
    pub accepted: Vec<String>,
    /// Its template or, without one, its first pod.
    pub pod: v1::Pod,
    pub spec: &'a PodSpec,
    /// The shortest stop delay among its running pods, in seconds. Webhooks may have changed them.
    pub running_stop_delay: Option<i64>,
    pub cover: Cover,
    pub groups: Vec<Group>,
    pub services: Vec<&'a Service>,
    /// Those of each of `services`.
    pub routes: Vec<Routes>,
    /// What admission gives its new pods. `None` if it is not asked to.
    pub sleep: Option<Result<Sleep, Exempt>>,
    /// The positions of its budgets in the namespace.
    pub budgets: Vec<usize>,
}

/// A running pod, and the same as it was declared.
type Running<'a> = (v1::Pod, &'a declared::Pod);

pub(super) fn find<'a>(space: &'a Space<'a>, sources: &'a Sources<'a>) -> Vec<Workload<'a>> {
    let manifests = space.manifests;
    let mut running = BTreeMap::<_, Vec<_>>::new();
    for pod in within(&manifests.pods, space.name).filter(|it| !it.more.is_helm_hook()) {
        let message = v1::Pod::from(pod.slim.clone());
        if shared::is_live(&message) {
            running.entry(owner(&message)).or_default().push((message, pod));
        }
    }
    let autoscalers = within(&manifests.autoscalers, space.name).map(|it| &it.spec);
    let autoscalers = autoscalers.chain(within(&manifests.scaled_objects, space.name).map(|it| &it.spec));
    let minimums = autoscalers.map(|it| (it.target(), it.replicas())).collect();
    let mut finder = Finder { space, sources, running, minimums, found: Vec::new() };

    let mut templates = BTreeSet::new();
    for rollout in within(&manifests.rollouts, space.name) {
        templates.extend(rollout.template_source());
        let source = rollout
            .template_source()
            .and_then(|it| manifests.deployments.get(&(space.name.into(), it.into())));
        let template = source.map_or(&rollout.spec.template, |it| &it.more.spec.template);
        let size = Some(rollout.spec.replicas.unwrap_or(1));
        finder.declare(Kind::Rollout(rollout), &rollout.metadata, size, (template, ""), |it| {
            rollout.stopped_first(it)
        });
    }
    for deployment in within(&manifests.deployments, space.name) {
        let message = Box::new(v1::Workload::from(deployment.slim.clone()));
        let size = Some(message.replicas.unwrap_or((!templates.contains(&*message.name)).into()).into());
        finder.declare_usual(Kind::Deployment(message), deployment, size);
    }
    for set in within(&manifests.stateful_sets, space.name) {
        finder.declare_usual(
            Kind::StatefulSet,
            set,
            Some(v1::Workload::from(set.slim.clone()).replicas.unwrap_or(1).into()),
        );
    }
    within(&manifests.daemon_sets, space.name)
        .for_each(|set| finder.declare_usual(Kind::DaemonSet, set, None));
    for ((kind, name), pods) in std::mem::take(&mut finder.running) {
        let workload = finder.complete(Kind::Other(kind), name, pods.len() as i64, pods[0].clone(), &pods);
        finder.found.push(workload);
    }
    finder.found
}

struct Finder<'a> {
    space: &'a Space<'a>,
    sources: &'a Sources<'a>,
    /// By the kind and the name of their workload, as are the autoscalers' minimums.
    running: BTreeMap<(String, String), Vec<Running<'a>>>,
    minimums: BTreeMap<(&'a str, &'a str), i64>,
    found: Vec<Workload<'a>>,
}

impl<'a> Finder<'a> {
    fn declare_usual<T: Object>(
        &mut self,
        kind: Kind<'a>,
        object: &'a Declared<T, Spec<declared::Workload>>,
        size: Option<i64>,
    ) {
        let spec = &object.more.spec;
        self.declare(kind, object.metadata(), size, (&spec.template, &spec.service_name), |it| {
            spec.stopped_first(T::KIND, it)
        });
    }

    fn declare(
        &mut self,
        kind: Kind<'a>,
        Metadata { name, annotations, .. }: &Metadata,
        size: Option<i64>,
        (template, service_name): (&'a declared::Pod, &str),
        stopped_first: impl FnOnce(i64) -> i64,
    ) {
        let pods = self.running.remove(&(kind.name().into(), name.clone())).unwrap_or_default();
        let size = size.unwrap_or(if pods.is_empty() { SEVERAL } else { pods.len() as i64 });
        if size <= 0 {
            return;
        }
        let minimum = self.minimums.get(&(kind.name(), name)).copied();
        let replicas = minimum.unwrap_or(size);
        let mut pod = v1::Pod { namespace: self.space.name.into(), ..template.slim.clone().into() };
        // What the controller adds to the template.
        let owner = v1::OwnerRef {
            api_version: "apps/v1".into(),
            kind: if kind.hash_label().is_some() { "ReplicaSet" } else { kind.name() }.into(),
            controller: Some(true),
            ..Default::default()
        };
        pod.lifecycle.get_or_insert_default().owners = vec![owner];
        if let Some(key) = kind.hash_label() {
            let hash = pods.iter().find_map(|(pod, _)| pod.labels.get(key)).map_or("unknown", String::as_str);
            pod.labels.insert(key.into(), hash.into());
        }
        if matches!(kind, Kind::StatefulSet) {
            (pod.hostname, pod.subdomain) = (format!("{name}-0"), service_name.into());
        }
        let mut workload = self.complete(kind, name.clone(), replicas, (pod, template), &pods);
        workload.accepted.extend(accepted(&annotations.kept));
        self.found.push(Workload {
            is_autoscaled: minimum.is_some(),
            above_minimum: (size - replicas).max(0),
            stopped_first: stopped_first(replicas),
            ..workload
        });
    }

    fn complete(
        &self,
        kind: Kind<'a>,
        name: String,
        replicas: i64,
        (pod, template): Running<'a>,
        pods: &[Running],
    ) -> Workload<'a> {
        let (space, spec) = (self.space, &template.more.spec);
        let with_ordinal = |ordinal: i64| {
            let own = [
                ("statefulset.kubernetes.io/pod-name", format!("{name}-{ordinal}")),
                ("apps.kubernetes.io/pod-index", ordinal.to_string()),
            ];
            pod.labels.clone().into_iter().chain(own.map(|(key, value)| (key.into(), value))).collect()
        };
        let known = match kind {
            Kind::StatefulSet if pods.is_empty() => {
                (0..replicas.min(MOST_ORDINALS)).map(with_ordinal).collect()
            }
            _ => pods.iter().map(|(pod, _)| pod.labels.clone()).collect(),
        };
        let groups = groups::of(space, known, &pod, replicas);
        let all = |of: fn(&Group) -> &Vec<usize>| {
            BTreeSet::from_iter(groups.iter().flat_map(of).copied()).into_iter()
        };
        let services: Vec<_> = all(|it| &it.services).map(|at| &space.services[at]).collect();
        let usual_delay = space.settings.withdraw_delay;
        let routes = |it: &Service| {
            Routes::of(&it.message, self.sources, usual_delay, shared::names_pod(&it.message, &pod))
                .measured(space.settings.measured.get(&it.message.uid).copied())
        };
        let cover = if space.cover == Cover::On && shared::opts_out(&pod.labels) {
            Cover::LeftOut
        } else {
            space.cover
        };
        let scaled = kind.message(replicas);
        let new = NewPod {
            pod: &pod,
            has_ports: spec.containers.iter().any(|container| !container.ports.is_empty()),
            workload: scaled.as_ref(),
            has_single_writer: shared::has_single_writer(&pod, &space.claims),
            services: services.iter().map(|it| (&it.message, routes(it))).collect(),
        };
        let is_asked = cover == Cover::On
            && shared::is_asked_for(&pod, &space.labels, space.settings.stop_delay_for_all);
        Workload {
            sleep: is_asked.then(|| new.sleep(usual_delay)),
            routes: services.iter().map(|it| routes(it)).collect(),
            budgets: all(|it| &it.budgets).collect(),
            running_stop_delay: pods.iter().map(|(pod, _)| stop_delay(pod)).min(),
            accepted: accepted(&pod.annotations),
            is_autoscaled: false,
            above_minimum: 0,
            stopped_first: 1,
            kind,
            name,
            replicas,
            spec,
            cover,
            groups,
            services,
            pod,
        }
    }
}

impl Kind<'_> {
    pub(super) fn name(&self) -> &str {
        match self {
            Self::Deployment(_) => "Deployment",
            Self::Rollout(_) => "Rollout",
            Self::StatefulSet => "StatefulSet",
            Self::DaemonSet => "DaemonSet",
            Self::Other(kind) => kind,
        }
    }

    /// The label by which its ReplicaSets tell their pods apart, if it has any.
    pub(super) fn hash_label(&self) -> Option<&'static str> {
        match self {
            Self::Deployment(_) => Some(TEMPLATE_HASH),
            Self::Rollout(_) => Some(Rollout::HASH),
            _ => None,
        }
    }

    /// What tells the actuator how many pods there should be. For a Rollout, that is its ReplicaSet.
    pub(super) fn message(&self, replicas: i64) -> Option<v1::Workload> {
        let of_kind = |kind: &str| v1::Workload { kind: kind.into(), ..Default::default() };
        let workload = match self {
            Self::Deployment(message) => (**message).clone(),
            Self::Rollout(_) => of_kind("ReplicaSet"),
            Self::StatefulSet => of_kind("StatefulSet"),
            Self::DaemonSet | Self::Other(_) => return None,
        };
        Some(v1::Workload { replicas: replicas.try_into().ok(), ..workload })
    }
}

impl Workload<'_> {
    pub(super) fn is_admitted(&self) -> bool {
        self.cover == Cover::On
    }

    /// For how many seconds its pods serve on once they are told to stop.
    pub(super) fn stop_delay(&self) -> i64 {
        self.running_stop_delay.unwrap_or_else(|| self.stop_delay_of_new_pods())
    }

    /// Admission gives its sleep only to the containers that have no hook.
    pub(super) fn stop_delay_of_new_pods(&self) -> i64 {
        let containers = &self.spec.containers;
        let hooks =
            containers.iter().filter(|it| it.lifecycle.has_pre_stop()).map(|it| it.lifecycle.sleep_seconds());
        match self.sleep {
            Some(Ok(given)) if hooks.clone().count() < containers.len() => {
                hooks.fold(given.seconds, i64::min)
            }
            _ => stop_delay(&self.pod),
        }
    }

    /// Sluice's own pods fail over in their own ways.
    pub(super) fn is_sluices_own(&self) -> bool {
        self.pod.labels.get(names::APP_NAME).is_some_and(|it| it == "sluice")
    }

    /// Whether a second pod might write to the same data, or to a copy of its own.
    pub(super) fn may_hold_data(&self, space: &Space) -> bool {
        let is_recreated = matches!(&self.kind, Kind::Deployment(it) if it.strategy == "Recreate");
        matches!(self.kind, Kind::StatefulSet) || is_recreated || self.has_single_writer(space)
    }

    pub(super) fn has_single_writer(&self, space: &Space) -> bool {
        shared::has_single_writer(&self.pod, &space.claims)
    }

    /// Where its size is set, as the start of a remedy.
    pub(super) fn scale_field(&self) -> Option<&'static str> {
        match self.kind {
            Kind::DaemonSet | Kind::Other(_) => None,
            _ if self.is_autoscaled => Some("its autoscaler's spec:\nminReplicas"),
            _ => Some("spec:\nreplicas"),
        }
    }

    /// As kubectl names it.
    pub(super) fn title(&self) -> String {
        format!("{}/{}", self.kind.name().to_lowercase(), self.name)
    }
}

fn stop_delay(pod: &v1::Pod) -> i64 {
    pod.lifecycle.as_ref().map_or(0, |lifecycle| lifecycle.stop_delay_seconds)
}

fn accepted(annotations: &BTreeMap<String, String>) -> Vec<String> {
    annotations.get(names::ACCEPT).iter().flat_map(|it| it.split(',')).map(|it| it.trim().into()).collect()
}

/// A ReplicaSet is named after its owner and the hash, so the ReplicaSets need not be read.
fn owner(pod: &v1::Pod) -> (String, String) {
    let Some(owner) = pod.lifecycle.iter().flat_map(|it| &it.owners).find(|owner| owner.controller()) else {
        return ("Pod".into(), pod.name.clone());
    };
    let above = |(kind, key): (&str, &str)| {
        let hash = pod.labels.get(key).filter(|_| owner.kind == "ReplicaSet")?;
        Some((kind.into(), owner.name.strip_suffix(hash)?.strip_suffix('-')?.into()))
    };
    let known = [("Deployment", TEMPLATE_HASH), ("Rollout", Rollout::HASH)].into_iter().find_map(above);
    known.unwrap_or_else(|| (owner.kind.clone(), owner.name.clone()))
}
