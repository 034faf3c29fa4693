//! A drain goes on although a time that it noted lies in the future, as after a clock was set back.

use sluice_names as names;
use sluice_proto::planner::v1::InstanceState;

use super::world::{World, at};

const YEAR: i64 = 365 * 24 * 3600;

#[test]
fn a_drain_that_started_in_the_future_evicts_at_once_and_ends() {
    // Another leader's clock may be half a minute ahead, so that time is believed.
    for time in ["2026-01-01T00:00:30Z", "2027-01-01T00:00:00Z", "9999-12-31T23:59:59Z"] {
        let mut world = World::draining();
        world.policy().max_draining_nodes = 1;
        let state = format!(r#"{{"queued":"{time}","started":"{time}","fenced":"{time}","cordoned":true}}"#);
        world.node("n1").annotations.insert(names::DRAIN_STATE.into(), state);
        world.pod("a");
        let steps = world.settle();
        assert!(steps.contains("Evict a"), "{time}: {steps}");
        assert_eq!(world.remove("a").wait(35).settle(), "FinishDrain n1", "{time}");
    }
}

#[test]
fn a_termination_waits_no_longer_for_a_daemon_because_its_conditions_lie_in_the_future() {
    let mut world = World::terminating();
    world.service("agent");
    world.pod("agent-1").daemon().tolerant();
    world.pod("agent-2").on("n2");
    world.wait(5).step();
    world.node("n1").conditions.iter_mut().for_each(|it| it.transition_time = at(YEAR));
    assert!(!world.settle().contains("RemoveFinalizer"));
    assert!(world.wait(300).settle().contains("RemoveFinalizer n1"));
}

#[test]
fn a_provider_that_was_last_called_in_the_future_is_called_again() {
    let mut world = World::terminating();
    let instance = world.wait(5).instance(InstanceState::Unspecified);
    (instance.terminate_time, instance.error_time) = (at(YEAR), at(YEAR));
    assert_eq!(world.settle(), "TerminateInstance n1");
}
