//! Checks a removal against the API server itself when it undoes somebody else's write.
//!
//! The watches are independent. After a takeover, the slice watch can show an endpoint that the last leader
//! published before the pod or Service watch shows why. Removing it would be an outage.

use sluice_names::syntax::is_subdomain;
use sluice_proto::planner::v1::{self, Scope, SliceOperation};

use super::{Removals, ServiceSnapshot};
use crate::index::{Diff, Pod};

impl ServiceSnapshot {
    /// `None` if the plan can be applied as it is. Otherwise the Service, and each of these pods, must be
    /// read afresh and pass [`Self::has_current_service`] and [`Self::confirm_removal`].
    pub fn removals_to_confirm(&self, plan: &v1::SlicePlan) -> Option<Removals> {
        // A partial snapshot follows a complete one, which had its removals confirmed.
        if self.scope == Scope::Partial {
            return None;
        }
        let (mut removals, mut kept, mut deletes) = (Removals::new(), Removals::new(), false);
        for (write, slice) in plan.writes.iter().filter_map(|write| Some((write, write.slice.as_ref()?))) {
            if let Some(before) = self.slices.get(&slice.name).filter(|before| !before.is_our_write) {
                removals.extend(pods(&before.message()));
                deletes |= write.operation() == SliceOperation::Delete;
            }
            kept.extend(pods(slice));
        }
        removals.retain(|pod| !kept.contains(pod));
        let undoes = deletes || !removals.is_empty();
        removals.retain(|pod| !self.pending.confirmed.contains(pod));
        undoes.then_some(removals)
    }

    /// Whether the snapshot showed the Service as the API server has it.
    pub fn has_current_service(&self, fresh: Option<&v1::Service>) -> bool {
        self.service.as_ref().map(|service| service.whole()).as_ref() == fresh
    }

    /// Whether the snapshot showed a removed pod as the API server has it, as far as that matters.
    pub fn confirm_removal(&mut self, (name, uid): (String, String), fresh: Option<Pod>) -> bool {
        let is_member = |pod: &Pod| self.service.as_ref().is_some_and(|service| service.selects(pod));
        let fresh = fresh.filter(|pod| is_member(pod) && pod.endpoint_facts().uid == uid);
        let is_current = fresh.is_none_or(|fresh| {
            let shown = self.pods.iter().find(|pod| pod.key == fresh.key).cloned();
            !Diff { old: shown, new: Some(fresh.into()) }.changes_endpoint()
        });
        self.pending.confirmed.extend(is_current.then_some((name, uid)));
        is_current
    }
}

fn pods(slice: &v1::EndpointSlice) -> impl Iterator<Item = (String, String)> {
    let targets = slice.endpoints.iter().filter_map(|endpoint| endpoint.target_ref.as_ref());
    // Anybody may have written the name, and it goes into a URL.
    targets
        .filter(|target| is_subdomain(&target.name))
        .map(|target| (target.name.clone(), target.uid.clone()))
}
