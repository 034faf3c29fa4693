//! What each of Sluice's waivers can excuse, and when it has cause.

use jiff::{SignedDuration, Timestamp};
use sluice_names as names;

use super::{
    answers::Answers,
    case::Case,
    nodes::has_taint,
    view::{View, is_draining, is_in_service},
};
use crate::simulation::{
    cluster::{Entry, Json, Kind, Object, Request, webhooks},
    controllers::GRACE_SECONDS,
    decision::Waiver,
    journal,
    scenario::Violation,
};

pub(super) const WITHDRAW_DELAY: SignedDuration = SignedDuration::from_secs(5);
pub(crate) const SPOT_TAINT: &str = "aws-node-termination-handler/spot-itn";
const SPOT_NOTICE: SignedDuration = SignedDuration::from_secs(120);
/// Sluice stops refusing this long before a spot machine leaves the pod no more than its grace.
const CALLERS_RETRY: SignedDuration = SignedDuration::from_secs(10);
const GRACE: SignedDuration = SignedDuration::from_secs(GRACE_SECONDS);
/// Sluice puts off no other caller for longer.
const LONGEST_REFUSAL: SignedDuration = SignedDuration::from_mins(10);
/// How long before a request's time the wait for other pods ends, so that the withdrawal still fits.
const WITHDRAWAL_ROOM: SignedDuration = SignedDuration::from_secs(20);

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Rule {
    Floor,
    Withdrawal,
    Budget,
    NoDelete,
}

fn excuses(waiver: Waiver, rule: Rule) -> bool {
    use Waiver::*;
    match waiver {
        Deadline => true,
        NoReplacement | ReplacementTimeout => rule == Rule::Floor,
        LastEndpoint | PublishesUnready | AdmissionOff | StatusRefused | BudgetChargesUnready
        | WithdrawalNotShown | ReplacementDeleted | NeedsStopDelay | HoldOff => rule == Rule::Withdrawal,
        OutOfTime | OptedOut | PatchesRefused | OtherWebhook | CallersOptions | CannotPromise
        | Unavailable | AttemptAccepted => matches!(rule, Rule::Floor | Rule::Withdrawal),
        Unspecified | Observing | NoNotice | StillBusy => false,
    }
}

pub(super) struct Causes<'a> {
    case: &'a Case<'a>,
    answers: &'a Answers,
    /// The actuator's `--replacement-timeout`.
    patience: SignedDuration,
    /// `None` for a ReplicaSet's deletion.
    request: Option<&'a Request>,
}

impl<'a> Causes<'a> {
    pub(super) fn new(
        case: &'a Case,
        answers: &'a Answers,
        patience: SignedDuration,
        request: Option<&'a Request>,
    ) -> Self {
        Self { case, answers, patience, request }
    }

    /// Passes if Sluice named a waiver for this broken rule, and it had cause in the cluster or in what Sluice saw.
    pub(super) fn excuse(&self, rule: Rule, violation: Violation) -> Result<(), Violation> {
        let Case { decision, .. } = self.case;
        let named: Vec<_> = decision.waivers.iter().copied().filter(|&it| excuses(it, rule)).collect();
        let views = [self.case.found(), self.case.read(), self.case.watched()];
        match named.iter().find(|&&waiver| views.iter().any(|view| self.has_cause(waiver, view))) {
            Some(waiver) => {
                let rule =
                    if rule == Rule::NoDelete { "delete".into() } else { format!("{rule:?}").to_lowercase() };
                journal::count(format!("{rule}: waived as {waiver:?}"));
                Ok(())
            }
            None if named.is_empty() => {
                Err(format!("{violation}, by {:?} with {:?}", decision.actor, decision.waivers))
            }
            None => {
                Err(format!("{violation}, by {:?} and waived without cause as {named:?}", decision.actor))
            }
        }
    }

    fn has_cause(&self, waiver: Waiver, view: &View) -> bool {
        use Waiver::*;
        let Case { store, pod, decision, .. } = *self.case;
        let callers = self.request.filter(|request| !request.is_from_sluice());
        let is_open = || {
            view.node().is_none_or(|node| {
                node.spec()["unschedulable"] != true && node.spec()["taints"].items().is_empty()
            })
        };
        match waiver {
            // Any Deployment of the model can surge.
            NoReplacement => pod.owner_kind() == "StatefulSet" && view.wanted() == 1,
            ReplacementTimeout => self.is_due(view, WITHDRAWAL_ROOM),
            OutOfTime => self.is_due(view, SignedDuration::ZERO),
            WithdrawalNotShown => !is_in_service(pod) && self.is_due(view, WITHDRAWAL_ROOM),
            LastEndpoint => !view.other_pods().any(|it| is_in_service(&it)),
            BudgetChargesUnready => view.of_app(Kind::Budget).any(|it| it.status()["desiredHealthy"] == 0),
            Deadline => {
                view.deadline().is_some_and(|it| it - GRACE <= self.case.entry.time + self.deadline_lead())
            }
            OtherWebhook => {
                callers.is_some() && is_open() && webhooks::covering(store, &pod.namespace).is_some()
            }
            CallersOptions => {
                callers.is_some_and(|it| !it.delete_options()["gracePeriodSeconds"].is_null()) && is_open()
            }
            CannotPromise => callers.is_some() && is_open() && decision.was_troubled,
            Unavailable => callers.is_some() && decision.was_troubled,
            AttemptAccepted => self.budget_was_spent(),
            ReplacementDeleted => self.request.is_none(),
            NeedsStopDelay => self.is_local(view) && self.lacks_stop_delay(),
            PatchesRefused => self.kept_losing_its_marks(),
            // Nothing in the model gives cause for these.
            PublishesUnready | AdmissionOff | OptedOut | StatusRefused | HoldOff | Observing | NoNotice
            | StillBusy | Unspecified => false,
        }
    }

    /// Whether other leaders have been removing the pod's annotations for as long as `--replacement-timeout`.
    fn kept_losing_its_marks(&self) -> bool {
        let Case { store, pod, decision, .. } = *self.case;
        let is_marked = |pod: &Object| {
            [names::DRAIN_STATE, names::WITHDRAWN].iter().any(|it| pod.annotation(it).is_some())
        };
        let mut losses = store.history(pod).filter(|it| {
            it.actor != decision.actor
                && it.before.as_deref().is_some_and(is_marked)
                && !is_marked(&it.object)
        });
        // The watch may show the last one late, so it is only known to be a second one.
        let first = losses.next().filter(|_| losses.next().is_some());
        first.is_some_and(|first| first.time + self.patience <= self.case.entry.time)
    }

    /// The model's one route that an unready pod would harm.
    fn is_local(&self, view: &View) -> bool {
        view.of_app(Kind::Service).any(|it| it.spec()["externalTrafficPolicy"] == "Local")
    }

    /// Whether the pod has no sleep, or a grace that cuts it short.
    fn lacks_stop_delay(&self) -> bool {
        let grace = self.case.entry.object.metadata()["deletionGracePeriodSeconds"].number();
        SignedDuration::from_secs(self.case.pod.stop_delay().min(grace)) < WITHDRAW_DELAY
    }

    /// Whether some request for the pod has no more than this much time left.
    fn is_due(&self, view: &View, left: SignedDuration) -> bool {
        let give_way =
            self.answers.first_asked(self.case.pod).map(|it| it + self.patience.min(LONGEST_REFUSAL));
        let drain = self.first_time(is_draining).map(|it| it + self.patience);
        let spot = self.earliest_notice().map(|it| it + SPOT_NOTICE - GRACE - CALLERS_RETRY);
        let deadline = view.deadline().map(|it| it - GRACE);
        [give_way, drain, spot, deadline]
            .into_iter()
            .flatten()
            .any(|time| time <= self.case.entry.time + left)
    }

    /// When the spot notice came. The taint has no time, so an actuator that found it there must assume that it is as old
    /// as its own drain, as the manual says.
    fn earliest_notice(&self) -> Option<Timestamp> {
        let Case { store, pod, decision, .. } = *self.case;
        let came = self.first_time(|node| has_taint(node, SPOT_TAINT))?;
        let nodes = store.all_at(Kind::Node, decision.first_saw_nodes);
        let was_found = nodes.iter().any(|it| it.name == pod.node && has_taint(it, SPOT_TAINT));
        Some(self.first_time(is_draining).filter(|_| was_found).map_or(came, |it| it.min(came)))
    }

    /// A pod is deleted only once its grace would run past the deadline. It is withdrawn before that.
    fn deadline_lead(&self) -> SignedDuration {
        if self.case.stops() { SignedDuration::ZERO } else { WITHDRAWAL_ROOM }
    }

    /// Whether the pod's budget has been without room, from what the watch showed until the eviction landed.
    fn budget_was_spent(&self) -> bool {
        let Case { store, pod, decision, entry, .. } = *self.case;
        let position = decision.watched[Kind::Budget as usize];
        // An eviction takes its own room just before it lands.
        let is_own = |it: &Entry| it.position + 1 == entry.position && it.actor == entry.actor;
        let later =
            store.since(Kind::Budget, position).filter(|it| it.position < entry.position && !is_own(it));
        let versions =
            store.all_at(Kind::Budget, position).into_iter().chain(later.map(|it| it.object.clone()));
        versions.filter(|it| it.is_of_app(pod)).any(|it| {
            it.status()["disruptionsAllowed"].number() <= 0
                || it.status()["observedGeneration"] != it.metadata()["generation"]
        })
    }

    /// When the pod's node was first like this.
    fn first_time(&self, is_so: impl Fn(&Object) -> bool) -> Option<Timestamp> {
        let mut versions =
            self.case.store.since(Kind::Node, 0).filter(|it| it.object.name == self.case.pod.node);
        versions.find(|entry| is_so(&entry.object)).map(|entry| entry.time)
    }
}
