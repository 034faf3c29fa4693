//! From watch events to snapshots, with no I/O: apply an object, look at the result.

use std::{collections::BTreeMap, time::Duration};

use jiff::Timestamp;
use sluice_actuator::{
    index::{Change, Event, Key, Pod},
    slices::{Mode, Outcome, ServiceSnapshot, Settings},
    state::State,
};
use sluice_names as names;
use sluice_proto::planner::v1::{self, Scope, SliceOperation};
use tokio::time::Instant;

struct Actuator {
    state: State,
    version: u64,
    /// Our writes, as the watch will show them.
    echoes: Vec<v1::EndpointSlice>,
}

type Taken = (ServiceSnapshot, v1::PlanSlicesRequest);

impl Actuator {
    fn unsynced() -> Self {
        let settings = Settings {
            mode: Mode::All,
            managed_by: "sluice.dev".into(),
            policy: v1::SlicePolicy { max_endpoints_per_slice: 3, ..Default::default() },
            concurrency: 4,
        };
        let mut state = State::new(settings);
        for event in
            [Event::Service(Change::ListDone), Event::Node(Change::ListDone), Event::Slice(Change::ListDone)]
        {
            state.apply(event, Instant::now());
        }
        Self { state, version: 0, echoes: Vec::new() }
    }

    /// Services `web` and `db`, with the pods `web-0`, `web-1` and `db-0`, all published.
    fn settled() -> Self {
        let mut actuator = Self::unsynced();
        actuator.apply(Event::Pod(Change::ListDone));
        for name in ["web", "db"] {
            actuator.apply(Event::Service(Change::Put(service(name))));
        }
        for name in ["web-0", "web-1", "db-0"] {
            actuator.put(pod(name), 0);
        }
        while let Some(taken) = actuator.next() {
            actuator.write(taken);
        }
        actuator
    }

    fn apply(&mut self, event: Event) {
        self.state.apply(event, Instant::now());
    }

    fn put(&mut self, pod: v1::Pod, ready_since: i64) {
        self.apply(Event::Pod(Change::Put(Pod::new(pod, Timestamp::from_second(ready_since).ok()))));
    }

    fn next(&mut self) -> Option<Taken> {
        let State { index, slices, .. } = &mut self.state;
        let key = slices.next(index, slices.next_due().unwrap_or_else(Instant::now))?;
        slices.snapshot(index, &key)
    }

    fn write(&mut self, (snapshot, request): Taken) {
        let plan = sluice_plan::plan_slices(&request).expect("a valid snapshot");
        if snapshot.is_too_narrow_for(&plan) {
            return self.finish(snapshot, Outcome::NeedsEverySlice);
        }
        for write in plan.writes {
            let (deletes, mut slice) =
                (write.operation() == SliceOperation::Delete, write.slice.expect("a slice"));
            self.version += 1;
            if deletes {
                self.state.index.slices.deleted(&snapshot.key, &slice.name, &slice.uid);
                continue;
            }
            if let Some(before) = self.state.index.slices.get(&snapshot.key, &slice.name) {
                let shown = &request.slices.iter().find(|it| it.name == slice.name).expect("sent").endpoints;
                slice
                    .endpoints
                    .extend(before.message().endpoints.into_iter().filter(|it| !shown.contains(it)));
            }
            let slice = v1::EndpointSlice {
                omitted_count: 0,
                uid: slice.name.clone(),
                resource_version: self.version.to_string(),
                ..slice
            };
            self.echoes.push(slice.clone());
            self.state.index.slices.wrote(&snapshot.key, slice.into());
        }
        self.finish(snapshot, Outcome::Applied);
    }

    /// Returns how many slices each snapshot held.
    fn settle(&mut self) -> Vec<usize> {
        let mut sent = Vec::new();
        while let Some(taken) = self.next() {
            sent.push(taken.1.slices.len());
            self.write(taken);
        }
        sent
    }

    /// The number of endpoints in each slice of `web`.
    fn sizes(&self) -> Vec<usize> {
        self.state.index.slices.of(&Key::new("ns", "web")).map(|slice| slice.endpoint_count()).collect()
    }

    fn finish(&mut self, snapshot: ServiceSnapshot, outcome: Outcome) {
        let State { index, slices, .. } = &mut self.state;
        slices.finish(index, &snapshot.key.clone(), Some(snapshot), outcome, Instant::now());
    }
}

fn app(name: &str) -> BTreeMap<String, String> {
    [("app".into(), name.split('-').next().unwrap_or(name).into())].into()
}

fn service(name: &str) -> v1::Service {
    v1::Service {
        namespace: "ns".into(),
        name: name.into(),
        uid: name.into(),
        selector: app(name),
        cluster_ip: "10.96.0.9".into(),
        ports: vec![v1::ServicePort { port: 80, ..Default::default() }],
        ..Default::default()
    }
}

fn pod(name: &str) -> v1::Pod {
    v1::Pod {
        namespace: "ns".into(),
        name: name.into(),
        uid: name.into(),
        labels: app(name),
        node_name: "n1".into(),
        ips: vec![format!("10.1.{}.1", &name[name.len() - 1..])],
        ready: true,
        ..Default::default()
    }
}

fn unready(name: &str) -> v1::Pod {
    v1::Pod { ready: false, ..pod(name) }
}

fn pod_names(request: &v1::PlanSlicesRequest) -> Vec<&str> {
    request.pods.iter().map(|pod| pod.name.as_str()).collect()
}

#[test]
fn nothing_is_planned_until_every_watch_has_synced() {
    let mut actuator = Actuator::unsynced();
    actuator.apply(Event::Service(Change::Put(service("web"))));
    actuator.put(pod("web-0"), 0);
    assert!(actuator.next().is_none());
    actuator.apply(Event::Pod(Change::ListDone));
    let (snapshot, request) = actuator.next().unwrap();
    assert_eq!((snapshot.scope, pod_names(&request)), (Scope::Complete, vec!["web-0"]));
}

#[test]
fn one_pods_change_sends_that_pod_and_its_endpoint_alone() {
    let mut actuator = Actuator::settled();
    actuator.put(unready("web-1"), 1);
    let (snapshot, request) = actuator.next().unwrap();
    assert_eq!((snapshot.scope, pod_names(&request)), (Scope::Partial, vec!["web-1"]));
    assert_eq!((request.slices[0].endpoints.len(), request.slices[0].omitted_count), (1, 1));
    assert!(actuator.next().is_none(), "the other Service is left alone");
}

/// `web` has five full slices.
fn large() -> Actuator {
    let mut actuator = Actuator::settled();
    (2..15).for_each(|n| actuator.put(pod(&format!("web-{n}")), 0));
    actuator.settle();
    assert_eq!(actuator.sizes(), [3; 5]);
    actuator
}

#[test]
fn a_change_in_a_large_service_sends_only_the_slices_that_it_can_touch() {
    let mut actuator = large();
    actuator.put(unready("web-7"), 1);
    assert_eq!(actuator.settle(), [1]);
    actuator.apply(Event::Pod(Change::Deleted(Pod::new(pod("web-7"), None))));
    assert_eq!(actuator.settle(), [1]);
    actuator.put(pod("web-new-7"), 1);
    assert_eq!((actuator.settle(), actuator.sizes()), (vec![1], vec![3; 5]));
}

#[test]
fn a_plan_that_adds_or_empties_a_slice_is_made_again_from_every_slice() {
    let mut actuator = large();
    actuator.put(unready("web-7"), 1);
    actuator.put(pod("web-15"), 1);
    assert_eq!((actuator.settle(), actuator.sizes()), (vec![1, 5], vec![3, 3, 3, 3, 3, 1]));
    actuator.apply(Event::Pod(Change::Deleted(Pod::new(pod("web-15"), None))));
    assert_eq!((actuator.settle(), actuator.sizes()), (vec![1, 6], vec![3; 5]));
}

#[test]
fn a_pod_may_be_ready_in_the_slices_while_a_write_that_says_so_is_unanswered() {
    let (mut actuator, web) = (Actuator::settled(), Key::new("ns", "web"));
    actuator.put(pod("web-2"), 1);
    let (_, request) = actuator.next().unwrap();
    let planned = sluice_plan::plan_slices(&request).unwrap().writes.remove(0).slice.unwrap();
    let (slices, now) = (&mut actuator.state.index.slices, Instant::now());
    assert!(!slices.may_show_ready(&web, "web-2", now));
    slices.unconfirmed.sending(&web, &planned, now);
    // A list that does not show the write is no proof, since it may land afterwards.
    let listed = slices.of(&web).map(|slice| slice.message().into()).collect();
    slices.listed(&web, listed, "9".into());
    assert!(slices.may_show_ready(&web, "web-2", now));
    assert!(!slices.may_show_ready(&web, "web-2", now + std::time::Duration::from_secs(120)));
    slices.wrote(
        &web,
        v1::EndpointSlice { resource_version: "99".into(), endpoints: Vec::new(), ..planned }.into(),
    );
    assert!(!slices.may_show_ready(&web, "web-2", now), "the write would now conflict");
    let stalled = now + std::time::Duration::from_secs(1);
    assert!(slices.may_show_ready(&web, "web-2", stalled), "no write has shown the withdrawal");
}

#[test]
fn a_list_that_our_write_overtook_does_not_undo_it() {
    let (mut actuator, web) = (Actuator::settled(), Key::new("ns", "web"));
    let slices = &mut actuator.state.index.slices;
    let written = slices.of(&web).next().unwrap().message();
    slices.apply(Change::ListStarted);
    slices.begin_writes(&web);
    slices.apply(Change::Put(v1::EndpointSlice { endpoints: Vec::new(), ..written.clone() }.into()));
    slices.wrote(&web, v1::EndpointSlice { resource_version: "99".into(), ..written }.into());
    slices.apply(Change::ListDone);
    assert!(slices.may_show_ready(&web, "web-0", Instant::now()));
}

#[test]
fn a_slice_that_is_buffered_during_a_write_can_still_show_a_pod_as_ready() {
    let (mut actuator, web) = (Actuator::settled(), Key::new("ns", "web"));
    let slices = &mut actuator.state.index.slices;
    let shown = slices.of(&web).next().unwrap().message();
    slices.wrote(
        &web,
        v1::EndpointSlice { resource_version: "98".into(), endpoints: Vec::new(), ..shown.clone() }.into(),
    );
    slices.begin_writes(&web);
    for (version, is_news) in [("97", false), ("99", true)] {
        slices.apply(Change::Put(
            v1::EndpointSlice { resource_version: version.into(), ..shown.clone() }.into(),
        ));
        assert_eq!(slices.may_show_ready(&web, "web-0", Instant::now()), is_news);
    }
}

#[test]
fn a_services_list_is_unconfirmed_if_a_whole_relist_ended_while_it_was_read() {
    let (mut actuator, web) = (Actuator::settled(), Key::new("ns", "web"));
    let slices = &mut actuator.state.index.slices;
    slices.begin_writes(&web);
    slices.unconfirmed.require_list(&web);
    assert!(slices.unconfirmed.begin_list(&web));
    slices.apply(Change::ListStarted);
    slices.apply(Change::ListDone);
    slices.listed(&web, Vec::new(), "9".into());
    assert!(slices.unconfirmed.begin_list(&web));
}

#[test]
fn events_that_change_no_endpoint_queue_nothing() {
    let mut actuator = Actuator::settled();
    let lifecycle = v1::PodLifecycle { resource_version: "99".into(), ..Default::default() };
    actuator.put(v1::Pod { lifecycle: Some(lifecycle.into()), ..pod("web-0") }, 0);
    let mut relabelled = pod("web-1");
    relabelled.labels.insert("colour".into(), "blue".into());
    actuator.put(relabelled, 0);
    actuator.put(v1::Pod { namespace: "other".into(), ..pod("web-2") }, 0);
    actuator.apply(Event::Service(Change::Put(service("web"))));
    for echo in std::mem::take(&mut actuator.echoes) {
        actuator.apply(Event::Slice(Change::Put(echo.into())));
    }
    assert!(actuator.state.slices.is_idle());
}

#[test]
fn a_pod_leaving_service_overtakes_one_that_joins() {
    let mut actuator = Actuator::settled();
    actuator.put(pod("db-1"), 0);
    actuator.put(unready("web-0"), 1);
    assert_eq!(actuator.next().unwrap().0.key, Key::new("ns", "web"));
}

#[test]
fn the_trigger_time_is_the_earliest_change_not_yet_published() {
    let mut actuator = Actuator::settled();
    let seconds = |taken: &Taken| taken.1.trigger_time.map(|time| time.seconds);
    actuator.put(unready("web-0"), 20);
    let failed = actuator.next().unwrap();
    actuator.put(unready("web-1"), 30);
    actuator.finish(failed.0, Outcome::NotPlanned);
    let retried = actuator.next().unwrap();
    assert_eq!((seconds(&retried), pod_names(&retried.1)), (Some(20), vec!["web-0", "web-1"]));
    actuator.write(retried);
    actuator.put(pod("web-1"), 40);
    assert_eq!(seconds(&actuator.next().unwrap()), Some(40));
}

#[test]
fn a_throttled_sync_lists_nothing_and_backs_off_only_while_no_write_gets_through() {
    let (mut actuator, web) = (Actuator::settled(), Key::new("ns", "web"));
    actuator.put(unready("web-0"), 1);
    let mut pause_ms = |written, seconds| {
        let (snapshot, request) = actuator.next().unwrap();
        assert!(pod_names(&request).contains(&"web-0"));
        let (State { index, slices, .. }, now) = (&mut actuator.state, Instant::now());
        let outcome = Outcome::Throttled { retry_after: Duration::from_secs(seconds), written };
        slices.finish(index, &web, Some(snapshot), outcome, now);
        assert!(!index.slices.unconfirmed.needs_list(&web));
        (slices.next_due().unwrap() - now).as_millis()
    };
    let pauses =
        [(0, 0), (0, 0), (0, 0), (1, 0), (0, 0), (1, 2)].map(|(written, seconds)| pause_ms(written, seconds));
    assert_eq!(pauses, [5, 10, 20, 5, 10, 2000]);
}

#[test]
fn a_deleted_services_state_is_dropped_and_no_others() {
    let mut actuator = Actuator::settled();
    actuator.put(unready("web-0"), 20);
    actuator.put(unready("db-0"), 30);
    actuator.apply(Event::Service(Change::Deleted(service("web"))));
    let (web, db) = (actuator.next().unwrap(), actuator.next().unwrap());
    assert_eq!((web.1.unpublish, web.1.trigger_time), (true, None));
    assert_eq!((db.1.trigger_time.unwrap().seconds, pod_names(&db.1)), (30, vec!["db-0"]));
    actuator.write(web);
    actuator.write(db);
    assert!(actuator.state.slices.is_idle());
    assert_eq!(actuator.state.index.slices.services().collect::<Vec<_>>(), [&Key::new("ns", "db")]);
}

#[test]
fn a_plan_that_reaches_outside_its_snapshot_is_refused() {
    let mut actuator = Actuator::settled();
    let other = actuator.echoes.iter().find(|slice| slice.name.starts_with("db-")).unwrap().clone();
    actuator.put(unready("web-0"), 1);
    let (snapshot, request) = actuator.next().unwrap();
    let honest = sluice_plan::plan_slices(&request).unwrap();
    assert_eq!(snapshot.requests(&honest).unwrap().len(), 1);

    let refusal = |operation: SliceOperation, tamper: &dyn Fn(&mut v1::EndpointSlice)| {
        let mut plan = honest.clone();
        plan.writes[0].set_operation(operation);
        tamper(plan.writes[0].slice.as_mut().unwrap());
        snapshot.requests(&plan).unwrap_err().to_string()
    };
    let label = |key: &'static str| {
        move |slice: &mut v1::EndpointSlice| drop(slice.labels.insert(key.into(), "db".into()))
    };
    use SliceOperation::{Create, Delete, Update};
    for (refusal, expected) in [
        (refusal(Delete, &|slice| *slice = other.clone()), "not to one of the Service's slices"),
        (refusal(Update, &|slice| slice.namespace = "kube-system".into()), "another namespace"),
        (refusal(Update, &|slice| slice.resource_version.clear()), "preconditions"),
        (refusal(Update, &|slice| slice.uid.clear()), "preconditions"),
        (refusal(Update, &label(names::SERVICE_NAME)), "another Service"),
        (refusal(Update, &label(names::MANAGED_BY)), "another manager"),
        (refusal(Update, &|slice| slice.owners.clear()), "another owner"),
        (refusal(Create, &|slice| slice.name = "db-1".into()), "not named after the Service"),
        (refusal(Update, &|slice| slice.omitted_count = 0), "omitted endpoints"),
        (refusal(Delete, &|slice| slice.omitted_count = 0), "omitted"),
        (refusal(Delete, &|_| ()), "endpoints that the snapshot omitted"),
    ] {
        assert!(refusal.contains(expected), "{refusal:?} lacks {expected:?}");
    }
}

#[test]
fn a_pod_that_another_leader_has_withdrawn_is_read_before_it_is_published_as_ready() {
    let mut actuator = Actuator::settled();
    let web = Key::new("ns", "web");
    let mut slice = actuator.state.index.slices.of(&web).next().unwrap().message();
    (slice.endpoints[0].ready, slice.endpoints[0].terminating) = (Some(false), Some(true));
    slice.resource_version = "999".into();
    let withdrawn = slice.endpoints[0].target_ref.clone().unwrap();
    actuator.apply(Event::Slice(Change::Put(slice.into())));

    let (mut snapshot, request) = actuator.next().unwrap();
    let to_read = snapshot.removals_to_confirm(&sluice_plan::plan_slices(&request).unwrap()).unwrap();
    let named = (withdrawn.name.clone(), withdrawn.uid);
    assert_eq!(Vec::from_iter(to_read), std::slice::from_ref(&named));
    let mut fresh = pod(&withdrawn.name);
    fresh.annotations.insert(names::WITHDRAWN.into(), "now".into());
    assert!(!snapshot.confirm_removal(named, Some(Pod::new(fresh, None))));
}
