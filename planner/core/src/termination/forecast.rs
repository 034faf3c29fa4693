//! What the drains would do: the same rules as a plan, with every pod's turn taken as come.

use foldhash::HashSet;
use sluice_proto::planner::v1;

use super::{
    departure::{self, Departures, Turn},
    drain::Drain,
    floor::Floors,
    snapshot::Snapshot,
};

pub(super) fn make<'s, 'a>(snapshot: &'s Snapshot<'a>, drains: &[Drain<'s, 'a>]) -> v1::Forecast {
    let mut turns = Vec::new();
    for drain in drains {
        let turn = Turn { due: true, deadline: drain.deadline };
        turns.extend(drain.groups.waiting.iter().map(|&(group, pod)| (group, pod, turn)));
    }
    turns.sort_by_cached_key(|(group, pod, turn)| (*group, departure::precedence(pod, *turn, snapshot.now)));

    let mut forecast = v1::Forecast::default();
    let mut departures = Departures::new(snapshot);
    let mut for_good = HashSet::default();
    for (group, pod, turn) in turns {
        let outcome = departures.plan(pod, turn);
        forecast.steps.push(v1::ForecastStep {
            pod: Some(pod.reference()),
            node_name: pod.message.node_name.clone(),
            stage: group.stage().into(),
            step: outcome.step.into(),
            blockers: outcome.blockers,
            notes: outcome.notes,
        });
        if pod.is_live() && pod.controller().is_none() {
            forecast.pods_without_controller.push(pod.reference());
            for_good.insert(pod.key());
        }
        if pod.is_live() && pod.lifecycle.empty_dir {
            forecast.pods_with_empty_dir.push(pod.reference());
        }
    }

    // The floor only delays the end of a Service whose pods all leave for good.
    let lasting = snapshot.pods.iter().filter(|pod| pod.is_live() && !for_good.contains(&pod.key()));
    let lasting: HashSet<_> = lasting.flat_map(|pod| &pod.services).collect();
    let before = Floors::new(snapshot);
    for (index, service) in snapshot.services.iter().enumerate() {
        if before.in_service(index) > 0
            && (departures.floors.in_service(index) == 0 || !lasting.contains(&index))
        {
            forecast.services_losing_all_endpoints.push(service.reference());
        }
    }
    forecast
}
