//! Budgets, annotations and the API server's answers.

use sluice_labels::names;
use sluice_proto::planner::v1::{self, PodStep, termination_write::Action};

use super::world::{World, at, selector};

const WEBHOOK: &str = r#"admission webhook "virt.example.com" denied the request: migrating"#;

#[test]
fn a_pod_with_no_grace_of_its_own_is_evicted_with_one_second() {
    let mut world = World::draining();
    world.pod("a").life().grace_seconds = Some(0);
    let eviction = v1::Eviction { dry_run: false, grace_seconds: Some(1) };
    assert_eq!(world.plan().writes[0].action, Some(Action::Evict(eviction)));
}

#[test]
fn an_accepted_eviction_is_not_repeated_while_the_watch_lags() {
    let mut world = World::draining();
    world.pod("a");
    world.answer("a", 201, "");
    assert_eq!((world.wait(60).step().as_str(), world.progress().pods[0].step()), ("", PodStep::Terminating));
}

#[test]
fn do_not_disrupt_names_the_pod_and_since_when() {
    for (key, value) in [
        (names::DO_NOT_DISRUPT, "true"),
        (names::KARPENTER_DO_NOT_DISRUPT, "true"),
        (names::DO_NOT_DISRUPT, "yes"),
    ] {
        let mut world = World::draining();
        world.pod("a").annotate(key, value);
        assert_eq!(world.wait(3600).settle(), "");
        let blocker = world.progress().blockers.remove(0);
        assert_eq!(
            (blocker.pod.unwrap().name.as_str(), blocker.since, blocker.waiting_helps),
            ("a", at(0), false)
        );
    }
}

#[test]
fn do_not_disrupt_may_end_a_while_after_the_pods_start() {
    let mut world = World::draining();
    world.pod("a").annotate(names::DO_NOT_DISRUPT, "10m").life().start_time = at(-500);
    world.pod("b").annotate(names::DO_NOT_DISRUPT, "false");
    assert_eq!(world.settle(), "Evict b");
    assert_eq!(world.remove("b").plan().recheck_time, at(100));
    assert_eq!(world.wait(100).settle(), "Evict a");
}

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
fn a_refusal_is_retried_with_back_off_and_its_message_is_shown() {
    for (code, refusals, retry_after, pause) in
        [(429, 1, 0, 1), (500, 3, 0, 4), (429, 40, 0, 30), (429, 1, 10, 10)]
    {
        let mut world = World::draining();
        world.pod("vm");
        let answer = world.answer("vm", code, WEBHOOK);
        (answer.refusals, answer.retry_after_seconds) = (refusals, retry_after);
        let blocker = world.progress().blockers.remove(0);
        assert!(blocker.message.ends_with("migrating") && blocker.cause.unwrap().name == "virt.example.com");
        assert_eq!(world.wait(pause - 1).step(), "");
        assert_eq!(world.wait(1).step(), "Evict vm");
    }
}

#[test]
fn a_namespace_that_is_being_deleted_is_waited_for() {
    let mut world = World::draining();
    world.pod("a");
    world.answer("a", 403, "").causes.push("NamespaceTerminating".into());
    let blocker = world.progress().blockers.remove(0);
    assert_eq!((blocker.severity(), blocker.waiting_helps), (v1::Severity::Normal, true));
}

#[test]
fn an_endpoint_that_a_budget_holds_is_only_probed() {
    let mut world = World::draining();
    world.service("web");
    world.pod("web-1");
    world.pod("web-2").on("n2");
    world.budget("web", 2, 2, 3);
    assert_eq!(world.settle(), "Probe web-1");
    world.budget("web", 3, 2, 3);
    assert_eq!(world.wait(1).settle(), "Probe web-1; Withdraw web-1");
}

#[test]
fn a_webhooks_refusal_of_a_probe_is_followed_by_the_real_call() {
    let mut world = World::draining();
    world.service("web");
    world.pod("web-1");
    world.pod("web-2").on("n2");
    world.answer("web-1", 429, WEBHOOK).dry_run = true;
    assert_eq!(world.step(), "Evict web-1");
}

#[test]
fn a_pod_that_cannot_be_patched_goes_unwithdrawn_after_the_timeout() {
    let mut world = World::draining();
    world.service("web");
    world.pod("web-1");
    world.pod("web-2").on("n2");
    let refusal =
        v1::Answer { time: at(0), first_refusal_time: at(0), code: 403, refusals: 1, ..Default::default() };
    world.history("web-1").refused_write = Some(refusal);
    assert_eq!(world.step(), "");
    assert!(world.blockers().contains(&"WriteRefused".into()));
    assert_eq!(world.wait(300).plan().writes[0].reason, "Withdraw", "one old refusal proves nothing");
    let refusal = world.history("web-1").refused_write.as_mut().unwrap();
    (refusal.time, refusal.refusals) = (at(300), 14);
    assert_eq!(world.notes(), ["RequestsMayBeLost"]);
    assert_eq!(world.step(), "Evict web-1");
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
fn the_forecast_names_what_would_be_lost() {
    let mut world = World::new();
    world.deployment(1).service("web");
    world.service("bare");
    world.pod("bare-1");
    world.pod("bare-2").life().empty_dir = true;
    world.drain("n1").policy().forecast = true;
    let forecast = world.plan().forecast.unwrap();
    let names =
        |objects: Vec<v1::ObjectRef>| objects.into_iter().map(|object| object.name).collect::<Vec<_>>();
    assert_eq!(names(forecast.services_losing_all_endpoints), ["bare"]);
    assert_eq!(names(forecast.pods_without_controller), ["bare-1", "bare-2"]);
    assert_eq!(names(forecast.pods_with_empty_dir), ["bare-2"]);
}
