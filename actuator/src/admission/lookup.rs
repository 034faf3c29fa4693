//! Reads from the API server what a review cannot learn from the index. None of it changes anything.

use std::time::Duration;

use kube::api::ListParams;
use sluice_names as names;
use sluice_objects::{self as objects, ValidatingWebhookConfiguration, requests::termination_request};
use sluice_plan::shared::{Found, Lookup};
use sluice_proto::planner::v1::{self, termination_write::Action};
use tokio::time::timeout;

use crate::cluster::{Api, Reply};

/// A lookup that takes longer counts as failed, so that the review still has time to answer.
const PATIENCE: Duration = Duration::from_secs(2);

pub(super) struct Lookups {
    pub found: Found,
    api: Api,
    node: Option<v1::Node>,
    /// From the last snapshot.
    pod: v1::ObjectRef,
    node_name: String,
    namespace: v1::Namespace,
}

impl Lookups {
    pub(super) fn new(api: Api) -> Self {
        let (found, node, pod, node_name, namespace) = Default::default();
        Self { found, api, node, pod, node_name, namespace }
    }

    /// Notes what the snapshot's first pod is, and gives it the Node that was read.
    pub(super) fn complete(&mut self, snapshot: &mut v1::PlanDeparturesRequest) {
        let v1::Pod { namespace, name, uid, node_name, .. } = &snapshot.pods[0];
        let (namespace, name, uid) = (namespace.clone(), name.clone(), uid.clone());
        self.pod = v1::ObjectRef { kind: "Pod".into(), namespace, name, uid, ..Default::default() };
        (self.node_name, self.namespace) =
            (node_name.clone(), snapshot.namespace.clone().unwrap_or_default());
        if let Some(node) = &self.node {
            snapshot.nodes.retain(|it| it.name != node.name);
            snapshot.nodes.push(node.clone());
        }
    }

    pub(super) async fn find(&mut self, lookup: Lookup) {
        match lookup {
            Lookup::Node => {
                let node = timeout(PATIENCE, self.api.get::<objects::Node>("", &self.node_name));
                let node = if self.node_name.is_empty() { None } else { node.await.ok() };
                (self.node, self.found.has_read_node) = (node.and_then(|it| it.ok()?).map(Into::into), true);
            }
            Lookup::DryRun => self.found.dry_run = Some(self.evict().await),
            Lookup::Promise => {
                let (others, patch, eviction) =
                    tokio::join!(biased; self.has_other_webhook(), self.patch(), self.evict());
                (self.found.has_other_webhook, self.found.patch, self.found.dry_run) =
                    (others, Some(patch), Some(eviction));
            }
        }
    }

    async fn has_other_webhook(&self) -> Option<bool> {
        let all = self.api.list::<ValidatingWebhookConfiguration>("", ListParams::default());
        let is_other = |it: &ValidatingWebhookConfiguration| {
            it.metadata.name != names::WEBHOOKS && it.covers_evictions(&self.namespace)
        };
        match timeout(PATIENCE, all).await.ok()? {
            Ok((all, _)) => Some(all.iter().any(is_other)),
            Err(error) => error.reply().kind().is_refusal().then_some(true),
        }
    }

    async fn evict(&self) -> v1::Answer {
        let action = Some(Action::Evict(v1::Eviction { dry_run: true, ..Default::default() }));
        let write = v1::TerminationWrite { target: Some(self.pod.clone()), action, ..Default::default() };
        self.dry_run(termination_request(&write).ok().flatten()).await
    }

    async fn patch(&self) -> v1::Answer {
        self.dry_run(objects::requests::trial_patch(&self.pod).ok()).await
    }

    async fn dry_run(&self, request: Option<objects::requests::Request>) -> v1::Answer {
        let Some(request) = request else { return v1::Answer::default() };
        let reply = match timeout(PATIENCE, self.api.write_as_any_replica(request)).await {
            Ok(Ok(_)) => Reply::new(200, ""),
            Ok(Err(error)) => error.reply(),
            Err(_) => Reply::default(),
        };
        v1::Answer { dry_run: true, ..reply.0 }
    }
}
