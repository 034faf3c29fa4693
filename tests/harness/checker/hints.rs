//! The rules for `topology-mode: Auto`, which many assignments satisfy.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use sluice_proto::planner::v1::{AddressType, Node};

use super::Entry;

/// Each zone's share of the traffic. Empty when the Nodes rule hints out.
#[derive(Debug, Clone)]
pub struct AutoHints(BTreeMap<String, f64>);

impl AutoHints {
    pub fn of(nodes: &[Node]) -> Self {
        let has_role =
            |node: &Node, role| node.labels.contains_key(&format!("node-role.kubernetes.io/{role}"));
        let mut cpu = BTreeMap::<String, f64>::new();
        for node in
            nodes.iter().filter(|n| n.ready && !has_role(n, "control-plane") && !has_role(n, "master"))
        {
            let zone = node.labels.get("topology.kubernetes.io/zone").cloned().unwrap_or_default();
            if zone.is_empty() || node.allocatable_cpu_millis <= 0 {
                return Self(BTreeMap::new());
            }
            *cpu.entry(zone).or_default() += node.allocatable_cpu_millis as f64;
        }
        let (total, enough) = (cpu.values().sum::<f64>(), cpu.len() > 1);
        Self(cpu.into_iter().filter(|_| enough).map(|(zone, cpu)| (zone, cpu / total)).collect())
    }

    /// What each zone needs if no endpoint is to get more than `load` times its share, if there are enough.
    pub fn least(&self, endpoints: usize, load: f64) -> Option<Vec<usize>> {
        let least = |share: &f64| (share * endpoints as f64 / load - 1e-9).ceil().max(1.0) as usize;
        let least: Vec<_> = self.0.values().map(least).collect();
        (!least.is_empty() && least.iter().sum::<usize>() <= endpoints).then_some(least)
    }

    /// Hints must be on where no zone need be overloaded by more than 20%, and may stay on up to 30%.
    pub fn check(&self, entries: &[Entry]) -> Result<()> {
        for family in [AddressType::Ipv4, AddressType::Ipv6] {
            let of_family = entries.iter().filter(|entry| entry.address_type == family);
            let (ready, unready): (Vec<_>, Vec<_>) = of_family.partition(|entry| entry.ready == Some(true));
            ensure!(unready.iter().all(|entry| entry.zone_hints.is_empty()), "an unready endpoint has hints");

            let zoned = ready.iter().all(|entry| entry.zone.is_some());
            let least = |overload| self.least(ready.len(), overload).filter(|_| zoned);
            if ready.iter().all(|entry| entry.zone_hints.is_empty()) {
                ensure!(least(1.2).is_none(), "{family:?} could have hints and has none");
                continue;
            }
            let count =
                |zone: &String| ready.iter().filter(|entry| entry.zone_hints == [zone.clone()]).count();
            let counts: Vec<_> = self.0.keys().map(count).collect();
            ensure!(
                counts.iter().sum::<usize>() == ready.len(),
                "only some of {family:?} have a usable hint"
            );
            let least = least(1.2).or(least(1.3));
            let suffices =
                least.as_ref().is_some_and(|least| counts.iter().zip(least).all(|(has, needs)| has >= needs));
            ensure!(suffices, "the zones of {family:?} have {counts:?} endpoints and need {least:?}");
        }
        Ok(())
    }
}
