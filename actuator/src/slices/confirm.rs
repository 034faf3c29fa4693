//! Checks a plan against the API server itself where it undoes somebody else's write.
//!
//! The watches are independent. After a takeover, the slice watch can show what the last leader published before the
//! pod or Service watch shows why. To remove such an endpoint would be an outage, and to bring back one that was
//! withdrawn would send requests to a pod that is about to stop.

use std::collections::BTreeMap;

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
        let (mut before, mut kept, mut deletes) = (Vec::new(), BTreeMap::new(), false);
        for (write, slice) in plan.writes.iter().filter_map(|write| Some((write, write.slice.as_ref()?))) {
            if let Some(known) = self.slices.get(&slice.name).filter(|known| !known.is_our_write) {
                before.extend(pods(&known.message()));
                deletes |= write.operation() == SliceOperation::Delete;
            }
            kept.extend(pods(slice));
        }
        let (mut undoes, mut to_read) = (deletes, Removals::new());
        for (pod, was_terminating) in before {
            let is_to_be_read = match kept.get(&pod) {
                None => !self.pending.confirmed.contains(&pod),
                Some(&is_terminating) if was_terminating && !is_terminating => true,
                Some(_) => continue,
            };
            undoes = true;
            to_read.extend(is_to_be_read.then_some(pod));
        }
        undoes.then_some(to_read)
    }

    /// Whether the snapshot showed the Service as the API server has it.
    pub fn has_current_service(&self, fresh: Option<&v1::Service>) -> bool {
        self.service.as_ref().map(|service| service.whole()).as_ref() == fresh
    }

    /// Whether the snapshot showed such a pod as the API server has it, as far as that matters.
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

/// Each endpoint's pod by its name and UID, and whether the endpoint is terminating.
fn pods(slice: &v1::EndpointSlice) -> impl Iterator<Item = ((String, String), bool)> {
    slice.endpoints.iter().filter_map(|endpoint| {
        // Anybody may have written the name, and it goes into a URL.
        let target = endpoint.target_ref.as_ref().filter(|target| is_subdomain(&target.name))?;
        Some(((target.name.clone(), target.uid.clone()), endpoint.terminating == Some(true)))
    })
}
