//! From the bag, a snapshot for PlanTermination or PlanDepartures.

use std::collections::BTreeSet;

use jiff::Timestamp;
use sluice_names as names;
use sluice_proto::planner::v1;

use super::{ByName, Objects};

impl Objects {
    /// A snapshot of every drain. It has none of the histories and instances that an actuator remembers.
    ///
    /// A Service counts as published when one of its slices is managed by `managed_by`.
    pub fn termination_request(
        &self,
        now: Timestamp,
        policy: v1::TerminationPolicy,
        managed_by: &[&str],
    ) -> v1::PlanTerminationRequest {
        let workloads = [all(&self.deployments), all(&self.replica_sets), all(&self.stateful_sets)];
        v1::PlanTerminationRequest {
            now: Some(sluice_objects::time::to_message(now)),
            policy: Some(policy),
            namespaces: all(&self.namespaces),
            nodes: all(&self.nodes),
            pods: all(&self.pods),
            services: all(&self.services),
            published_service_uids: self.published_service_uids(managed_by),
            budgets: all(&self.budgets),
            workloads: workloads.into_iter().flatten().collect(),
            network_policies: all(&self.network_policies),
            volume_claims: all(&self.volume_claims),
            volume_attachments: all(&self.volume_attachments),
            node_claims: all(&self.node_claims),
            route_sources: self.route_sources(),
            ..Default::default()
        }
    }

    /// The same for one namespace. It has no asks yet.
    pub fn departures_request(
        &self,
        namespace: &str,
        now: Timestamp,
        policy: v1::TerminationPolicy,
        managed_by: &[&str],
    ) -> v1::PlanDeparturesRequest {
        let all = self.termination_request(now, policy, managed_by);
        let known = all.namespaces.into_iter().find(|it| it.name == namespace);
        v1::PlanDeparturesRequest {
            now: all.now,
            policy: all.policy,
            namespace: known.or(Some(v1::Namespace { name: namespace.into(), ..Default::default() })),
            pods: all.pods,
            services: all.services,
            published_service_uids: all.published_service_uids,
            budgets: all.budgets,
            workloads: all.workloads,
            network_policies: all.network_policies,
            volume_claims: all.volume_claims,
            nodes: all.nodes,
            route_sources: all.route_sources,
            ..Default::default()
        }
    }

    fn published_service_uids(&self, managed_by: &[&str]) -> Vec<String> {
        let services = self.slices.values().map(|slice| &slice.metadata).filter_map(|slice| {
            slice.labels.get(names::MANAGED_BY).filter(|by| managed_by.contains(&by.as_str()))?;
            self.services.get(&(slice.namespace.clone(), slice.labels.get(names::SERVICE_NAME)?.clone()))
        });
        services.map(|service| service.metadata.uid.clone()).collect::<BTreeSet<_>>().into_iter().collect()
    }
}

fn all<T: Clone + Into<M>, M>(objects: &ByName<T>) -> Vec<M> {
    objects.values().cloned().map(Into::into).collect()
}
