//! Files each departure under its node.

use std::collections::BTreeSet;

use foldhash::HashMap;
use sluice_proto::planner::v1;

use crate::view::clock;

pub(super) struct Merged {
    plan: v1::TerminationPlan,
    node_writes: Vec<v1::TerminationWrite>,
    node_blockers: Vec<Vec<v1::Blocker>>,
    /// Positions in the plan's `nodes`, by name.
    nodes: HashMap<String, usize>,
    /// Positions in each node's `pods`, by namespace and name.
    places: HashMap<(String, String), usize>,
    witnesses: BTreeSet<String>,
}

impl Merged {
    pub(super) fn new(drains: v1::DrainPlan) -> Self {
        let v1::DrainPlan { writes, mut nodes, notes, recheck_time, .. } = drains;
        let name =
            |object: &Option<v1::ObjectRef>| object.as_ref().map(|it| it.name.clone()).unwrap_or_default();
        let places = nodes.iter().flat_map(|node| node.pods.iter().enumerate());
        Self {
            places: places.filter_map(|(place, it)| Some((key(it.pod.as_ref()?), place))).collect(),
            nodes: nodes.iter().enumerate().map(|(place, it)| (name(&it.node), place)).collect(),
            node_writes: writes,
            node_blockers: nodes.iter_mut().map(|node| std::mem::take(&mut node.blockers)).collect(),
            witnesses: BTreeSet::new(),
            plan: v1::TerminationPlan { nodes, notes, recheck_time, ..Default::default() },
        }
    }

    pub(super) fn add(&mut self, namespace: &str, departures: v1::DeparturePlan) {
        let plan = &mut self.plan;
        plan.writes.extend(departures.writes);
        plan.follow_ups.extend(departures.follow_ups);
        plan.withdrawals.extend(departures.withdrawals);
        plan.recheck_time = plan
            .recheck_time
            .into_iter()
            .chain(departures.recheck_time)
            .min_by_key(|it| clock::read(Some(*it)));
        for v1::Floor { service, leaving_uids, witness_uids } in departures.floors {
            plan.witness_uids
                .extend(witness_uids.iter().filter(|&uid| self.witnesses.insert(uid.clone())).cloned());
            plan.floors.push(v1::NamespacedFloor {
                namespace: namespace.into(),
                service,
                leaving_uids,
                witness_uids,
            });
        }
        for departure in departures.departures {
            plan.observations.extend(departure.observation);
            let Some(&node) = self.nodes.get(&departure.node_name) else {
                plan.notes.extend(departure.blockers.into_iter().map(into_note).chain(departure.notes));
                continue;
            };
            let node = &mut plan.nodes[node];
            if let Some(&place) = departure.pod.as_ref().and_then(|pod| self.places.get(&key(pod))) {
                (node.pods[place].step, node.pods[place].waivers) = (departure.step, departure.waivers);
            }
            node.blockers.extend(departure.blockers);
            node.notes.extend(departure.notes);
        }
    }

    /// What concerns the pods comes before what concerns their node.
    pub(super) fn finish(mut self) -> v1::TerminationPlan {
        self.plan.writes.append(&mut self.node_writes);
        for (node, blockers) in self.plan.nodes.iter_mut().zip(self.node_blockers) {
            node.blockers.extend(blockers);
            node.notes.sort_by(|a, b| (&a.reason, &a.message).cmp(&(&b.reason, &b.message)));
        }
        self.plan
    }
}

fn key(pod: &v1::ObjectRef) -> (String, String) {
    (pod.namespace.clone(), pod.name.clone())
}

fn into_note(blocker: v1::Blocker) -> v1::Note {
    v1::Note {
        reason: blocker.reason,
        severity: blocker.severity,
        object: blocker.pod,
        message: blocker.message,
    }
}
