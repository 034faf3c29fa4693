//! What one plan does about one pod.

use sluice_proto::planner::v1::{self, PodStep, termination_write::Action};

use super::{case::Case, marks::Marks};
use crate::view::clock::Recheck;

pub(super) struct Outcome<'a> {
    pub step: PodStep,
    /// The marks that the pod should have.
    pub marks: Marks,
    /// A write other than a patch. If there is one, a change of marks waits for the next plan.
    pub request: Option<Request<'a>>,
    pub blockers: Vec<v1::Blocker>,
    pub notes: Vec<v1::Note>,
    pub withdrawal: Option<v1::Withdrawal>,
    pub recheck: Recheck,
}

pub(super) struct Request<'a> {
    pub reason: &'static str,
    pub action: Action,
    /// The object to write, where that is not the pod.
    pub budget: Option<&'a v1::Budget>,
}

impl<'a> Outcome<'a> {
    pub(super) fn new(case: &Case<'a>) -> Self {
        Self {
            step: PodStep::Queued,
            marks: Marks { requests: case.requests.clone(), ..case.pod.marks.clone() },
            request: None,
            blockers: Vec::new(),
            notes: Vec::new(),
            withdrawal: None,
            recheck: Recheck::new(case.now()),
        }
    }

    /// Says what the pod waits for.
    pub(super) fn wait(&mut self, step: PodStep, blocker: v1::Blocker) {
        self.step = step;
        self.blockers.push(blocker);
    }

    pub(super) fn send(&mut self, reason: &'static str, action: Action) {
        self.request = Some(Request { reason, action, budget: None });
    }
}
