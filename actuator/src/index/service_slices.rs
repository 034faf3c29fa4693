//! One Service's slices, and the lookups that keep a change from costing more as the Service grows.

use std::{
    collections::{BTreeMap, BTreeSet},
    hash::BuildHasher,
    sync::Arc,
};

use sluice_proto::planner::v1::AddressType;

use super::{Name, Slice};

/// Most Services have no more slices than this, and are spared the lookups' memory.
const FEW: usize = 2;

#[derive(Debug, Default)]
pub(super) struct ServiceSlices {
    by_name: BTreeMap<Name, Arc<Slice>>,
    lookups: Option<Box<Lookups>>,
}

#[derive(Debug, Default)]
struct Lookups {
    /// By the hash of a pod's name. A collision only adds a slice to a snapshot.
    by_pod: BTreeSet<(u64, Name)>,
    /// By address type and number of endpoints.
    by_size: BTreeSet<(AddressType, usize, Name)>,
}

impl ServiceSlices {
    pub(super) fn get(&self, name: &str) -> Option<&Arc<Slice>> {
        self.by_name.get(name)
    }

    pub(super) fn all(&self) -> impl Iterator<Item = &Arc<Slice>> + Clone {
        self.by_name.values()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.by_name.is_empty()
    }

    pub(super) fn insert(&mut self, slice: Arc<Slice>) {
        let name = slice.header.name.as_str();
        let name = self.by_name.get_key_value(name).map_or_else(|| name.into(), |(known, _)| known.clone());
        let old = self.by_name.insert(name.clone(), slice.clone());
        if let Some(lookups) = &mut self.lookups {
            lookups.replace(&name, old.as_deref(), Some(&slice));
        } else if self.by_name.len() > FEW {
            let lookups = self.lookups.insert(Box::default());
            self.by_name.iter().for_each(|(name, slice)| lookups.replace(name, None, Some(slice)));
        }
    }

    pub(super) fn remove(&mut self, name: &str) {
        if let (Some((name, old)), Some(lookups)) = (self.by_name.remove_entry(name), &mut self.lookups) {
            lookups.replace(&name, Some(&old), None);
        }
    }

    /// The slices that hold these pods and, for each address type, the fullest with room for them all.
    /// `None` where there are too few slices to be worth choosing among.
    pub(super) fn near(
        &self,
        pods: &BTreeSet<Name>,
        limit: usize,
        is_ours: impl Fn(&Slice) -> bool,
    ) -> Option<Vec<&Arc<Slice>>> {
        let Lookups { by_pod, by_size } = self.lookups.as_deref()?;
        let (first, too_full) = (Name::default(), (limit + 1).saturating_sub(pods.len()));
        let is_ours = |name: &&Name| is_ours(&self.by_name[*name]);
        let holding = pods.iter().map(|pod| hash(pod)).flat_map(|pod| {
            by_pod.range((pod, first.clone())..).take_while(move |it| it.0 == pod).map(|it| &it.1)
        });
        let with_room = [AddressType::Ipv4, AddressType::Ipv6].into_iter().filter_map(|family| {
            let fitting = by_size.range((family, 0, first.clone())..(family, too_full, first.clone()));
            fitting.rev().map(|it| &it.2).find(is_ours)
        });
        let names: BTreeSet<_> = holding.filter(is_ours).chain(with_room).collect();
        (!names.is_empty()).then(|| names.into_iter().map(|name| &self.by_name[name]).collect())
    }
}

impl Lookups {
    fn replace(&mut self, name: &Name, old: Option<&Slice>, new: Option<&Slice>) {
        let size = |slice: &Slice| (slice.header.address_type(), slice.endpoint_count(), name.clone());
        old.inspect(|old| _ = self.by_size.remove(&size(old)));
        self.by_size.extend(new.map(size));

        let [old, new] = [old, new].map(|slice| {
            let mut pods = Vec::from_iter(slice.iter().flat_map(|it| it.endpoints()).map(|it| hash(it.pod)));
            pods.sort_unstable();
            pods
        });
        for pod in old.iter().filter(|pod| new.binary_search(pod).is_err()) {
            self.by_pod.remove(&(*pod, name.clone()));
        }
        self.by_pod
            .extend(new.iter().filter(|pod| old.binary_search(pod).is_err()).map(|pod| (*pod, name.clone())));
    }
}

fn hash(pod: &str) -> u64 {
    foldhash::fast::FixedState::default().hash_one(pod)
}
