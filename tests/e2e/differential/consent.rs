//! Who removed each of a case's first pods, by the API server's audit log, and whether they were entitled to.

use k8s_openapi::api::{core::v1::Pod, policy::v1::PodDisruptionBudget};
use kube::ResourceExt;
use sluice_tests::{
    Call, History, eventually,
    field::{Field, serves},
};

use super::case::{Budget, Caller, Case, Drainer, Moment, Refuser, Webhook};

pub(super) struct Consent<'a> {
    field: &'a Field<'a>,
    history: History,
    first_pods: Vec<Pod>,
    budget_had_room: bool,
}

impl<'a> Consent<'a> {
    pub(super) async fn watch(field: &'a Field<'a>) -> Self {
        let budgets = field.list::<PodDisruptionBudget>("").await;
        let has_room = |it: &PodDisruptionBudget| it.status.iter().any(|it| it.disruptions_allowed > 0);
        let budget_had_room = budgets.len() <= 1 && budgets.iter().all(has_room);
        let first_pods = field.pods().await.into_iter().filter(serves).collect();
        Self { field, history: field.history().await, first_pods, budget_had_room }
    }

    /// The pods that left, although no eviction of their caller's was accepted and they were not surplus.
    pub(super) async fn unasked(&self, case: Case, drainer: Drainer) -> Vec<String> {
        let (stops, mut unasked) = (self.history.stops().await, Vec::new());
        for (pod, _) in stops.iter().filter(|(pod, _)| self.first_pods.iter().any(|it| it.uid() == pod.uid()))
        {
            let removal = self.first_removal(pod).await;
            let is_entitled = removal.resource == "pods/eviction"
                && match (removal.user.as_str(), drainer) {
                    // A promise is accepted before Sluice carries it out, so it is the first.
                    ("admin", _) | ("sluice", Drainer::Sluice) => true,
                    _ => self.could_have_promised(case, pod) && self.was_surplus(pod).await,
                };
            if !is_entitled {
                unasked.push(format!(
                    "{}: {} {} by {}",
                    removal.name, removal.verb, removal.resource, removal.user
                ));
            }
        }
        unasked
    }

    /// A successor may reuse the name, so only the first call counts.
    async fn first_removal(&self, pod: &Pod) -> Call {
        eventually("the audit log shows who removed the pod", async || {
            let mut calls = self.field.calls();
            calls.retain(|it| it.name == pod.name_any());
            // The API server may carry out an eviction whose caller has just hung up, and log a timeout for it.
            let was_cut_off = |it: &&Call| it.user == "admin" && it.code == 504;
            let removal = calls.iter().find(|it| it.removed_a_pod()).or(calls.iter().find(was_cut_off));
            let answers: Vec<_> =
                calls.iter().map(|it| (&it.user, &it.verb, &it.resource, it.code)).collect();
            removal.cloned().ok_or(anyhow::anyhow!("for {} it has {answers:?}", pod.name_any()))
        })
        .await
    }

    /// Whether the caller gave up, and nothing would have refused its eviction.
    fn could_have_promised(&self, case: Case, pod: &Pod) -> bool {
        let gave_up = case.caller == Caller::GivesUp || case.moment == Moment::Uncordon;
        let has_no_budget = case.budget == Budget::Leader && !pod.labels().contains_key("role");
        let had_room = self.budget_had_room
            || has_no_budget
            || matches!(case.moment, Moment::BudgetLifted | Moment::ScaleUp);
        gave_up && had_room && case.webhook == Webhook::None && case.refuser != Refuser::Policy
    }

    /// Whether it had been released from its ReplicaSet, and a newer pod had begun to serve before it was stopped.
    async fn was_surplus(&self, pod: &Pod) -> bool {
        let is_released =
            pod.owner_references().iter().any(|it| ["Deployment", "Rollout"].contains(&&*it.kind));
        let changes = self.history.changes().await;
        let is_stop = |it: &Pod| it.uid() == pod.uid() && it.metadata.deletion_timestamp.is_some();
        let is_new = |it: &Pod| self.first_pods.iter().all(|first| first.uid() != it.uid());
        let mut before = changes.iter().map(|it| &*it.pod).take_while(|it| !is_stop(it));
        is_released && before.any(|it| is_new(it) && serves(it))
    }
}
