//! Plans made from files, with their writes as requests. The JSON service and the plugin share this form.

use sluice_objects::requests::{slice_request, termination_request};
use sluice_objects::{EndpointSlice, Object};
use sluice_proto::planner::v1;

use super::is_placeholder;

const NO_IDENTITY: &str = "has no metadata.uid or resourceVersion from the API server";

/// Adds one Service's plan, or the reason why it has none.
pub fn add_service_plan(
    answer: &mut v1::JsonServicePlanSlicesResponse,
    request: &v1::PlanSlicesRequest,
    plan: Result<v1::SlicePlan, String>,
) {
    let (namespace, name) =
        request.service.as_ref().map(|it| (it.namespace.clone(), it.name.clone())).unwrap_or_default();
    let mut entry = v1::ServicePlan { namespace, name, ..Default::default() };
    match plan {
        Ok(plan) => {
            entry.requests = slice_requests(&plan).unwrap_or_else(|cause| {
                let service = format!("Service {}/{}", entry.namespace, entry.name);
                answer.warnings.push(format!("{service} has a plan but no requests: {cause}"));
                Vec::new()
            });
            entry.plan = Some(plan);
        }
        Err(error) => entry.error = error,
    }
    answer.services.push(entry);
}

fn slice_requests(plan: &v1::SlicePlan) -> Result<Vec<v1::ApiRequest>, String> {
    for slice in plan.writes.iter().filter_map(|write| write.slice.as_ref()) {
        // The garbage collector would delete a slice whose owner has a made-up UID.
        let owners = slice.owners.iter().map(|owner| (&owner.uid, owner.kind.as_str(), &owner.name));
        let targets = slice.endpoints.iter().filter_map(|endpoint| endpoint.target_ref.as_ref());
        let targets = targets.map(|target| (&target.uid, target.kind.as_str(), &target.name));
        let own =
            [&slice.uid, &slice.resource_version].map(|value| (value, EndpointSlice::KIND, &slice.name));
        let mut identities = owners.chain(targets).chain(own);
        if let Some((_, kind, name)) = identities.find(|(value, ..)| is_placeholder(value)) {
            return Err(format!("{kind} {name} {NO_IDENTITY}"));
        }
    }
    let requests = plan.writes.iter().map(|write| slice_request(write).map(Into::into));
    requests.collect::<Result<_, _>>().map_err(|error| error.to_string())
}

/// A termination plan with its writes as requests.
pub fn termination_answer(plan: v1::TerminationPlan) -> v1::JsonServicePlanTerminationResponse {
    let mut answer = v1::JsonServicePlanTerminationResponse::default();
    for write in &plan.writes {
        let target = write.target.clone().unwrap_or_default();
        let request = if is_placeholder(&target.uid) || is_placeholder(&write.resource_version) {
            Err(NO_IDENTITY.into())
        } else {
            termination_request(write).map_err(|error| format!("cannot be written: {error}"))
        };
        match request {
            Ok(request) => answer.requests.extend(request.map(Into::into)),
            Err(cause) => {
                answer.warnings.push(format!("no request: {} {} {cause}", target.kind, target.name))
            }
        }
    }
    answer.plan = Some(plan);
    answer
}
