//! The drain tracker and its guard, driven by hand: apply an event, look at the next pass.

use tokio::time::Instant;

use jiff::Timestamp;
use sluice_actuator::{
    index::{Change, Pod},
    slices::{self, Mode},
    state::{Event, State},
    termination::{RelatedEvent, Reply, Snapshot},
};
use sluice_names as names;
use sluice_plan::plan_termination;
use sluice_proto::planner::v1::{self, termination_write::Action};

const NOW: Timestamp = Timestamp::constant(1_767_225_600, 0);

struct Actuator(State);

impl Actuator {
    /// The Service `web` has `web-1` on the cordoned node `n1`, and `web-2` on `n2`.
    fn draining() -> Self {
        let settings = slices::Settings {
            mode: Mode::All,
            managed_by: "test".into(),
            policy: Default::default(),
            concurrency: 1,
        };
        let mut actuator = Self(State::new(settings));
        let service = v1::Service {
            namespace: "ns".into(),
            name: "web".into(),
            uid: "web".into(),
            selector: [("app".into(), "web".into())].into(),
            ..Default::default()
        };
        actuator.apply([Event::Service(Change::Put(service)), Event::Node(Change::Put(draining_node()))]);
        actuator.apply([pod("web-1", "n1", "1"), pod("web-2", "n2", "1")]);
        actuator.apply([
            Event::Pod(Change::ListDone),
            Event::Service(Change::ListDone),
            Event::Node(Change::ListDone),
            Event::Slice(Change::ListDone),
        ]);
        assert!(actuator.next().is_none(), "the budgets are not known yet");
        let related = [
            RelatedEvent::Budget(Change::ListDone),
            RelatedEvent::Deployment(Change::ListDone),
            RelatedEvent::ReplicaSet(Change::ListDone),
            RelatedEvent::StatefulSet(Change::ListDone),
            RelatedEvent::NetworkPolicy(Change::ListDone),
            RelatedEvent::VolumeClaim(Change::ListDone),
            RelatedEvent::VolumeAttachment(Change::ListDone),
        ];
        actuator.apply(related.map(Event::Related));
        actuator
    }

    fn apply(&mut self, events: impl IntoIterator<Item = Event>) {
        events.into_iter().for_each(|event| self.0.apply(event, Instant::now()));
    }

    fn next(&mut self) -> Option<Snapshot> {
        self.0.drains.next(&self.0.index, &self.0.slices, NOW)
    }

    /// Makes the pass that withdraws `web-1`, with this answer.
    fn withdraw(&mut self, code: u16) {
        self.withdraw_with(Reply { code, ..Reply::default() });
    }

    fn withdraw_with(&mut self, reply: Reply) {
        let snapshot = self.next().expect("a pass is due");
        let plan = plan_termination(&snapshot.request).expect("a valid snapshot");
        let writes = self.0.drains.accept(&snapshot, &plan, NOW).expect("a sound plan");
        assert_eq!(writes.iter().map(|(write, _)| &write.reason).collect::<Vec<_>>(), ["Withdraw"]);
        self.0.drains.wrote(writes[0].0, &reply, NOW);
    }
}

fn draining_node() -> v1::Node {
    let state = format!(r#"{{"started":"{NOW}","fenced":"{NOW}"}}"#);
    let condition = v1::Condition {
        r#type: names::DRAINED.into(),
        status: "False".into(),
        reason: "DrainingWorkloads".into(),
        ..Default::default()
    };
    let lifecycle = v1::NodeLifecycle {
        uid: "n1".into(),
        resource_version: "1".into(),
        annotations: [(names::DRAIN.into(), "true".into()), (names::DRAIN_STATE.into(), state)].into(),
        finalizers: vec!["example.com/theirs".into()],
        unschedulable: true,
        taints: vec![v1::Taint {
            key: names::DRAINING_TAINT.into(),
            effect: "NoSchedule".into(),
            ..Default::default()
        }],
        conditions: vec![condition],
        ..Default::default()
    };
    let labels = [(names::EXCLUDE_FROM_LOAD_BALANCERS.into(), String::new())].into();
    v1::Node { name: "n1".into(), labels, lifecycle: Some(lifecycle.into()), ..Default::default() }
}

/// `web-1` gets the label `app=web`.
fn pod(name: &str, node: &str, version: &str) -> Event {
    let lifecycle =
        v1::PodLifecycle { resource_version: version.into(), grace_seconds: Some(0), ..Default::default() };
    let pod = v1::Pod {
        namespace: "ns".into(),
        name: name.into(),
        uid: name.into(),
        labels: [("app".into(), name.split('-').take(1).collect())].into(),
        node_name: node.into(),
        ready: true,
        ip: "10.0.0.1".into(),
        lifecycle: Some(lifecycle.into()),
        ..Default::default()
    };
    Event::Pod(Change::Put(Pod::new(pod, None)))
}

#[test]
fn only_a_pod_that_bears_on_a_drain_brings_another_pass() {
    let mut actuator = Actuator::draining();
    actuator.next().unwrap();
    actuator.apply([pod("other-1", "n2", "1")]);
    assert!(actuator.next().is_none());
    actuator.apply([pod("web-3", "n2", "1")]);
    assert_eq!(actuator.next().unwrap().request.pods.len(), 3);
}

#[test]
fn no_pass_starts_until_the_watch_shows_the_last_ones_writes() {
    let mut actuator = Actuator::draining();
    actuator.withdraw(200);
    actuator.apply([pod("web-2", "n2", "2")]);
    assert!(actuator.next().is_none());
    actuator.apply([pod("web-1", "n1", "3")]);
    assert!(actuator.next().is_some());
}

#[test]
fn a_write_that_failed_in_the_server_is_looked_up_before_the_next_pass() {
    for (version, may_plan) in [("1", true), ("2", false)] {
        let mut actuator = Actuator::draining();
        actuator.withdraw(500);
        assert!(actuator.next().is_none());
        let doubt = actuator.0.drains.doubts().remove(0);
        actuator.0.drains.looked_up(&doubt, Some(version));
        assert_eq!(actuator.next().is_some(), may_plan);
    }
}

#[test]
fn a_webhook_that_answers_with_a_conflict_is_shown_and_not_asked_again_at_once() {
    let mut actuator = Actuator::draining();
    let message = r#"admission webhook "frozen.example.com" denied the request"#;
    actuator.withdraw_with(Reply { code: 409, message: message.into(), ..Reply::default() });
    let plan = plan_termination(&actuator.next().unwrap().request).unwrap();
    assert_eq!(plan.writes, []);
    assert!(plan.nodes[0].blockers.iter().any(|blocker| blocker.message.contains("frozen.example.com")));
}

#[test]
fn the_planner_is_told_of_a_withdrawal_that_may_still_land() {
    for (code, may_land) in [(0, true), (504, true), (500, false)] {
        let mut actuator = Actuator::draining();
        actuator.withdraw(code);
        let doubt = actuator.0.drains.doubts().remove(0);
        actuator.0.drains.looked_up(&doubt, Some("1"));
        assert_eq!(actuator.next().unwrap().request.histories[0].unanswered_time.is_some(), may_land);
    }
}

#[test]
fn a_witness_must_be_the_same_pod_with_the_same_labels_and_in_service() {
    let snapshot = Actuator::draining().next().unwrap();
    let witness = snapshot.witnesses(&plan_termination(&snapshot.request).unwrap()).remove(0);
    let serves_after = |change: fn(&mut v1::Pod)| {
        let mut live = witness.0.clone();
        change(&mut live);
        witness.still_serves(Some(Pod::new(live, None)))
    };
    assert_eq!(witness.0.name, "web-2");
    assert!(serves_after(|pod| pod.lifecycle = None));
    assert!(!serves_after(|pod| pod.ready = false));
    assert!(!serves_after(|pod| pod.uid.clear()));
    assert!(!serves_after(|pod| pod.labels.clear()));
    assert!(!witness.still_serves(None));
}

#[test]
fn a_plan_that_reaches_outside_its_snapshot_is_refused() {
    let evict = |grace_seconds| Action::Evict(v1::Eviction { dry_run: false, grace_seconds });
    let delete = |grace_seconds| Action::Delete(v1::Deletion { grace_seconds });
    let strip = || Action::Patch(v1::Patch { finalizers: Some(Default::default()), ..Default::default() });
    let relabel =
        Action::Patch(v1::Patch { set_labels: [("app".into(), "db".into())].into(), ..Default::default() });
    let cases = [
        ("Pod", "web-1", "1", evict(Some(1)), None),
        ("Pod", "web-2", "1", evict(Some(1)), Some("not draining")),
        ("Pod", "unknown", "1", evict(Some(1)), Some("outside the snapshot")),
        ("Pod", "web-1", "1", evict(None), Some("grace 0")),
        ("Pod", "web-1", "1", delete(Some(0)), Some("grace_seconds")),
        ("Pod", "web-1", "", delete(Some(1)), Some("resource_version")),
        ("Pod", "web-1", "9", delete(Some(1)), Some("preconditions")),
        ("Pod", "web-1", "1", strip(), Some("finalizers")),
        ("Pod", "web-1", "1", relabel, Some("label")),
        ("Node", "n1", "1", strip(), Some("someone else's finalizer")),
        ("Node", "n1", "1", Action::TerminateInstance(Default::default()), Some("should stay")),
    ];
    let mut actuator = Actuator::draining();
    let snapshot = actuator.next().unwrap();
    for (kind, name, version, action, fault) in cases {
        let target = v1::ObjectRef {
            kind: kind.into(),
            namespace: "ns".into(),
            name: name.into(),
            uid: name.into(),
            ..Default::default()
        };
        let write = v1::TerminationWrite {
            target: Some(target),
            resource_version: version.into(),
            action: Some(action),
            ..Default::default()
        };
        let plan = v1::TerminationPlan { writes: vec![write], ..Default::default() };
        let refusal =
            actuator.0.drains.accept(&snapshot, &plan, NOW).err().map(|refusal| refusal.to_string());
        assert_eq!(refusal.is_some(), fault.is_some(), "{plan:?}");
        assert!(refusal.as_deref().unwrap_or_default().contains(fault.unwrap_or_default()), "{refusal:?}");
    }
}
