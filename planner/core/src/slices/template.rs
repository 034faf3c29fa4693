//! What all of a caller's slices for one Service share: metadata, names and size.

use std::collections::BTreeMap;

use jiff::Timestamp;
use sha2::{Digest, Sha256};
use sluice_names as names;
use sluice_proto::planner::v1::{AddressType, EndpointSlice, OwnerRef, PlanEndpointsRequest};

use super::validate::Snapshot;

const DEFAULT_MAX_ENDPOINTS: usize = 100;

pub(super) struct Template<'a> {
    pub namespace: &'a str,
    service_name: &'a str,
    managed_by: &'a str,
    superseded: &'a [String],
    name_prefix: &'a str,
    pub taken_names: &'a [String],
    labels: BTreeMap<&'a str, &'a str>,
    /// The `sluice.dev/selector` annotation, where the pods were chosen by it.
    pub selector: Option<&'a String>,
    owner: Option<OwnerRef>,
    pub trigger_time: Option<Timestamp>,
    pub max_endpoints: usize,
    /// False for a Service that is being deleted: a new slice would race the garbage collector.
    pub may_create: bool,
}

impl<'a> Template<'a> {
    pub(super) fn of_service(snapshot: &Snapshot<'a>) -> Self {
        let Snapshot { service, policy, .. } = *snapshot;
        let managed_by =
            if policy.managed_by.is_empty() { names::MANAGED_BY_SLUICE } else { &policy.managed_by };
        let mut labels = labels(&service.labels, &service.name, managed_by);
        match service.cluster_ip.as_str() {
            "None" => labels.insert(names::HEADLESS, ""),
            _ => labels.remove(names::HEADLESS),
        };
        Self {
            namespace: &service.namespace,
            service_name: &service.name,
            managed_by,
            superseded: &policy.superseded_managed_by,
            name_prefix: "",
            taken_names: &snapshot.request.taken_names,
            labels,
            selector: service.annotations.get(names::SELECTOR).filter(|_| service.selector.is_empty()),
            owner: Some(OwnerRef {
                api_version: "v1".into(),
                kind: "Service".into(),
                name: service.name.clone(),
                uid: service.uid.clone(),
                controller: Some(true),
                block_owner_deletion: Some(true),
            }),
            trigger_time: snapshot.trigger_time,
            max_endpoints: max_endpoints(policy.max_endpoints_per_slice),
            may_create: !service.deleting,
        }
    }

    pub(super) fn of_endpoints(request: &'a PlanEndpointsRequest, trigger_time: Option<Timestamp>) -> Self {
        Self {
            namespace: &request.namespace,
            service_name: &request.service_name,
            managed_by: &request.managed_by,
            superseded: &[],
            name_prefix: &request.name_prefix,
            taken_names: &request.taken_names,
            labels: labels(&request.labels, &request.service_name, &request.managed_by),
            selector: None,
            owner: request.owner.clone(),
            trigger_time,
            max_endpoints: max_endpoints(request.max_endpoints_per_slice),
            may_create: true,
        }
    }

    /// Whether the slice is for this Service, whoever writes it.
    pub(super) fn serves(&self, slice: &EndpointSlice) -> bool {
        slice.labels.get(names::SERVICE_NAME).is_some_and(|name| name == self.service_name)
    }

    /// Whether the plan may touch the slice.
    pub(super) fn manages(&self, slice: &EndpointSlice) -> bool {
        let is_ours = |value: &String| value == self.managed_by || self.superseded.contains(value);
        self.serves(slice) && slice.labels.get(names::MANAGED_BY).is_some_and(is_ours)
    }

    /// Whether a managed slice may go on holding endpoints. One that belongs to an earlier Service of the
    /// same name may not: the garbage collector can take it at any moment.
    pub(super) fn keeps(&self, slice: &EndpointSlice) -> bool {
        !slice.deleting
            && slice.labels.get(names::MANAGED_BY).is_some_and(|value| value == self.managed_by)
            && (slice.owners.is_empty() || self.owner.is_none() || self.is_owner_of(slice))
    }

    /// Whether the slice's metadata is right. Its trigger time is never a reason to write.
    pub(super) fn describes(&self, slice: &EndpointSlice) -> bool {
        slice.labels.iter().map(|(key, value)| (key.as_str(), value.as_str())).eq(self.labels())
            && slice.annotations.get(names::SELECTOR) == self.selector
            && (self.is_owner_of(slice) || (self.owner.is_none() && slice.owners.is_empty()))
    }

    pub(super) fn labels(&self) -> impl Iterator<Item = (&'a str, &'a str)> {
        self.labels.iter().map(|(key, value)| (*key, *value))
    }

    pub(super) fn has_label(&self, key: &str) -> bool {
        self.labels.contains_key(key)
    }

    /// Owners that others have added beside ours stay.
    pub(super) fn owners(&self, slice: Option<&EndpointSlice>) -> Vec<OwnerRef> {
        match slice {
            Some(slice) if self.is_owner_of(slice) => slice.owners.clone(),
            _ => self.owner.iter().cloned().collect(),
        }
    }

    fn is_owner_of(&self, slice: &EndpointSlice) -> bool {
        self.owner.as_ref().is_some_and(|ours| slice.owners.iter().any(|owner| owner.uid == ours.uid))
    }

    /// The names for new slices, in the order in which they are tried.
    pub(super) fn names(&self, address_type: AddressType) -> impl Iterator<Item = String> + use<> {
        let owner = self.owner.as_ref().map_or("", |owner| &owner.uid);
        let seed = [owner, self.service_name, self.managed_by, address_type.as_str_name()].join("\n");
        let digest = Sha256::digest(seed);
        let tag = u32::from_be_bytes([digest[0], digest[1], digest[2], digest[3]]);
        let prefix = match self.name_prefix {
            "" => format!("{}-", self.service_name),
            prefix => prefix.into(),
        };
        (0u64..).map(move |ordinal| format!("{prefix}{tag:08x}-{ordinal}"))
    }
}

fn labels<'a>(
    given: &'a BTreeMap<String, String>,
    service_name: &'a str,
    managed_by: &'a str,
) -> BTreeMap<&'a str, &'a str> {
    let given = given.iter().map(|(key, value)| (key.as_str(), value.as_str()));
    let mut labels: BTreeMap<_, _> = given.collect();
    labels.extend([(names::SERVICE_NAME, service_name), (names::MANAGED_BY, managed_by)]);
    labels
}

fn max_endpoints(given: u32) -> usize {
    if given == 0 { DEFAULT_MAX_ENDPOINTS } else { given as usize }
}
