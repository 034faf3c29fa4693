//! What a gauge's readings do to a departure.

use std::time::Duration;

use sluice_names as names;
use sluice_proto::planner::v1::{self, Activity};

use super::{
    caller::{ask, cordoned, open},
    lossless::web,
    world::{World, at},
};

fn gauged(mut world: World) -> World {
    world.request.gauged = Some(v1::Gauged { nodes: vec!["n1".into()], ..Default::default() });
    world
}

/// `web-1` has a probe each second, and has been withdrawn for its delay of 5 s.
fn withdrawn() -> World {
    let mut world = gauged(web(2));
    world.pod("web-2").on("n2");
    world.pod("web-1").life().probe_periods = vec![1];
    assert_eq!(world.settle(), "Withdraw web-1");
    world.show_withdrawal("web-1");
    world
}

fn seconds(count: f64) -> Option<sluice_proto::Duration> {
    Some(Duration::from_secs_f64(count).into())
}

fn read(world: &mut World, traffic: v1::Traffic) -> &mut World {
    let (uid, time) = (world.pod("web-1").0.uid.clone(), world.departures().now);
    world.request.gauged.as_mut().unwrap().traffic =
        vec![v1::Traffic { uid, time, window: seconds(2.0), ..traffic }];
    world
}

fn arrivals(new_connections: u64) -> v1::Traffic {
    v1::Traffic { new_connections, ..Default::default() }
}

fn measured(world: &mut World, delay: Option<f64>, in_vain: bool) {
    let service_uid = world.request.services[0].uid.clone();
    world.request.gauged.as_mut().unwrap().delays =
        vec![v1::MeasuredDelay { service_uid, delay: delay.and_then(seconds), in_vain }];
}

fn sleeping(world: World) -> World {
    let mut world = gauged(world);
    world.pod("web-1").life().stop_delay_seconds = 5;
    world
}

#[test]
fn a_pod_stays_only_for_traffic_that_waiting_can_help() {
    let open = |from_pod, is_new, received, sent, unanswered| v1::Traffic {
        connections: vec![v1::Connection {
            from_pod,
            is_new,
            since_received: seconds(received),
            since_sent: seconds(sent),
            unanswered,
            ..Default::default()
        }],
        ..Default::default()
    };
    for (what, traffic, stays) in [
        ("its probes", arrivals(3), false),
        ("new connections", arrivals(4), true),
        ("answers to its own DNS queries", v1::Traffic { datagrams: 9, ..Default::default() }, false),
        ("a balancer's pool in use", open(false, false, 1.0, 0.9, false), true),
        ("a balancer's idle pool", open(false, false, 3.0, 2.9, false), false),
        ("a pod that keeps calling", open(true, false, 0.2, 0.2, true), false),
        ("a pod's slow request that began in time", open(true, false, 4.0, 9.0, true), true),
        ("one that began later, on an old connection", open(true, false, 2.0, 9.0, true), false),
        ("the same on a new connection", open(true, true, 2.0, 9.0, true), true),
        ("a download", open(true, false, 9.0, 0.1, false), true),
    ] {
        let mut world = withdrawn();
        assert_eq!(read(world.wait(3), traffic).settle(), if stays { "" } else { "Evict web-1" }, "{what}");
    }
    let mut world = withdrawn();
    world.request.services[0].ports =
        vec![v1::ServicePort { protocol: v1::Protocol::Udp.into(), ..Default::default() }];
    assert_eq!(
        read(&mut world, v1::Traffic { datagrams: 1, ..Default::default() }).blockers(),
        ["AwaitingQuiet"]
    );
}

#[test]
fn evidence_never_shortens_the_delay_and_lengthens_it_only_up_to_the_bound() {
    let mut early = withdrawn();
    assert_eq!(read(early.wait(-1), arrivals(0)).settle(), "");
    assert_eq!(withdrawn().settle(), "Evict web-1", "no reading");

    let mut world = withdrawn();
    assert_eq!(
        read(&mut world, arrivals(99)).clone().wait(3).settle(),
        "Evict web-1",
        "the gauge has frozen"
    );
    assert_eq!(read(world.wait(29), arrivals(99)).progress().blockers[0].end_time, at(35));
    assert_eq!(read(world.wait(1), arrivals(99)).notes(), ["StillBusy"]);
    assert_eq!(world.settle(), "Evict web-1");

    let mut bounded = withdrawn();
    bounded.request.services[0].annotations.insert(names::QUIET_TIMEOUT.into(), "2m".into());
    assert_eq!(read(bounded.wait(119), arrivals(99)).settle(), "");
    measured(&mut bounded, None, true);
    assert_eq!(bounded.settle(), "Evict web-1", "a wait in vain is not repeated");
}

#[test]
fn a_pod_is_watched_until_its_service_is_measured_and_its_sleep_covers_that() {
    for (delay, in_vain, answer) in [
        (None, false, "wait"),
        (Some(17.0), false, "wait"),
        (Some(5.0), false, "allow"),
        (None, true, "allow"),
    ] {
        let mut world = sleeping(cordoned(2));
        measured(&mut world, delay, in_vain);
        assert_eq!(ask(&mut world, "web-1"), answer, "{delay:?}, {in_vain}");
    }
    assert_eq!(ask(&mut sleeping(open(2)), "web-1"), "allow", "its caller asks once");
    let mut unholdable = sleeping(cordoned(2));
    unholdable.policy().no_holds = true;
    assert_eq!(ask(&mut unholdable, "web-1"), "allow", "with no waiver, as without a gauge");

    let mut world = sleeping(cordoned(2));
    ask(&mut world, "web-1");
    assert_eq!(world.settle(), "Probe web-1; Withdraw web-1; SetUnready web-1");
    measured(&mut world, Some(1.0), false);
    assert_eq!(
        world.show_withdrawal("web-1").settle(),
        "AwaitEviction web-1",
        "its own result does not put it back"
    );
}

#[test]
fn a_measurement_withdraws_a_pod_reports_on_it_and_puts_it_back() {
    let asking = |mut world: World| {
        let now = jiff::Timestamp::from_second(at(0).unwrap().seconds).unwrap();
        world.pod("web-1").annotate(names::MEASURE, &now.to_string());
        world
    };
    let mut world = asking(sleeping(open(2)));
    assert_eq!(world.settle(), "Withdraw web-1; SetUnready web-1");
    let observe = |world: &World| {
        let observation =
            crate::plan_departures(&world.departures()).unwrap().departures.remove(0).observation.unwrap();
        (observation.activity(), observation.elapsed.unwrap().seconds, observation.is_final)
    };
    assert_eq!(
        observe(read(world.show_withdrawal("web-1").wait(4), arrivals(9))),
        (Activity::Busy, 9, false)
    );
    assert_eq!(observe(read(world.wait(1), arrivals(0))), (Activity::Quiet, 10, true));
    assert_eq!(world.settle(), "RecordWait web-1; UndoWithdrawal web-1");

    let mut spent = asking(sleeping(open(2)));
    spent.budget("web", 2, 2, 2);
    let mut lapsed = asking(sleeping(open(2)));
    lapsed.wait(600);
    for mut refused in [spent, lapsed, asking(sleeping(open(1))), asking(open(2))] {
        assert_eq!(refused.settle(), "RecordWait web-1");
        assert!(refused.pod("web-1").0.annotations.is_empty());
    }
}
