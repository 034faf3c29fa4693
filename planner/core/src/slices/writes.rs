//! Turns drafts into writes, in an order that leaves no gap after any of them.

use std::collections::BTreeMap;

use sluice_names as names;
use sluice_proto::planner::v1::{EndpointSlice, SliceOperation, SlicePlan, SliceWrite};

use super::{
    borrowed::Slice,
    draft::Draft,
    hash::Set,
    pack::Packing,
    template::Template,
    validate::PlanSize,
    wanted::{Group, Wanted},
};
use crate::InvalidRequest;

/// The order of writes. A slice that gains an endpoint, or is renewed, comes before the one that gives it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Turn {
    Create,
    TakeOutOfService,
    Gain,
    /// Oldest first, since each waits only for older ones.
    RenewAndGive {
        version: u128,
    },
    Give,
    Housekeeping,
    Delete,
}

pub(super) fn plan(
    packing: Packing,
    wanted: &Wanted,
    slices: &[&Slice],
    template: &Template,
) -> Result<SlicePlan, InvalidRequest> {
    let mut due: Vec<_> =
        packing.drafts.into_iter().filter_map(|draft| Some((turn(&draft)?, draft))).collect();
    due.sort_by_key(|(turn, draft)| (*turn, !draft.urgent));

    let mut taken = Set::default();
    if due.first().is_some_and(|(turn, _)| *turn == Turn::Create) {
        taken.extend(slices.iter().map(|slice| &slice.name).chain(template.taken_names));
    }
    let mut names = BTreeMap::new();
    let mut size = PlanSize::default();
    let mut writes = Vec::with_capacity(due.len());
    for (turn, mut draft) in due {
        draft.members.sort_unstable_by_key(|index| wanted.endpoints[*index].identity());
        let write = match draft.existing {
            Some(existing) if turn == Turn::Delete => write(SliceOperation::Delete, guarded(existing)),
            Some(existing) if existing.deleting => empty(existing),
            Some(existing) => update(existing, content(&draft, wanted, template), template),
            None => {
                let names =
                    names.entry(draft.address_type).or_insert_with(|| template.names(draft.address_type));
                let name = names.find(|name| !taken.contains(name)).unwrap_or_default();
                write(SliceOperation::Create, EndpointSlice { name, ..content(&draft, wanted, template) })
            }
        };
        size.add(&write)?;
        writes.push(write);
    }
    let (endpoints_added, endpoints_removed) = (packing.added as u32, packing.removed as u32);
    Ok(SlicePlan { writes, endpoints_added, endpoints_removed, ..SlicePlan::default() })
}

/// `None` for a slice that needs no write.
fn turn(draft: &Draft) -> Option<Turn> {
    let Some(existing) = draft.existing else { return Some(Turn::Create) };
    if draft.len() == 0 && !draft.placeholder && !existing.deleting {
        Some(Turn::Delete)
    } else if !draft.changed {
        None
    } else if draft.gives && draft.renewed {
        Some(Turn::RenewAndGive { version: draft.version() })
    } else if draft.gives {
        Some(Turn::Give)
    } else if draft.urgent {
        Some(Turn::TakeOutOfService)
    } else if draft.gains || draft.renewed {
        Some(Turn::Gain)
    } else {
        Some(Turn::Housekeeping)
    }
}

fn write(operation: SliceOperation, slice: EndpointSlice) -> SliceWrite {
    SliceWrite { operation: operation.into(), slice: Some(slice), ..SliceWrite::default() }
}

/// A slice's name and the preconditions for writing it.
fn guarded(existing: &EndpointSlice) -> EndpointSlice {
    EndpointSlice {
        namespace: existing.namespace.clone(),
        name: existing.name.clone(),
        uid: existing.uid.clone(),
        resource_version: existing.resource_version.clone(),
        address_type: existing.address_type,
        ..EndpointSlice::default()
    }
}

/// Someone's finalizer can hold a deleted slice for ever, and proxies go on reading it.
fn empty(existing: &EndpointSlice) -> SliceWrite {
    let slice = EndpointSlice {
        labels: existing.labels.clone(),
        owners: existing.owners.clone(),
        ..guarded(existing)
    };
    write(SliceOperation::Update, slice)
}

fn update(existing: &EndpointSlice, content: EndpointSlice, template: &Template) -> SliceWrite {
    let EndpointSlice { labels, annotations, owners, ports, endpoints, .. } = content;
    let is_stale = |key: &&str| existing.annotations.contains_key(*key) && !annotations.contains_key(*key);
    SliceWrite {
        operation: SliceOperation::Update.into(),
        remove_labels: existing.labels.keys().filter(|key| !template.has_label(key)).cloned().collect(),
        remove_annotations: [names::TRIGGER_TIME, names::SELECTOR, names::RENEWED]
            .into_iter()
            .filter(is_stale)
            .map(Into::into)
            .collect(),
        slice: Some(EndpointSlice {
            labels,
            annotations,
            owners,
            ports,
            endpoints,
            omitted_count: existing.omitted_count,
            ..guarded(existing)
        }),
    }
}

/// Everything of a slice but its name and preconditions.
fn content(draft: &Draft, wanted: &Wanted, template: &Template) -> EndpointSlice {
    let ports = match (draft.group, draft.existing) {
        _ if draft.placeholder => Vec::new(),
        (Some(group), _) => wanted.groups.get(group).ports.iter().map(Into::into).collect(),
        // A partial snapshot showed no pod with this slice's ports.
        (None, existing) => {
            existing.map_or_else(Vec::new, |slice| Group::of(slice).ports.iter().map(Into::into).collect())
        }
    };
    let trigger_time = template.trigger_time.map(|time| (names::TRIGGER_TIME.into(), time.to_string()));
    let selector = template.selector.map(|selector| (names::SELECTOR.into(), selector.clone()));
    // The API server gives no new version for a write that changes nothing.
    let renewed = (draft.existing.filter(|_| draft.renewed))
        .map(|slice| (names::RENEWED.into(), slice.resource_version.clone()));
    EndpointSlice {
        namespace: template.namespace.into(),
        labels: template.labels().map(|(key, value)| (key.into(), value.into())).collect(),
        annotations: trigger_time.into_iter().chain(selector).chain(renewed).collect(),
        owners: template.owners(draft.existing.map(|slice| &**slice)),
        address_type: draft.address_type.into(),
        ports,
        endpoints: draft.members.iter().map(|index| (&wanted.endpoints[*index]).into()).collect(),
        ..EndpointSlice::default()
    }
}
