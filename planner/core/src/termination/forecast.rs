//! What the drains would do: the same rules as a plan, with every pod's turn taken as come.

use std::collections::BTreeMap;

use foldhash::HashSet;
use sluice_proto::planner::v1::{self, Turn};

use crate::{
    departure::{self, Ask, Ledger, Snapshot},
    drain::Drain,
};

pub(super) fn make<'a>(drains: &[Drain], namespaces: &'a BTreeMap<&str, Snapshot<'a>>) -> v1::Forecast {
    let mut turns = Vec::new();
    for drain in drains {
        let ask = Ask::read(&v1::Ask { turn: Turn::Now.into(), ..drain.terms() });
        turns.extend(drain.pods().iter().filter_map(|(group, pod)| {
            let snapshot = namespaces.get(pod.namespace())?;
            Some((*group, snapshot, snapshot.find(&pod.reference())?, ask))
        }));
    }
    turns.sort_by_cached_key(|(group, snapshot, pod, ask)| {
        (*group, departure::precedence(pod, *ask, snapshot.now))
    });

    let mut forecast = v1::Forecast::default();
    let mut ledgers = BTreeMap::new();
    let mut gone_for_good = HashSet::default();
    for (group, snapshot, pod, ask) in turns {
        let ledger = ledgers.entry(pod.namespace()).or_insert_with(|| Ledger::new(snapshot));
        let v1::Departure { step, blockers, notes, .. } = departure::rehearse(snapshot, pod, ask, ledger);
        forecast.steps.push(v1::ForecastStep {
            pod: Some(pod.reference()),
            node_name: pod.message.node_name.clone(),
            stage: group.stage().into(),
            step,
            blockers,
            notes,
        });
        if pod.is_live() && pod.controller().is_none() {
            forecast.pods_without_controller.push(pod.reference());
            gone_for_good.insert((pod.namespace(), pod.name()));
        }
        if pod.is_live() && pod.lifecycle.empty_dir {
            forecast.pods_with_empty_dir.push(pod.reference());
        }
    }

    for (name, after) in ledgers {
        let snapshot = &namespaces[name];
        // The floor only delays the end of a Service whose pods all leave for good.
        let lasting =
            snapshot.pods.iter().filter(|pod| pod.is_live() && !gone_for_good.contains(&(name, pod.name())));
        let lasting: HashSet<_> = lasting.flat_map(|pod| &pod.services).collect();
        let before = Ledger::new(snapshot);
        for (number, service) in snapshot.services.iter().enumerate() {
            if before.in_service(number) > 0 && (after.in_service(number) == 0 || !lasting.contains(&number))
            {
                forecast.services_losing_all_endpoints.push(service.reference());
            }
        }
    }
    forecast
}
