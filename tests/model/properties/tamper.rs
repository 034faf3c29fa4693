//! What other people do to slices, and what reordering a request does to them.

use fastrand::Rng;
use sluice_names as names;
use sluice_proto::planner::v1::{Endpoint, EndpointSlice};
use sluice_tests::checker::Store;

use crate::properties::pick;

pub(crate) fn tamper(store: &mut Store, rng: &mut Rng) {
    let slices: Vec<_> = store.slices().cloned().collect();
    if slices.is_empty() {
        return;
    }
    let (mut slice, other) = (pick(rng, &slices), pick(rng, &slices));
    match rng.u32(..14) {
        0 => return store.remove(&slice.name),
        1 => slice.deleting = true,
        2 => (slice.name, slice.uid) = (format!("copy-{}", rng.u32(..)), String::new()),
        3 if other.address_type == slice.address_type => slice.endpoints.extend(other.endpoints),
        // Two slices that have swapped their ports each hold what the other should.
        3..=5 => store
            .put(EndpointSlice { ports: std::mem::replace(&mut slice.ports, other.ports.clone()), ..other }),
        6 => slice.endpoints.truncate(rng.usize(..3)),
        7 => slice.endpoints.push(Endpoint { addresses: vec!["192.0.2.1".into()], ..Endpoint::default() }),
        8 => slice.endpoints.iter_mut().for_each(|endpoint| endpoint.ready = pick(rng, &[None, Some(false)])),
        9 => slice
            .endpoints
            .iter_mut()
            .for_each(|endpoint| endpoint.zone_hints = vec![format!("zone-{}", rng.u32(..4))]),
        10 => slice.owners.clear(),
        11 => drop(slice.labels.insert("stray".into(), "label".into())),
        12 => drop(slice.labels.insert(names::MANAGED_BY.into(), "somebody.else".into())),
        _ => drop(slice.labels.remove(names::SERVICE_NAME)),
    }
    store.put(slice);
}

pub(crate) fn shuffle(slices: &mut [EndpointSlice], rng: &mut Rng) {
    rng.shuffle(slices);
    for slice in slices {
        rng.shuffle(&mut slice.endpoints);
        rng.shuffle(&mut slice.ports);
    }
}
