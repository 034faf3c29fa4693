//! The trackers of drains and departures and their guards, driven by hand: apply an event, look at the next plan.

use jiff::Timestamp;
use sluice_actuator::{
    cluster::Reply,
    departures::{Draft, NamespaceSnapshot, Vetted},
    drains::{self, DrainKey},
    index::{Change, Event, Name, Pod, RelatedEvent},
    slices::{self, Mode},
    state::State,
    termination::{Effect, Settings},
    work::Now,
};
use sluice_names as names;
use sluice_plan::{plan_departures, plan_drains};
use sluice_proto::planner::v1::{self, termination_write::Action};
use tokio::time::Instant;

const NOW: Timestamp = Timestamp::constant(1_767_225_600, 0);

fn now() -> Now {
    Now { wall: NOW, instant: Instant::now() }
}

struct Actuator(State);

impl Actuator {
    /// The Service `web` has `web-1` on the cordoned node `n1`, and `web-2` on `n2`. The drain has asked for `web-1`.
    fn draining() -> Self {
        Self::draining_with(Default::default())
    }

    fn with_admission() -> Self {
        Self::draining_with(v1::TerminationPolicy { admission: true, ..Default::default() })
    }

    fn draining_with(policy: v1::TerminationPolicy) -> Self {
        let settings = slices::Settings {
            mode: Mode::All,
            managed_by: "test".into(),
            policy: Default::default(),
            concurrency: 1,
        };
        let mut actuator = Self(State::new(settings).with_drains(Settings { policy, ..Default::default() }));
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
        assert!(actuator.node_snapshot().is_none(), "the volumes are not known yet");
        let related = [
            RelatedEvent::Budget(Change::ListDone),
            RelatedEvent::Deployment(Change::ListDone),
            RelatedEvent::ReplicaSet(Change::ListDone),
            RelatedEvent::StatefulSet(Change::ListDone),
            RelatedEvent::NetworkPolicy(Change::ListDone),
            RelatedEvent::Namespace(Change::ListDone),
            RelatedEvent::VolumeClaim(Change::ListDone),
            RelatedEvent::VolumeAttachment(Change::ListDone),
        ];
        actuator.apply(related.map(Event::Related));
        let snapshot = actuator.node_snapshot().expect("the node can be planned");
        actuator.accept_for_node(&snapshot, &plan_drains(&snapshot.request).expect("a valid snapshot"));
        actuator
    }

    fn apply(&mut self, events: impl IntoIterator<Item = Event>) {
        events.into_iter().for_each(|event| self.0.apply(event, Instant::now()));
    }

    /// The watch shows a new version of the pod.
    fn change(&mut self, name: &str, change: impl FnOnce(&mut v1::Pod)) {
        let mut pod = self.0.index.pods.get("ns", name).expect("a known pod").message();
        pod.lifecycle.iter_mut().for_each(|it| it.resource_version.push('0'));
        change(&mut pod);
        self.apply([Event::Pod(Change::Put(Pod::new(pod, None)))]);
    }

    fn node_snapshot(&mut self) -> Option<drains::NodeSnapshot> {
        self.0.drains.snapshot(&self.0.index, &DrainKey::Node("n1".into()), now())
    }

    fn accept_for_node(&mut self, snapshot: &drains::NodeSnapshot, plan: &v1::DrainPlan) -> drains::Accepted {
        let State { index, drains, departures, .. } = &mut self.0;
        drains.accept(index, (&DrainKey::Node("n1".into()), snapshot), plan, departures, now())
    }

    /// The snapshot of the namespace, if that is due.
    fn next(&mut self) -> Option<NamespaceSnapshot> {
        let State { index, slices, departures, .. } = &mut self.0;
        let namespace = departures.next(index, now())?;
        let snapshot = departures.snapshot(index, slices, &namespace, now());
        departures.finish(&namespace, true, now());
        snapshot.map(Draft::complete)
    }

    fn next_plan(&mut self) -> v1::DeparturePlan {
        plan_departures(&self.next().expect("a plan is due").request).expect("a valid snapshot")
    }

    fn accept(&mut self, snapshot: &NamespaceSnapshot, plan: &v1::DeparturePlan) -> Vetted {
        let mut vetted = snapshot.vet(plan);
        self.0.departures.accept(&Name::from("ns"), &mut vetted, now());
        vetted
    }

    /// Accepts the plan that withdraws `web-1`.
    fn begin_withdrawal(&mut self) -> Vetted {
        let snapshot = self.next().expect("a plan is due");
        let accepted = self.accept(&snapshot, &plan_departures(&snapshot.request).expect("a valid snapshot"));
        assert_eq!(
            accepted.jobs.iter().map(|job| &job.guarded.write.reason).collect::<Vec<_>>(),
            ["Withdraw"]
        );
        accepted
    }

    fn withdraw(&mut self, reply: Reply, effect: Effect) {
        let job = self.begin_withdrawal().jobs.remove(0);
        self.0.departures.answered(&self.0.index, &job, &reply, NOW);
        self.0.departures.settle(&job, effect);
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

fn write(kind: &str, name: &str, version: &str, action: Action) -> v1::TerminationWrite {
    let (kind, name) = (kind.to_owned(), name.to_owned());
    let target =
        v1::ObjectRef { kind, namespace: "ns".into(), uid: name.clone(), name, ..Default::default() };
    v1::TerminationWrite {
        target: Some(target),
        resource_version: version.into(),
        node_name: "n1".into(),
        action: Some(action),
        ..Default::default()
    }
}

fn patch(edit: impl FnOnce(&mut v1::Patch)) -> Action {
    let mut patch = v1::Patch::default();
    edit(&mut patch);
    Action::Patch(patch)
}

fn one(key: &str, value: &str) -> std::collections::BTreeMap<String, String> {
    [(key.into(), value.into())].into()
}

#[test]
fn only_a_pod_that_bears_on_a_departure_brings_another_plan() {
    let mut actuator = Actuator::draining();
    actuator.next().unwrap();
    actuator.apply([pod("other-1", "n2", "1")]);
    assert!(actuator.next().is_none());
    actuator.apply([pod("web-3", "n2", "1")]);
    assert_eq!(actuator.next().unwrap().request.pods.len(), 3);
}

#[test]
fn a_drain_is_planned_at_once_for_a_new_pod_or_its_last_one_and_soon_for_the_others() {
    let mut actuator = Actuator::draining();
    let mut is_due_after = |event, seconds| {
        actuator.apply([event]);
        let key = actuator.0.drains.next(Instant::now() + std::time::Duration::from_secs(seconds));
        if let Some(key) = &key {
            let snapshot = actuator.node_snapshot().unwrap();
            actuator.accept_for_node(&snapshot, &plan_drains(&snapshot.request).unwrap());
            actuator.0.drains.finish(key, true, Instant::now());
        }
        key.is_some()
    };
    let gone = |name| match pod(name, "n1", "9") {
        Event::Pod(Change::Put(pod)) => Event::Pod(Change::Deleted(pod)),
        _ => unreachable!(),
    };
    assert!(is_due_after(pod("web-3", "n1", "1"), 0));
    assert!(is_due_after(pod("web-4", "n1", "1"), 0));
    assert!(!is_due_after(pod("web-1", "n1", "2"), 0));
    assert!(is_due_after(pod("web-1", "n1", "3"), 1));
    assert!(!is_due_after(gone("web-1"), 0));
    assert!(!is_due_after(gone("web-3"), 0));
    assert!(is_due_after(gone("web-4"), 0));
}

/// Besides `n1`, 100 nodes of 10 pods are draining. The higher a node's number, the older its drain.
fn crowded(edit: impl Fn(&mut v1::Ask)) -> Actuator {
    let mut actuator = Actuator::draining();
    for number in 0..100 {
        let node = format!("crowded{number}");
        let pods: Vec<_> = (0..10).map(|pod| format!("{node}-{pod}")).collect();
        actuator.apply(pods.iter().map(|name| pod(name, &node, "1")));
        let ask = |name: &String| {
            let mut ask = v1::Ask {
                pod: write("Pod", name, "1", patch(|_| ())).target,
                turn: v1::Turn::Now.into(),
                start_time: Some(sluice_proto::Timestamp { seconds: NOW.as_second() - number, nanos: 0 }),
                ..Default::default()
            };
            edit(&mut ask);
            ask
        };
        let State { index, departures, .. } = &mut actuator.0;
        departures.set_asks(index, &node.as_str().into(), pods.iter().map(ask).collect());
    }
    actuator
}

fn is_asked(snapshot: &NamespaceSnapshot, pod: &str) -> bool {
    snapshot.request.asks.iter().flat_map(|ask| &ask.pod).any(|it| it.name == pod)
}

#[test]
fn nodes_wait_in_line_oldest_first_until_their_namespaces_writes_have_been_tried() {
    let mut actuator = crowded(|_| ());
    let mut plan_and_send = |sent: usize| {
        let snapshot = actuator.next().unwrap();
        let jobs = actuator.accept(&snapshot, &plan_departures(&snapshot.request).unwrap()).jobs;
        jobs[..sent].iter().for_each(|job| {
            actuator.0.departures.answered(&actuator.0.index, job, &Reply::new(201, ""), NOW)
        });
        jobs.iter().for_each(|job| actuator.0.departures.settle(job, Effect::Unchanged));
        snapshot
    };
    let first = plan_and_send(0);
    assert!(is_asked(&first, "crowded99-0") && !is_asked(&first, "crowded0-0"));
    assert_eq!(first.request.asks.len(), 250);
    assert_eq!(plan_and_send(100).request.asks.len(), 260, "expired writes make no room, but the line moves");
    assert_eq!(plan_and_send(0).request.asks.len(), 350);
}

#[test]
fn pods_that_cannot_leave_keep_no_node_waiting() {
    let mut actuator = crowded(|ask| ask.set_turn(v1::Turn::Later));
    let mut asked = 0;
    while let Some(snapshot) = actuator.next() {
        actuator.accept(&snapshot, &plan_departures(&snapshot.request).unwrap());
        asked = snapshot.request.asks.len();
    }
    assert_eq!(asked, 1001);
}

#[test]
fn neither_a_deadline_nor_a_departure_under_way_waits_in_line() {
    let mut actuator = crowded(|ask| ask.deadline = ask.start_time);
    assert!(is_asked(&actuator.next().unwrap(), "crowded0-0"));

    let mut actuator = crowded(|_| ());
    let Event::Pod(Change::Put(plain)) = pod("crowded0-0", "crowded0", "2") else { unreachable!() };
    let withdrawn = v1::Pod { annotations: one(names::WITHDRAWN, &NOW.to_string()), ..plain.message() };
    actuator.apply([Event::Pod(Change::Put(Pod::new(withdrawn, None)))]);
    assert!(is_asked(&actuator.next().unwrap(), "crowded0-0"));
}

#[test]
fn the_planner_is_told_which_pods_the_scheduler_bound() {
    let mut actuator = Actuator::draining();
    actuator.apply([pod("web-3", "", "1"), pod("web-3", "n1", "2"), pod("web-4", "n1", "3")]);
    assert_eq!(actuator.node_snapshot().unwrap().request.scheduled_pod_uids, ["web-3"]);
}

#[test]
fn a_pod_is_not_written_again_until_the_watch_shows_its_last_write() {
    let mut actuator = Actuator::draining();
    actuator.withdraw(Reply::new(200, ""), Effect::Changed);
    assert_eq!(actuator.next_plan().writes, []);
    actuator.apply([pod("web-1", "n1", "3")]);
    assert_eq!(actuator.next_plan().writes.len(), 1);
}

#[test]
fn a_write_on_its_way_does_not_keep_the_namespace_from_being_planned() {
    let mut actuator = Actuator::draining();
    actuator.begin_withdrawal();
    actuator.apply([pod("web-3", "n2", "1")]);
    let plan = actuator.next_plan();
    assert_eq!((plan.departures.len(), plan.writes), (1, vec![]));
}

#[test]
fn a_write_that_waits_for_its_turn_is_dropped_when_the_drain_is_cancelled() {
    let mut actuator = Actuator::draining();
    let job = actuator.begin_withdrawal().jobs.remove(0);
    assert!(actuator.0.departures.is_still_asked(&job));
    let mut node = draining_node();
    node.lifecycle.as_mut().unwrap().annotations.remove(names::DRAIN);
    actuator.apply([Event::Node(Change::Put(node))]);
    assert!(!actuator.0.departures.is_still_asked(&job));
}

#[test]
fn a_webhook_that_answers_with_a_conflict_is_shown_and_not_asked_again_at_once() {
    let mut actuator = Actuator::draining();
    let message = r#"admission webhook "frozen.example.com" denied the request"#;
    actuator.withdraw(Reply::new(409, message), Effect::Unchanged);
    let plan = actuator.next_plan();
    assert_eq!(plan.writes, []);
    assert!(plan.departures[0].blockers.iter().any(|blocker| blocker.message.contains("frozen.example.com")));
}

#[test]
fn the_planner_is_told_of_a_withdrawal_that_may_still_land() {
    for (code, may_land) in [(0, true), (504, true), (500, false)] {
        let mut actuator = Actuator::draining();
        actuator.withdraw(Reply::new(code, ""), Effect::Unchanged);
        assert_eq!(actuator.next().unwrap().request.histories[0].unanswered_time.is_some(), may_land);
    }
}

#[test]
fn a_patch_that_landed_without_an_answer_is_no_failure() {
    for has_landed in [false, true] {
        let mut actuator = Actuator::draining();
        let job = actuator.begin_withdrawal().jobs.remove(0);
        if has_landed {
            actuator.change("web-1", |pod| {
                drop(pod.annotations.insert(names::WITHDRAWN.into(), NOW.to_string()))
            });
        }
        actuator.0.departures.answered(&actuator.0.index, &job, &Reply::new(0, ""), NOW);
        actuator.0.departures.settle(&job, Effect::Unchanged);
        assert_eq!(actuator.next().unwrap().request.histories[0].refused_write.is_none(), has_landed);
    }
}

#[test]
fn a_drains_eviction_rests_on_its_node_and_a_withdrawal_does_not() {
    assert_eq!(Actuator::draining().begin_withdrawal().jobs[0].drained_node(), None);
    let mut actuator = Actuator::draining();
    actuator.change("web-1", |pod| pod.labels.clear());
    let snapshot = actuator.next().unwrap();
    let jobs = actuator.accept(&snapshot, &plan_departures(&snapshot.request).unwrap()).jobs;
    assert_eq!((&*jobs[0].guarded.write.reason, jobs[0].drained_node()), ("Evict", Some("n1")));
}

#[test]
fn a_witness_must_be_the_same_pod_with_the_same_labels_and_in_service() {
    let mut actuator = Actuator::draining();
    let witness = actuator.begin_withdrawal().floors.remove(0).remove(0);
    let serves_after = |change: fn(&mut v1::Pod)| {
        let mut fresh = actuator.0.index.pods.get("ns", "web-2").unwrap().message();
        change(&mut fresh);
        witness.still_serves(Some(fresh), NOW)
    };
    assert_eq!(witness.name, "web-2");
    assert!(serves_after(|pod| pod.lifecycle = None));
    assert!(!serves_after(|pod| pod.ready = false));
    assert!(!serves_after(|pod| pod.uid.clear()));
    assert!(!serves_after(|pod| {
        let claim = format!(r#"{{"podUid":"{}","letThrough":{{"first":"{NOW}","last":"{NOW}"}}}}"#, pod.uid);
        pod.annotations = one(names::REQUESTERS, &claim);
    }));
    assert!(!serves_after(|pod| pod.labels.clear()));
    assert!(!witness.still_serves(None, NOW));
}

#[test]
fn a_namespaces_plan_cannot_reach_outside_its_snapshot_or_give_a_pod_a_label_or_an_owner() {
    let evict = |grace_seconds| Action::Evict(v1::Eviction { grace_seconds, ..Default::default() });
    let delete = |grace_seconds| Action::Delete(v1::Deletion { grace_seconds });
    let annotate = |key, value| patch(|it| it.set_annotations = one(key, value));
    let release = concat!(
        r#"{"release":{"podUid":"web-1","templateHash":"x","owners":[{"kind":"ReplicaSet","controller":true}],"#,
        r#""deployment":{"kind":"Deployment","uid":"theirs"}}}"#,
    );
    let requesters = r#"{"podUid":"web-1","requesters":[{"user":"ann","time":"2026-01-01T00:00:00Z"}]}"#;
    let make_spare = patch(|it| {
        it.set_annotations = one(names::DELETION_COST, names::LOWEST_COST);
        it.set_annotations.extend(one(names::DRAIN_STATE, "{}"));
    });
    let cases = [
        ("web-1", "1", evict(Some(1)), None),
        ("web-1", "1", annotate(names::WITHDRAWN, ""), None),
        ("web-2", "1", evict(Some(1)), Some("nobody asked")),
        ("web-2", "1", annotate(names::WITHDRAWN, ""), Some("nobody asked")),
        ("unknown", "1", evict(Some(1)), Some("outside the snapshot")),
        ("web-1", "1", evict(None), Some("grace 0")),
        ("web-1", "1", delete(Some(0)), Some("grace_seconds")),
        ("web-1", "1", delete(Some(1)), Some("no deadline")),
        ("web-1", "", delete(Some(1)), Some("resource_version")),
        ("web-1", "9", delete(Some(1)), Some("preconditions")),
        ("web-1", "1", Action::SetUnready(Default::default()), Some("not held")),
        ("web-1", "1", patch(|it| it.finalizers = Some(Default::default())), Some("finalizers")),
        ("web-1", "1", patch(|it| it.set_labels = one("app", "db")), Some("sets a label")),
        ("web-1", "1", patch(|it| it.remove_labels = vec!["app".into()]), Some("removes a label")),
        ("web-1", "1", patch(|it| it.owners = Some(Default::default())), Some("owners")),
        ("web-1", "1", annotate("example.com/theirs", ""), Some("someone else's annotation")),
        ("web-1", "1", annotate(names::REMOVED_LABELS, r#"{"role":"admin"}"#), Some("records a label")),
        ("web-1", "1", annotate(names::DRAIN_STATE, release), Some("records a release")),
        ("web-1", "1", annotate(names::REQUESTERS, requesters), Some("makes up a request")),
        (
            "web-1",
            "1",
            annotate(names::REQUESTERS, r#"{"podUid":"web-1","promised":"2026-01-01T00:00:00Z"}"#),
            Some("makes up a request"),
        ),
        ("web-1", "1", annotate(names::DELETION_COST, "-1"), Some("someone else's annotation")),
        ("web-2", "1", make_spare, Some("nobody asked")),
        (
            "web-1",
            "1",
            patch(|it| it.remove_annotations = vec![names::SAFE_TO_EVICT.into()]),
            Some("someone else's annotation"),
        ),
    ];
    let mut actuator = Actuator::draining();
    let snapshot = actuator.next().unwrap();
    for (name, version, action, fault) in cases {
        let plan =
            v1::DeparturePlan { writes: vec![write("Pod", name, version, action)], ..Default::default() };
        let Vetted { jobs, forbidden, .. } = actuator.accept(&snapshot, &plan);
        assert_eq!(jobs.is_empty(), fault.is_some(), "{plan:?}");
        assert!(forbidden.iter().all(|it| it.to_string().contains(fault.unwrap())), "{forbidden:?}");
    }
}

#[test]
fn a_follow_up_passes_only_behind_a_hold_that_has_passed() {
    let hold = |version| {
        write("Pod", "web-1", version, patch(|it| it.set_labels = one(names::HELD_UNREADY, "true")))
    };
    let unready = write("Pod", "web-1", "1", Action::SetUnready(Default::default()));
    let evict = write(
        "Pod",
        "web-1",
        "1",
        Action::Evict(v1::Eviction { grace_seconds: Some(1), ..Default::default() }),
    );
    let snapshot = Actuator::with_admission().next().unwrap();
    for (writes, follow_up, jobs) in [
        (vec![hold("1")], &unready, vec![false, true]),
        (vec![hold("9")], &unready, vec![]),
        (vec![], &unready, vec![]),
        (vec![hold("1")], &evict, vec![false]),
    ] {
        let plan = v1::DeparturePlan { writes, follow_ups: vec![follow_up.clone()], ..Default::default() };
        assert_eq!(
            Vec::from_iter(snapshot.vet(&plan).jobs.iter().map(|it| it.is_follow_up)),
            jobs,
            "{plan:?}"
        );
    }
}

const ASKED: &str = r#"{"podUid":"web-2","requesters":[{"user":"ann","time":"2026-01-01T00:00:00Z"}]}"#;
const PROMISED: &str = r#"{"podUid":"web-2","promised":"2026-01-01T00:00:00Z"}"#;

#[test]
fn a_plan_may_evict_for_a_caller_only_if_that_was_promised() {
    for (requests, may_evict) in [(ASKED, false), (PROMISED, true)] {
        let mut actuator = Actuator::with_admission();
        actuator.change("web-2", |pod| pod.annotations = one(names::REQUESTERS, requests));
        let evict = Action::Evict(v1::Eviction { grace_seconds: Some(1), ..Default::default() });
        let plan =
            v1::DeparturePlan { writes: vec![write("Pod", "web-2", "10", evict)], ..Default::default() };
        assert_eq!(actuator.next().unwrap().vet(&plan).forbidden.is_empty(), may_evict, "{requests}");
    }
}

#[test]
fn a_promise_stands_after_somebody_has_removed_its_annotation() {
    for (requests, stands) in [(ASKED, false), (PROMISED, true)] {
        let mut actuator = Actuator::with_admission();
        actuator.change("web-2", |pod| pod.annotations = one(names::REQUESTERS, requests));
        actuator.change("web-2", |pod| pod.annotations.clear());
        actuator.change("web-2", |_| ());
        let is_planned = |it: &v1::Departure| it.pod.iter().any(|pod| pod.name == "web-2");
        assert_eq!(actuator.next_plan().departures.iter().any(is_planned), stands, "{requests}");
    }
}

#[test]
fn the_planner_is_told_when_somebody_else_removes_the_marks() {
    let mut actuator = Actuator::draining();
    actuator.withdraw(Reply::new(200, ""), Effect::Changed);
    actuator.change("web-1", |pod| pod.annotations = one(names::WITHDRAWN, &NOW.to_string()));
    assert_eq!(actuator.next().unwrap().request.histories[0].last_marks_lost_time, None);
    actuator.change("web-1", |pod| pod.annotations.clear());
    assert!(actuator.next().unwrap().request.histories[0].last_marks_lost_time.is_some());
}

#[test]
fn held_pods_are_bounded_in_each_namespace_and_in_all() {
    let free_beside = |held: &[(&str, usize)]| {
        let mut actuator = Actuator::with_admission();
        for (namespace, number) in
            held.iter().flat_map(|&(it, count)| (0..count).map(move |number| (it, number)))
        {
            let (namespace, name) = (namespace.into(), format!("held-{number}"));
            let pod =
                v1::Pod { namespace, name, labels: one(names::HELD_UNREADY, "true"), ..Default::default() };
            actuator.apply([Event::Pod(Change::Put(Pod::new(pod, None)))]);
        }
        let State { index, slices, departures, .. } = &mut actuator.0;
        departures.snapshot(index, slices, &"ns".into(), now()).unwrap().complete().request.free_holds
    };
    assert_eq!(free_beside(&[("a", 100)]), Some(100));
    assert_eq!(free_beside(&[("a", 100), ("b", 97)]), Some(3));
    assert_eq!(free_beside(&[("ns", 95)]), Some(5));
}

#[test]
fn a_nodes_plan_cannot_reach_outside_its_snapshot() {
    let cases = [
        ("n1", patch(|it| it.finalizers = Some(Default::default())), "someone else's finalizer"),
        ("n1", patch(|it| it.set_labels = one("pool", "gpu")), "someone else's label"),
        ("n1", patch(|it| it.owners = Some(Default::default())), "owners"),
        ("n1", Action::TerminateInstance(Default::default()), "should stay"),
        ("n2", patch(|it| it.unschedulable = Some(true)), "outside the snapshot"),
    ];
    let mut actuator = Actuator::draining();
    let snapshot = actuator.node_snapshot().unwrap();
    let mut fault_of = |plan| actuator.accept_for_node(&snapshot, &plan).forbidden.remove(0).to_string();
    for (name, action, fault) in cases {
        let found =
            fault_of(v1::DrainPlan { writes: vec![write("Node", name, "1", action)], ..Default::default() });
        assert!(found.contains(fault), "{found}");
    }
    let pod = write("Pod", "web-2", "1", patch(|_| ())).target;
    let asks = vec![v1::Ask { pod, turn: v1::Turn::Now.into(), ..Default::default() }];
    assert!(fault_of(v1::DrainPlan { asks, ..Default::default() }).contains("outside the snapshot"));
}

#[test]
fn a_drain_is_cancelled_though_its_node_has_the_only_pod_of_a_local_service() {
    let mut actuator = Actuator::draining();
    let service = v1::Service {
        namespace: "ns".into(),
        name: "edge".into(),
        uid: "edge".into(),
        r#type: "LoadBalancer".into(),
        external_traffic_policy: "Local".into(),
        selector: [("app".into(), "edge".into())].into(),
        ..Default::default()
    };
    let mut node = draining_node();
    node.lifecycle.as_mut().unwrap().annotations.remove(names::DRAIN);
    actuator.apply([
        Event::Service(Change::Put(service)),
        pod("edge-1", "n1", "1"),
        Event::Node(Change::Put(node)),
    ]);

    let request = actuator.node_snapshot().unwrap().request;
    assert_eq!(request.services.len(), 1);
    assert_eq!(plan_drains(&request).unwrap().nodes[0].stage(), v1::Stage::Cancelling);
}
