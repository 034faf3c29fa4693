//! Gathers what bears on the drains, starting from their pods, without a scan of the cluster's pods.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use sluice_names::{self as names, Selector};
use sluice_proto::planner::v1;

use super::{history::Histories, instances::Instances, related::Related};
use crate::{
    index::{Index, Key, Name, Pod, Service},
    slices::{self, Mode},
};

/// What one pass plans from.
#[derive(Debug)]
pub struct Snapshot {
    pub request: v1::PlanTerminationRequest,
}

pub(super) struct Sources<'a> {
    pub index: &'a Index,
    pub slices: &'a slices::Tracker,
    pub related: &'a Related,
    pub histories: &'a Histories,
    pub instances: &'a Instances,
}

/// Tells the changes that would alter a snapshot from the many that would not.
#[derive(Debug, Default)]
pub(super) struct Interest {
    /// The pods that are on draining nodes or are marked.
    subjects: BTreeSet<Key>,
    services: BTreeSet<Key>,
    /// The subjects' namespaces, with their workloads' selectors.
    namespaces: BTreeMap<Name, Vec<Selector>>,
}

impl Interest {
    pub(super) fn has_subject(&self, pod: &Key) -> bool {
        self.subjects.contains(pod)
    }

    pub(super) fn covers_namespace(&self, namespace: &str) -> bool {
        self.namespaces.contains_key(namespace)
    }

    pub(super) fn covers(&self, index: &Index, pod: &Pod) -> bool {
        self.namespaces.get(&pod.key.namespace).is_some_and(|workloads| {
            index.services.selecting(pod).iter().any(|service| self.services.contains(&service.key))
                || workloads.iter().any(|selector| pod.labels.satisfy(selector))
        })
    }
}

/// All of the request but its time and policy.
pub(super) fn build(
    sources: &Sources,
    draining: &BTreeSet<Name>,
    marked: &BTreeSet<Key>,
) -> (v1::PlanTerminationRequest, Interest) {
    let Sources { index, related, .. } = sources;
    let mut request = v1::PlanTerminationRequest::default();
    add_nodes(sources, draining, &mut request);

    let on_nodes = draining.iter().flat_map(|node| index.pods.on_node(node));
    let subjects = on_nodes.chain(marked.iter().filter_map(|key| index.pods.get(&key.namespace, &key.name)));
    let mut pods: BTreeMap<_, _> = subjects.map(|pod| (&pod.key, (pod, pod.message()))).collect();

    let mut interest = Interest::default();
    let mut services = BTreeMap::new();
    let mut workloads = BTreeMap::new();
    let mut claims = BTreeMap::new();
    for (key, (pod, message)) in &pods {
        interest.subjects.insert((*key).clone());
        interest.namespaces.entry(key.namespace.clone()).or_default();
        services.extend(services_of(index, pod, message).into_iter().map(|service| (&service.key, service)));
        workloads.extend(workloads_of(related, message).map(|workload| (&workload.uid, workload)));
        claims.extend(claims_of(related, message).map(|claim| ((&claim.namespace, &claim.name), claim)));
    }

    let mut add_pods = |namespace: &str, selector: &Selector| {
        for pod in index.pods.selected(namespace, selector) {
            pods.entry(&pod.key).or_insert_with(|| (pod, pod.message()));
        }
    };
    for service in services.into_values() {
        service.selector.iter().for_each(|selector| add_pods(&service.key.namespace, selector));
        interest.services.insert(service.key.clone());
        request
            .published_service_uids
            .extend(is_published(sources, service).then(|| service.message.uid.clone()));
        request.services.push(service.message.clone());
    }
    for workload in workloads.values() {
        if let Some(selector) = workload.selector.as_ref().and_then(|it| Selector::try_from(it).ok()) {
            add_pods(&workload.namespace, &selector);
            interest.namespaces.entry(workload.namespace.as_str().into()).or_default().push(selector);
        }
    }
    for namespace in interest.namespaces.keys() {
        request.budgets.extend(related.budgets.within(namespace).cloned());
        for set in related.replica_sets.within(namespace) {
            if set.controller.as_ref().is_some_and(|owner| workloads.contains_key(&owner.uid)) {
                workloads.insert(&set.uid, set);
            }
        }
    }
    let reaches =
        |it: &&v1::NetworkPolicy| !it.remote_selectors.is_empty() || interest.covers_namespace(&it.namespace);
    request.network_policies = related.network_policies.iter().filter(reaches).cloned().collect();
    request.workloads = workloads.into_values().cloned().collect();
    request.volume_claims = claims.into_values().cloned().collect();
    for (key, (_, message)) in pods {
        request.histories.extend(sources.histories.get(key, &message.uid).cloned());
        request.pods.push(message);
    }
    (request, interest)
}

fn add_nodes(sources: &Sources, draining: &BTreeSet<Name>, request: &mut v1::PlanTerminationRequest) {
    let mut instances = BTreeMap::new();
    for node in draining.iter().filter_map(|name| sources.index.nodes.get(name)) {
        if let Some(lifecycle) = &node.lifecycle {
            // Two Nodes can name one instance.
            let known: &mut Option<_> = instances.entry(&lifecycle.provider_id).or_default();
            *known = known.take().or_else(|| sources.instances.message(lifecycle));
        }
        request.nodes.push((**node).clone());
    }
    let attachments = sources.related.volume_attachments.iter();
    request.volume_attachments =
        attachments.filter(|it| draining.contains(&*it.node_name)).cloned().collect();
    let claims = sources.related.node_claims.iter().filter(|claim| !claim.provider_id.is_empty());
    request.node_claims =
        claims.filter(|claim| instances.contains_key(&claim.provider_id)).cloned().collect();
    request.instances = instances.into_values().flatten().collect();
}

/// The Services that select a pod, or did until it was withdrawn by label.
fn services_of<'a>(index: &'a Index, pod: &Pod, message: &v1::Pod) -> Vec<&'a Arc<Service>> {
    let removed = message.annotations.get(names::REMOVED_LABELS);
    let Some(mut labels) =
        removed.and_then(|text| serde_json::from_str::<BTreeMap<String, String>>(text).ok())
    else {
        return index.services.selecting(pod);
    };
    labels.extend(message.labels.clone());
    index.services.selecting(&Pod::new(v1::Pod { labels, ..message.clone() }, None))
}

fn workloads_of<'a>(related: &'a Related, pod: &v1::Pod) -> impl Iterator<Item = &'a v1::Workload> + use<'a> {
    let controller = pod.lifecycle.iter().flat_map(|it| &it.owners).find(|owner| owner.controller());
    let owner = controller.and_then(|owner| related.owner(&pod.namespace, owner));
    let above = owner.and_then(|owner| related.owner(&pod.namespace, owner.controller.as_ref()?));
    owner.into_iter().chain(above)
}

fn claims_of<'a>(related: &'a Related, pod: &v1::Pod) -> impl Iterator<Item = &'a v1::VolumeClaim> {
    let names = pod.lifecycle.iter().flat_map(|lifecycle| {
        let ephemeral = lifecycle.ephemeral_volumes.iter().map(|volume| format!("{}-{volume}", pod.name));
        lifecycle.claims.iter().cloned().chain(ephemeral)
    });
    names.filter_map(|name| related.volume_claims.get(&pod.namespace, &name))
}

/// Whether withdrawing a pod would stop its traffic. It would not while upstream's slices list it too.
fn is_published(sources: &Sources, service: &Service) -> bool {
    let settings = sources.slices.settings();
    let upstream_too = settings.managed_by != names::MANAGED_BY_UPSTREAM
        && (sources.index.slices.of(&service.key))
            .any(|slice| slice.managed_by() == names::MANAGED_BY_UPSTREAM && slice.endpoint_count() > 0);
    let standing_back = sources.slices.stands_back_from(&service.key) && !service.message.selector.is_empty();
    settings.mode != Mode::Shadow && settings.publishes(&service.message) && !upstream_too && !standing_back
}
