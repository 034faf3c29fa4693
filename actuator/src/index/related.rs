//! The kinds that only drains and departures read. Without admission they are watched only while there are any.

use sluice_objects::RouteKind;
use sluice_proto::planner::v1;

use super::{Change, Diff, policies::Policies, routes::RouteSources, store::Store};

/// One step of one of these watches.
#[derive(Debug, Clone)]
pub enum RelatedEvent {
    Budget(Change<v1::Budget>),
    Deployment(Change<v1::Workload>),
    ReplicaSet(Change<v1::Workload>),
    StatefulSet(Change<v1::Workload>),
    NetworkPolicy(Change<v1::NetworkPolicy>),
    Namespace(Change<v1::Namespace>),
    VolumeClaim(Change<v1::VolumeClaim>),
    VolumeAttachment(Change<v1::VolumeAttachment>),
    NodeClaim(Change<v1::NodeClaim>),
    Route(RouteKind, Change<v1::RouteSource>),
    /// Whether those kinds' first lists are still waited for. Some may never come.
    RoutesAwaited(bool),
    /// The watches have been stopped, so what they showed can no longer be trusted.
    Stopped,
}

/// What a change may bear on.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Reach {
    /// The departures of this namespace.
    Namespace(String),
    /// The departures of this namespace, and the drains of nodes whose pods have claims in it.
    Claims(String),
    EveryNamespace,
    /// The drain of the node of this name.
    Node(String),
    /// The drain of the node with this provider ID.
    Instance(String),
}

#[derive(Debug, Default)]
pub struct Related {
    pub budgets: Store<v1::Budget>,
    pub deployments: Store<v1::Workload>,
    pub replica_sets: Store<v1::Workload>,
    pub stateful_sets: Store<v1::Workload>,
    pub network_policies: Policies,
    pub namespaces: Store<v1::Namespace>,
    pub volume_claims: Store<v1::VolumeClaim>,
    pub volume_attachments: Store<v1::VolumeAttachment>,
    pub node_claims: Store<v1::NodeClaim>,
    pub route_sources: RouteSources,
}

impl Related {
    pub fn apply(&mut self, event: RelatedEvent) -> Vec<Reach> {
        fn each<T>(diffs: Vec<Diff<T>>, reach: impl Fn(&T) -> Reach) -> Vec<Reach> {
            diffs.iter().flat_map(Diff::sides).map(|object| reach(object)).collect()
        }
        let workload = |it: &v1::Workload| Reach::Namespace(it.namespace.clone());
        let policy = |it: &v1::NetworkPolicy| match it.remote_selectors.is_empty() {
            true => Reach::Namespace(it.namespace.clone()),
            false => Reach::EveryNamespace,
        };
        use RelatedEvent::*;
        match event {
            Budget(change) => each(self.budgets.apply(change), |it| Reach::Namespace(it.namespace.clone())),
            Deployment(change) => each(self.deployments.apply(change), workload),
            ReplicaSet(change) => each(self.replica_sets.apply(change), workload),
            StatefulSet(change) => each(self.stateful_sets.apply(change), workload),
            NetworkPolicy(change) => each(self.network_policies.apply(change), policy),
            Namespace(change) => each(self.namespaces.apply(change), |it| Reach::Namespace(it.name.clone())),
            VolumeClaim(change) => {
                each(self.volume_claims.apply(change), |it| Reach::Claims(it.namespace.clone()))
            }
            VolumeAttachment(change) => {
                each(self.volume_attachments.apply(change), |it| Reach::Node(it.node_name.clone()))
            }
            NodeClaim(change) => {
                each(self.node_claims.apply(change), |it| Reach::Instance(it.provider_id.clone()))
            }
            // Routes, Gateways and classes all reach beyond their own namespace, and they seldom change.
            Route(kind, change) => {
                Vec::from_iter(self.route_sources.apply(kind, change).then_some(Reach::EveryNamespace))
            }
            RoutesAwaited(are_awaited) => {
                self.route_sources.are_awaited = are_awaited;
                Vec::new()
            }
            Stopped => {
                *self = Self::default();
                Vec::new()
            }
        }
    }

    pub fn is_synced(&self, with_node_claims: bool) -> bool {
        [&self.deployments, &self.replica_sets, &self.stateful_sets].iter().all(|store| store.is_synced())
            && self.budgets.is_synced()
            && !self.route_sources.are_awaited
            && self.network_policies.is_synced()
            && self.namespaces.is_synced()
            && self.volume_claims.is_synced()
            && self.volume_attachments.is_synced()
            && (self.node_claims.is_synced() || !with_node_claims)
    }

    /// The pod's controller, and then that one's.
    pub fn owners_of<'a>(&'a self, pod: &v1::Pod) -> impl Iterator<Item = &'a v1::Workload> + use<'a> {
        let controller = pod.lifecycle.iter().flat_map(|it| &it.owners).find(|owner| owner.controller());
        let owner = controller.and_then(|owner| self.owner(&pod.namespace, owner));
        let above = owner.and_then(|owner| self.owner(&pod.namespace, owner.controller.as_ref()?));
        owner.into_iter().chain(above)
    }

    /// The ReplicaSet with this UID, among those of the pod's own controller.
    pub fn replica_set_of_controller(&self, pod: &v1::Pod, uid: &str) -> Option<&v1::Workload> {
        let controller = pod.lifecycle.iter().flat_map(|it| &it.owners).find(|owner| owner.controller())?;
        self.replica_sets.in_group(&controller.uid).find(|set| set.uid == uid)
    }

    pub fn claims_of<'a>(&'a self, pod: &v1::Pod) -> impl Iterator<Item = &'a v1::VolumeClaim> {
        sluice_plan::shared::claim_names(pod).filter_map(|name| self.volume_claims.get(&pod.namespace, &name))
    }

    pub fn owner(&self, namespace: &str, owner: &v1::OwnerRef) -> Option<&v1::Workload> {
        let store = match owner.kind.as_str() {
            "Deployment" => &self.deployments,
            "ReplicaSet" => &self.replica_sets,
            "StatefulSet" => &self.stateful_sets,
            _ => return None,
        };
        store.get(namespace, &owner.name).filter(|workload| workload.uid == owner.uid)
    }
}
