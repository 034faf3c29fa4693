//! Metrics of slice syncs: our own, and upstream's under upstream's names so that dashboards carry over.

use std::{collections::BTreeMap, hash::BuildHasher, sync::Mutex};

use prometheus::{Histogram, HistogramVec, IntCounter, IntCounterVec, IntGauge, IntGaugeVec};
use sluice_proto::planner::v1::{self, Scope, SliceOperation};

use super::{ServiceSnapshot, Settings, pending::Extent, snapshot::wants_zone_hints};
use crate::{
    index::{Index, Key, Slice},
    metrics::{SECONDS, counter, counters, gauge, gauges, histogram, histograms},
};

pub(crate) struct Metrics {
    queue_depth: IntGauge,
    snapshots: IntCounterVec,
    conflicts: IntCounter,
    refused: IntCounter,
    audits_with_work: IntCounter,
    latency: Histogram,
    standing_back: IntGauge,
    differing: IntGauge,

    syncs: IntCounterVec,
    changes: IntCounterVec,
    changed_per_sync: HistogramVec,
    added_per_sync: Histogram,
    removed_per_sync: Histogram,
    endpoints: IntGauge,
    slices: IntGauge,
    desired_slices: IntGauge,
    by_traffic_distribution: IntGaugeVec,
    shares: Mutex<BTreeMap<Key, Share>>,
}

/// One Service's part of the gauges.
#[derive(Default)]
struct Share {
    /// The endpoints of each address type and set of ports, by a hash of those.
    groups: Vec<(u64, i64)>,
    slices: i64,
    desired_slices: i64,
    traffic_distribution: &'static str,
}

impl Share {
    fn add(&mut self, slice: &Slice, sign: i64) {
        let ports: Vec<_> = slice.header.ports.iter().map(|port| (&port.name, port.port)).collect();
        let group = foldhash::fast::FixedState::default().hash_one((slice.header.address_type, ports));
        let at = self.groups.binary_search_by_key(&group, |it| it.0).unwrap_or_else(|at| {
            self.groups.insert(at, (group, 0));
            at
        });
        self.groups[at].1 += sign * slice.endpoint_count() as i64;
        self.slices += sign;
    }
}

impl Metrics {
    pub(crate) fn register() -> Self {
        let upstream = |name| format!("endpoint_slice_controller_{name}");
        let sizes: Vec<f64> = (1..=15).map(|power| f64::from(1 << power)).collect();
        let results = ["success", "stale", "error"];
        let operations = ["create", "update", "delete"];
        let distributions = ["PreferClose", "PreferSameZone", "PreferSameNode"];
        let metrics = Self {
            queue_depth: gauge("sluice_slice_queue_depth", "Services that wait for a sync."),
            snapshots: counters("sluice_slice_snapshots_total", "Snapshots planned, by scope.", &["scope"]),
            conflicts: counter("sluice_slice_conflicts_total", "Slice writes that lost an optimistic lock."),
            refused: counter(
                "sluice_slice_plans_refused_total",
                "Slice plans that reached outside their snapshot.",
            ),
            audits_with_work: counter("sluice_slice_audit_repairs_total", "Audits that found a wrong slice."),
            latency: histogram(
                "sluice_slice_latency_seconds",
                "From a pod's change reaching the actuator to its slices being written.",
                SECONDS,
            ),
            standing_back: gauge(
                "sluice_slice_upstream_writing",
                "1 while kube-controller-manager still writes the slices that Sluice has adopted.",
            ),
            differing: gauge(
                "sluice_shadow_differing_services",
                "In shadow mode, Services whose slices a takeover would change.",
            ),
            syncs: counters(&upstream("syncs"), "Syncs, by result.", &["result"]),
            changes: counters(&upstream("changes"), "Slice writes, by operation.", &["operation"]),
            changed_per_sync: histograms(
                &upstream("endpointslices_changed_per_sync"),
                "Slices written by each sync.",
                &["topology", "traffic_distribution"],
                prometheus::DEFAULT_BUCKETS,
            ),
            added_per_sync: histogram(
                &upstream("endpoints_added_per_sync"),
                "Endpoints added by each sync.",
                &sizes,
            ),
            removed_per_sync: histogram(
                &upstream("endpoints_removed_per_sync"),
                "Endpoints removed by each sync.",
                &sizes,
            ),
            endpoints: gauge(&upstream("endpoints_desired"), "Endpoints published."),
            slices: gauge(&upstream("num_endpoint_slices"), "Slices published."),
            desired_slices: gauge(
                &upstream("desired_endpoint_slices"),
                "Slices that perfect packing would need.",
            ),
            by_traffic_distribution: gauges(
                &upstream("services_count_by_traffic_distribution"),
                "Services, by trafficDistribution.",
                &["traffic_distribution"],
            ),
            shares: Mutex::default(),
        };
        // A series that starts at zero lets `increase()` see its first step.
        results.iter().for_each(|result| metrics.syncs.with_label_values(&[result]).reset());
        operations.iter().for_each(|operation| metrics.changes.with_label_values(&[operation]).reset());
        distributions
            .iter()
            .for_each(|value| metrics.by_traffic_distribution.with_label_values(&[value]).set(0));
        metrics
    }

    pub(crate) fn queued(&self, depth: usize) {
        self.queue_depth.set(depth as i64);
    }

    /// Returns whether that is a change.
    pub(crate) fn standing_back(&self, stands_back: bool) -> bool {
        let changed = self.standing_back.get() != i64::from(stands_back);
        self.standing_back.set(stands_back.into());
        changed
    }

    pub(crate) fn differing(&self, services: usize) {
        self.differing.set(services as i64);
    }

    pub(crate) fn planned(&self, snapshot: &ServiceSnapshot, plan: &v1::SlicePlan) {
        let scope = if snapshot.scope == Scope::Partial { "partial" } else { "complete" };
        self.snapshots.with_label_values(&[scope]).inc();
        self.audits_with_work.inc_by(u64::from(snapshot.is_audit() && !plan.writes.is_empty()));
    }

    pub(crate) fn wrote(&self, operation: SliceOperation) {
        let operation = match operation {
            SliceOperation::Create => "create",
            SliceOperation::Delete => "delete",
            _ => "update",
        };
        self.changes.with_label_values(&[operation]).inc();
    }

    pub(crate) fn applied(&self, snapshot: &ServiceSnapshot, plan: &v1::SlicePlan) {
        let service = snapshot.service.as_ref().map(|service| &service.message);
        let topology = if service.is_some_and(wants_zone_hints) { "Auto" } else { "Disabled" };
        let labels = [topology, service.map_or("", traffic_distribution)];
        self.changed_per_sync.with_label_values(&labels).observe(plan.writes.len() as f64);
        self.added_per_sync.observe(plan.endpoints_added.into());
        self.removed_per_sync.observe(plan.endpoints_removed.into());
        if let Some(since) = snapshot.changed_since().filter(|_| !plan.writes.is_empty()) {
            self.latency.observe(since.elapsed().as_secs_f64());
        }
    }

    pub(crate) fn conflicted(&self) {
        self.conflicts.inc();
        self.syncs.with_label_values(&["stale"]).inc();
    }

    pub(crate) fn failed(&self, refused: bool) {
        self.refused.inc_by(refused.into());
        self.syncs.with_label_values(&["error"]).inc();
    }

    pub(crate) fn synced(
        &self,
        key: &Key,
        snapshot: Option<&ServiceSnapshot>,
        index: &Index,
        settings: &Settings,
    ) {
        self.syncs.with_label_values(&["success"]).inc();
        // A sync finds nothing to do when the one before it took its changes along.
        if snapshot.is_none() && index.services.get(key).is_some_and(|s| settings.publishes(&s.message)) {
            return;
        }
        let Ok(mut shares) = self.shares.lock() else { return };
        let old = shares.remove(key).inspect(|old| self.count(old, -1));
        let Some(snapshot) = snapshot.filter(|snapshot| snapshot.claim.publish) else { return };
        let mut share = old.filter(|_| snapshot.extent == Extent::Nearby).unwrap_or_default();
        if snapshot.extent == Extent::Nearby {
            for (name, before) in &snapshot.slices {
                share.add(before, -1);
                if let Some(after) = index.slices.get(key, name) {
                    share.add(after, 1);
                }
            }
        } else {
            index.slices.of(key).filter(|it| snapshot.claim.covers(it)).for_each(|it| share.add(it, 1));
        }
        let limit = u64::from(settings.policy.max_endpoints_per_slice.max(1));
        let needed = |(_, endpoints): &(u64, i64)| endpoints.unsigned_abs().div_ceil(limit).max(1) as i64;
        share.desired_slices = share.groups.iter().map(needed).sum();
        share.traffic_distribution =
            snapshot.service.as_ref().map_or("", |it| traffic_distribution(&it.message));
        self.count(&share, 1);
        shares.insert(key.clone(), share);
    }

    pub(crate) fn forget_all_but(&self, keep: impl Fn(&Key) -> bool) {
        let Ok(mut shares) = self.shares.lock() else { return };
        shares.extract_if(.., |key, _| !keep(key)).for_each(|(_, old)| self.count(&old, -1));
    }

    fn count(&self, share: &Share, sign: i64) {
        self.endpoints.add(sign * share.groups.iter().map(|group| group.1).sum::<i64>());
        self.slices.add(sign * share.slices);
        self.desired_slices.add(sign * share.desired_slices);
        if !share.traffic_distribution.is_empty() {
            self.by_traffic_distribution.with_label_values(&[share.traffic_distribution]).add(sign);
        }
    }
}

/// The value in force, from a closed set: it becomes a label.
fn traffic_distribution(service: &v1::Service) -> &'static str {
    let known = ["PreferClose", "PreferSameZone", "PreferSameNode"];
    let in_force = |value: &&str| *value == service.traffic_distribution && !wants_zone_hints(service);
    known.into_iter().find(in_force).unwrap_or("")
}
