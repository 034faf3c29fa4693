//! What the gates would make of a drainer's eviction. `check` asks this of pods that it makes up from a manifest.

use sluice_proto::planner::v1::{self, Waiver};

use super::{
    judge::Judged,
    terms::{Eviction, Found, Review},
};
use crate::departure::{
    decision::{Change, Decision, Step},
    facts::snapshot::{Cluster, Snapshot},
    gate::replaced,
};

/// The first step of a pod's departure.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Prospect {
    /// Whether its budgets would refuse the eviction as things stand.
    pub is_refused: bool,
    /// Whether its replacement would be started first.
    pub is_replaced_first: bool,
    /// Why none would, although one is needed.
    pub obstacle: Option<&'static str>,
    /// Those of the gates that it would pass.
    pub waivers: Vec<Waiver>,
}

/// `None` if the snapshot is invalid, or lacks the pod.
pub fn prospect(request: &v1::PlanDeparturesRequest, pod: &str) -> Option<Prospect> {
    let (cluster, namespace) = Cluster::of_one_namespace(request).ok()?;
    let snapshot = Snapshot::of(&cluster, namespace).ok()?;
    let eviction = Eviction { name: pod, ..Eviction::default() };
    let review = Review { snapshot: request, eviction, found: &Found::default(), remembered: None };
    let Judged { case, ledger, request, closed, waivers, .. } =
        Judged::new(&review, &snapshot, snapshot.named(pod)?);
    let releases = |step: &Step| matches!(step, Step::Mark(Change::Release(_)));
    Some(Prospect {
        is_refused: case.no_room.is_some(),
        is_replaced_first: matches!(&closed, Some(Decision::Do(steps, _)) if steps.iter().any(releases)),
        obstacle: replaced::obstacle(&case, &request, &ledger),
        waivers,
    })
}
