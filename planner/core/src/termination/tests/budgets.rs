//! What disruption budgets allow, and who gets their room.

use sluice_names as names;
use sluice_proto::planner::v1::{PodPhase, PodStep};

use super::world::{World, at, selector};

#[test]
fn two_budgets_are_both_named_and_other_pods_go_on() {
    let mut world = World::draining();
    world.pod("other");
    world.pod("web-1");
    world.budget("web", 2, 1, 2);
    world.budget("second", 2, 1, 2).selector = Some(selector("app", "web"));
    world.answer("web-1", 500, "more than one PodDisruptionBudget");
    assert_eq!(world.step(), "Evict other");
    let blocker = world.progress().blockers.pop().unwrap();
    assert!(
        blocker.message.ends_with("PodDisruptionBudget ns/second, PodDisruptionBudget ns/web"),
        "{blocker:?}"
    );
}

#[test]
fn a_crash_looping_pod_under_a_spent_budget_is_named_with_the_remedy() {
    let mut world = World::draining();
    world.pod("web-1").ready(false);
    world.budget("web", 0, 1, 1);
    assert!(world.progress().blockers[0].remedy.contains("unhealthyPodEvictionPolicy"));
    world.budget("web", 0, 1, 1).unhealthy_pod_eviction_policy = "AlwaysAllow".into();
    assert!(world.blockers().is_empty());
}

#[test]
fn a_stale_budget_is_not_trusted() {
    let mut world = World::draining();
    world.pod("web-1");
    world.budget("web", 3, 1, 3).generation = 2;
    assert_eq!(world.blockers(), ["BudgetStale"]);
}

#[test]
fn an_endpoint_that_a_budget_holds_is_only_probed() {
    let mut world = World::draining();
    world.service("web");
    world.pod("web-1");
    world.pod("web-2").on("n2");
    world.budget("web", 2, 2, 3);
    assert_eq!(world.settle(), "", "the budget refills by itself");
    world.budget("web", 2, 2, 2);
    assert_eq!(world.settle(), "Probe web-1");
    world.budget("web", 3, 2, 3);
    assert_eq!(world.wait(1).settle(), "Probe web-1; Withdraw web-1");
}

#[test]
fn five_pods_share_a_budget_of_one_in_a_dry_run() {
    let mut world = World::new();
    (1..=5).for_each(|number| _ = world.pod(&format!("web-{number}")));
    world.budget("web", 5, 4, 5);
    world.drain("n1").policy().forecast = true;
    let steps: Vec<_> = world.plan().forecast.unwrap().steps.iter().map(|it| it.step()).collect();
    assert_eq!(
        steps,
        [PodStep::Evicting, PodStep::Blocked, PodStep::Blocked, PodStep::Blocked, PodStep::Blocked]
    );
}

#[test]
fn a_budget_that_is_spent_for_now_is_told_from_one_that_never_allows() {
    for (expected, reason) in [(3, "BudgetSpent"), (2, "BudgetNeverAllows")] {
        let mut world = World::draining();
        world.pod("web-1");
        world.budget("web", 2, 2, expected);
        assert_eq!(world.blockers(), [reason]);
    }
}

#[test]
fn a_pending_pod_and_an_unready_one_under_a_met_budget_take_no_room() {
    let mut world = World::draining();
    world.pod("web-1").0.set_phase(PodPhase::Pending);
    world.pod("web-2").ready(false);
    world.pod("web-3");
    world.budget("web", 3, 2, 4);
    assert_eq!(world.clone().step(), "Evict web-1, Evict web-2, Evict web-3");
    world.remove("web-3").budget("web", 2, 2, 4);
    assert!(world.blockers().is_empty());
    world.budget("web", 0, 0, 2);
    assert_eq!(world.blockers(), ["UnhealthyPod"], "the API server does not call a budget of zero met");
}

#[test]
fn room_that_a_fresh_eviction_may_have_spent_is_looked_at_a_second_later() {
    let mut world = World::draining();
    world.pod("web-1");
    world.pod("web-2");
    world.budget("web", 3, 2, 3);
    assert_eq!(world.settle(), "Evict web-1");
    assert_eq!(world.plan().recheck_time, at(1));
}

#[test]
fn a_pod_that_the_deadline_takes_spends_the_room_before_any_other() {
    let mut world = World::draining();
    world.pod("web-1");
    world.pod("web-2").life().grace_seconds = Some(600);
    world.budget("web", 3, 2, 3);
    assert_eq!(world.deadline(600).step(), "Delete web-2");
}

#[test]
fn a_released_pod_gets_the_room_that_its_replacement_made() {
    let mut world = World::draining();
    world.deployment(1).budget("web", 1, 1, 1).has_fixed_minimum = true;
    world.settle();
    world.replica("web-new");
    world.pod("web-0");
    world.budget("web", 3, 2, 3);
    assert_eq!(world.step(), "Evict web-1");
}

#[test]
fn a_withdrawn_pod_whose_budget_runs_out_is_put_back_before_any_attempt() {
    let mut world = World::draining();
    world.service("web");
    world.pod("web-1").annotate(names::WITHDRAWN, "2026-01-01T00:00:00Z");
    world.pod("web-2").on("n2");
    world.budget("web", 2, 2, 2);
    assert_eq!(world.settle(), "UndoWithdrawal web-1; Probe web-1");
}

#[test]
fn the_back_off_ends_early_once_the_budget_has_room() {
    let mut world = World::draining();
    world.pod("web-1");
    world.budget("web", 2, 2, 3);
    let answer = world.answer("web-1", 429, "");
    (answer.causes, answer.refusals) = (vec!["DisruptionBudget".into()], 5);
    assert_eq!(world.wait(1).step(), "");
    world.budget("web", 3, 2, 3);
    assert_eq!(world.blockers(), ["BudgetSpent"]);
    assert_eq!(world.step(), "Evict web-1");
}
