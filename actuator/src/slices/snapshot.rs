//! Builds the planner's request for one Service.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use sluice_names as names;
use sluice_objects::{protobuf::StoredEndpoint, time};
use sluice_proto::planner::v1::{self, Scope, SliceOperation, service_port::Target};
use tokio::time::Instant;

use super::{
    Mode, Removals, Settings,
    ownership::{Claim, as_annotated},
    pending::{Extent, Pending},
    refusals::Refusals,
};
use crate::index::{Index, Key, Pod, Service, Slice};

/// From 1970 to 2200, in Unix time. A pod's status can hold any date, and the planner refuses some.
const BELIEVABLE: std::ops::Range<i64> = 0..7_258_118_400;

/// What a request was made from: enough to check its plan and to turn that into writes.
#[derive(Debug)]
pub struct ServiceSnapshot {
    pub key: Key,
    /// `None` when the index has no such Service.
    pub service: Option<Arc<Service>>,
    pub scope: Scope,
    pub(super) extent: Extent,
    pub(super) claim: Claim,
    /// Those of our slices that the request holds, by name.
    pub(super) slices: BTreeMap<String, Arc<Slice>>,
    pub(super) pods: Vec<Arc<Pod>>,
    pub(super) pending: Pending,
}

impl ServiceSnapshot {
    pub(super) fn take(
        settings: &Settings,
        index: &Index,
        key: &Key,
        mut pending: Pending,
        refusals: &Refusals,
    ) -> Option<(Self, v1::PlanSlicesRequest)> {
        let service = index.services.get(key).cloned();
        let mut message = service.as_ref().map_or_else(
            || v1::Service {
                namespace: key.namespace.to_string(),
                name: key.name.to_string(),
                ..Default::default()
            },
            |service| service.whole(),
        );
        // The planner creates nothing for a Service that is being deleted, and keeps its slices current.
        message.deleting |= refusals.bars_creates(key);
        let (extent, mut shown) = choose_slices(settings, index, key, &message, &pending);
        let claim =
            settings.claim(service.as_ref().map(|service| &service.message), shown.iter().copied())?;
        if claim.publish && !settings.publishes(&message) {
            as_annotated(&mut message);
            // Otherwise the planner would warn that upstream's slices are left over.
            shown.retain(|slice| claim.covers(slice));
        }
        let ours = shown.iter().copied().filter(|slice| claim.covers(slice));
        let slices: BTreeMap<_, _> = ours.map(|slice| (slice.header.name.clone(), slice.clone())).collect();
        let is_owned = |slice: &Arc<Slice>| slice.header.owners.iter().any(|owner| owner.uid == message.uid);
        if !slices.values().any(is_owned) {
            pending.trigger_time = message.creation_time.as_ref().and_then(time::from_message);
        }

        if pending.confirmed_under != service {
            (pending.confirmed, pending.confirmed_under) = (Removals::new(), service.clone());
        }

        let hinted = wants_zone_hints(&message);
        let scope = if extent == Extent::Complete { Scope::Complete } else { Scope::Partial };
        let mut snapshot =
            Self { key: key.clone(), service, scope, extent, claim, slices, pods: Vec::new(), pending };
        snapshot.pods = snapshot.select(index).into_iter().cloned().collect();

        let pods = &snapshot.pods;
        let node_names: BTreeSet<&str> = pods.iter().map(|pod| &*pod.node).collect();
        let nodes = match hinted {
            true => index.nodes.iter().map(|node| node_facts(node)).collect(),
            false => {
                node_names.iter().filter_map(|name| index.nodes.get(name)).map(|n| node_facts(n)).collect()
            }
        };
        let departed = node_names.iter().filter(|name| index.nodes.has_departed(name));
        let reads_ports =
            message.ports.iter().any(|port| matches!(port.target, Some(Target::TargetPortName(_))));
        let facts = |pod: &Arc<Pod>| match reads_ports {
            true => pod.endpoint_facts(),
            false => v1::Pod { ports: Vec::new(), ..pod.endpoint_facts() },
        };
        let request = v1::PlanSlicesRequest {
            service: Some(message),
            scope: scope.into(),
            pods: pods.iter().map(facts).collect(),
            pods_preselected: true,
            nodes,
            departed_nodes: departed.map(|name| name.to_string()).collect(),
            slices: shown.iter().map(|slice| snapshot.shown(slice)).collect(),
            taken_names: refusals.taken_names(key),
            trigger_time: snapshot
                .pending
                .trigger_time
                .map(time::to_message)
                .filter(|it| BELIEVABLE.contains(&it.seconds)),
            unpublish: !snapshot.claim.publish,
            policy: Some(v1::SlicePolicy {
                managed_by: snapshot.claim.managed_by.clone(),
                superseded_managed_by: snapshot.claim.superseded.iter().cloned().collect(),
                ..settings.policy.clone()
            }),
        };
        Some((snapshot, request))
    }

    /// Whether it was taken only to check, so that its plan should be empty.
    pub fn is_audit(&self) -> bool {
        self.pending.audit && self.pending.extent != Extent::Complete && self.pending.pods.is_empty()
    }

    /// When the earliest of its pod changes reached us.
    pub fn changed_since(&self) -> Option<Instant> {
        self.pending.since
    }

    /// The endpoints of one of our slices that the request left out.
    pub(super) fn omitted<'a>(&self, slice: &'a Slice) -> Vec<StoredEndpoint<'a>> {
        if self.scope == Scope::Partial { slice.omitted(&self.pending.pods) } else { Vec::new() }
    }

    /// Whether the plan might differ, had it seen the slices that were left out. A new slice could take one's
    /// name or be needless, and an empty one stays only where it is the last.
    pub fn is_too_narrow_for(&self, plan: &v1::SlicePlan) -> bool {
        let is_empty = |slice: &v1::EndpointSlice| slice.endpoints.is_empty() && slice.omitted_count == 0;
        let depends_on_the_rest = |write: &v1::SliceWrite| {
            write.operation() == SliceOperation::Create || write.slice.as_ref().is_none_or(is_empty)
        };
        self.extent == Extent::Nearby && plan.writes.iter().any(depends_on_the_rest)
    }

    fn shown(&self, slice: &Slice) -> v1::EndpointSlice {
        match self.scope {
            // Of other people's slices, the planner needs only the names and labels.
            _ if !self.claim.covers(slice) => slice.whole_header(),
            Scope::Partial => slice.showing(&self.pending.pods),
            _ => slice.message(),
        }
    }

    fn select<'a>(&self, index: &'a Index) -> Vec<&'a Arc<Pod>> {
        let Some(service) = self.service.as_ref().filter(|_| self.claim.publish) else { return Vec::new() };
        match (self.scope, &service.selector) {
            (_, None) => Vec::new(),
            (Scope::Partial, _) => (self.pending.pods.iter())
                .filter_map(|name| index.pods.get(&self.key.namespace, name))
                .filter(|pod| service.selects(pod))
                .collect(),
            (_, Some(selector)) => index.pods.selected(&self.key.namespace, selector),
        }
    }
}

/// As few of the Service's slices as will do, whoever manages them.
fn choose_slices<'a>(
    settings: &Settings,
    index: &'a Index,
    key: &Key,
    service: &v1::Service,
    pending: &Pending,
) -> (Extent, Vec<&'a Arc<Slice>>) {
    // A partial snapshot takes for granted that the last plan left every other pod published.
    let may_lag = settings.mode == Mode::Shadow || service.deleting;
    let needs_every_pod =
        pending.audit || may_lag || wants_zone_hints(service) || !settings.publishes(service);
    let extent = if needs_every_pod { Extent::Complete } else { pending.extent };
    if extent == Extent::Nearby
        && let Some(claim) = settings.claim(Some(service), std::iter::empty())
        && let limit = settings.policy.max_endpoints_per_slice as usize
        && let Some(nearby) = index.slices.near(key, &pending.pods, limit, |slice| claim.covers(slice))
    {
        return (extent, nearby);
    }
    (extent.max(Extent::EverySlice), index.slices.of(key).collect())
}

/// Whether the Service may have asked for hints that depend on all its endpoints and on every Node.
pub(super) fn wants_zone_hints(service: &v1::Service) -> bool {
    [names::TOPOLOGY_MODE, names::TOPOLOGY_AWARE_HINTS]
        .iter()
        .any(|key| service.annotations.get(*key).is_some_and(|value| value.eq_ignore_ascii_case("auto")))
}

pub(super) fn zone(node: &v1::Node) -> Option<&String> {
    node.labels.get(names::ZONE)
}

/// The part of a Node that slices depend on.
pub(super) fn node_facts(node: &v1::Node) -> v1::Node {
    let labels = node
        .labels
        .iter()
        .filter(|(key, _)| *key == names::ZONE || key.starts_with("node-role.kubernetes.io/"));
    v1::Node {
        name: node.name.clone(),
        labels: labels.map(|(key, value)| (key.clone(), value.clone())).collect(),
        ready: node.ready,
        allocatable_cpu_millis: node.allocatable_cpu_millis,
        lifecycle: None,
    }
}
