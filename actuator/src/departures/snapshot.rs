//! Gathers what bears on one namespace's departures, starting from their pods, without a scan of its other pods.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use sluice_names::{self as names, Selector, is_template_hash};
use sluice_objects::time::to_message;
use sluice_plan::shared::Marks;
use sluice_proto::planner::v1;

use crate::{
    index::{Index, Key, Pod, Service, is_spot_notice},
    slices::{self, Mode},
    termination::Settings,
    work::Now,
};

/// No count or duration is longer, and the planner quotes less than this of one that it cannot read.
const LONGEST_SETTING: usize = 200;
/// GKE's status takes about 80 characters for each port.
const LONGEST_ROUTE_ANNOTATION: usize = 16 << 10;
/// A pod has one or two labels that a release might remove. Each costs a search of the NetworkPolicies.
const MOST_HASHES: usize = 16;

/// Tells the pod changes that would alter a snapshot from the many that would not.
#[derive(Debug, Default)]
pub(super) struct Interest {
    /// The names of the pods that have a departure.
    pub leaving: BTreeSet<String>,
    pub services: BTreeSet<Key>,
    /// Those of the workloads, and of the budgets that lack healthy pods or count finished ones.
    selectors: Vec<Selector>,
    /// Those of the ReplicaSets that have released a pod.
    homes: Vec<Selector>,
}

impl Interest {
    /// Whether a plan may write to the pod: it leaves, or may be deleted in the place of one that goes back.
    pub(super) fn may_write_to(&self, pod: &Pod) -> bool {
        self.leaving.contains(&*pod.key.name) || self.homes.iter().any(|it| pod.labels.satisfy(it))
    }

    pub(super) fn covers(&self, index: &Index, pod: &Pod) -> bool {
        self.leaving.contains(&*pod.key.name)
            || index.services.selecting(pod).iter().any(|service| self.services.contains(&service.key))
            || self.selectors.iter().any(|selector| pod.labels.satisfy(selector))
    }
}

/// The request for one pod, with what selects and owns it.
pub(crate) fn of_pod(
    state: (&Index, &slices::Tracker, &Settings),
    pod: &Arc<Pod>,
    now: Now,
) -> v1::PlanDeparturesRequest {
    around(state, &pod.key.namespace, [pod].into_iter(), now).0
}

/// The request for these pods, with what selects and owns them but none of their siblings.
pub(super) fn around<'a>(
    (index, slices, settings): (&Index, &slices::Tracker, &Settings),
    namespace: &str,
    leaving: impl Iterator<Item = &'a Arc<Pod>>,
    now: Now,
) -> (v1::PlanDeparturesRequest, Interest) {
    let related = &index.related;
    let unknown = || v1::Namespace { name: namespace.into(), ..Default::default() };
    let namespace = related.namespaces.get("", namespace).cloned().unwrap_or_else(unknown);
    let policy = settings.policy_for(&namespace.name);
    let (mut request, mut interest) = (v1::PlanDeparturesRequest::default(), Interest::default());
    let (mut services, mut workloads, mut claims) = (BTreeMap::new(), BTreeMap::new(), BTreeMap::new());
    let (mut nodes, mut removable) = (BTreeMap::new(), BTreeMap::<_, BTreeSet<_>>::new());
    let mut homes = BTreeMap::new();

    for pod in leaving.filter(|pod| interest.leaving.insert(pod.key.name.to_string())) {
        let message = pod.message();
        // The Services that it has left by losing a label count too.
        let mut marks = Marks::read(&message, now.wall);
        let home = marks.release.as_ref().and_then(|it| related.owner(&message.namespace, it.replica_set()?));
        let sets_of = |uid: &str| related.replica_sets.in_group(uid).collect();
        let recorded_or_sibling =
            |uid: &str| home.or_else(|| related.replica_set_of_controller(&message, uid));
        homes.extend(marks.vet(&message, recorded_or_sibling, sets_of).map(|set| (&set.uid, set)));
        let mut labels = marks.removed_labels;
        labels.extend(message.labels.clone());
        let labelled =
            v1::Pod { namespace: namespace.name.clone(), labels: labels.clone(), ..Default::default() };
        let selecting = index.services.selecting(&Pod::new(labelled, None));
        let selectors =
            selecting.iter().flat_map(|service| &service.selector).filter(|_| policy.withdraw_by_label);
        let keys = selectors.flat_map(Selector::required).map(|(key, _)| key);
        let hashes =
            pod.labels.iter().map(|(key, _)| key).filter(|key| is_template_hash(key)).take(MOST_HASHES);
        removable.entry(labels).or_default().extend(keys.chain(hashes));
        services.extend(selecting.into_iter().map(|service| (&service.key, service)));

        workloads.extend(related.owners_of(&message).map(|workload| (&workload.uid, workload)));
        claims.extend(related.claims_of(&message).map(|claim| (&claim.name, claim)));
        nodes.extend(index.nodes.get(&pod.node).map(|node| (&node.name, node)));
        request.pods.push(message);
    }

    request.route_sources = related.route_sources.of(services.keys().copied());
    for service in services.into_values() {
        interest.services.insert(service.key.clone());
        request
            .published_service_uids
            .extend(is_published(index, slices, service).then(|| service.message.uid.clone()));
        request.services.push(essentials(&service.message));
    }
    let selector = |it: &&v1::Workload| Selector::try_from(it.selector.as_ref()?).ok();
    interest.homes = homes.values().filter_map(selector).collect();
    workloads.extend(homes);
    interest.selectors = workloads.values().filter_map(selector).collect();
    let sets: Vec<_> = workloads.keys().flat_map(|uid| related.replica_sets.in_group(uid)).collect();
    workloads
        .extend(sets.into_iter().filter(|set| set.namespace == namespace.name).map(|set| (&set.uid, set)));
    request.workloads = workloads.into_values().cloned().collect();
    request.volume_claims = claims.into_values().cloned().collect();
    request.nodes = nodes.into_values().map(|node| with_notice_time(index, node, now)).collect();
    let labels: BTreeSet<_> = removable.keys().flatten().collect();
    let may_select =
        |it: &&v1::Budget| it.selector.iter().flat_map(|it| &it.match_labels).all(|it| labels.contains(&it));
    request.budgets = related.budgets.within(&namespace.name).filter(may_select).cloned().collect();
    let wanting = request
        .budgets
        .iter()
        .filter(|it| it.disruptions_allowed <= 0 && it.current_healthy < it.expected_pods);
    let wanting = wanting.filter_map(|it| Selector::try_from(it.selector.as_ref()?).ok());
    interest.selectors.extend(wanting.filter(|it| request.pods.iter().any(|pod| it.matches(&pod.labels))));
    request.network_policies = pinning_policies(index, &namespace, &removable);
    request.gauged = index.gauged.around(&index.pods, &request, now.wall);
    (request.now, request.policy, request.namespace) =
        (Some(to_message(now.wall)), Some(policy), Some(namespace));
    (request, interest)
}

/// The Node without its labels. A request that is older than a spot notice must not be taken for the notice's start.
fn with_notice_time(index: &Index, node: &v1::Node, now: Now) -> v1::Node {
    let seen = index.nodes.notice_age(&node.name, now.instant).and_then(|age| now.wall.checked_sub(age).ok());
    let mut node = v1::Node { labels: BTreeMap::new(), ..node.clone() };
    for taint in node.lifecycle.iter_mut().flat_map(|it| &mut it.taints).filter(|it| is_spot_notice(it)) {
        taint.added_time = taint.added_time.or(seen.map(to_message));
    }
    node
}

/// The pods of the Services, workloads and budgets.
pub(super) fn siblings(index: &Index, namespace: &str, interest: &Interest) -> Vec<Arc<Pod>> {
    let of_services = interest.services.iter().filter_map(|key| index.services.get(key)?.selector.as_ref());
    index.pods.selected_by_any(namespace, of_services.chain(&interest.selectors)).cloned().collect()
}

/// One selector for each label that a pod must keep. The policies' other peers would change nothing.
fn pinning_policies(
    index: &Index,
    namespace: &v1::Namespace,
    removable: &BTreeMap<BTreeMap<String, String>, BTreeSet<&str>>,
) -> Vec<v1::NetworkPolicy> {
    let mut policies = BTreeMap::new();
    for (labels, keys) in removable {
        for (policy, selector) in
            keys.iter().filter_map(|key| index.related.network_policies.pinning(namespace, labels, key))
        {
            let named = || v1::NetworkPolicy {
                namespace: policy.namespace.clone(),
                name: policy.name.clone(),
                ..Default::default()
            };
            // It is known to reach this namespace, which is what a peer with no namespace selector says.
            let selectors =
                &mut policies.entry((&policy.namespace, &policy.name)).or_insert_with(named).remote_selectors;
            if !selectors.contains(selector) {
                selectors.push(selector.clone());
            }
        }
    }
    policies.into_values().collect()
}

/// What drains and departures read of a Service.
pub(crate) fn essentials(service: &v1::Service) -> v1::Service {
    let annotation = |key: &str, longest| {
        Some((key.into(), service.annotations.get(key)?.trim().chars().take(longest).collect()))
    };
    let annotations = [
        annotation(names::SELECTOR, usize::MAX).filter(|_| service.selector.is_empty()),
        annotation(names::NETWORK, 2 * LONGEST_SETTING),
        annotation(names::MIN_READY_ENDPOINTS, LONGEST_SETTING),
        annotation(names::WITHDRAW_DELAY, LONGEST_SETTING),
        annotation(names::QUIET_TIMEOUT, LONGEST_SETTING),
    ];
    let of_routes = names::ROUTE_ANNOTATIONS.map(|key| annotation(key, LONGEST_ROUTE_ANNOTATION));
    v1::Service {
        namespace: service.namespace.clone(),
        name: service.name.clone(),
        uid: service.uid.clone(),
        annotations: annotations.into_iter().chain(of_routes).flatten().collect(),
        selector: service.selector.clone(),
        ports: service
            .ports
            .iter()
            .find(|it| it.protocol() == v1::Protocol::Udp)
            .into_iter()
            .cloned()
            .collect(),
        r#type: service.r#type.clone(),
        external_traffic_policy: service.external_traffic_policy.clone(),
        internal_traffic_policy: service.internal_traffic_policy.clone(),
        load_balancer_class: service.load_balancer_class.clone(),
        cluster_ip: service.cluster_ip.clone(),
        ip_families: service.ip_families.clone(),
        publish_not_ready_addresses: service.publish_not_ready_addresses,
        ..Default::default()
    }
}

/// Whether the annotation that withdraws a pod would stop its traffic. It would not while upstream's slices list
/// the pod too.
fn is_published(index: &Index, slices: &slices::Tracker, service: &Service) -> bool {
    let settings = slices.settings();
    let upstream_too = settings.managed_by != names::MANAGED_BY_UPSTREAM
        && (index.slices.of(&service.key))
            .any(|slice| slice.managed_by() == names::MANAGED_BY_UPSTREAM && slice.endpoint_count() > 0);
    let standing_back = slices.stands_back_from(&service.key) && !service.message.selector.is_empty();
    settings.mode != Mode::Shadow && settings.publishes(&service.message) && !upstream_too && !standing_back
}
