//! Keeps each Service's fewest ready endpoints.

use std::collections::BTreeMap;

use jiff::Timestamp;

use crate::departure::facts::{
    pod::Pod,
    service::{Service, is_node_local},
    snapshot::Snapshot,
};

/// Each Service's count of ready endpoints, less those that this plan takes.
pub(crate) struct Floors<'a> {
    services: &'a [Service<'a>],
    counts: Vec<Count>,
    /// By Service and node, for the Services whose traffic stays on the node that gets it.
    on_nodes: BTreeMap<(usize, String), OnNode>,
}

#[derive(Clone, Default)]
struct Count {
    in_service: u32,
    /// Those of them that are too new to keep a floor.
    warming: u32,
    warming_until: Option<Timestamp>,
    /// Those that no floor counts too, until the snapshot shows them out of service.
    may_serve: u32,
    /// Starting and terminating pods too.
    pods: u32,
    has_give_back: bool,
    newest: Option<Timestamp>,
    newest_ready: Option<Timestamp>,
    /// Until when some pod is on its way out. A terminating pod counts until its grace is over.
    leaving_until: Option<Timestamp>,
}

#[derive(Default)]
struct OnNode {
    in_service: u32,
    /// Until when some pod that is on its way out still serves.
    serving_until: Option<Timestamp>,
}

/// A Service that would be under its floor without some pod.
#[derive(Clone, Copy)]
pub(crate) struct Shortfall<'a> {
    pub service: &'a Service<'a>,
    /// Whether it has other pods, which may yet turn ready.
    pub has_other_pods: bool,
}

impl<'a> Floors<'a> {
    pub(crate) fn new(snapshot: &'a Snapshot<'a>) -> Self {
        let mut counts = vec![Count::default(); snapshot.services.len()];
        let mut on_nodes = BTreeMap::<_, OnNode>::new();
        for pod in snapshot.pods.iter().filter(|pod| !pod.is_finished()) {
            let is_leaving = pod.is_out_of_service() || pod.is_committed() || pod.is_terminating();
            let leaving_until = pod.deletion_time().or(is_leaving.then_some(Timestamp::MAX));
            for &service in &pod.services {
                counts[service].pods += 1;
                counts[service].has_give_back |= pod.is_going_back();
                counts[service].newest = counts[service].newest.max(pod.creation_time());
                counts[service].leaving_until = counts[service].leaving_until.max(leaving_until);
            }
            pod.endpoint_of.iter().for_each(|&it| counts[it].may_serve += u32::from(pod.may_still_serve()));
            for key in local_keys(&snapshot.services, pod) {
                let on_node = on_nodes.entry(key).or_default();
                on_node.in_service += u32::from(pod.is_in_service());
                // One that is only now being let through stops together with the last.
                if pod.message.ready && (pod.is_out_of_service() || pod.is_terminating()) {
                    on_node.serving_until = on_node.serving_until.max(leaving_until);
                }
            }
            for &service in pod.endpoint_of.iter().filter(|_| pod.is_in_service()) {
                let count = &mut counts[service];
                count.in_service += 1;
                count.warming += u32::from(pod.warming_until.is_some());
                count.warming_until = count.warming_until.max(pod.warming_until);
                count.newest_ready = count.newest_ready.max(pod.creation_time());
            }
        }
        Self { services: &snapshot.services, counts, on_nodes }
    }

    /// If several Services fall short, one that has other pods to hope for is preferred.
    pub(crate) fn shortfall_without(&self, pod: &Pod) -> Option<Shortfall<'a>> {
        (pod.endpoint_of.iter())
            .filter(|&&service| self.proven_others(service, pod) < self.services[service].floor)
            .map(|&it| Shortfall { service: &self.services[it], has_other_pods: self.counts[it].pods > 1 })
            .min_by_key(|shortfall| !shortfall.has_other_pods)
    }

    /// How many ready endpoints a Service has besides this pod, which must not have been taken yet.
    pub(crate) fn others(&self, service: usize, pod: &Pod) -> u32 {
        let counted = pod.is_in_service() && pod.endpoint_of.binary_search(&service).is_ok();
        self.counts[service].in_service.saturating_sub(counted.into())
    }

    /// Whether another pod may still serve in one of the pod's Services.
    pub(crate) fn may_have_others(&self, pod: &Pod) -> bool {
        pod.endpoint_of.iter().any(|&it| self.counts[it].may_serve > pod.may_still_serve().into())
    }

    fn proven_others(&self, service: usize, pod: &Pod) -> u32 {
        let is_one = pod.warming_until.is_some() && pod.is_in_service();
        self.others(service, pod).saturating_sub(self.counts[service].warming.saturating_sub(is_one.into()))
    }

    /// When the youngest ready pod of the pod's Services was created.
    pub(crate) fn last_progress(&self, pod: &Pod) -> Option<Timestamp> {
        pod.services.iter().filter_map(|&service| self.counts[service].newest_ready).max()
    }

    /// When the youngest pod of the pod's Services was created, ready or not.
    pub(crate) fn last_creation(&self, pod: &Pod) -> Option<Timestamp> {
        pod.services.iter().filter_map(|&service| self.counts[service].newest).max()
    }

    /// Until when some ready pod of the pod's Services is too new to keep a floor.
    pub(crate) fn warming_until(&self, pod: &Pod) -> Option<Timestamp> {
        pod.services.iter().filter_map(|&service| self.counts[service].warming_until).max()
    }

    /// Until when some pod of the pod's Services is on its way out.
    pub(crate) fn leaving_until(&self, pod: &Pod) -> Option<Timestamp> {
        pod.services.iter().filter_map(|&service| self.counts[service].leaving_until).max()
    }

    /// Until when the node's traffic would go to pods that began to leave earlier, if this one left too.
    pub(crate) fn fallback_without(&self, pod: &Pod) -> Option<Timestamp> {
        let on_nodes = local_keys(self.services, pod).filter_map(|key| self.on_nodes.get(&key));
        on_nodes.filter(|it| it.in_service <= 1).filter_map(|it| it.serving_until).max()
    }

    pub(crate) fn take(&mut self, pod: &Pod) {
        for key in local_keys(self.services, pod).filter(|_| pod.is_in_service()) {
            self.on_nodes.entry(key).and_modify(|it| it.in_service = it.in_service.saturating_sub(1));
        }
        for &service in pod.endpoint_of.iter().filter(|_| pod.is_in_service()) {
            self.counts[service].in_service -= 1;
            self.counts[service].leaving_until = Some(Timestamp::MAX);
            self.counts[service].warming -= u32::from(pod.warming_until.is_some());
        }
    }

    pub(crate) fn give_back(&mut self, pod: &Pod) {
        pod.services.iter().for_each(|&service| self.counts[service].has_give_back = true);
    }

    /// Whether some pod of the pod's Services is going back to its ReplicaSet.
    pub(crate) fn has_give_back(&self, pod: &Pod) -> bool {
        pod.services.iter().any(|&service| self.counts[service].has_give_back)
    }

    pub(crate) fn in_service(&self, service: usize) -> u32 {
        self.counts[service].in_service
    }
}

fn local_keys(services: &[Service], pod: &Pod) -> impl Iterator<Item = (usize, String)> {
    let local = pod.services.iter().filter(|&&service| is_node_local(services[service].message));
    local.map(|&service| (service, pod.message.node_name.clone()))
}
