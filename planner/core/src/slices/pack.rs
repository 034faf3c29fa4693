//! Decides which slice holds each wanted endpoint, changing as few slices as it can.
//!
//! Decisions rest on how many endpoints a slice holds, never on those that a partial snapshot omits. That
//! is why a partial and a complete snapshot end in the same slices.

use std::{cmp::Reverse, collections::BTreeMap};

use sluice_proto::planner::v1::AddressType;

use super::{
    borrowed::{Shown, Slice},
    draft::Draft,
    hash::{Map, Set},
    renewal,
    template::Template,
    wanted::{Group, Identity, Wanted},
};

/// Every slice of the caller's, as it will be.
pub(super) struct Packing<'a> {
    pub drafts: Vec<Draft<'a>>,
    pub added: usize,
    pub removed: usize,
}

struct Packer<'a> {
    wanted: &'a Wanted<'a>,
    template: &'a Template<'a>,
    /// The first wanted endpoint with each identity.
    by_identity: Map<Identity<'a>, usize>,
    /// The others: a ready-made endpoint may stand in several groups.
    by_group: Map<(usize, Identity<'a>), usize>,
    /// Whether each wanted endpoint is a member of a draft.
    placed: Vec<bool>,
    drafts: Vec<Draft<'a>>,
}

/// `None` when the snapshot omits endpoints of a slice that must be rebuilt.
pub(super) fn pack<'a>(
    wanted: &'a Wanted,
    slices: &[&'a Slice],
    template: &'a Template,
) -> Option<Packing<'a>> {
    let mut packer = Packer::new(wanted, template);
    for slice in slices.iter().filter(|slice| template.manages(slice)) {
        packer.keep_in_place(slice)?;
    }
    packer.change_ports_in_place();
    packer.trim()?;
    packer.mark_givers();
    renewal::mark(&mut packer.drafts, wanted);
    let arriving: Vec<_> = packer.unplaced().collect();
    packer.place(&arriving);
    packer.add_placeholders();
    packer.hold_back_givers();
    Some(packer.finish(&arriving))
}

impl<'a> Packer<'a> {
    fn new(wanted: &'a Wanted, template: &'a Template) -> Self {
        let mut by_identity = Map::with_capacity_and_hasher(wanted.endpoints.len(), Default::default());
        let mut by_group = Map::default();
        for (index, endpoint) in wanted.endpoints.iter().enumerate() {
            if *by_identity.entry(endpoint.identity()).or_insert(index) != index {
                by_group.insert((endpoint.group, endpoint.identity()), index);
            }
        }
        let placed = vec![false; wanted.endpoints.len()];
        Self { wanted, template, by_identity, by_group, placed, drafts: Vec::new() }
    }

    fn unplaced(&self) -> impl Iterator<Item = usize> {
        (0..self.placed.len()).filter(|index| !self.placed[*index])
    }

    fn identity(&self, index: usize) -> Identity<'a> {
        self.wanted.endpoints[index].identity()
    }

    /// The wanted endpoint of this group that a shown one stands for, if no slice has claimed it yet.
    fn claim(&mut self, group: usize, shown: &'a Shown) -> Option<usize> {
        let identity = Identity::of(shown);
        let mut index = *self.by_identity.get(&identity)?;
        if self.wanted.endpoints[index].group != group {
            index = *self.by_group.get(&(group, identity))?;
        }
        (!std::mem::replace(&mut self.placed[index], true)).then_some(index)
    }

    /// Sorts shown endpoints into the draft's members and those that it drops.
    fn sift(&mut self, draft: &mut Draft<'a>, shown: &'a [Shown]) {
        draft.members.reserve(shown.len());
        for shown in shown {
            let Some(index) = draft.group.and_then(|group| self.claim(group, shown)) else {
                draft.dropped.push(shown);
                draft.changed = true;
                continue;
            };
            draft.members.push(index);
            let endpoint = &self.wanted.endpoints[index];
            if !endpoint.is_shown_by(shown) {
                draft.changed = true;
                draft.urgent |= shown.ready != Some(false) && !endpoint.is_ready();
            }
        }
    }

    /// An endpoint stays in the first slice that has it with the right ports.
    fn keep_in_place(&mut self, slice: &'a Slice) -> Option<()> {
        let address_type = slice.address_type();
        let retired = !self.template.keeps(slice) || !self.wanted.address_types.contains(&address_type);
        if retired && slice.omitted_count > 0 {
            return None;
        }
        let mut draft = Draft {
            existing: Some(slice),
            address_type,
            group: if retired { None } else { self.wanted.groups.find(&Group::of(slice)) },
            changed: !retired && !self.template.describes(slice),
            retired,
            ..Draft::default()
        };
        self.sift(&mut draft, &slice.endpoints);
        self.drafts.push(draft);
        Some(())
    }

    /// A slice whose endpoints all need other ports takes those ports: one write, and no gap.
    fn change_ports_in_place(&mut self) {
        let mut drafts = std::mem::take(&mut self.drafts);
        for draft in drafts.iter_mut().filter(|draft| draft.is_spare()) {
            let group = (draft.dropped.iter())
                .filter_map(|shown| self.by_identity.get(&Identity::of(shown)).copied())
                .filter(|index| !self.placed[*index])
                .min_by_key(|index| self.identity(*index))
                .map(|index| self.wanted.endpoints[index].group)
                .filter(|group| self.wanted.groups.get(*group).address_type == draft.address_type);
            if let (Some(_), Some(slice)) = (group, draft.existing) {
                draft.group = group;
                draft.dropped.clear();
                self.sift(draft, &slice.endpoints);
            }
        }
        self.drafts = drafts;
    }

    /// A slice over the limit gives up its last endpoints.
    fn trim(&mut self) -> Option<()> {
        let (wanted, max) = (self.wanted, self.template.max_endpoints);
        for draft in self.drafts.iter_mut().filter(|draft| draft.len() > max && self.template.may_create) {
            if draft.omitted() > 0 {
                return None;
            }
            draft.members.sort_unstable_by_key(|index| wanted.endpoints[*index].identity());
            let mut excess = Set::default();
            for index in draft.members.drain(max..) {
                self.placed[index] = false;
                excess.insert(wanted.endpoints[index].identity());
            }
            let shown = draft.existing.iter().flat_map(|slice| &slice.endpoints);
            draft.dropped.extend(shown.filter(|shown| excess.contains(&Identity::of(shown))));
            draft.changed = true;
        }
        Some(())
    }

    fn mark_givers(&mut self) {
        if self.drafts.iter().all(|draft| draft.dropped.is_empty()) {
            return;
        }
        let arriving: Set<_> = self.unplaced().map(|index| self.identity(index)).collect();
        for draft in &mut self.drafts {
            for shown in &draft.dropped {
                let identity = Identity::of(shown);
                draft.gives |= arriving.contains(&identity);
                draft.urgent |= shown.ready != Some(false) && !self.by_identity.contains_key(&identity);
            }
        }
    }

    fn place(&mut self, arriving: &[usize]) {
        if arriving.is_empty() {
            return;
        }
        let groups = &self.wanted.groups;
        let mut waiting = vec![Vec::new(); groups.len()];
        for &index in arriving {
            waiting[self.wanted.endpoints[index].group].push(index);
        }
        let mut open = vec![Vec::new(); groups.len()];
        let mut spare = BTreeMap::<_, Vec<_>>::new();
        for (index, draft) in self.drafts.iter().enumerate().rev() {
            match draft.group {
                _ if draft.is_spare() => spare.entry(draft.address_type).or_default().push(index),
                Some(group) if !draft.gives => open[group].push(index),
                _ => {}
            }
        }
        for group in groups.in_order() {
            waiting[group].sort_unstable_by_key(|index| self.identity(*index));
            let spare = spare.entry(groups.get(group).address_type).or_default();
            self.place_group(group, &waiting[group], &mut open[group], spare);
        }
    }

    /// Slices that are written anyway fill first. Then one more slice is written for each full load, and
    /// one for the rest.
    fn place_group(
        &mut self,
        group: usize,
        mut waiting: &[usize],
        open: &mut [usize],
        spare: &mut Vec<usize>,
    ) {
        let max = self.template.max_endpoints;
        open.sort_unstable_by_key(|draft| (Reverse(self.drafts[*draft].len()), *draft));
        for &draft in open.iter() {
            if self.drafts[draft].changed {
                self.load(draft, group, &mut waiting);
            }
        }
        while !waiting.is_empty() {
            let takes_the_rest = |draft: &usize| self.drafts[*draft].len() + waiting.len() <= max;
            let fitting = || open.iter().copied().find(takes_the_rest);
            let draft = match spare.pop().or_else(|| (waiting.len() < max).then(fitting).flatten()) {
                Some(draft) => draft,
                None if self.template.may_create => self.create(self.wanted.groups.get(group).address_type),
                None => return open.iter().for_each(|draft| self.load(*draft, group, &mut waiting)),
            };
            self.load(draft, group, &mut waiting);
        }
    }

    /// Moves as many waiting endpoints into the draft as it has room for.
    fn load(&mut self, draft: usize, group: usize, waiting: &mut &[usize]) {
        let draft = &mut self.drafts[draft];
        let room = self.template.max_endpoints.saturating_sub(draft.len());
        let (taken, rest) = waiting.split_at(room.min(waiting.len()));
        *waiting = rest;
        for &index in taken {
            self.placed[index] = true;
            draft.members.push(index);
            (draft.group, draft.changed, draft.gains) = (Some(group), true, true);
        }
    }

    fn create(&mut self, address_type: AddressType) -> usize {
        self.drafts.push(Draft { address_type, changed: true, ..Draft::default() });
        self.drafts.len() - 1
    }

    /// One empty slice tells consumers that a Service has no endpoints, as against none known yet.
    fn add_placeholders(&mut self) {
        for &address_type in &self.wanted.address_types {
            let of_type =
                || self.drafts.iter().enumerate().filter(|(_, draft)| draft.address_type == address_type);
            if of_type().any(|(_, draft)| draft.len() > 0) {
                continue;
            }
            let needs_write =
                |draft: &Draft| draft.changed || draft.existing.is_some_and(|slice| !slice.ports.is_empty());
            let spare =
                of_type().filter(|(_, draft)| draft.is_spare()).min_by_key(|(_, draft)| needs_write(draft));
            let index = match spare {
                Some((index, _)) => index,
                None if self.template.may_create => self.create(address_type),
                None => continue,
            };
            let draft = &mut self.drafts[index];
            (draft.placeholder, draft.changed) = (true, needs_write(draft));
        }
    }

    /// Where nothing may be created, an endpoint may have found no new slice. Its old one stays as it is,
    /// and so do those that wait for that one's renewal.
    fn hold_back_givers(&mut self) {
        let mut stranded: Set<_> = self.unplaced().map(|index| self.identity(index)).collect();
        if stranded.is_empty() {
            return;
        }
        self.drafts.sort_by_key(Draft::version);
        self.drafts.retain(|draft| {
            let is_held = draft.dropped.iter().any(|shown| stranded.contains(&Identity::of(shown)));
            if is_held && draft.renewed {
                stranded.extend(draft.members.iter().map(|index| self.wanted.endpoints[*index].identity()));
            }
            !is_held
        });
    }

    fn finish(self, arriving: &[usize]) -> Packing<'a> {
        let dropped: Set<_> =
            self.drafts.iter().flat_map(|draft| &draft.dropped).map(|shown| Identity::of(shown)).collect();
        let is_new = |index: &&usize| self.placed[**index] && !dropped.contains(&self.identity(**index));
        Packing {
            added: arriving.iter().filter(is_new).count(),
            removed: dropped.iter().filter(|identity| !self.by_identity.contains_key(identity)).count(),
            drafts: self.drafts,
        }
    }
}
