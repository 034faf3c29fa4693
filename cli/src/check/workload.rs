//! A workload, with the facts that decide whether it loses requests.

use std::collections::BTreeMap;

use sluice_objects::{
    Object,
    declared::{self, Container, Declared, Spec},
};
use sluice_plan::shared::{self, Exempt, NewPod, Routes, Sleep, Sources, TEMPLATE_HASH};
use sluice_proto::planner::v1;

use super::space::{Cover, Service, Space, within};

/// Stands for the size of a DaemonSet whose pods are not among the objects.
const SEVERAL: i64 = 2;

pub(super) enum Kind {
    Deployment {
        message: Box<v1::Workload>,
        most_unavailable: i64,
    },
    StatefulSet,
    DaemonSet,
    /// A bare pod, or the pods of a controller of which only the kind and the name are known.
    Other(String),
}

pub(super) struct Workload<'a> {
    pub kind: Kind,
    pub name: String,
    pub replicas: i64,
    /// Its template or, without one, its first pod.
    pub pod: v1::Pod,
    pub containers: &'a [Container],
    /// The shortest stop delay among its running pods, in seconds. Webhooks may have changed them.
    pub running_stop_delay: Option<i64>,
    pub cover: Cover,
    pub services: Vec<&'a Service>,
    /// Those of each of `services`.
    pub routes: Vec<Routes>,
    /// What admission gives its new pods. `None` if it is not asked to.
    pub sleep: Option<Result<Sleep, Exempt>>,
    /// The positions of its budgets in the namespace.
    pub budgets: Vec<usize>,
    /// The longest withdraw delay of its Services, in whole seconds.
    pub delay: i64,
}

/// Running pods by the kind and the name of their workload.
type Running<'a> = BTreeMap<(String, String), Vec<(v1::Pod, &'a declared::Pod)>>;

pub(super) fn find<'a>(space: &'a Space<'a>, sources: &'a Sources<'a>) -> Vec<Workload<'a>> {
    let manifests = space.manifests;
    let mut running = Running::new();
    for pod in within(&manifests.pods, space.name) {
        let message = v1::Pod::from(pod.slim.clone());
        if message.deletion_time.is_none() && !shared::is_finished(&message) {
            running.entry(owner(&message)).or_default().push((message, pod));
        }
    }
    let mut finder = Finder { space, sources, running, found: Vec::new() };
    for deployment in within(&manifests.deployments, space.name) {
        let message = Box::new(v1::Workload::from(deployment.slim.clone()));
        let replicas = message.replicas.unwrap_or(1).into();
        let most_unavailable = deployment.more.spec.most_unavailable(replicas);
        finder.declare(deployment, Kind::Deployment { message, most_unavailable }, Some(replicas));
    }
    for set in within(&manifests.stateful_sets, space.name) {
        let replicas = v1::Workload::from(set.slim.clone()).replicas.unwrap_or(1);
        finder.declare(set, Kind::StatefulSet, Some(replicas.into()));
    }
    within(&manifests.daemon_sets, space.name).for_each(|set| finder.declare(set, Kind::DaemonSet, None));
    for ((kind, name), pods) in std::mem::take(&mut finder.running) {
        finder.add(Kind::Other(kind), name, pods.len() as i64, (pods[0].0.clone(), pods[0].1), &pods);
    }
    finder.found
}

struct Finder<'a> {
    space: &'a Space<'a>,
    sources: &'a Sources<'a>,
    running: Running<'a>,
    found: Vec<Workload<'a>>,
}

impl<'a> Finder<'a> {
    fn declare<T: Object>(
        &mut self,
        object: &'a Declared<T, Spec<declared::Workload>>,
        kind: Kind,
        replicas: Option<i64>,
    ) {
        let name = object.metadata().name.clone();
        let pods = self.running.remove(&(T::KIND.into(), name.clone())).unwrap_or_default();
        let replicas = replicas.unwrap_or(if pods.is_empty() { SEVERAL } else { pods.len() as i64 });
        if replicas > 0 {
            let spec = &object.more.spec;
            let mut pod = v1::Pod { namespace: self.space.name.into(), ..spec.template.slim.clone().into() };
            // What the controller adds to the template.
            let owner = v1::OwnerRef {
                api_version: "apps/v1".into(),
                kind: if matches!(kind, Kind::Deployment { .. }) { "ReplicaSet" } else { T::KIND }.into(),
                controller: Some(true),
                ..Default::default()
            };
            pod.lifecycle.get_or_insert_default().owners = vec![owner];
            if matches!(kind, Kind::StatefulSet) {
                (pod.hostname, pod.subdomain) = (format!("{name}-0"), spec.service_name.clone());
            }
            self.add(kind, name, replicas, (pod, &spec.template), &pods);
        }
    }

    fn add(
        &mut self,
        kind: Kind,
        name: String,
        replicas: i64,
        (pod, template): (v1::Pod, &'a declared::Pod),
        pods: &[(v1::Pod, &declared::Pod)],
    ) {
        let space = self.space;
        // Controllers and operators give running pods labels that the template lacks.
        let selects = |selector: &sluice_names::Selector| {
            selector.matches(&pod.labels) || pods.iter().any(|(pod, _)| selector.matches(&pod.labels))
        };
        let (usual_delay, containers) = (space.settings.withdraw_delay, &template.more.spec.containers);
        let routes =
            |it: &v1::Service| Routes::of(it, self.sources, usual_delay, shared::names_pod(it, &pod));
        let mut services: Vec<_> = space.services.iter().filter(|it| selects(&it.selector)).collect();
        let cover = if space.cover == Cover::On && shared::opts_out(&pod.labels) {
            Cover::LeftOut
        } else {
            space.cover
        };
        let stateful_set = v1::Workload {
            kind: "StatefulSet".into(),
            replicas: replicas.try_into().ok(),
            ..Default::default()
        };
        let new = NewPod {
            pod: &pod,
            has_ports: containers.iter().any(|container| !container.ports.is_empty()),
            workload: match &kind {
                Kind::Deployment { message, .. } => Some(message),
                Kind::StatefulSet => Some(&stateful_set),
                Kind::DaemonSet | Kind::Other(_) => None,
            },
            has_single_writer: shared::has_single_writer(&pod, &space.claims),
            services: services.iter().map(|it| (&it.message, routes(&it.message))).collect(),
        };
        let is_asked = cover == Cover::On
            && shared::is_asked_for(&pod, &space.labels, space.settings.stop_delay_for_all);
        let sleep = is_asked.then(|| new.sleep(usual_delay));
        // Such a Service lists peers, ready or not, and promises them no traffic.
        services.retain(|it| !it.message.publish_not_ready_addresses);
        let routes: Vec<_> = services.iter().map(|it| routes(&it.message)).collect();
        let delay = routes.iter().map(Routes::delay).max().unwrap_or_default();
        self.found.push(Workload {
            kind,
            name,
            replicas,
            containers,
            running_stop_delay: pods.iter().map(|(pod, _)| stop_delay(pod)).min(),
            cover,
            budgets: (0..space.budgets.len()).filter(|&at| selects(&space.budgets[at].selector)).collect(),
            delay: delay.as_millis().div_ceil(1000).try_into().unwrap_or(i32::MAX).into(),
            services,
            routes,
            sleep,
            pod,
        });
    }
}

impl Workload<'_> {
    pub(super) fn is_admitted(&self) -> bool {
        self.cover == Cover::On
    }

    pub(super) fn kind_name(&self) -> &str {
        match &self.kind {
            Kind::Deployment { .. } => "Deployment",
            Kind::StatefulSet => "StatefulSet",
            Kind::DaemonSet => "DaemonSet",
            Kind::Other(kind) => kind,
        }
    }

    /// As kubectl names it.
    pub(super) fn title(&self) -> String {
        format!("{}/{}", self.kind_name().to_lowercase(), self.name)
    }
}

pub(super) fn stop_delay(pod: &v1::Pod) -> i64 {
    pod.lifecycle.as_ref().map_or(0, |lifecycle| lifecycle.stop_delay_seconds)
}

/// A Deployment names each ReplicaSet after itself and the hash, so the ReplicaSets need not be read.
fn owner(pod: &v1::Pod) -> (String, String) {
    let Some(owner) = pod.lifecycle.iter().flat_map(|it| &it.owners).find(|owner| owner.controller()) else {
        return ("Pod".into(), pod.name.clone());
    };
    let hash = pod.labels.get(TEMPLATE_HASH).filter(|_| owner.kind == "ReplicaSet");
    match hash.and_then(|hash| owner.name.strip_suffix(hash)?.strip_suffix('-')) {
        Some(deployment) => ("Deployment".into(), deployment.into()),
        None => (owner.kind.clone(), owner.name.clone()),
    }
}
