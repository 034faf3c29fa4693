//! Knows which pods are being read, and what has been seen of each. It does no I/O and is told the time.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, VecDeque},
    net::IpAddr,
    sync::Arc,
    time::Duration,
};

use jiff::Timestamp;
use sluice_objects::{
    delays::Measurement,
    history::Evidence,
    time::{from_message, to_message},
};
use sluice_plan::shared::{has_arrivals, is_finished, is_in_use, is_live, serves_udp};
use sluice_proto::{
    gauge::v1::{ReadRequest, ReadResponse},
    planner::v1::{self, Activity, PodStep},
};
use tokio::time::Instant;

use crate::{
    index::{Diff, Index, Name, Pod},
    work::Now,
};

/// A pod that is stuck terminating has been killed by this many seconds after its grace.
const AFTER_GRACE: i64 = 5;
/// Evidence waits this long for its outcome, which may never come.
const KEPT: Duration = Duration::from_secs(120);

#[derive(Debug, Default)]
pub struct Tracker {
    /// By the pod's UID.
    watches: BTreeMap<String, Watch>,
    /// Those that nothing reads yet. On a standby, that is all of them.
    unread: BTreeSet<String>,
    ended: VecDeque<(Instant, String)>,
    /// How many pods have each address. A node's own address counts for its pods on the host's network.
    addresses: HashMap<IpAddr, u32>,
    /// Whether the measured delays have changed since they were stored.
    pub(super) has_measured: bool,
}

#[derive(Debug)]
struct Watch {
    /// As it was when the watch began.
    pod: Arc<Pod>,
    serves_udp: bool,
    is_planned: bool,
    /// When it was told to stop.
    stopped: Option<Instant>,
    /// For how long it has been seen busy, since its withdrawal or else since its stop.
    busy: Duration,
    /// What the plans last made of it, and whether that was final.
    observed: Option<(Activity, bool)>,
    /// Whether requests were still coming when it last listened.
    had_arrivals: bool,
    last: Option<ReadResponse>,
}

impl Tracker {
    pub fn pod_changed(&mut self, index: &mut Index, diff: &Diff<Pod>, now: Instant) {
        if index.gauged.gauges.is_none() || !diff.changes_endpoint() {
            return;
        }
        let [old, new] = [&diff.old, &diff.new].map(|it| it.as_ref().map(|it| it.endpoint_facts()));
        new.iter().flat_map(addresses).for_each(|ip| *self.addresses.entry(ip).or_default() += 1);
        for ip in old.iter().flat_map(addresses) {
            let others = self.addresses.remove(&ip).unwrap_or(1) - 1;
            self.addresses.extend((others > 0).then_some((ip, others)));
        }
        let Some((pod, old)) = diff.old.as_ref().zip(old) else { return };
        match new.filter(|it| it.uid == old.uid) {
            None if self.unread.remove(&old.uid) => self.end(index, &old.uid, now),
            Some(new) if new.deletion_time.is_some() && is_live(&old) => {
                if let Some(watch) = self.watch(index, pod, &old.uid) {
                    watch.stopped = Some(now);
                    index.gauged.evidence.insert(old.uid, None);
                }
            }
            _ => {}
        }
    }

    pub fn planned(
        &mut self,
        index: &mut Index,
        namespace: &Name,
        departures: &[v1::Departure],
        now: Timestamp,
    ) {
        self.watches
            .values_mut()
            .filter(|it| it.pod.key.namespace == *namespace)
            .for_each(|it| it.is_planned = false);
        let is_near_its_stop = |it: &&v1::Departure| {
            it.observation.is_some()
                || matches!(
                    it.step(),
                    PodStep::Withdrawing | PodStep::Evicting | PodStep::Deleting | PodStep::Terminating
                )
        };
        for (reference, departure) in
            departures.iter().filter(is_near_its_stop).filter_map(|it| Some((it.pod.as_ref()?, it)))
        {
            let is_over =
                departure.step() == PodStep::Terminating && !self.watches.contains_key(&reference.uid);
            let pod = index.pods.get(namespace, &reference.name).filter(|_| !is_over);
            let Some(watch) = pod.and_then(|pod| self.watch(index, pod, &reference.uid)) else { continue };
            watch.is_planned = true;
            let Some(observation) =
                departure.observation.as_ref().filter(|_| watch.observed.is_none_or(|it| !it.1))
            else {
                continue;
            };
            let activity = observation.activity();
            if activity == Activity::Busy {
                watch.busy = observation.elapsed.and_then(|it| it.try_into().ok()).unwrap_or_default();
            }
            watch.observed = Some((activity, observation.is_final));
            let measurement = Measurement {
                time: now,
                pod: reference.name.clone(),
                activity,
                busy_seconds: whole_seconds(watch.busy),
            };
            for service in observation.services.iter().filter(|_| observation.is_final) {
                // A pod that was not waited for must not put off the next wait.
                if activity == Activity::Quiet
                    || index.pods.get(namespace, &reference.name).is_some_and(|it| it.is_measured())
                    || !was_in_vain(index, &service.uid, now)
                {
                    index.gauged.delays.add(&service.uid, measurement.clone());
                    self.has_measured = true;
                }
            }
        }
    }

    fn watch(&mut self, index: &Index, pod: &Arc<Pod>, uid: &str) -> Option<&mut Watch> {
        if !self.watches.contains_key(uid) {
            index.gauged.address(&index.pods, &pod.node)?;
            let services = Some(index.services.selecting(pod)).filter(|it| !it.is_empty())?;
            let watch = Watch {
                pod: pod.clone(),
                serves_udp: services.iter().any(|it| serves_udp(&it.message)),
                is_planned: false,
                stopped: None,
                busy: Duration::ZERO,
                observed: None,
                had_arrivals: false,
                last: None,
            };
            self.watches.insert(uid.into(), watch);
            self.unread.insert(uid.into());
        }
        self.watches.get_mut(uid)
    }

    pub fn has_unread(&self) -> bool {
        !self.unread.is_empty()
    }

    /// The UIDs of the pods whose readings are to begin.
    pub(super) fn take_unread(&mut self) -> BTreeSet<String> {
        std::mem::take(&mut self.unread)
    }

    /// The pod's next reading, and its gauge if the node still has one.
    pub(super) fn next(
        &self,
        index: &Index,
        uid: &str,
        now: Timestamp,
    ) -> Option<(Option<String>, ReadRequest)> {
        let watch = self.watches.get(uid)?;
        let (first, key) = (watch.pod.endpoint_facts(), &watch.pod.key);
        let current = index.pods.get(&key.namespace, &key.name).map(|it| it.endpoint_facts());
        let is_killed = |it: &v1::Pod| {
            it.deletion_time
                .as_ref()
                .and_then(from_message)
                .is_some_and(|it| it.as_second() + AFTER_GRACE < now.as_second())
        };
        let runs = current.is_some_and(|it| it.uid == uid && !is_finished(&it) && !is_killed(&it));
        let request = ReadRequest {
            uid: uid.into(),
            ip: first.ips.first().unwrap_or(&first.ip).clone(),
            known_time: watch.pod.ready_transition.map(to_message),
            is_last: !runs || !(watch.is_planned || watch.stopped.is_some()),
        };
        Some((index.gauged.address(&index.pods, &watch.pod.node), request))
    }

    /// `asked` is when the call was sent, so that a slow gauge's answer counts as old.
    pub(super) fn answered(&mut self, index: &mut Index, uid: &str, mut response: ReadResponse, asked: Now) {
        let (Some(watch), Some(mut traffic)) = (self.watches.get_mut(uid), response.traffic.take()) else {
            return;
        };
        (traffic.uid, traffic.time) = (uid.into(), Some(to_message(asked.wall)));
        for connection in &mut traffic.connections {
            connection.from_pod = connection
                .peer
                .parse()
                .is_ok_and(|ip: IpAddr| ip.is_loopback() || self.addresses.contains_key(&ip));
        }
        if let Some(stopped) = watch.stopped.filter(|_| response.is_listening) {
            watch.had_arrivals = has_arrivals(&traffic, &watch.pod.lifecycle(), watch.serves_udp);
            let is_busy = watch.had_arrivals
                || traffic.connections.iter().any(|it| is_in_use(it, asked.wall, asked.wall));
            if is_busy && watch.observed.is_none() {
                watch.busy = asked.instant.saturating_duration_since(stopped);
            }
        }
        watch.last = Some(response);
        index.gauged.traffic.insert(uid.into(), traffic);
    }

    pub(super) fn end(&mut self, index: &mut Index, uid: &str, now: Instant) {
        index.gauged.traffic.remove(uid);
        while let Some((_, uid)) = self.ended.pop_front_if(|(time, _)| *time + KEPT < now) {
            index.gauged.evidence.remove(&uid);
        }
        let Some(watch) = self.watches.remove(uid).filter(|it| it.stopped.is_some()) else { return };
        let is_busy = watch.had_arrivals || watch.observed.is_some_and(|it| it.0 == Activity::Busy);
        let evidence = watch.last.as_ref().map(|last| Evidence {
            observed: true,
            quiet_after_seconds: (!is_busy).then(|| whole_seconds(watch.busy)),
            // If it was last seen listening, its exit was missed.
            cut_requests: last.cut_requests.filter(|_| !last.is_listening),
        });
        index.gauged.evidence.insert(uid.into(), Some(evidence.unwrap_or_default()));
        self.ended.push_back((now, uid.into()));
    }
}

fn was_in_vain(index: &Index, service_uid: &str, now: Timestamp) -> bool {
    index.gauged.delays.message(service_uid, now).is_some_and(|it| it.in_vain)
}

fn whole_seconds(time: Duration) -> u64 {
    time.as_secs() + u64::from(time.subsec_nanos() > 0)
}

fn addresses(pod: &v1::Pod) -> impl Iterator<Item = IpAddr> {
    pod.ips.iter().chain([&pod.ip]).filter(|_| !is_finished(pod)).filter_map(|it| it.parse().ok())
}
