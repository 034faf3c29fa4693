//! A tenant that keeps one fault in place.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use anyhow::ensure;
use futures::{StreamExt, stream};
use k8s_openapi::api::admissionregistration::v1::ValidatingWebhookConfiguration;
use k8s_openapi::api::core::v1::{Node, Pod, Service};
use k8s_openapi::api::discovery::v1::EndpointSlice;
use k8s_openapi::api::networking::v1::NetworkPolicy;
use kube::api::{DeleteParams, ListParams, Patch, PatchParams};
use kube::{Api, ResourceExt};
use serde_json::{Map, Value, json};
use sluice_names as names;
use tokio::net::TcpStream;

use super::bystander::{self, Bystander};
use super::callers::{self, Deaf};
use super::fault::{Fault, Outage};
use super::site::Site;
use super::webhook::HungWebhook;
use crate::background::{self, Task};
use crate::{Builder, Namespace, Scope, budget, eventually, node, object, pod, service};

/// How often a fault that would fade is renewed.
const RENEWAL: Duration = Duration::from_secs(1);

/// It starts as a [`Bystander`] does, with one replica on a node of its own.
pub struct FaultyTenant<'a> {
    pub tenant: Bystander,
    site: &'a Site,
    held: Held,
}

/// What keeps a fault in place, besides objects in the cluster.
enum Held {
    Nothing,
    Webhook(HungWebhook),
    Provider,
    Renewal { _task: Task },
    Callers { _idle: Vec<TcpStream>, _deaf: Deaf },
    Outage { failed: Arc<AtomicUsize>, _task: Task },
}

impl<'a> FaultyTenant<'a> {
    /// Returns once the fault is in place and, where that can be seen, Sluice has run into it.
    pub async fn cause(site: &'a Site, fault: Fault) -> Self {
        let mut faulty = Self { tenant: Bystander::arrive(site).await, site, held: Held::Nothing };
        faulty.held = match fault {
            Fault::HungEvictions => faulty.hang_evictions().await,
            Fault::HungSlices => faulty.hang_slices().await,
            Fault::HungProvider => faulty.delete_nodes().await,
            Fault::WidePolicies => faulty.write_wide_policies().await,
            Fault::PolicyOnTemplateHash => faulty.select_template_hash().await,
            Fault::ManyLabels => faulty.flap_a_pod_with_many_labels().await,
            Fault::UnreadableAnnotations => faulty.drain_under_unreadable_annotations().await,
            Fault::ForgedSlice => faulty.forge_a_slice().await,
            Fault::IdleCallers => faulty.call_and_idle().await,
            Fault::FailingWrites(resource, outage) => faulty.fail_writes(resource, outage).await,
        };
        eventually("Sluice runs into the fault", async || {
            ensure!(faulty.calls_caught() != Some(0), "it has made no call");
            Ok(())
        })
        .await;
        faulty
    }

    /// For a dependency that hangs, how many objects Sluice has called it about. For an outage, how many writes
    /// have failed.
    pub fn calls_caught(&self) -> Option<usize> {
        match &self.held {
            Held::Webhook(webhook) => Some(webhook.asked_about()),
            Held::Provider => Some(self.site.provider.asked_about(&format!("hung://{}/", self.name()))),
            Held::Outage { failed, .. } => Some(failed.load(Relaxed)),
            Held::Nothing | Held::Renewal { .. } | Held::Callers { .. } => None,
        }
    }

    /// How many ready endpoints one of its Services has.
    pub async fn ready_endpoints(&self, service: &str) -> usize {
        let slices = self.namespace().list(&format!("{}={service}", names::SERVICE_NAME)).await;
        slices.iter().map(bystander::ready).sum()
    }

    /// Ends an outage, or a renewal, and leaves the objects as they are.
    pub fn relent(&mut self) {
        self.held = Held::Nothing;
    }

    /// Takes away the fault, and the objects that would keep Sluice busy.
    pub async fn leave(self) {
        let (cluster, namespace) = (&self.site.cluster, self.namespace());
        if let Held::Webhook(_) = self.held {
            cluster.delete::<ValidatingWebhookConfiguration>(self.name()).await;
        }
        let (namespace, name) = (Scope::clone(namespace), self.name().to_owned());
        drop(self);
        let (now, all) = (DeleteParams::default().grace_period(0), ListParams::default());
        namespace.api::<Service>().delete_collection(&now, &all).await.expect("delete the Services");
        namespace.api::<Pod>().delete_collection(&now, &all).await.expect("delete the pods");
        let policies = Api::<NetworkPolicy>::namespaced(cluster.client(), &format!("{name}-empty"));
        policies.delete_collection(&now, &all).await.expect("delete the policies");
        for node in cluster.list::<Node>(&format!("faulty={name}")).await {
            cluster.patch::<Node>(&node.name_any(), json!({"metadata": {"finalizers": null}})).await;
        }
    }

    fn namespace(&self) -> &Namespace {
        &self.tenant.namespace
    }

    /// The name of its namespace and of its node.
    fn name(&self) -> &str {
        self.namespace().name()
    }

    /// A ready pod on its node.
    fn pod(&self, number: usize) -> Builder<Pod> {
        let address = format!("198.19.0.{}", number + 1);
        pod(&format!("odd-{number}")).label("app", "odd").on(self.name()).ready_at(&address)
    }

    async fn hang_evictions(&self) -> Held {
        times(110, async |number| self.namespace().create(self.pod(number)).await).await;
        let webhook = HungWebhook::start(&self.site.cluster, self.namespace(), "pods/eviction").await;
        self.tenant.ask_for_drain().await;
        Held::Webhook(webhook)
    }

    async fn hang_slices(&self) -> Held {
        let webhook = HungWebhook::start(&self.site.cluster, self.namespace(), "endpointslices").await;
        let service = |number| service(&format!("odd-{number}")).selects("app", "web");
        times(40, async |number| self.namespace().create(service(number)).await).await;
        Held::Webhook(webhook)
    }

    async fn delete_nodes(&self) -> Held {
        times(40, async |number| {
            let name = format!("{}-{number}", self.name());
            let node = node(&name).label("faulty", self.name()).finalizer(names::FINALIZER);
            self.site.cluster.create(node.provider_id(&format!("hung://{}/{number}", self.name()))).await;
            self.site.cluster.delete::<Node>(&name).await;
        })
        .await;
        Held::Provider
    }

    async fn write_wide_policies(&self) -> Held {
        let empty = format!("{}-empty", self.name());
        self.site.cluster.create(object::<k8s_openapi::api::core::v1::Namespace>(&empty)).await;
        for number in 0..5 {
            let peer = |peer| {
                let pods = json!({"matchLabels": {"app": format!("peer-{number}-{peer}")}});
                json!({"namespaceSelector": {}, "podSelector": pods})
            };
            let policy = policy(&format!("wide-{number}"), (0..12_500).map(peer).collect());
            self.site.cluster.within(&empty).create(policy).await;
        }
        Held::Nothing
    }

    async fn select_template_hash(&self) -> Held {
        let peer = json!({
            "namespaceSelector": {"matchLabels": {names::NAMESPACE_NAME: self.name()}},
            "podSelector": {"matchExpressions": [{"key": "pod-template-hash", "operator": "Exists"}]},
        });
        self.namespace().create(policy("by-hash", json!([peer]))).await;
        Held::Nothing
    }

    async fn flap_a_pod_with_many_labels(&self) -> Held {
        let labels: Map<_, _> = (0..30_000).map(|number| (format!("k{number}"), Value::from("v"))).collect();
        self.namespace().create(self.pod(0).with(json!({"metadata": {"labels": labels}}))).await;
        self.namespace().create(service("odd").spec(json!({"selector": labels}))).await;
        let namespace = Scope::clone(self.namespace());
        let task = background::spawn(async move {
            for is_ready in [false, true].into_iter().cycle() {
                // The API server works long on each such write, and must have time left for others.
                tokio::time::sleep(5 * RENEWAL).await;
                namespace.set_ready("odd-0", is_ready).await;
            }
        });
        Held::Renewal { _task: task }
    }

    async fn drain_under_unreadable_annotations(&self) -> Held {
        let unreadable = "?".repeat(250_000);
        times(30, async |number| self.namespace().create(self.pod(number)).await).await;
        times(40, async |number| {
            let service = service(&format!("odd-{number}")).selects("app", "odd");
            self.namespace().create(service.annotation(names::WITHDRAW_DELAY, &unreadable)).await
        })
        .await;
        // The budget keeps the pods on the node, so that they are planned again and again.
        self.namespace().create(budget("odd").min_available(30)).await;
        self.tenant.ask_for_drain().await;
        Held::Nothing
    }

    async fn forge_a_slice(&self) -> Held {
        let namespace = Scope::clone(self.namespace());
        let task = background::spawn(async move {
            for round in 0_u32.. {
                let slice = json!({
                    "apiVersion": "discovery.k8s.io/v1",
                    "kind": "EndpointSlice",
                    "metadata": {
                        "name": "forged",
                        "labels": {names::SERVICE_NAME: "web", names::MANAGED_BY: names::MANAGED_BY_UPSTREAM},
                        "annotations": {"example.com/round": round.to_string()},
                    },
                    "addressType": "IPv4",
                });
                let upstream = PatchParams::apply("kube-controller-manager").force();
                let written =
                    namespace.api::<EndpointSlice>().patch("forged", &upstream, &Patch::Apply(slice)).await;
                written.expect("write the slice");
                tokio::time::sleep(RENEWAL).await;
            }
        });
        self.site.actuator.logged("kube-controller-manager still writes").await;
        Held::Renewal { _task: task }
    }

    async fn call_and_idle(&self) -> Held {
        let idle = stream::iter(0..300).then(|_| callers::idle(&self.site.planner)).collect().await;
        let mut deaf = Deaf::connect(&self.site.planner).await;
        // More than the planner's `--max-concurrent-requests`.
        for _ in 0..300 {
            deaf.ask(20).await;
        }
        Held::Callers { _idle: idle, _deaf: deaf }
    }

    async fn fail_writes(&self, resource: &'static str, outage: Outage) -> Held {
        let (name, failed) = (self.name().to_owned(), Arc::<AtomicUsize>::default());
        let mut writes =
            self.site.proxy.hold(move |request| request.writes(resource) && request.namespace == name);
        let count = failed.clone();
        let task = background::spawn(async move {
            loop {
                writes.next().await.decide(outage.verdict()).await;
                count.fetch_add(1, Relaxed);
            }
        });
        self.tenant.ask_for_drain().await;
        Held::Outage { failed, _task: task }
    }
}

fn policy(name: &str, peers: Value) -> Builder<NetworkPolicy> {
    object(name).spec(json!({"podSelector": {}, "ingress": [{"from": peers}]}))
}

async fn times<T>(count: usize, work: impl AsyncFn(usize) -> T) {
    stream::iter(0..count).for_each_concurrent(8, async |number| drop(work(number).await)).await;
}
