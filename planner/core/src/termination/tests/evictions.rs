//! Annotations, forecasts and the API server's answers.

use sluice_names as names;
use sluice_proto::planner::v1::{self, PodStep, assumption::Fact, termination_write::Action};

use super::world::{World, at};

const WEBHOOK: &str = r#"admission webhook "virt.example.com" denied the request: migrating"#;

#[test]
fn a_pod_with_no_grace_of_its_own_is_evicted_with_one_second() {
    let mut world = World::draining();
    world.pod("a").life().grace_seconds = Some(0);
    let eviction = v1::Eviction { grace_seconds: Some(1), ..Default::default() };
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
fn a_webhooks_refusal_of_a_probe_is_followed_by_the_real_call_only_if_that_cannot_take_a_pod_that_serves() {
    let mut world = World::draining();
    world.service("web");
    world.pod("web-1");
    world.pod("web-2").on("n2");
    world.answer("web-1", 429, WEBHOOK).dry_run = true;
    assert_eq!(world.clone().wait(1).step(), "Probe web-1");

    let mut never = world.clone();
    never.budget("web", 2, 2, 2);
    assert_eq!(never.step(), "Evict web-1");

    world.history("web-1").eviction.as_mut().unwrap().refusals = 10;
    assert_eq!(world.settle(), "Withdraw web-1");
    assert_eq!(world.show_withdrawal("web-1").wait(30).step(), "Evict web-1");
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

#[test]
fn each_kind_of_refusal_has_its_reason() {
    for (code, reason) in
        [(404, "PodChanged"), (409, "PodChanged"), (429, "EvictionFailed"), (0, "EvictionFailed")]
    {
        let mut world = World::draining();
        world.pod("a");
        world.answer("a", code, "");
        assert_eq!(world.blockers(), [reason]);
    }
}

#[test]
fn a_real_attempt_counts_against_the_floor_since_it_may_succeed() {
    let mut world = World::draining();
    world.service("web");
    world.pod("web-1");
    world.pod("web-2");
    world.budget("web", 2, 2, 2);
    world.answer("web-1", 429, WEBHOOK).dry_run = true;
    assert_eq!(world.step(), "Evict web-1, RecordWait web-2");
}

#[test]
fn a_pod_counts_as_unpatchable_only_after_both_many_refusals_and_a_long_time() {
    for (refusals, first, write) in [(14, -10, "Release"), (2, -400, "Release"), (14, -400, "Evict")] {
        let mut world = World::draining();
        world.deployment(1).service("web");
        let refusal = v1::Answer {
            time: at(0),
            first_refusal_time: at(first),
            refusals,
            code: 403,
            ..Default::default()
        };
        world.history("web-1").refused_write = Some(refusal);
        assert_eq!(world.wait(30).plan().writes[0].reason, write);
    }
}

/// `web-1` is withdrawn beside `web-2` on another node, and its eviction has just gone unanswered.
fn unanswered() -> World {
    let mut world = World::draining();
    world.service("web");
    world.pod("web-1");
    world.pod("web-2").on("n2");
    assert_eq!(world.step(), "Withdraw web-1");
    world.show_withdrawal("web-1").answer("web-1", 0, "");
    world.history("web-1").unanswered_time = at(5);
    world
}

#[test]
fn a_pod_whose_eviction_may_still_land_stays_withdrawn_through_a_cancel() {
    let mut world = unanswered();
    assert!(!world.cancel().settle().contains("web-1"));
    assert_eq!(world.plan().recheck_time, at(65));
    assert_eq!(world.wait(59).step(), "");
    assert_eq!(world.wait(1).step(), "UndoWithdrawal web-1");
}

#[test]
fn a_pod_whose_eviction_may_still_land_is_probed_and_evicted_again() {
    let mut world = unanswered();
    assert_eq!(world.step(), "");
    assert_eq!(world.wait(1).settle(), "Probe web-1; Evict web-1");
}

#[test]
fn a_pod_whose_eviction_may_still_land_serves_when_no_other_can() {
    let mut world = unanswered();
    world.pod("web-2").ready(false);
    assert_eq!(world.step(), "UndoWithdrawal web-1");
}

#[test]
fn no_floor_counts_a_pod_whose_eviction_may_still_land() {
    let mut world = World::draining();
    world.service("web");
    world.pod("web-1");
    world.pod("web-2").on("n2");
    world.history("web-2").unanswered_time = at(0);
    assert_eq!(world.settle(), "RecordWait web-1");
    assert_eq!(world.plan().recheck_time, at(60));
    assert_eq!(world.wait(60).step(), "Withdraw web-1");
}

#[test]
fn a_pod_whose_eviction_may_still_land_keeps_its_room_in_the_budget() {
    let mut world = unanswered();
    world.pod("web-3");
    world.budget("web", 3, 2, 3);
    assert_eq!(world.step(), "");
    world.budget("web", 3, 1, 3);
    world.history("web-1").eviction = None;
    assert_eq!(world.step(), "Evict web-1, Withdraw web-3");
}

#[test]
fn an_eviction_names_what_a_late_watch_may_have_wrong() {
    let facts = |world: &World| {
        let write = world.plan().writes.into_iter().find(|it| it.reason == "Evict").unwrap();
        let name = |it: v1::Assumption| match it.fact.unwrap() {
            Fact::Unchanged(it) => format!("{} is unchanged", it.name),
            Fact::WantsNoPods(it) => format!("{} wants no pods", it.name),
            Fact::HasNothingMore(it) => format!("{} is empty", it.name),
            Fact::ServeAsKnown(it) => format!("{} serve as known", it.selector),
        };
        let checks_version = matches!(write.action, Some(Action::Evict(it)) if it.checks_version);
        let version = checks_version.then(|| "its version".to_owned());
        version.into_iter().chain(write.rests_on.into_iter().map(name)).collect::<Vec<_>>()
    };
    let mut world = World::draining();
    world.pod("web-1");
    assert!(facts(&world).is_empty());
    world.pod("web-1").owned_by("ReplicaSet", "unknown");
    assert_eq!(facts(&world), ["its version", "unknown wants no pods"]);
    let mut world = World::draining();
    world.service("web");
    world.request.published_service_uids.clear();
    world.pod("web-1").ready(false);
    assert_eq!(facts(&world), ["its version"], "it may have turned ready");
    let mut guarded = world.clone();
    guarded.budget("web", 2, 1, 3);
    assert_eq!(facts(&guarded), ["its version", "web-1 is unchanged"], "a conflict would spend the room");
    guarded.request.budgets[0].disrupted_pods.push("web-1".into());
    assert_eq!(facts(&guarded), ["its version"], "it has taken its room");
    world.pod("web-1").ready(true);
    assert_eq!(facts(&world), ["app=web serve as known"], "it may not be the last endpoint");
    let mut world = unanswered();
    world.history("web-1").eviction = None;
    assert_eq!(facts(&world)[0], "its version");
}
