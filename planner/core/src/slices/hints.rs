//! Routing hints. Only ready endpoints carry them.

use sluice_names as names;
use sluice_proto::planner::v1::{Service, Severity};

use super::{auto_hints, notes::Notes, template::Template, validate::Snapshot, wanted::Wanted};

/// The hints that a Service asks for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Hints {
    None,
    SameZone,
    SameNode,
    Auto,
}

impl Hints {
    /// As in kube-controller-manager, the older annotation outranks the newer, and both outrank the field.
    pub(super) fn of(service: &Service) -> Self {
        let annotation = |key| service.annotations.get(key).map(String::as_str);
        let mode = annotation(names::TOPOLOGY_AWARE_HINTS).or(annotation(names::TOPOLOGY_MODE));
        match (mode, service.traffic_distribution.as_str()) {
            (Some("Auto" | "auto"), _) => Self::Auto,
            (_, "PreferClose" | "PreferSameZone") => Self::SameZone,
            (_, "PreferSameNode") => Self::SameNode,
            _ => Self::None,
        }
    }
}

pub(super) fn assign<'a>(
    wanted: &mut Wanted<'a>,
    snapshot: &Snapshot<'a>,
    template: &Template,
    notes: &mut Notes,
) {
    let ours = snapshot.slices.iter().copied().filter(|slice| template.manages(slice));
    match Hints::of(snapshot.service) {
        Hints::Auto => auto_hints::assign(wanted, &snapshot.nodes, &ours.collect::<Vec<_>>(), notes),
        Hints::None => {
            if ours.flat_map(|slice| &slice.endpoints).any(|shown| !shown.zone_hints.is_empty()) {
                let message = "Zone hints are removed: the Service no longer asks for them.";
                notes.add(Severity::Warning, auto_hints::DISABLED, message.into());
            }
        }
        hints @ (Hints::SameZone | Hints::SameNode) => {
            for endpoint in wanted.endpoints.iter_mut().filter(|endpoint| endpoint.is_ready()) {
                endpoint.zone_hints = Vec::from_iter(endpoint.zone);
                if hints == Hints::SameNode {
                    endpoint.node_hints = Vec::from_iter(endpoint.node_name);
                }
            }
        }
    }
}
