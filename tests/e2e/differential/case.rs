//! A random workload, who wants its pods gone, and what happens meanwhile.

use fastrand::Rng;
use k8s_openapi::api::{
    apps::v1::{Deployment, ReplicaSet, StatefulSet},
    batch::v1::Job,
    core::v1::{Pod, ResourceQuota},
    policy::v1::PodDisruptionBudget,
};
use kube::ResourceExt;
use serde_json::json;
use sluice_tests::{
    Builder, OtherWebhook, Review, budget, check, daemon_set, deployment, eventually, field::Field, object,
    stateful_set,
};

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Caller {
    Drains,
    /// It stops asking at the case's moment, and leaves its cordon.
    GivesUp,
    /// Once for each pod, on an open node.
    AsksOnce,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Owner {
    Deployment,
    PausedDeployment,
    RecreateDeployment,
    StalledRollout,
    BareReplicaSet,
    CustomController,
    StatefulSet,
    DaemonSet,
    Job,
    /// A custom resource that controls pods with no ReplicaSet, and replaces none.
    Operator,
    Nothing,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Budget {
    None,
    AllButOne,
    OneUnavailable,
    Half,
    All,
    AboveTheReplicas,
    Overlapping,
    AllWithAFailedPod,
    /// It keeps one pod, by a label that the pod got at run time.
    Leader,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Placement {
    Free,
    NodeName,
    ToleratesEverything,
    AntiAffinity,
    HardSpread,
    NoRoom,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Refuser {
    None,
    /// It has room for no pod more than the replicas.
    Quota,
    /// An admission policy that denies evictions.
    Policy,
}

/// Another program's validating webhook on evictions.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Webhook {
    None,
    Allows,
    SaysLater,
    AllowsOnlyDryRuns,
    AllowsOnlySluice,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Moment {
    None,
    Uncordon,
    Rollout,
    ScaleUp,
    ScaleDown,
    BudgetLifted,
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Case {
    pub caller: Caller,
    pub owner: Owner,
    pub replicas: u32,
    pub budget: Budget,
    pub placement: Placement,
    pub refuser: Refuser,
    pub webhook: Webhook,
    pub moment: Moment,
    /// When the moment comes, after the drain's start.
    pub delay_ms: u64,
    /// Whether its pods get the stop delay, as they do by default. Older pods have none.
    pub stop_delay: bool,
}

impl Case {
    pub(super) fn of(seed: u64) -> Self {
        fn pick<T: Copy>(rng: &mut Rng, usual: T, others: &[T]) -> T {
            if rng.u8(..5) < 2 { usual } else { others[rng.usize(..others.len())] }
        }
        use {Budget::*, Moment::*, Owner::*, Placement::*};
        let rng = &mut Rng::with_seed(seed);
        let owners = [
            PausedDeployment,
            RecreateDeployment,
            StalledRollout,
            BareReplicaSet,
            CustomController,
            StatefulSet,
            DaemonSet,
            Job,
            Operator,
            Nothing,
        ];
        let budgets = [
            AllButOne,
            OneUnavailable,
            Half,
            All,
            AboveTheReplicas,
            Overlapping,
            AllWithAFailedPod,
            Leader,
            Leader,
        ];
        let owner = pick(rng, Deployment, &owners);
        let placement = pick(rng, Free, &[NodeName, ToleratesEverything, AntiAffinity, HardSpread, NoRoom]);
        // Any three seeds in a row have each caller.
        let caller = [Caller::Drains, Caller::AsksOnce, Caller::GivesUp][seed as usize % 3];
        let moments = [Uncordon, Rollout, ScaleUp, ScaleDown, BudgetLifted];
        let webhooks =
            [Webhook::Allows, Webhook::SaysLater, Webhook::AllowsOnlyDryRuns, Webhook::AllowsOnlySluice];
        Self {
            caller,
            owner,
            replicas: if owner == DaemonSet { 2 } else { rng.u32(1..=3) },
            budget: pick(rng, Budget::None, &budgets),
            placement: if owner == DaemonSet { Free } else { placement },
            refuser: pick(
                rng,
                Refuser::None,
                &[Refuser::None, Refuser::Quota, Refuser::Quota, Refuser::Policy],
            ),
            moment: pick(rng, Moment::None, &moments[usize::from(caller == Caller::AsksOnce)..]),
            delay_ms: rng.u64(..6000),
            webhook: if rng.u8(..3) == 0 { webhooks[rng.usize(..webhooks.len())] } else { Webhook::None },
            stop_delay: rng.bool(),
        }
    }

    /// How many pods the workload's own controller takes away at the case's moment.
    pub(super) fn pods_taken_by_owner(self) -> usize {
        use Owner::*;
        match (self.moment, self.owner) {
            (_, DaemonSet | Job | Operator | Nothing) => 0,
            (Moment::ScaleDown, _) => 1,
            (Moment::Rollout, Deployment | RecreateDeployment | StalledRollout | StatefulSet) => {
                self.replicas as usize
            }
            _ => 0,
        }
    }

    /// The case's webhook serves until the result is dropped.
    pub(super) async fn set_up(self, field: &Field<'_>) -> Option<OtherWebhook> {
        if matches!(self.placement, Placement::AntiAffinity | Placement::HardSpread) {
            // One pod in each zone.
            for zone in ["c", "d"].into_iter().take(self.replicas as usize - 1) {
                field.add_node(zone, zone).await;
            }
        }
        if self.placement == Placement::HardSpread {
            field
                .cluster
                .label::<k8s_openapi::api::core::v1::Node>(&field.new, "topology.kubernetes.io/zone", "a")
                .await;
        }
        self.create_owner(field).await;
        field.has_ready(self.replicas as usize).await;
        eventually("the pods are endpoints", async || {
            check!(field.endpoints().await == self.replicas as usize);
            Ok(())
        })
        .await;
        field.set_cordon(&field.new, self.placement == Placement::NoRoom).await;
        let stall = json!({"template": {"spec": {"nodeSelector": {"absent": "yes"}, "nodeName": null}}});
        match self.owner {
            Owner::PausedDeployment => {
                drop(field.patch::<Deployment>("web", json!({"spec": {"paused": true}})).await)
            }
            Owner::StalledRollout => drop(field.patch::<Deployment>("web", json!({"spec": stall})).await),
            _ => {}
        }
        self.create_budget(field).await;
        match self.refuser {
            Refuser::None => {}
            Refuser::Quota => {
                field
                    .create(
                        object::<ResourceQuota>("pods")
                            .spec(json!({"hard": {"pods": self.replicas.to_string()}})),
                    )
                    .await;
                let is_counted = async || {
                    check!(
                        field.get::<ResourceQuota>("pods").await.status.is_some_and(|it| it.used.is_some())
                    );
                    Ok(())
                };
                eventually("the quota is counted", is_counted).await;
            }
            Refuser::Policy => drop(
                field
                    .cluster
                    .label::<k8s_openapi::api::core::v1::Namespace>(field.name(), "evictions", "denied")
                    .await,
            ),
        }
        let judge: fn(&Review) -> Option<u16> = match self.webhook {
            Webhook::None => return None,
            Webhook::Allows => |_| None,
            Webhook::SaysLater => |_| Some(429),
            Webhook::AllowsOnlyDryRuns => |review| (!review.is_dry_run).then_some(403),
            Webhook::AllowsOnlySluice => |review| (!review.is_sluices).then_some(429),
        };
        Some(field.cluster.other_webhook(field, "pods/eviction", judge).await)
    }

    fn template(self, field: &Field) -> Builder<Pod> {
        let (pod, selector) = (field.pod("web").label("app", "web"), json!({"matchLabels": {"app": "web"}}));
        match self.placement {
            Placement::Free | Placement::NoRoom => pod,
            Placement::NodeName => pod.on(&field.old),
            Placement::ToleratesEverything => {
                let term = json!({"matchFields": [{"key": "metadata.name", "operator": "In", "values": [field.old]}]});
                let required = json!({"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}});
                pod.tolerates_everything().spec(json!({"affinity": {"nodeAffinity": required}}))
            }
            Placement::AntiAffinity => {
                let terms = json!([{"topologyKey": "kubernetes.io/hostname", "labelSelector": selector}]);
                pod.spec(json!({"affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": terms}}}))
            }
            Placement::HardSpread => pod.spec(json!({"topologySpreadConstraints": [{
                "maxSkew": 1, "topologyKey": "topology.kubernetes.io/zone", "whenUnsatisfiable": "DoNotSchedule",
                "labelSelector": selector,
            }]})),
        }
    }

    async fn create_owner(self, field: &Field<'_>) {
        let (pod, replicas) = (self.template(field), self.replicas);
        let template = |pod: Builder<Pod>| pod.with(json!({"metadata": {"name": null}})).into_json();
        let replica_set = |pod: Builder<Pod>| {
            let template = template(pod);
            let selector = json!({"matchLabels": template["metadata"]["labels"]});
            object::<ReplicaSet>("web")
                .spec(json!({"replicas": replicas, "selector": selector, "template": template}))
        };
        match self.owner {
            Owner::Deployment | Owner::PausedDeployment | Owner::StalledRollout => {
                drop(field.create(deployment(pod, replicas)).await)
            }
            Owner::RecreateDeployment => {
                field.create(deployment(pod, replicas).spec(json!({"strategy": {"type": "Recreate"}}))).await;
            }
            Owner::BareReplicaSet => drop(field.create(replica_set(pod)).await),
            Owner::CustomController => {
                let owner = json!({"apiVersion": "example.com/v1", "kind": "Rollout", "name": "web", "uid": field.name(), "controller": true});
                let set = replica_set(pod.label("rollouts-pod-template-hash", "abc"));
                field.create(set.with(json!({"metadata": {"ownerReferences": [owner]}}))).await;
            }
            Owner::StatefulSet => drop(field.create(stateful_set(pod, replicas)).await),
            Owner::DaemonSet => drop(field.create(daemon_set(pod)).await),
            Owner::Job => {
                let template = template(pod.spec(json!({"restartPolicy": "Never"})));
                field
                    .create(object::<Job>("web").spec(json!({"parallelism": replicas, "template": template})))
                    .await;
            }
            Owner::Operator | Owner::Nothing => {
                let owner = json!({"apiVersion": "example.com/v1", "kind": "Database", "name": "web", "uid": field.name(), "controller": true});
                let owners = (self.owner == Owner::Operator).then_some([owner]);
                let pod = pod.with(json!({"metadata": {"ownerReferences": owners}}));
                for number in 0..replicas {
                    field
                        .create(pod.clone().with(json!({"metadata": {"name": format!("web-{number}")}})))
                        .await;
                }
            }
        }
    }

    async fn create_budget(self, field: &Field<'_>) {
        let web = budget("web");
        if self.budget == Budget::AllWithAFailedPod {
            field.create(field.pod("failed").label("app", "web").on(&field.new).phase("Failed")).await;
        }
        if self.budget == Budget::Overlapping {
            field.protect(web.clone().with(json!({"metadata": {"name": "second"}})).min_available(0)).await;
        }
        let web = match self.budget {
            Budget::None => return,
            Budget::AllButOne | Budget::Overlapping => web.min_available(self.replicas - 1),
            Budget::OneUnavailable => web.max_unavailable(1),
            Budget::Half => web.min_available("50%"),
            Budget::All | Budget::AllWithAFailedPod => web.min_available(self.replicas),
            Budget::AboveTheReplicas => web.min_available(self.replicas + 1),
            Budget::Leader => {
                let leader = field.pods_on_old().await[0].name_any();
                field.label::<Pod>(&leader, "role", "leader").await;
                web.spec(json!({"selector": {"matchLabels": {"role": "leader"}}})).min_available(1)
            }
        };
        field.protect(web).await;
    }

    /// An uncordon is left to the caller, who must also stop the drainer.
    pub(super) async fn disturb(self, field: &Field<'_>) {
        let spec = match self.moment {
            Moment::None | Moment::Uncordon => return,
            Moment::BudgetLifted => {
                let everything = (&Default::default(), &Default::default());
                return drop(
                    field
                        .api::<PodDisruptionBudget>()
                        .delete_collection(everything.0, everything.1)
                        .await
                        .unwrap(),
                );
            }
            Moment::Rollout => json!({"spec": {"template": {"metadata": {"annotations": {"version": "2"}}}}}),
            Moment::ScaleUp => json!({"spec": {"replicas": self.replicas + 1}}),
            Moment::ScaleDown => {
                // Between pods on different nodes a ReplicaSet picks by chance, and the runs must agree on whether
                // it empties the drained one.
                let is_elsewhere = |pod: &Pod| {
                    let node = pod.spec.as_ref().and_then(|it| it.node_name.as_ref());
                    node.is_some_and(|it| ![&field.old, &field.new].contains(&it))
                };
                if let Some(pod) = field.pods().await.into_iter().find(is_elsewhere) {
                    field.annotate::<Pod>(&pod.name_any(), sluice_names::DELETION_COST, "-1").await;
                }
                json!({"spec": {"replicas": self.replicas - 1}})
            }
        };
        match self.owner {
            Owner::DaemonSet | Owner::Job | Owner::Operator | Owner::Nothing => {}
            Owner::StatefulSet => drop(field.patch::<StatefulSet>("web", spec).await),
            Owner::BareReplicaSet | Owner::CustomController => {
                drop(field.patch::<ReplicaSet>("web", spec).await)
            }
            _ => drop(field.patch::<Deployment>("web", spec).await),
        }
    }
}

/// Who moves the pods in one run of a case.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Drainer {
    /// The case's caller, with admission off.
    CallerAlone,
    CallerThroughAdmission,
    /// Sluice's own drain, in the caller's place.
    Sluice,
}
