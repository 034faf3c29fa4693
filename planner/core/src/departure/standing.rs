//! Where a pod stands: at the first gate that is not open, at its exit, or on its way back.

use std::collections::BTreeSet;

use sluice_names as names;
use sluice_proto::planner::v1::{self, PodStep, Waiver};

use super::{
    case::Case,
    decision::{Call, Change, Decision, Step, Wait, Waived},
    exit,
    gate::{self, method, quiet, replaced},
    ledger::Ledger,
    request::{self, Asker, Demand, Request},
    undo,
    words::notes,
};

pub(super) struct Standing {
    pub steps: Vec<Step>,
    pub wait: Wait,
    pub waivers: Vec<Waiver>,
    pub notes: Vec<v1::Note>,
    /// Whether it counts as gone from its Services and its budget.
    pub is_leaving: bool,
    /// The Services whose slices are to show its withdrawal.
    pub withdrawn_from: Vec<String>,
    pub observation: Option<v1::Observation>,
}

pub(super) fn of<'a>(case: &Case<'a>, ledger: &Ledger<'a>) -> Standing {
    let (pod, mut waived) = (case.pod, Vec::new());
    let decision = if let Some(delete) = exit::for_deadline(case) {
        waived.push(Waived { waiver: Waiver::Deadline, note: Some(notes::deleted_for_deadline(pod)) });
        delete
    } else if pod.is_terminating() {
        exit::await_end(case)
    } else if let Some(rest) = undo::finish(case, ledger) {
        rest
    } else {
        match if pod.is_live() { request::of(case) } else { Demand::Nobody } {
            Demand::Asked(request) => return at_gates(case, &request, ledger),
            Demand::Unknown => Decision::Wait(Wait::at(PodStep::Queued)),
            Demand::Nobody => undo::in_service(case, ledger, undo::start(case, ledger, &mut waived)),
        }
    };
    Standing::new(case, decision, waived)
}

fn at_gates<'a>(case: &Case<'a>, request: &Request, ledger: &Ledger<'a>) -> Standing {
    let (pod, facts, mut waived) = (case.pod, (case, request, ledger), Vec::new());
    let closed = gate::first_closed(&gate::IN_SERVICE, facts, &mut waived)
        .or_else(|| gate::first_closed(&gate::CAN_WITHDRAW, facts, &mut waived));
    let mut standing = match closed {
        Some(_) if case.snapshot.policy.undoes_all && must_be_given_up(case, request) => {
            given_up(case, request, ledger)
        }
        Some(decision) => {
            let decision = undo::in_service(case, ledger, decision);
            if is_eviction(&decision) && pod.is_member() {
                waived.push(Waived { waiver: Waiver::AttemptAccepted, note: None });
            }
            Standing::new(case, decision, waived)
        }
        None => {
            let closed = gate::first_closed(&gate::OUT_OF_SERVICE, facts, &mut waived)
                .or_else(|| gate::first_closed(&gate::BEFORE_EXIT, facts, &mut waived));
            let method = method::of(case, request, ledger);
            // The delay of a pod that is seen ready starts afresh, since the caller forgets what is not named here.
            let is_seen_ready = pod.message.ready || pod.lifecycle.only_containers_ready;
            let services = method.services.iter().filter(|_| !(method.holds && is_seen_ready));
            Standing {
                is_leaving: true,
                observation: quiet::observe(case, request, &method),
                withdrawn_from: services.map(|service| service.message.name.clone()).collect(),
                ..Standing::new(case, closed.unwrap_or_else(|| exit::decide(case, request)), waived)
            }
        }
    };
    standing.notes.extend(replaced::advice(case, request, ledger));
    if request.asker == Asker::Drain && pod.do_not_disrupt(case.snapshot.policy, case.now()).is_none() {
        let unreadable = pod.annotation(names::REPLACE_FIRST).filter(|_| pod.replace_first().is_none());
        standing.notes.extend(unreadable.map(|value| notes::invalid_replace_first(pod, value)));
        standing.notes.extend(pod.is_unsafe_to_evict().then(|| notes::not_safe_to_evict(pod)));
    }
    standing
}

/// Nobody will be left to finish what cannot be finished now. But only a refusal ends a promise.
fn must_be_given_up(case: &Case, request: &Request) -> bool {
    let is_refused =
        case.no_room.is_some() || case.pod.failed_eviction().is_some_and(|(kind, _)| kind.is_refusal());
    request.asker != Asker::Promise || is_refused
}

fn given_up<'a>(case: &Case<'a>, request: &Request, ledger: &Ledger<'a>) -> Standing {
    let mut waived = Vec::new();
    let decision = undo::in_service(case, ledger, undo::start(case, ledger, &mut waived));
    let mut standing = Standing::new(case, decision, waived);
    if request.asker == Asker::Promise {
        standing.steps.push(Step::Mark(Change::DropPromise));
        standing.notes.push(notes::promise_dropped(case.pod));
    }
    standing
}

fn is_eviction(decision: &Decision) -> bool {
    matches!(decision, Decision::Do(steps, _) if steps.iter().any(|it| matches!(it, Step::Call(Call::Evict))))
}

impl Standing {
    fn new(case: &Case, decision: Decision, waived: Vec<Waived>) -> Self {
        let (steps, wait) = decision.into_stop();
        let stops_it = steps.iter().any(|it| matches!(it, Step::Call(Call::Evict | Call::Delete { .. })));
        let stays_out =
            case.pod.is_out_of_service() && !steps.iter().any(|it| matches!(it, Step::Mark(Change::PutBack)));
        // Several gates may be waived for one reason.
        let mut named = BTreeSet::new();
        Self {
            steps,
            wait,
            waivers: waived.iter().map(|it| it.waiver).filter(|&it| named.insert(it)).collect(),
            notes: waived.into_iter().filter_map(|it| it.note).collect(),
            is_leaving: stops_it || stays_out || case.pod.is_committed(),
            withdrawn_from: Vec::new(),
            observation: None,
        }
    }
}
