//! The request, checked, sorted and indexed, and one namespace's part of it.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::{HashMap, HashSet};
use jiff::{SignedDuration, Timestamp};
use sluice_names::{self as names, Selector};
use sluice_proto::planner::v1;

use super::{
    gauged::Gauged,
    pin::Pin,
    pod::Pod,
    selection::{self, Tries},
    service::Service,
    workloads::Workloads,
};
use crate::{
    InvalidRequest,
    route::Sources,
    view::{
        claims::Claims,
        clock,
        lists::{by_key, by_namespace, group, within_limit},
        policy::Policy,
    },
};

/// The fields that departures read, from either kind of request.
pub(crate) struct Lists<'a> {
    pub now: Option<sluice_proto::Timestamp>,
    pub policy: Option<&'a v1::TerminationPolicy>,
    pub namespaces: &'a [v1::Namespace],
    pub pods: &'a [v1::Pod],
    pub services: &'a [v1::Service],
    pub published_service_uids: &'a [String],
    pub budgets: &'a [v1::Budget],
    pub workloads: &'a [v1::Workload],
    pub network_policies: &'a [v1::NetworkPolicy],
    pub volume_claims: &'a [v1::VolumeClaim],
    pub histories: &'a [v1::PodHistory],
    pub nodes: &'a [v1::Node],
    pub departed_nodes: &'a [String],
    pub route_sources: &'a [v1::RouteSource],
    pub gauged: Option<&'a v1::Gauged>,
}

/// What the namespaces of one request share.
pub(crate) struct Cluster<'a> {
    now: Timestamp,
    policy: Policy,
    namespaces: BTreeMap<&'a str, &'a v1::Namespace>,
    pods: HashMap<&'a str, Vec<&'a v1::Pod>>,
    services: HashMap<&'a str, Vec<&'a v1::Service>>,
    budgets: HashMap<&'a str, Vec<&'a v1::Budget>>,
    published: HashSet<&'a str>,
    workloads: Workloads<'a>,
    volume_claims: Claims<'a>,
    histories: BTreeMap<&'a str, &'a v1::PodHistory>,
    nodes: BTreeMap<&'a str, &'a v1::Node>,
    departed_nodes: HashSet<&'a str>,
    route_sources: Sources<'a>,
    gauged: Gauged<'a>,
    local_pins: HashMap<&'a str, Vec<Pin<'a>>>,
    /// Each with the selector of the namespaces that it reaches. `None` reaches all.
    remote_pins: Vec<(Pin<'a>, Option<&'a v1::LabelSelector>)>,
    tries: Tries,
}

impl<'a> Cluster<'a> {
    pub(crate) fn read(lists: Lists<'a>) -> Result<Self, InvalidRequest> {
        let set =
            |field, items: &'a [String]| Ok(within_limit(field, items)?.iter().map(String::as_str).collect());
        let mut cluster = Self {
            now: clock::read_now(lists.now)?,
            policy: Policy::read(lists.policy)?,
            namespaces: by_key("namespaces", lists.namespaces, |it| it.name.as_str())?,
            pods: by_namespace("pods", lists.pods, |it| (&it.namespace, &it.name))?,
            services: by_namespace("services", lists.services, |it| (&it.namespace, &it.name))?,
            budgets: by_namespace("budgets", lists.budgets, |it| (&it.namespace, &it.name))?,
            published: set("published_service_uids", lists.published_service_uids)?,
            workloads: Workloads::read(lists.workloads)?,
            volume_claims: Claims::read(lists.volume_claims)?,
            histories: by_key("histories", lists.histories, |it| it.uid.as_str())?,
            nodes: by_key("nodes", lists.nodes, |it| it.name.as_str())?,
            departed_nodes: set("departed_nodes", lists.departed_nodes)?,
            route_sources: Sources::read(lists.route_sources)?,
            gauged: Gauged::read(lists.gauged)?,
            local_pins: HashMap::default(),
            remote_pins: Vec::new(),
            tries: Tries::default(),
        };
        cluster.read_pins(&lists)?;
        Ok(cluster)
    }

    pub(crate) fn of_one_namespace(
        request: &'a v1::PlanDeparturesRequest,
    ) -> Result<(Self, &'a str), InvalidRequest> {
        let namespace = (request.namespace.as_ref().filter(|it| !it.name.is_empty()))
            .ok_or_else(|| InvalidRequest::new("namespace.name", "is required"))?;
        let cluster = Self::read(Lists {
            now: request.now,
            policy: request.policy.as_ref(),
            namespaces: std::slice::from_ref(namespace),
            pods: &request.pods,
            services: &request.services,
            published_service_uids: &request.published_service_uids,
            budgets: &request.budgets,
            workloads: &request.workloads,
            network_policies: &request.network_policies,
            volume_claims: &request.volume_claims,
            histories: &request.histories,
            nodes: &request.nodes,
            departed_nodes: &request.departed_nodes,
            route_sources: &request.route_sources,
            gauged: request.gauged.as_ref(),
        })?;
        Ok((cluster, &namespace.name))
    }

    /// Keeps only the selectors that read a label which a departure might remove. Most read none.
    fn read_pins(&mut self, lists: &Lists<'a>) -> Result<(), InvalidRequest> {
        let by_label = lists.services.iter().filter(|_| self.policy.withdraw_by_label);
        let selectors: Vec<_> = by_label.filter_map(|it| Selector::of_service(it)?.ok()).collect();
        let removable: HashSet<_> =
            selectors.iter().flat_map(Selector::required).map(|(key, _)| key).collect();
        let pin = |message| Pin::read(message, |key| names::is_template_hash(key) || removable.contains(key));

        for budget in lists.budgets {
            self.local_pins
                .entry(&budget.namespace)
                .or_default()
                .extend(budget.selector.as_ref().and_then(pin));
        }
        for policy in
            by_key("network_policies", lists.network_policies, |it| (&it.namespace, &it.name))?.values()
        {
            let local = policy.local_selectors.iter().filter_map(pin);
            self.local_pins.entry(&policy.namespace).or_default().extend(local);
            let remote = policy.remote_selectors.iter().enumerate();
            self.remote_pins.extend(
                remote.filter_map(|(at, it)| Some((pin(it)?, policy.remote_namespace_selectors.get(at)))),
            );
        }
        Ok(())
    }

    /// The namespaces in which some pod has a departure, whether or not a drain asks for it.
    pub(crate) fn namespaces_with_departures(&self) -> BTreeSet<&'a str> {
        let has_any = |pods: &[&'a v1::Pod]| pods.iter().any(|pod| self.pod(pod).has_departure());
        self.pods.iter().filter(|(_, pods)| has_any(pods)).map(|(namespace, _)| *namespace).collect()
    }

    /// Fails once the request as a whole has cost too much.
    pub(crate) fn check_cost(&self) -> Result<(), InvalidRequest> {
        self.tries.check()
    }

    fn pod(&self, message: &'a v1::Pod) -> Pod<'a> {
        let history = self.histories.get(message.uid.as_str()).copied();
        Pod::read(message, history, &self.workloads, self.now)
    }
}

/// One namespace.
pub(crate) struct Snapshot<'a> {
    pub now: Timestamp,
    pub(crate) policy: &'a Policy,
    /// In the order of their names.
    pub pods: Vec<Pod<'a>>,
    pub services: Vec<Service<'a>>,
    pub(crate) budgets: &'a [&'a v1::Budget],
    /// Whether admission's webhooks see this namespace.
    has_admission: bool,
    cluster: &'a Cluster<'a>,
}

impl<'a> Snapshot<'a> {
    pub(crate) fn of(cluster: &'a Cluster<'a>, name: &str) -> Result<Self, InvalidRequest> {
        let unknown = v1::Namespace { name: name.into(), ..Default::default() };
        let namespace = cluster.namespaces.get(name).copied().unwrap_or(&unknown);
        let mut pods: Vec<_> = group(&cluster.pods, name).iter().map(|pod| cluster.pod(pod)).collect();
        let services: Vec<_> = (group(&cluster.services, name).iter())
            .filter_map(|it| {
                Service::read(
                    it,
                    cluster.published.contains(it.uid.as_str()),
                    &cluster.route_sources,
                    &cluster.policy,
                )
            })
            .collect();
        let budgets = group(&cluster.budgets, name);

        cluster.tries.spend(cluster.remote_pins.len())?;
        let remote = (cluster.remote_pins.iter())
            .filter(|(_, reach)| reach.is_none_or(|selector| Pin::reaches(selector, namespace)));
        let pins: Vec<_> =
            group(&cluster.local_pins, name).iter().chain(remote.map(|(pin, _)| pin)).collect();
        selection::select(&mut pods, &services, budgets, &pins, &cluster.departed_nodes, &cluster.tries)?;

        for pod in pods.iter_mut().filter(|pod| pod.message.ready) {
            let owner = pod.controller().and_then(|owner| cluster.workloads.get(&owner.uid));
            let min_ready = SignedDuration::from_secs(owner.map_or(0, |it| it.min_ready_seconds).into());
            let warm_up =
                pod.endpoint_of.iter().map(|&it| services[it].warm_up(pod.message)).fold(min_ready, Ord::max);
            let since = clock::read(pod.lifecycle.ready_time).filter(|_| warm_up.is_positive());
            pod.warming_until = since.map(|it| clock::after(it, warm_up)).filter(|&end| cluster.now < end);
        }

        let has_admission =
            cluster.policy.admission && is_admitted(namespace, cluster.policy.admission_namespaces.as_ref());
        Ok(Self {
            now: cluster.now,
            policy: &cluster.policy,
            pods,
            services,
            budgets,
            has_admission,
            cluster,
        })
    }

    /// The pod of this name and UID.
    pub(crate) fn find(&self, pod: &v1::ObjectRef) -> Option<&Pod<'a>> {
        self.named(&pod.name).filter(|it| it.namespace() == pod.namespace && it.message.uid == pod.uid)
    }

    pub(crate) fn named(&self, name: &str) -> Option<&Pod<'a>> {
        Some(&self.pods[self.pods.binary_search_by(|pod| pod.name().cmp(name)).ok()?])
    }

    /// Whether admission looks after the pod.
    pub(crate) fn admits(&self, pod: &Pod) -> bool {
        self.has_admission && !opts_out(&pod.message.labels) && !pod.is_mirror()
    }

    pub(crate) fn services_of<'s>(&'s self, pod: &'s Pod) -> impl Iterator<Item = &'s Service<'a>> {
        pod.services.iter().map(|&service| &self.services[service])
    }

    /// The pod's budget, unless it has none or several.
    pub(crate) fn budget_of(&self, pod: &Pod) -> Option<&'a v1::Budget> {
        if let [budget] = pod.budgets[..] { Some(self.budgets[budget]) } else { None }
    }

    /// The ReplicaSet that would start the pod's replacement.
    pub(crate) fn replica_set_of(&self, pod: &Pod<'a>) -> Option<&'a v1::Workload> {
        pod.home.or_else(|| self.workload(pod.controller()?)).filter(|set| set.kind == "ReplicaSet")
    }

    /// The time that the proxies of the pod's slowest Service get.
    pub(crate) fn longest_delay(&self, pod: &Pod) -> SignedDuration {
        self.services_of(pod).map(|service| service.withdraw_delay(pod.message)).max().unwrap_or_default()
    }

    pub(crate) fn node_of(&self, pod: &Pod) -> Option<&'a v1::Node> {
        self.cluster.nodes.get(pod.message.node_name.as_str()).copied()
    }

    pub(crate) fn is_gauged(&self, pod: &Pod) -> bool {
        self.cluster.gauged.nodes.contains(pod.message.node_name.as_str())
    }

    pub(crate) fn traffic_of(&self, pod: &Pod) -> Option<&'a v1::Traffic> {
        self.cluster.gauged.traffic.get(pod.message.uid.as_str()).copied()
    }

    pub(crate) fn measured_delay(&self, service: &Service) -> Option<&'a v1::MeasuredDelay> {
        self.cluster.gauged.delays.get(service.message.uid.as_str()).copied()
    }

    pub(crate) fn nodes(&self) -> impl Iterator<Item = &'a v1::Node> {
        self.cluster.nodes.values().copied()
    }

    pub(crate) fn has_single_writer(&self, pod: &Pod) -> bool {
        self.cluster.volume_claims.has_single_writer(pod.message)
    }

    pub(crate) fn workload(&self, owner: &v1::OwnerRef) -> Option<&'a v1::Workload> {
        self.cluster.workloads.get(&owner.uid)
    }

    /// What says how many pods of its kind there should be: its controller or, for a ReplicaSet of a
    /// Deployment, that Deployment.
    pub(crate) fn workload_of(&self, pod: &Pod<'a>) -> Option<&'a v1::Workload> {
        if pod.is_released() && !pod.is_controlled_by("Deployment") {
            return pod.home;
        }
        let owner = self.workload(pod.controller()?)?;
        let above = owner.controller.as_ref().and_then(|above| self.workload(above));
        Some(above.filter(|above| above.kind == "Deployment").unwrap_or(owner))
    }
}

/// Whether admission looks after a namespace, unless it is Sluice's own. `scope` is `--admission-namespaces`.
pub fn is_admitted(namespace: &v1::Namespace, scope: Option<&Selector>) -> bool {
    let label = |key: &str| match key {
        names::NAMESPACE_NAME => Some(namespace.name.as_str()),
        key => namespace.labels.get(key).map(String::as_str),
    };
    let is_left_out = namespace.name == names::KUBE_SYSTEM || opts_out(&namespace.labels);
    (label(names::ADMISSION) == Some(names::ENABLED) || !is_left_out)
        && scope.is_none_or(|it| it.matches_with(label))
}

/// Whether a pod's or a namespace's labels ask admission to leave it alone.
pub fn opts_out(labels: &BTreeMap<String, String>) -> bool {
    labels.get(names::ADMISSION).is_some_and(|value| value == names::DISABLED)
}
