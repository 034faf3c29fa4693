//! Plans made from files, with their writes as requests. The JSON service and the plugin share this form.

use std::collections::BTreeSet;

use sluice_names::{self as names, syntax::quoted};
use sluice_objects::requests::{earlier, slice_request, termination_request};
use sluice_objects::{EndpointSlice, Object};
use sluice_proto::planner::v1;

use super::{Objects, is_placeholder, reads::Reads};

const NO_IDENTITY: &str = "has no metadata.uid or resourceVersion from the API server";
const UPSTREAMS: &str =
    "kube-controller-manager publishes it already, so its endpoints would be published twice";

/// Adds one Service's plan, or the reason why it has none.
pub fn add_service_plan(
    response: &mut v1::JsonServicePlanSlicesResponse,
    request: &v1::PlanSlicesRequest,
    plan: Result<v1::SlicePlan, String>,
) {
    let (namespace, name) =
        request.service.as_ref().map(|it| (it.namespace.clone(), it.name.clone())).unwrap_or_default();
    let mut entry = v1::ServicePlan { namespace, name, ..Default::default() };
    match plan {
        Ok(plan) => {
            let service = format!("Service {}/{}", entry.namespace, entry.name);
            let requests = match left_to_upstream(request, &plan) {
                true => Err(UPSTREAMS.into()),
                false => slice_requests(&plan),
            };
            if requests.is_ok() {
                response.warnings.extend(published_twice(&service, &request.slices, &plan));
            }
            entry.requests = requests.unwrap_or_else(|cause| {
                response.warnings.push(format!("{service} has a plan but no requests: {cause}"));
                Vec::new()
            });
            entry.plan = Some(plan);
        }
        Err(error) => entry.error = error,
    }
    response.services.push(entry);
}

/// Whether a caller that has chosen no name of its own would begin to publish a Service beside upstream.
fn left_to_upstream(request: &v1::PlanSlicesRequest, plan: &v1::SlicePlan) -> bool {
    let has = |manager| request.slices.iter().any(|slice| managed_by(slice) == manager);
    request.policy.as_ref().is_none_or(|policy| policy.managed_by.is_empty())
        && request.service.as_ref().is_some_and(|service| !service.selector.is_empty())
        && !plan.writes.is_empty()
        && has(names::MANAGED_BY_UPSTREAM)
        && !has(names::MANAGED_BY_SLUICE)
}

/// A warning, if the plan writes an address that stays in another manager's slice.
fn published_twice(service: &str, slices: &[v1::EndpointSlice], plan: &v1::SlicePlan) -> Option<String> {
    fn addresses(slice: &v1::EndpointSlice) -> impl Iterator<Item = &String> {
        slice.endpoints.iter().flat_map(|endpoint| &endpoint.addresses)
    }
    let written = || plan.writes.iter().filter_map(|write| write.slice.as_ref());
    let (names, ours) = (BTreeSet::from_iter(written().map(|it| &it.name)), managed_by(written().next()?));
    let published: BTreeSet<_> = written().flat_map(addresses).collect();
    let mut others = slices.iter().filter(|slice| managed_by(slice) != ours && !names.contains(&slice.name));
    let other = others.find(|slice| addresses(slice).any(|address| published.contains(address)))?;
    Some(format!(
        "{service} would have endpoints published twice: slice {}, managed by {}, has them too",
        quoted(&other.name),
        quoted(managed_by(other))
    ))
}

fn managed_by(slice: &v1::EndpointSlice) -> &str {
    slice.labels.get(names::MANAGED_BY).map_or("", String::as_str)
}

/// A plan for ready-made endpoints with its writes as requests.
pub fn endpoints_response(
    request: &v1::PlanEndpointsRequest,
    plan: v1::SlicePlan,
) -> v1::JsonServicePlanEndpointsResponse {
    let service = format!("Service {}/{}", request.namespace, request.service_name);
    let mut warnings = Vec::from_iter(published_twice(&service, &request.slices, &plan));
    let requests = slice_requests(&plan).unwrap_or_else(|cause| {
        warnings.push(format!("{service} has a plan but no requests: {cause}"));
        Vec::new()
    });
    v1::JsonServicePlanEndpointsResponse { plan: Some(plan), requests, warnings }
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

/// A termination plan with its writes as requests. `objects` are what it was planned from.
pub fn termination_response(
    objects: &Objects,
    plan: v1::TerminationPlan,
) -> v1::JsonServicePlanTerminationResponse {
    let mut reads = Reads::new(objects, plan.floors.iter().map(|it| (&it.leaving_uids, &it.witness_uids)));
    let (requests, follow_ups, warnings) = termination_requests(&plan.writes, &plan.follow_ups, &mut reads);
    v1::JsonServicePlanTerminationResponse {
        reads: reads.all,
        plan: Some(plan),
        requests,
        follow_ups,
        warnings,
    }
}

/// The same for a departure plan.
pub fn departures_response(
    objects: &Objects,
    plan: v1::DeparturePlan,
) -> v1::JsonServicePlanDeparturesResponse {
    let mut reads = Reads::new(objects, plan.floors.iter().map(|it| (&it.leaving_uids, &it.witness_uids)));
    let (requests, follow_ups, warnings) = termination_requests(&plan.writes, &plan.follow_ups, &mut reads);
    v1::JsonServicePlanDeparturesResponse {
        reads: reads.all,
        plan: Some(plan),
        requests,
        follow_ups,
        warnings,
    }
}

/// The requests, those that follow them, and a warning for each write that has none.
fn termination_requests(
    writes: &[v1::TerminationWrite],
    follow_ups: &[v1::TerminationWrite],
    reads: &mut Reads,
) -> (Vec<v1::ApiRequest>, Vec<v1::ApiFollowUp>, Vec<String>) {
    let (mut requests, mut following, mut warnings) = (Vec::new(), Vec::new(), Vec::new());
    // By the write's position in the plan, that of its request in the response.
    let mut places = Vec::<Option<u32>>::new();
    let all = || writes.iter().chain(follow_ups);
    for (write, earlier) in all().zip(earlier(all())) {
        let request = request_for(write).unwrap_or_else(|warning| {
            warnings.push(warning);
            None
        });
        let after: Option<Vec<_>> = earlier.accepted.iter().map(|&it| places[it]).collect();
        let place = request.zip(after).map(|(request, after)| {
            let place = (requests.len() + following.len()) as u32;
            let request = v1::ApiRequest { read_first: reads.before(write), ..request };
            if places.len() < writes.len() {
                requests.push(request);
            } else {
                let version_from = earlier.version_from.and_then(|it| places[it]);
                following.push(v1::ApiFollowUp { request: Some(request), after, version_from });
            }
            place
        });
        places.push(place);
    }
    (requests, following, warnings)
}

/// `None` for a call to the instance provider. The error is a warning.
fn request_for(write: &v1::TerminationWrite) -> Result<Option<v1::ApiRequest>, String> {
    let target = write.target.clone().unwrap_or_default();
    let warning = |cause: &str| format!("no request: {} {} {cause}", target.kind, target.name);
    if is_placeholder(&target.uid) || is_placeholder(&write.resource_version) {
        return Err(warning(NO_IDENTITY));
    }
    let request =
        termination_request(write).map_err(|error| warning(&format!("cannot be written: {error}")))?;
    Ok(request.map(Into::into))
}
