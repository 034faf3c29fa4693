//! The tracker's decisions, on virtual time and with the real core.

use std::time::Duration;

use jiff::Timestamp;
use sluice_names as names;
use sluice_plan::plan_slices;
use sluice_proto::planner::v1;
use tokio::time::Instant;

use super::{Mode, Outcome, Settings, rival::SILENCE};
use crate::{
    index::{Change, Event, Key, Pod, Slice},
    state::State,
};

struct Rig {
    state: State,
    now: Instant,
    version: u64,
}

impl Rig {
    /// Every watch has synced, and each Service has one ready pod of the same name.
    fn new(mode: Mode, services: &[&str]) -> Self {
        let (managed_by, policy) = (names::MANAGED_BY_UPSTREAM.into(), v1::SlicePolicy::default());
        let state = State::new(Settings { mode, managed_by, policy, concurrency: 1 });
        let mut rig = Self { state, now: Instant::now(), version: 0 };
        rig.apply(Event::Pod(Change::ListDone));
        rig.apply(Event::Service(Change::ListDone));
        rig.apply(Event::Node(Change::ListDone));
        rig.apply(Event::Slice(Change::ListDone));
        for name in services {
            rig.pod(name, name, true, 0);
            rig.apply(Event::Service(Change::Put(service(name))));
        }
        rig
    }

    fn apply(&mut self, event: Event) {
        self.state.apply(event, self.now);
    }

    fn pod(&mut self, service: &str, name: &str, ready: bool, since: i64) {
        let pod = v1::Pod {
            namespace: "shop".into(),
            name: name.into(),
            labels: [("app".into(), service.into())].into(),
            ready,
            ip: "10.1.0.1".into(),
            ..v1::Pod::default()
        };
        self.apply(Event::Pod(Change::Put(Pod::new(pod, Timestamp::from_second(since).ok()))));
    }

    /// Runs the next sync, if one is due, with every write succeeding.
    fn sync(&mut self) -> Option<(String, v1::SlicePlan)> {
        let State { index, slices, .. } = &mut self.state;
        let key = slices.next(index, self.now)?;
        let (snapshot, request) = slices.snapshot(index, &key).unzip();
        let plan = request.map(|request| plan_slices(&request).unwrap()).unwrap_or_default();
        if let Some(snapshot) = snapshot.as_ref().filter(|_| slices.settings().mode == Mode::Shadow) {
            slices.shadow().compare(snapshot, &plan, self.now);
        } else {
            for write in &plan.writes {
                let slice = write.slice.clone().unwrap();
                self.version += 1;
                match write.operation() {
                    v1::SliceOperation::Delete => index.slices.deleted(&key, &slice.name, &slice.uid),
                    _ => index.slices.wrote(&key, stored(slice, self.version)),
                }
            }
        }
        slices.finish(index, &key, snapshot, Outcome::Applied, self.now);
        Some((key.name.to_string(), plan))
    }

    /// The Services that were synced, in order.
    fn settle(&mut self) -> Vec<String> {
        std::iter::from_fn(|| self.sync()).map(|(service, _)| service).collect()
    }

    /// The watch shows a new version of the Service's slice, last written by upstream at this second.
    fn rewritten(&mut self, service: &str, upstream_wrote: i64) {
        self.version += 1;
        let slice = self.state.index.slices.of(&Key::new("shop", service)).next().unwrap().message();
        let mut slice = stored(slice, self.version);
        slice.stored.upstream_write = Timestamp::from_second(upstream_wrote).ok();
        self.apply(Event::Slice(Change::Put(slice)));
    }

    /// Lets time pass, and returns the differences that shadow mode then reports.
    fn reports_after(&mut self, seconds: u64) -> Vec<String> {
        self.settle();
        self.now += Duration::from_secs(seconds);
        self.state.slices.shadow().come_of_age(self.now).into_iter().flat_map(|(_, report)| report).collect()
    }
}

fn service(name: &str) -> v1::Service {
    v1::Service {
        namespace: "shop".into(),
        name: name.into(),
        uid: name.into(),
        selector: [("app".into(), name.into())].into(),
        ..v1::Service::default()
    }
}

fn stored(slice: v1::EndpointSlice, version: u64) -> Slice {
    v1::EndpointSlice { uid: slice.name.clone(), resource_version: version.to_string(), ..slice }.into()
}

fn trigger_time(plan: &v1::SlicePlan) -> &str {
    &plan.writes[0].slice.as_ref().unwrap().annotations[names::TRIGGER_TIME]
}

#[test]
fn removals_and_new_services_go_before_thousands_of_housekeeping_writes() {
    let names: Vec<_> = (0..2000).map(|number| format!("s{number}")).collect();
    let mut rig = Rig::new(Mode::All, &Vec::from_iter(names.iter().map(String::as_str)));
    rig.settle();
    for name in &names {
        let labels = [("team".into(), "shop".into())].into();
        rig.apply(Event::Service(Change::Put(v1::Service { labels, ..service(name) })));
    }
    rig.pod("s1999", "s1999", false, 1);
    rig.apply(Event::Service(Change::Put(service("new"))));
    assert_eq!(rig.settle()[..3], ["s1999", "new", "s0"]);
}

#[test]
fn the_trigger_time_is_the_earliest_change_not_yet_published() {
    let mut rig = Rig::new(Mode::All, &["web"]);
    rig.settle();
    rig.pod("web", "later", true, 20);
    rig.pod("web", "web", false, 10);
    assert_eq!(trigger_time(&rig.sync().unwrap().1), "1970-01-01T00:00:10Z");
    rig.pod("web", "web", true, 30);
    assert_eq!(trigger_time(&rig.sync().unwrap().1), "1970-01-01T00:00:30Z");
}

#[test]
fn a_deleted_service_is_forgotten_and_no_other() {
    let mut rig = Rig::new(Mode::All, &["gone", "kept"]);
    rig.settle();
    rig.pod("kept", "kept", false, 10);
    rig.pod("gone", "gone", false, 10);
    rig.apply(Event::Service(Change::Deleted(service("gone"))));
    assert_eq!(trigger_time(&rig.sync().unwrap().1), "1970-01-01T00:00:10Z");
    assert_eq!(rig.settle(), ["gone"]);
    assert!(rig.state.slices.is_idle());
    assert_eq!(Vec::from_iter(rig.state.index.slices.services()), [&Key::new("shop", "kept")]);
}

#[test]
fn only_the_service_that_upstream_writes_waits_for_its_silence() {
    let mut rig = Rig::new(Mode::All, &["other", "web"]);
    rig.settle();
    rig.rewritten("web", 100);
    rig.now += SILENCE / 2;
    rig.rewritten("web", 105);
    rig.pod("web", "web", false, 1);
    let annotations = [(names::SELECTOR.into(), "app".into())].into();
    rig.apply(Event::Service(Change::Put(v1::Service {
        annotations,
        selector: [].into(),
        ..service("set")
    })));
    rig.now += SILENCE / 2;
    rig.pod("other", "other", false, 1);
    assert_eq!(rig.settle(), ["set", "other"]);
    assert_eq!(Vec::from_iter(rig.state.slices.left_to_upstream()), [&Key::new("shop", "web")]);
    assert_eq!(rig.state.slices.next_due(), Some(rig.now + SILENCE / 2));

    rig.now += SILENCE / 2;
    let (service, plan) = rig.sync().unwrap();
    assert_eq!((&*service, plan.writes.len(), rig.state.slices.stands_back()), ("web", 1, false));
}

#[test]
fn a_write_dated_in_the_future_does_not_hide_upstreams_writes_to_another_service() {
    let mut rig = Rig::new(Mode::All, &["forged", "web"]);
    rig.settle();
    rig.rewritten("forged", 4_000_000_000);
    rig.rewritten("web", 100);
    assert!(rig.state.slices.stands_back_from(&Key::new("shop", "web")));
}

#[test]
fn an_edit_of_a_slice_that_upstream_wrote_long_ago_is_no_sign_of_it() {
    let mut rig = Rig::new(Mode::All, &["web"]);
    rig.settle();
    rig.rewritten("web", 100);
    rig.now += SILENCE;
    rig.settle();
    rig.rewritten("web", 100);
    assert_eq!(rig.settle(), ["web"]);
}

#[test]
fn shadow_mode_reports_each_difference_once_and_only_if_it_lasts() {
    let mut rig = Rig::new(Mode::Shadow, &["web"]);
    assert!(rig.reports_after(10).is_empty());
    rig.pod("web", "brief", true, 1);
    assert_eq!(rig.state.slices.shadow().differing_services(), 0);
    assert_eq!(rig.reports_after(10), ["add endpoint 10.1.0.1 (web)"]);
    rig.pod("other", "brief", true, 1);
    assert!(rig.reports_after(60).is_empty());
    assert_eq!(rig.state.slices.shadow().differing_services(), 1);

    rig.apply(Event::Service(Change::Deleted(service("web"))));
    assert!(rig.reports_after(60).is_empty());
    assert_eq!(rig.state.slices.shadow().differing_services(), 0);
}
