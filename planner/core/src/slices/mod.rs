//! EndpointSlices: from a snapshot to ordered writes.
//!
//! Both entry points work out which endpoints are [`wanted`], from [`pods`] or [`ready_made`]. Then they
//! [`pack`] those into the slices that exist, and turn the result into [`writes`].

mod auto_hints;
mod borrowed;
mod draft;
mod hash;
mod hints;
mod notes;
mod pack;
mod pods;
mod ports;
mod ready_made;
mod renewal;
mod template;
#[cfg(test)]
mod tests;
mod validate;
mod wanted;
mod writes;

use sluice_names::{self as names, Selector, syntax::quoted};
use sluice_proto::planner::v1::{
    PlanEndpointsRequest, PlanSlicesRequest, Scope, Service, Severity, SlicePlan,
};

use self::{
    borrowed::{Pod, Slice},
    hints::Hints,
    notes::Notes,
    template::Template,
    wanted::Wanted,
};
use crate::{InvalidRequest, membership::Network};

/// Plans the EndpointSlices of one Service from its pods.
pub fn plan_slices(request: &PlanSlicesRequest) -> Result<SlicePlan, InvalidRequest> {
    let pods = Vec::from_iter(request.pods.iter().map(Pod::from));
    plan(request, &pods, &Vec::from_iter(request.slices.iter().map(Slice::from)))
}

/// As [`plan_slices`], for a request that is still encoded. `None` if it is garbled.
pub fn plan_encoded_slices(encoded: &[u8]) -> Option<Result<SlicePlan, InvalidRequest>> {
    let (request, pods, slices) = borrowed::decode(encoded)?;
    Some(plan(&request, &pods, &slices))
}

/// `pods` and `slices` stand in for the request's own.
fn plan(request: &PlanSlicesRequest, pods: &[Pod], slices: &[Slice]) -> Result<SlicePlan, InvalidRequest> {
    let snapshot = validate::slices_request(request, pods, slices)?;
    let service = snapshot.service;
    let template = Template::of_service(&snapshot);
    let mut notes = Notes::of_service(service, snapshot.policy.explain);

    let mut plan = match Selector::of_service(service).filter(|_| !request.unpublish) {
        None => {
            notes.explain_service("NotPublished", "The Service selects no pods, so it gets no slices.");
            if service.selector.is_empty() {
                warn_of_orphans(&snapshot.slices, &template, &mut notes);
            }
            publish(&Wanted::default(), &snapshot.slices, &template)?
        }
        Some(Err(error)) => refuse(&mut notes, "InvalidSelector", names::SELECTOR, error),
        Some(Ok(selector)) => match Network::of_service(service, &snapshot.networks) {
            Err(error) => refuse(&mut notes, "InvalidNetwork", names::NETWORK, error),
            Ok(_) if request.scope() == Scope::Partial && Hints::of(service) == Hints::Auto => {
                SlicePlan { needs_complete_snapshot: true, ..SlicePlan::default() }
            }
            Ok(network) => {
                warn_of_rivals(service, &snapshot.slices, &template, &mut notes);
                let mut wanted = pods::endpoints(&snapshot, &selector, network, &mut notes)?;
                hints::assign(&mut wanted, &snapshot, &template, &mut notes);
                publish(&wanted, &snapshot.slices, &template)?
            }
        },
    };
    plan.notes = notes.finish();
    Ok(plan)
}

/// Plans EndpointSlices from ready-made endpoints.
pub fn plan_endpoints(request: &PlanEndpointsRequest) -> Result<SlicePlan, InvalidRequest> {
    let slices = Vec::from_iter(request.slices.iter().map(Slice::from));
    let (slices, trigger_time) = validate::endpoints_request(request, &slices)?;
    let template = Template::of_endpoints(request, trigger_time);
    let mut notes = Notes::of_owner(request);
    let wanted = ready_made::endpoints(&request.groups, &mut notes);
    let plan = publish(&wanted, &slices, &template)?;
    Ok(SlicePlan { notes: notes.finish(), ..plan })
}

fn publish(wanted: &Wanted, slices: &[&Slice], template: &Template) -> Result<SlicePlan, InvalidRequest> {
    match pack::pack(wanted, slices, template) {
        Some(packing) => writes::plan(packing, wanted, slices, template),
        None => Ok(SlicePlan { needs_complete_snapshot: true, ..SlicePlan::default() }),
    }
}

/// A slip in an annotation must not empty a Service, so its slices stay as they were.
fn refuse(notes: &mut Notes, reason: &str, annotation: &str, error: impl std::fmt::Display) -> SlicePlan {
    let message =
        format!("The annotation {annotation} cannot be used: {error}. The slices stay as they are.");
    notes.add(Severity::Warning, reason, message);
    SlicePlan::default()
}

/// Points out what competes with a `sluice.dev/selector` annotation.
fn warn_of_rivals(service: &Service, slices: &[&Slice], template: &Template, notes: &mut Notes) {
    if !service.annotations.contains_key(names::SELECTOR) {
        return;
    }
    if !service.selector.is_empty() {
        let message = format!("The annotation {} has no effect while spec.selector is set.", names::SELECTOR);
        return notes.add(Severity::Warning, "SelectorIgnored", message);
    }
    for slice in
        slices.iter().filter(|slice| !slice.deleting && template.serves(slice) && !template.manages(slice))
    {
        let (reason, summary) = match slice.labels.get(names::MANAGED_BY).map(String::as_str) {
            Some(names::MANAGED_BY_UPSTREAM) => (
                "LeftoverSlices",
                "Slices left by kube-controller-manager still get traffic and are not updated; delete them",
            ),
            Some(names::MANAGED_BY_MIRRORING) => (
                "MirroredSlices",
                "Slices mirrored from an Endpoints object also get traffic; delete that object",
            ),
            _ => continue,
        };
        notes.gather(Severity::Warning, reason, summary, quoted(&slice.name));
    }
}

/// kube-controller-manager leaves its slices behind when a Service loses its selector, and they still get traffic.
fn warn_of_orphans(slices: &[&Slice], template: &Template, notes: &mut Notes) {
    let is_upstreams = |slice: &Slice| {
        slice.labels.get(names::MANAGED_BY).is_some_and(|it| it == names::MANAGED_BY_UPSTREAM)
    };
    for slice in slices.iter().filter(|it| !it.deleting && template.serves(it) && is_upstreams(it)) {
        let summary = match template.manages(slice) {
            true => {
                "The Service has no selector, so the slices that kube-controller-manager left are deleted"
            }
            false => {
                "The Service has no selector. Slices that kube-controller-manager left still get traffic, and a takeover would delete them"
            }
        };
        notes.gather(Severity::Warning, "LeftoverSlices", summary, quoted(&slice.name));
    }
}
