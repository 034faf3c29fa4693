//! `topology-mode: Auto`: each zone gets a share of the ready endpoints in proportion to its CPU.
//!
//! The planner remembers nothing, so it reads from the slices whether hints are on and how they were dealt.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BinaryHeap},
};

use sluice_names::{self as names, syntax::quoted};
use sluice_proto::planner::v1::{self, AddressType, Severity};

use super::{
    borrowed::Slice,
    hash::Map,
    notes::Notes,
    wanted::{Endpoint, Identity, Wanted},
};

// The reasons of kube-controller-manager's Events.
const ENABLED: &str = "TopologyAwareHintsEnabled";
pub(super) const DISABLED: &str = "TopologyAwareHintsDisabled";

// The overload, in percent, within which hints go on, and past which they go off. The gap stops flapping.
const OVERLOAD_ON: i128 = 20;
const OVERLOAD_OFF: i128 = 30;

const CONTROL_PLANE: [&str; 2] = ["node-role.kubernetes.io/control-plane", "node-role.kubernetes.io/master"];

/// The zones that send traffic, by name, and their CPU.
struct Zones<'a> {
    names: Vec<&'a str>,
    cpu: Vec<i128>,
    total_cpu: i128,
}

/// A ready endpoint. Zones are indexes into [`Zones`].
struct Seat {
    endpoint: usize,
    /// Its own zone, unless that sends no traffic.
    home: Option<usize>,
    /// The zone that the slices hint it for.
    shown: Option<usize>,
}

pub(super) fn assign<'a>(
    wanted: &mut Wanted<'a>,
    nodes: &[&'a v1::Node],
    slices: &[&Slice],
    notes: &mut Notes,
) {
    let zones = Zones::of(nodes);
    for family in wanted.address_types.clone() {
        let shown = shown_hints(slices, family);
        let name = if family == AddressType::Ipv4 { "IPv4" } else { "IPv6" };
        match zones.as_ref().map_err(String::clone).and_then(|zones| deal(wanted, family, zones, &shown)) {
            Ok(hints) => {
                for (endpoint, zone) in hints {
                    wanted.endpoints[endpoint].zone_hints = vec![zone];
                }
                if shown.is_empty() {
                    notes.add(Severity::Normal, ENABLED, format!("Zone hints are on for {name}."));
                }
            }
            Err(why) => {
                notes.add(Severity::Warning, DISABLED, format!("Zone hints are off for {name}: {why}."))
            }
        }
    }
}

/// The zone and the hint of each hinted endpoint in the slices.
type ShownHints<'s> = Map<Identity<'s>, (Option<&'s str>, &'s str)>;

fn shown_hints<'s>(slices: &[&'s Slice], family: AddressType) -> ShownHints<'s> {
    let mut shown = ShownHints::default();
    for endpoint in
        slices.iter().filter(|slice| slice.address_type() == family).flat_map(|slice| &slice.endpoints)
    {
        if let [hint] = endpoint.zone_hints[..] {
            let found = (endpoint.zone, hint);
            shown.entry(Identity::of(endpoint)).and_modify(|twin| *twin = found.min(*twin)).or_insert(found);
        }
    }
    shown
}

/// The zone to hint each ready endpoint of a family for, or why there can be no hints.
fn deal<'a>(
    wanted: &Wanted,
    family: AddressType,
    zones: &Zones<'a>,
    shown: &ShownHints,
) -> Result<Vec<(usize, &'a str)>, String> {
    let counts =
        |endpoint: &Endpoint| endpoint.is_ready() && wanted.groups.get(endpoint.group).address_type == family;
    let mut seats = Vec::new();
    for (index, endpoint) in wanted.endpoints.iter().enumerate().filter(|(_, endpoint)| counts(endpoint)) {
        let zone = endpoint.zone.ok_or("a ready endpoint has no zone")?;
        // A hint that was dealt while the endpoint had another zone says nothing now.
        let shown = shown.get(&endpoint.identity()).filter(|(then, _)| *then == Some(zone));
        seats.push(Seat {
            endpoint: index,
            home: zones.find(zone),
            shown: shown.and_then(|(_, hint)| zones.find(hint)),
        });
    }

    let on = !shown.is_empty();
    let least = (zones.least(seats.len(), OVERLOAD_ON))
        .or_else(|| zones.least(seats.len(), OVERLOAD_OFF).filter(|_| on))
        .ok_or_else(|| {
            format!("{} ready endpoints cannot serve {} zones without overload", seats.len(), zones.cpu.len())
        })?;
    let at_home = zones.tally(seats.iter().filter_map(|seat| seat.home));
    let quotas = zones.quotas(&least, &at_home, seats.len());

    let settled = shown.len() == seats.len() && seats.iter().all(|seat| seat.shown.is_some());
    let least_abroad: usize =
        quotas.iter().zip(&at_home).map(|(quota, home)| quota.saturating_sub(*home)).sum();
    // Every hint that moves is a write, so the hints stand while they overload no zone and cross few more
    // zones than they must.
    let standing: Option<Vec<usize>> = seats.iter().map(|seat| seat.shown.or(seat.home)).collect();
    let standing = standing.filter(|hints| {
        let abroad = seats.iter().zip(hints).filter(|(seat, hint)| seat.home != Some(**hint)).count();
        let enough = zones.tally(hints.iter().copied()).iter().zip(&least).all(|(has, needs)| has >= needs);
        on && enough && (settled || abroad <= least_abroad + seats.len() / 10)
    });
    let hints = standing.unwrap_or_else(|| {
        seats.sort_unstable_by_key(|seat| wanted.endpoints[seat.endpoint].identity());
        fill(&seats, quotas, at_home)
    });
    Ok(seats.iter().zip(hints).map(|(seat, zone)| (seat.endpoint, zones.names[zone])).collect())
}

/// Gives each zone its quota, crossing as few zones and then moving as few hints as can be.
fn fill(seats: &[Seat], mut open: Vec<usize>, mut at_home: Vec<usize>) -> Vec<usize> {
    let mut hints = vec![None; seats.len()];
    for (seat, hint) in seats.iter().zip(&mut hints) {
        let can_leave = seat.home.is_none_or(|home| at_home[home] > open[home]);
        if let Some(abroad) = seat.shown.filter(|zone| can_leave && open[*zone] > at_home[*zone]) {
            *hint = Some(abroad);
            open[abroad] -= 1;
            if let Some(home) = seat.home {
                at_home[home] -= 1;
            }
        }
    }
    // Those that are shown at home get the places there first.
    for shown_at_home in [true, false] {
        for (seat, hint) in seats.iter().zip(&mut hints) {
            if hint.is_none()
                && (seat.shown == seat.home) == shown_at_home
                && let Some(home) = seat.home.filter(|home| open[*home] > 0)
            {
                *hint = Some(home);
                open[home] -= 1;
            }
        }
    }
    let mut rest = open.into_iter().enumerate().flat_map(|(zone, open)| std::iter::repeat_n(zone, open));
    hints.into_iter().filter_map(|hint| hint.or_else(|| rest.next())).collect()
}

impl<'a> Zones<'a> {
    fn of(nodes: &[&'a v1::Node]) -> Result<Self, String> {
        let sends_traffic = |node: &&&v1::Node| {
            node.ready && !CONTROL_PLANE.iter().any(|role| node.labels.contains_key(*role))
        };
        let mut cpu = BTreeMap::<&str, i128>::new();
        let mut lacking = Vec::new();
        for node in nodes.iter().filter(sends_traffic) {
            match node.labels.get(names::ZONE) {
                Some(zone) if !zone.is_empty() && node.allocatable_cpu_millis > 0 => {
                    *cpu.entry(zone).or_default() += i128::from(node.allocatable_cpu_millis);
                }
                _ => lacking.push(&node.name),
            }
        }
        if let Some(name) = lacking.iter().min() {
            return Err(format!("Node {} has no zone label or no allocatable CPU", quoted(name)));
        }
        if cpu.len() < 2 {
            return Err("fewer than two zones have ready worker Nodes".into());
        }
        let total_cpu = cpu.values().sum();
        let (names, cpu) = cpu.into_iter().unzip();
        Ok(Self { names, cpu, total_cpu })
    }

    fn find(&self, zone: &str) -> Option<usize> {
        self.names.binary_search(&zone).ok()
    }

    fn tally(&self, zones: impl Iterator<Item = usize>) -> Vec<usize> {
        let mut counts = vec![0; self.cpu.len()];
        zones.for_each(|zone| counts[zone] += 1);
        counts
    }

    /// The fewest endpoints that keep each zone within the overload, if there are enough for all.
    fn least(&self, endpoints: usize, overload: i128) -> Option<Vec<usize>> {
        let divisor = self.total_cpu * (100 + overload);
        let least = |cpu: &i128| ((cpu * endpoints as i128 * 100 + divisor - 1) / divisor).max(1) as usize;
        let least: Vec<_> = self.cpu.iter().map(least).collect();
        (least.iter().sum::<usize>() <= endpoints).then_some(least)
    }

    /// Hands the endpoints beyond `least` to the zones furthest below their share. Staying at home is
    /// worth half an endpoint.
    fn quotas(&self, least: &[usize], at_home: &[usize], endpoints: usize) -> Vec<usize> {
        let claim = |zone: usize, quota: usize| {
            let shortfall = self.cpu[zone] * endpoints as i128 - self.total_cpu * quota as i128;
            let stays = at_home[zone] > quota;
            (2 * shortfall + i128::from(stays) * self.total_cpu, !stays, Reverse(zone))
        };
        let mut quotas = least.to_vec();
        let mut claims: BinaryHeap<_> =
            quotas.iter().enumerate().map(|(zone, quota)| claim(zone, *quota)).collect();
        for _ in least.iter().sum()..endpoints {
            let Some((.., Reverse(zone))) = claims.pop() else { break };
            quotas[zone] += 1;
            claims.push(claim(zone, quotas[zone]));
        }
        quotas
    }
}
