//! Refuses a plan that reaches outside its snapshot. The planner has no credentials, and must not be
//! able to borrow ours.

use std::collections::BTreeSet;

use bytes::Bytes;
use sluice_names as names;
use sluice_objects::requests::{Request, RequestError, slice_protobuf_request};
use sluice_proto::planner::v1::{self, SliceOperation};

use super::ServiceSnapshot;

/// Why a plan was refused.
#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error("the write to slice {slice:?} {fault}")]
    Outside { slice: String, fault: &'static str },
    #[error(transparent)]
    Malformed(#[from] RequestError),
}

impl ServiceSnapshot {
    /// The request for each of the plan's writes, provided that every one of them is within the snapshot.
    pub fn requests(&self, plan: &v1::SlicePlan) -> Result<Vec<Request<Bytes>>, Refusal> {
        let mut written = BTreeSet::new();
        let request = |write| self.request(write, &mut written);
        plan.writes.iter().map(request).collect()
    }

    fn request<'a>(
        &self,
        write: &'a v1::SliceWrite,
        written: &mut BTreeSet<&'a str>,
    ) -> Result<Request<Bytes>, Refusal> {
        let slice = write.slice.as_ref().ok_or(RequestError::Lacks("slice"))?;
        let known = self.slices.get(&slice.name);
        let operation = write.operation();
        let require = |holds: bool, fault| match holds {
            true => Ok(()),
            false => Err(Refusal::Outside { slice: slice.name.clone(), fault }),
        };

        require(slice.namespace == *self.key.namespace, "is in another namespace")?;
        require(written.insert(&slice.name), "is the second to that slice")?;
        if operation == SliceOperation::Create {
            require(
                slice.name.starts_with(&format!("{}-", self.key.name)),
                "is not named after the Service",
            )?;
        } else {
            // The slice may have changed since the snapshot. With these, the API server then answers 409.
            let known = known.map(|known| (&known.header.uid, &known.header.resource_version));
            require(known.is_some(), "is not to one of the Service's slices")?;
            require(
                known == Some((&slice.uid, &slice.resource_version)),
                "lacks the snapshot's preconditions",
            )?;
        }
        let held = known.filter(|known| known.header.deleting && operation == SliceOperation::Update);
        if let Some(held) = held.map(|held| held.whole_header()) {
            let same_metadata = (&slice.labels, &slice.owners) == (&held.labels, &held.owners)
                && slice.annotations.is_empty()
                && write.remove_labels.is_empty();
            require(same_metadata && slice.endpoints.is_empty(), "does more than empty a deleted slice")?;
        } else if operation != SliceOperation::Delete {
            let label = |key| slice.labels.get(key).map(String::as_str);
            let service_uid = self.service.as_ref().map(|service| &service.message.uid);
            require(self.claim.publish, "publishes a Service that is not ours")?;
            require(label(names::SERVICE_NAME) == Some(&self.key.name), "labels it for another Service")?;
            require(
                label(names::MANAGED_BY) == Some(&self.claim.managed_by),
                "labels it for another manager",
            )?;
            require(
                slice.owners.iter().any(|owner| Some(&owner.uid) == service_uid),
                "gives it another owner",
            )?;
        }
        let omitted = match known {
            Some(known) if operation != SliceOperation::Create => self.omitted(known),
            _ => Vec::new(),
        };
        // This also refuses the delete of a slice with endpoints that the planner did not see.
        Ok(slice_protobuf_request(write, known.map(|known| &known.stored), &omitted)?)
    }
}
