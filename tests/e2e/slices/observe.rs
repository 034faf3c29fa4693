//! What a consumer sees of the Service `web`.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::atomic::{AtomicUsize, Ordering},
};

use anyhow::Context;
use futures::StreamExt;
use k8s_openapi::api::{
    core::v1::Event,
    discovery::v1::{Endpoint, EndpointSlice},
};
use kube::{
    ResourceExt,
    api::{ListParams, WatchEvent, WatchParams},
};
use sluice_tests::{Call, Scope, check, eventually, pod, service};
use tokio::sync::watch;

const OF_WEB: &str = "kubernetes.io/service-name=web";

pub(crate) trait Observe {
    async fn slices(&self) -> Vec<EndpointSlice>;
    /// Waits until there are this many slices.
    async fn has_slices(&self, count: usize) -> Vec<EndpointSlice>;
    /// Waits until there is a slice and the endpoints, as [`describe`] puts them, are exactly these.
    async fn shows(&self, endpoints: &[&str]) -> Vec<EndpointSlice>;
    /// Waits for an Event on the Service.
    async fn event(&self, reason: &str) -> Event;
    /// Waits until Sluice has acted on a Service and a pod that are newer than everything so far.
    async fn caught_up(&self);
    /// Sluice's writes to slices whose names start with `web-`.
    fn slice_writes(&self) -> Vec<Call>;
}

impl Observe for Scope {
    async fn slices(&self) -> Vec<EndpointSlice> {
        self.list(OF_WEB).await
    }

    async fn has_slices(&self, count: usize) -> Vec<EndpointSlice> {
        eventually(&format!("web has {count} slices"), async || {
            let slices = self.slices().await;
            check!(slices.len() == count, "it has {slices:#?}");
            Ok(slices)
        })
        .await
    }

    async fn shows(&self, expected: &[&str]) -> Vec<EndpointSlice> {
        eventually(&format!("web shows {expected:?}"), async || {
            let slices = self.slices().await;
            let mut shown: Vec<_> = slices.iter().flat_map(endpoints).map(describe).collect();
            shown.sort();
            check!(!slices.is_empty() && shown == expected, "{} slices show {shown:?}", slices.len());
            Ok(slices)
        })
        .await
    }

    async fn event(&self, reason: &str) -> Event {
        eventually(&format!("web has an Event {reason}"), async || {
            let is_it = |event: &Event| {
                event.reason.as_deref() == Some(reason)
                    && event.involved_object.name.as_deref() == Some("web")
            };
            self.list::<Event>("").await.into_iter().find(is_it).context("it has none")
        })
        .await
    }

    async fn caught_up(&self) {
        static NEXT: AtomicUsize = AtomicUsize::new(0);
        let name = format!("marker-{}", NEXT.fetch_add(1, Ordering::Relaxed));
        self.create(service(&name).sluice_selector(&format!("app={name}"))).await;
        self.create(pod(&name).label("app", &name).on("n1").ready_at("10.2.0.1")).await;
        eventually("the marker is published", async || {
            let slices = self.list::<EndpointSlice>(&format!("kubernetes.io/service-name={name}")).await;
            check!(slices.iter().flat_map(endpoints).count() == 1, "it has {slices:?}");
            Ok(())
        })
        .await;
    }

    fn slice_writes(&self) -> Vec<Call> {
        self.writes().into_iter().filter(|call| call.name.starts_with("web-")).collect()
    }
}

pub(crate) fn endpoints(slice: &EndpointSlice) -> impl Iterator<Item = &Endpoint> {
    slice.endpoints.iter()
}

/// The address, the conditions that hold, and whichever of hostname, zone and hints are set.
fn describe(endpoint: &Endpoint) -> String {
    let conditions = endpoint.conditions.clone().unwrap_or_default();
    let state = match [conditions.ready, conditions.serving, conditions.terminating] {
        [Some(true), Some(true), Some(false)] => "ready",
        [Some(false), Some(false), Some(false)] => "unready",
        [Some(true), Some(false), Some(false)] => "ready-not-serving",
        [Some(false), Some(true), Some(true)] => "terminating-serving",
        [Some(false), Some(false), Some(true)] => "terminating",
        [Some(true), Some(true), Some(true)] => "ready-terminating",
        _ => "unset",
    };
    let hints = endpoint.hints.clone().unwrap_or_default();
    let mut words = vec![endpoint.addresses.join(","), state.into()];
    words.extend(endpoint.hostname.iter().map(|hostname| format!("host={hostname}")));
    words.extend(endpoint.zone.iter().map(|zone| format!("zone={zone}")));
    words.extend(hints.for_zones.iter().flatten().map(|zone| format!("for-zone={}", zone.name)));
    words.extend(hints.for_nodes.iter().flatten().map(|node| format!("for-node={}", node.name)));
    words.join(" ")
}

/// Such as `http:8080/TCP`, sorted.
pub(crate) fn ports(slice: &EndpointSlice) -> Vec<String> {
    let mut ports = Vec::new();
    for port in slice.ports.iter().flatten().cloned() {
        let [name, protocol] = [port.name, port.protocol].map(Option::unwrap_or_default);
        let app_protocol = port.app_protocol.map_or_else(String::new, |name| format!(" {name}"));
        ports.push(format!("{name}:{}/{protocol}{app_protocol}", port.port.unwrap_or_default()));
    }
    ports.sort();
    ports
}

/// Watches the slices as a proxy does, and notes every address that is missing at any moment.
pub(crate) struct GapWatch(watch::Receiver<Seen>);

#[derive(Default)]
struct Seen {
    slices: BTreeMap<String, EndpointSlice>,
    gaps: BTreeSet<String>,
}

impl GapWatch {
    /// The addresses that must stay are those published now.
    pub(crate) async fn start(ns: &Scope) -> Self {
        let api = ns.api::<EndpointSlice>();
        let list = api.list(&ListParams::default().labels(OF_WEB)).await.expect("list slices");
        let version = list.metadata.resource_version.expect("a list has a version");
        let events = api.watch(&WatchParams::default().labels(OF_WEB), &version).await.expect("watch slices");
        let seen = Seen { slices: by_name(list.items), ..Seen::default() };
        let staying = seen.addresses();
        assert!(!staying.is_empty(), "there is nothing to watch over");
        let (sender, receiver) = watch::channel(seen);
        tokio::spawn(events.for_each(move |event| {
            sender.send_modify(|seen| {
                match event {
                    Ok(WatchEvent::Added(slice) | WatchEvent::Modified(slice)) => {
                        seen.slices.insert(slice.name_any(), slice)
                    }
                    Ok(WatchEvent::Deleted(slice)) => seen.slices.remove(&slice.name_any()),
                    _ => None,
                };
                seen.gaps.extend(staying.difference(&seen.addresses()).cloned());
            });
            std::future::ready(())
        }));
        Self(receiver)
    }

    pub(crate) async fn assert_no_gap(self, ns: &Scope) {
        eventually("the watch has caught up", async || {
            let now = by_name(ns.slices().await);
            let versions = |slices: &BTreeMap<_, EndpointSlice>| {
                Vec::from_iter(slices.values().map(|s| s.resource_version()))
            };
            check!(versions(&self.0.borrow().slices) == versions(&now), "it is behind");
            Ok(())
        })
        .await;
        assert_eq!(self.0.borrow().gaps, BTreeSet::new(), "these addresses were in no slice for a moment");
    }
}

impl Seen {
    fn addresses(&self) -> BTreeSet<String> {
        self.slices.values().flat_map(endpoints).flat_map(|endpoint| endpoint.addresses.clone()).collect()
    }
}

fn by_name(slices: Vec<EndpointSlice>) -> BTreeMap<String, EndpointSlice> {
    slices.into_iter().map(|slice| (slice.name_any(), slice)).collect()
}
