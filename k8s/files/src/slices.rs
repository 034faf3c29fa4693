//! From the bag, a complete PlanSlices snapshot of each Service.

use std::collections::{BTreeMap, BTreeSet};

use sluice_names::{self as names, Selector};
use sluice_objects::{EndpointSlice, Node, Object, Pod, Service};
use sluice_proto::planner::v1::{self, AddressType};

use super::{Objects, defaults::placeholder_uid, is_placeholder};

impl Objects {
    /// One request for each Service, in order of namespace and name. With `policy.explain` each holds
    /// every pod of its namespace, and otherwise only those that it selects.
    pub fn slice_requests<'a>(
        &'a self,
        policy: &'a v1::SlicePolicy,
    ) -> impl Iterator<Item = v1::PlanSlicesRequest> + 'a {
        let index = Index::new(self);
        self.services.values().map(move |service| index.request(service.clone().into(), policy))
    }

    /// `wanted` with the slices of its Service, and the names that its namespace's other slices have taken.
    pub fn endpoints_request(&self, mut wanted: v1::PlanEndpointsRequest) -> v1::PlanEndpointsRequest {
        wanted.slices.clear();
        for slice in named(&self.slices, &wanted.namespace.clone(), "") {
            match slice.metadata.labels.get(names::SERVICE_NAME) == Some(&wanted.service_name) {
                true => wanted.slices.push(slice.clone().into()),
                false => wanted.taken_names.push(slice.metadata.name.clone()),
            }
        }
        wanted
    }

    /// What the input lacks, where that makes slice plans misleading.
    pub fn slice_warnings(&self) -> Vec<String> {
        let mut warnings = Vec::new();
        if self.services.is_empty() {
            warnings.push("the input has no Service".into());
        } else if self.pods.is_empty() {
            warnings.push("the input has no Pod, so no Service gets an endpoint".into());
        } else if self.nodes.is_empty() {
            warnings.push("the input has no Node, so no endpoint gets a zone".into());
        }
        warnings
    }
}

/// Finds a Service's pods and slices without a scan, which in a large dump would be repeated for every Service.
struct Index<'a> {
    objects: &'a Objects,
    /// By namespace, label key and label value.
    pods: BTreeMap<(&'a str, &'a str, &'a str), Vec<&'a Pod>>,
    /// By namespace and Service name.
    slices: BTreeMap<(&'a str, &'a str), Vec<&'a EndpointSlice>>,
}

impl<'a> Index<'a> {
    fn new(objects: &'a Objects) -> Self {
        let mut index = Self { objects, pods: BTreeMap::new(), slices: BTreeMap::new() };
        for ((namespace, _), pod) in &objects.pods {
            for (key, value) in &pod.metadata.labels {
                index.pods.entry((namespace, key, value)).or_default().push(pod);
            }
        }
        for ((namespace, _), slice) in &objects.slices {
            if let Some(service) = slice.metadata.labels.get(names::SERVICE_NAME) {
                index.slices.entry((namespace, service)).or_default().push(slice);
            }
        }
        index
    }

    fn request(&self, mut service: v1::Service, policy: &v1::SlicePolicy) -> v1::PlanSlicesRequest {
        let slices = self.slices.get(&(&service.namespace, &service.name)).into_iter().flatten();
        let mut slices: Vec<v1::EndpointSlice> = slices.map(|&slice| slice.clone().into()).collect();
        let mut pods = self.pods(&service, policy.explain);
        match_identities(&mut service, &mut pods, &mut slices);
        if service.ip_families.is_empty() {
            service.ip_families.push(primary_family(&pods).into());
        }
        v1::PlanSlicesRequest {
            scope: v1::Scope::Complete.into(),
            nodes: self.nodes(&service, &pods),
            taken_names: self.taken_names(&service),
            service: Some(service),
            pods,
            slices,
            policy: Some(policy.clone()),
            ..Default::default()
        }
    }

    fn pods(&self, service: &v1::Service, unselected_too: bool) -> Vec<v1::Pod> {
        // The planner reports a selector that does not parse.
        let Some(Ok(selector)) = Selector::of_service(service) else { return Vec::new() };
        let namespace = service.namespace.as_str();
        let with_label = |(key, values)| {
            let values = BTreeSet::<&String>::from_iter(values).into_iter();
            values.filter_map(|value| self.pods.get(&(namespace, key, value))).collect::<Vec<_>>()
        };
        let narrowest = (selector.required().filter(|_| !unselected_too).map(with_label))
            .min_by_key(|lists| lists.iter().map(|pods| pods.len()).sum::<usize>());
        let candidates: Vec<_> = match narrowest {
            Some(lists) => lists.into_iter().flatten().copied().collect(),
            None => named(&self.objects.pods, namespace, "").collect(),
        };
        (candidates.into_iter())
            .filter(|pod| unselected_too || selector.matches(&pod.metadata.labels))
            .map(|pod| v1::Pod { lifecycle: None, ..pod.clone().into() })
            .collect()
    }

    fn nodes(&self, service: &v1::Service, pods: &[v1::Pod]) -> Vec<v1::Node> {
        let slim = |node: &Node| v1::Node { lifecycle: None, ..node.clone().into() };
        let by_topology = [names::TOPOLOGY_MODE, names::TOPOLOGY_AWARE_HINTS];
        if by_topology.iter().any(|key| service.annotations.contains_key(*key)) {
            return self.objects.nodes.values().map(slim).collect();
        }
        let named: BTreeSet<_> = pods.iter().map(|pod| (String::new(), pod.node_name.clone())).collect();
        named.iter().filter_map(|key| self.objects.nodes.get(key)).map(slim).collect()
    }

    fn taken_names(&self, service: &v1::Service) -> Vec<String> {
        named(&self.objects.slices, &service.namespace, &format!("{}-", service.name))
            .map(Object::metadata)
            .filter(|slice| slice.labels.get(names::SERVICE_NAME) != Some(&service.name))
            .map(|slice| slice.name.clone())
            .collect()
    }
}

/// The objects of a namespace whose names start with `prefix`.
fn named<'a, T>(objects: &'a super::ByName<T>, namespace: &str, prefix: &str) -> impl Iterator<Item = &'a T> {
    (objects.range((namespace.to_owned(), prefix.to_owned())..))
        .take_while(move |((found, name), _)| found == namespace && name.starts_with(prefix))
        .map(|(_, object)| object)
}

/// Gives a manifest, which has no UID, the one by which dumped slices refer to it. Otherwise the plan would
/// take it for a new object of the same name.
fn match_identities(service: &mut v1::Service, pods: &mut [v1::Pod], slices: &mut [v1::EndpointSlice]) {
    if is_placeholder(&service.uid) {
        let mut owners = slices.iter().flat_map(|slice| &slice.owners);
        if let Some(owner) = owners.find(|owner| owner.kind == Service::KIND && owner.name == service.name) {
            service.uid.clone_from(&owner.uid);
        }
    }
    let mut unknown: BTreeMap<_, _> =
        pods.iter_mut().filter(|pod| is_placeholder(&pod.uid)).map(|pod| (&pod.name, &mut pod.uid)).collect();
    let endpoints = slices.iter_mut().flat_map(|slice| &mut slice.endpoints);
    for target in endpoints.filter_map(|endpoint| endpoint.target_ref.as_mut()) {
        let Some(uid) = unknown.get_mut(&target.name).filter(|_| target.kind == Pod::KIND) else { continue };
        if target.uid.is_empty() {
            target.uid = placeholder_uid(Pod::KIND, &service.namespace, &target.name);
        }
        (**uid).clone_from(&target.uid);
    }
}

/// The API server gives a Service the cluster's first family, which is that of a pod's first address.
fn primary_family(pods: &[v1::Pod]) -> AddressType {
    let mut first_addresses =
        pods.iter().map(|pod| pod.ips.first().unwrap_or(&pod.ip)).filter(|ip| !ip.is_empty()).peekable();
    if first_addresses.peek().is_some() && first_addresses.all(|ip| ip.contains(':')) {
        AddressType::Ipv6
    } else {
        AddressType::Ipv4
    }
}
