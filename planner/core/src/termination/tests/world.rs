//! Builders, and just enough of an API server to apply a plan.

use sluice_names as names;
use sluice_proto::{
    Timestamp,
    planner::v1::{self, termination_write::Action},
};

use crate::plan_termination;

/// Seconds after 2026-01-01T00:00:00Z, which is when every test starts.
pub(super) fn at(seconds: i64) -> Option<Timestamp> {
    Some(Timestamp { seconds: 1_767_225_600 + seconds, nanos: 0 })
}

#[derive(Clone)]
pub(super) struct World {
    pub request: v1::PlanTerminationRequest,
    pub clock: i64,
}

pub(super) struct PodRef<'w>(pub &'w mut v1::Pod);

impl World {
    /// The node `n1`, with nothing asked of it.
    pub(super) fn new() -> Self {
        let request = v1::PlanTerminationRequest { policy: Some(Default::default()), ..Default::default() };
        let mut world = Self { request, clock: 0 };
        world.node("n1");
        world
    }

    /// `n1` is annotated and cordoned.
    pub(super) fn draining() -> Self {
        let mut world = Self::new();
        world.drain("n1").step();
        world
    }

    /// `n1` is deleted and cordoned.
    pub(super) fn terminating() -> Self {
        let mut world = Self::new();
        world.delete_node().step();
        world
    }

    pub(super) fn policy(&mut self) -> &mut v1::TerminationPolicy {
        self.request.policy.as_mut().unwrap()
    }

    /// Finds or adds a node.
    pub(super) fn node(&mut self, name: &str) -> &mut v1::NodeLifecycle {
        let nodes = &mut self.request.nodes;
        if !nodes.iter().any(|node| node.name == name) {
            let lifecycle = v1::NodeLifecycle {
                uid: name.into(),
                resource_version: "1".into(),
                provider_id: format!("cloud://{name}"),
                ..Default::default()
            };
            nodes.push(v1::Node {
                name: name.into(),
                ready: true,
                lifecycle: Some(lifecycle.into()),
                ..Default::default()
            });
        }
        nodes.iter_mut().find(|node| node.name == name).unwrap().lifecycle.as_mut().unwrap()
    }

    pub(super) fn drain(&mut self, node: &str) -> &mut Self {
        self.node(node).annotations.insert(names::DRAIN.into(), "true".into());
        self
    }

    pub(super) fn cancel(&mut self) -> &mut Self {
        self.node("n1").annotations.remove(names::DRAIN);
        self
    }

    pub(super) fn delete_node(&mut self) -> &mut Self {
        self.node("n1").finalizers.push(names::FINALIZER.into());
        self.node("n1").deletion_time = at(self.clock);
        self
    }

    pub(super) fn deadline(&mut self, seconds: i64) -> &mut Self {
        let time = jiff::Timestamp::from_second(at(seconds).unwrap().seconds).unwrap();
        self.node("n1").annotations.insert(names::DEADLINE.into(), time.to_string());
        self
    }

    /// Finds a pod, or adds a ready one on `n1`. `web-1` gets the label `app=web`.
    pub(super) fn pod(&mut self, name: &str) -> PodRef<'_> {
        let pods = &mut self.request.pods;
        if !pods.iter().any(|pod| pod.name == name) {
            let lifecycle = v1::PodLifecycle {
                resource_version: "1".into(),
                creation_time: at(-600),
                ..Default::default()
            };
            pods.push(v1::Pod {
                namespace: "ns".into(),
                name: name.into(),
                uid: name.into(),
                labels: [("app".into(), name.split('-').next().unwrap().into())].into(),
                node_name: "n1".into(),
                phase: v1::PodPhase::Running.into(),
                ready: true,
                ip: "10.0.0.1".into(),
                lifecycle: Some(lifecycle.into()),
                ..Default::default()
            });
        }
        PodRef(pods.iter_mut().find(|pod| pod.name == name).unwrap())
    }

    pub(super) fn remove(&mut self, pod: &str) -> &mut Self {
        self.request.pods.retain(|it| it.name != pod);
        self
    }

    /// A Service that Sluice publishes, selecting `app=NAME`.
    pub(super) fn service(&mut self, name: &str) -> &mut v1::Service {
        self.request.published_service_uids.push(name.into());
        self.request.services.push(v1::Service {
            namespace: "ns".into(),
            name: name.into(),
            uid: name.into(),
            selector: [("app".into(), name.into())].into(),
            ..Default::default()
        });
        self.request.services.last_mut().unwrap()
    }

    /// Sets the budget that selects `app=NAME`.
    pub(super) fn budget(
        &mut self,
        name: &str,
        healthy: i32,
        desired: i32,
        expected: i32,
    ) -> &mut v1::Budget {
        self.request.budgets.retain(|budget| budget.name != name);
        self.request.budgets.push(v1::Budget {
            namespace: "ns".into(),
            name: name.into(),
            uid: format!("budget-{name}"),
            resource_version: "1".into(),
            selector: Some(selector("app", name)),
            disruptions_allowed: (healthy - desired).max(0),
            current_healthy: healthy,
            desired_healthy: desired,
            expected_pods: expected,
            ..Default::default()
        });
        self.request.budgets.last_mut().unwrap()
    }

    /// The Deployment `web`, its ReplicaSet `web-rs`, and the pods `web-1` and up on `n1`.
    pub(super) fn deployment(&mut self, replicas: i32) -> &mut Self {
        for (kind, name, controller) in
            [("Deployment", "web", None), ("ReplicaSet", "web-rs", Some(owner("Deployment", "web")))]
        {
            self.request.workloads.push(v1::Workload {
                kind: kind.into(),
                namespace: "ns".into(),
                name: name.into(),
                uid: name.into(),
                controller,
                replicas: Some(replicas),
                ..Default::default()
            });
        }
        (1..=replicas).for_each(|number| _ = self.replica(&format!("web-{number}")).on("n1"));
        self
    }

    pub(super) fn workload(&mut self, name: &str) -> &mut v1::Workload {
        self.request.workloads.iter_mut().find(|workload| workload.name == name).unwrap()
    }

    /// A ready pod of `web-rs` on another node.
    pub(super) fn replica(&mut self, name: &str) -> PodRef<'_> {
        self.pod(name).on("n2").owned_by("ReplicaSet", "web-rs").label("pod-template-hash", "abc")
    }

    /// Gives the pod a single-writer volume, attached to `n1`.
    pub(super) fn volume(&mut self, pod: &str) -> &mut Self {
        self.pod(pod).life().claims.push(pod.into());
        let volume_name = format!("pv-{pod}");
        self.request.volume_claims.push(v1::VolumeClaim {
            namespace: "ns".into(),
            name: pod.into(),
            volume_name: volume_name.clone(),
            access_modes: vec!["ReadWriteOnce".into()],
        });
        let attachment = v1::VolumeAttachment {
            name: pod.into(),
            node_name: "n1".into(),
            volume_name,
            ..Default::default()
        };
        self.request.volume_attachments.push(attachment);
        self
    }

    pub(super) fn history(&mut self, pod: &str) -> &mut v1::PodHistory {
        let histories = &mut self.request.histories;
        if !histories.iter().any(|history| history.uid == pod) {
            histories.push(v1::PodHistory { uid: pod.into(), ..Default::default() });
        }
        histories.iter_mut().find(|history| history.uid == pod).unwrap()
    }

    /// Records an answer to the pod's eviction, given just now.
    pub(super) fn answer(&mut self, pod: &str, code: u32, message: &str) -> &mut v1::Answer {
        let time = at(self.clock);
        let answer = v1::Answer {
            time,
            code,
            message: message.into(),
            refusals: 1,
            first_refusal_time: time,
            ..Default::default()
        };
        self.history(pod).eviction.insert(answer)
    }

    /// The slices show the pod's withdrawal, and the default delay passes.
    pub(super) fn show_withdrawal(&mut self, pod: &str) -> &mut Self {
        self.history(pod).withdrawal_shown_time = at(self.clock);
        self.wait(5)
    }

    pub(super) fn wait(&mut self, seconds: i64) -> &mut Self {
        self.clock += seconds;
        self
    }

    pub(super) fn plan(&self) -> v1::TerminationPlan {
        plan_termination(&v1::PlanTerminationRequest { now: at(self.clock), ..self.request.clone() }).unwrap()
    }

    /// The same facts for `PlanDepartures`, with no drain asking for any pod.
    pub(super) fn departures(&self) -> v1::PlanDeparturesRequest {
        let all = self.request.clone();
        v1::PlanDeparturesRequest {
            now: at(self.clock),
            policy: all.policy,
            namespace: Some(v1::Namespace { name: "ns".into(), ..Default::default() }),
            asks: Vec::new(),
            pods: all.pods,
            services: all.services,
            published_service_uids: all.published_service_uids,
            budgets: all.budgets,
            workloads: all.workloads,
            network_policies: all.network_policies,
            volume_claims: all.volume_claims,
            histories: all.histories,
            nodes: all.nodes,
            departed_nodes: all.departed_nodes,
            free_holds: all.free_holds,
            route_sources: all.route_sources,
            gauged: all.gauged,
        }
    }

    pub(super) fn progress(&self) -> v1::NodeProgress {
        self.plan().nodes.remove(0)
    }

    pub(super) fn blockers(&self) -> Vec<String> {
        self.progress().blockers.into_iter().map(|blocker| blocker.reason).collect()
    }

    pub(super) fn notes(&self) -> Vec<String> {
        self.progress().notes.into_iter().map(|note| note.reason).collect()
    }

    /// Such as `False/DrainingWorkloads`, or empty.
    pub(super) fn condition(&mut self, r#type: &str) -> String {
        let condition = self.node("n1").conditions.iter().find(|condition| condition.r#type == r#type);
        condition.map(|it| format!("{}/{}", it.status, it.reason)).unwrap_or_default()
    }

    /// Applies one plan, and lists its writes but for those of conditions: `Evict a, Release b`.
    pub(super) fn step(&mut self) -> String {
        super::agreement::assert_agrees(self);
        let writes = self.plan().writes;
        writes.iter().for_each(|write| self.apply(write));
        let shown = writes.iter().filter(|write| write.reason != "SetConditions");
        shown
            .map(|it| format!("{} {}", it.reason, it.target.as_ref().unwrap().name))
            .collect::<Vec<_>>()
            .join(", ")
    }

    /// Steps until a plan is empty, and lists the writes.
    pub(super) fn settle(&mut self) -> String {
        let mut steps = Vec::new();
        while !self.plan().writes.is_empty() {
            assert!(steps.len() < 20, "the plans never end: {steps:?}");
            steps.push(self.step());
        }
        steps.retain(|step| !step.is_empty());
        steps.join("; ")
    }

    pub(super) fn apply(&mut self, write: &v1::TerminationWrite) {
        let (now, target) = (self.clock, write.target.as_ref().unwrap());
        let name = &target.name;
        match (write.action.clone().unwrap(), target.kind.as_str()) {
            (Action::Patch(patch), "Pod") => {
                let mut pod = self.pod(name);
                edit(&mut pod.0.labels, patch.set_labels, &patch.remove_labels);
                edit(&mut pod.0.annotations, patch.set_annotations, &patch.remove_annotations);
                patch.owners.into_iter().for_each(|owners| pod.life().owners = owners.items);
            }
            (Action::Patch(patch), _) => {
                let node = self.request.nodes.iter_mut().find(|node| node.name == *name).unwrap();
                edit(&mut node.labels, patch.set_labels, &patch.remove_labels);
                let node = self.node(name);
                edit(&mut node.annotations, patch.set_annotations, &patch.remove_annotations);
                node.unschedulable = patch.unschedulable.unwrap_or(node.unschedulable);
                patch.taints.into_iter().for_each(|taints| node.taints = taints.items);
                patch.finalizers.into_iter().for_each(|finalizers| node.finalizers = finalizers.items);
            }
            (Action::NodeConditions(change), _) => {
                let conditions = &mut self.node(name).conditions;
                conditions.retain(|old| {
                    !change.remove.contains(&old.r#type)
                        && change.set.iter().all(|new| new.r#type != old.r#type)
                });
                conditions.extend(change.set);
            }
            (Action::ClaimConditions(all), _) => self.request.node_claims[0].conditions = all.items,
            (Action::Delete(_), "NodeClaim") => self.request.node_claims[0].deleting = true,
            (Action::Delete(deletion), _) => _ = self.pod(name).deleted(now, deletion.grace_seconds.unwrap()),
            (Action::Evict(eviction), _) => {
                let app = self.pod(name).0.labels.get("app").cloned();
                let ready = self.pod(name).0.ready;
                let goes_free =
                    |it: &v1::Budget| !ready && (1..=it.current_healthy).contains(&it.desired_healthy);
                let spent = (self.request.budgets.iter()).any(|it| {
                    Some(&it.name) == app.as_ref() && it.disruptions_allowed == 0 && !goes_free(it)
                });
                let answer = self.answer(name, if spent { 429 } else { 201 }, "");
                answer.dry_run = eviction.dry_run;
                answer.causes.extend(spent.then(|| "DisruptionBudget".into()));
                if !spent && !eviction.dry_run {
                    self.pod(name).deleted(now, 30);
                }
            }
            (Action::SetUnready(_), _) => self.pod(name).ready(false).life().only_containers_ready = false,
            // The disruption controller's recount is played too.
            (Action::Reserve(reservation), _) => {
                for pod in reservation.pod.into_iter().chain(reservation.other_pods).map(|it| it.name) {
                    let budget = self.request.budgets.iter_mut().find(|it| it.name == *name).unwrap();
                    let before = budget.disrupted_pods.len() as i32;
                    budget.disrupted_pods.retain(|it| *it != pod);
                    budget.disrupted_pods.extend(reservation.time.map(|_| pod.clone()));
                    budget.current_healthy += before - budget.disrupted_pods.len() as i32;
                    budget.disruptions_allowed = (budget.current_healthy - budget.desired_healthy).max(0);
                    self.history(&pod).reserved_time = reservation.time;
                }
            }
            (Action::TerminateInstance(_), _) => {
                self.instance(v1::InstanceState::Terminating).terminate_time = at(now)
            }
        }
    }

    pub(super) fn instance(&mut self, state: v1::InstanceState) -> &mut v1::Instance {
        self.policy().instance_provider = true;
        self.request.instances = vec![v1::Instance {
            provider_id: "cloud://n1".into(),
            state: state.into(),
            ..Default::default()
        }];
        &mut self.request.instances[0]
    }
}

impl PodRef<'_> {
    pub(super) fn life(&mut self) -> &mut v1::PodLifecycle {
        self.0.lifecycle.as_mut().unwrap()
    }

    pub(super) fn on(self, node: &str) -> Self {
        self.0.node_name = node.into();
        self
    }

    pub(super) fn ready(self, ready: bool) -> Self {
        self.0.ready = ready;
        self
    }

    pub(super) fn label(self, key: &str, value: &str) -> Self {
        self.0.labels.insert(key.into(), value.into());
        self
    }

    pub(super) fn annotate(self, key: &str, value: &str) -> Self {
        self.0.annotations.insert(key.into(), value.into());
        self
    }

    pub(super) fn owned_by(mut self, kind: &str, name: &str) -> Self {
        self.life().owners = vec![owner(kind, name)];
        self
    }

    pub(super) fn daemon(self) -> Self {
        self.owned_by("DaemonSet", "daemons")
    }

    pub(super) fn critical(mut self) -> Self {
        self.life().priority_class = "system-node-critical".into();
        self
    }

    pub(super) fn tolerant(mut self) -> Self {
        self.life().tolerations.push(v1::Toleration { operator: "Exists".into(), ..Default::default() });
        self
    }

    pub(super) fn created(mut self, time: i64) -> Self {
        self.life().creation_time = at(time);
        self
    }

    pub(super) fn deleted(mut self, time: i64, grace: i64) -> Self {
        self.0.deletion_time = at(time + grace);
        self.life().deletion_grace_seconds = Some(grace);
        self
    }
}

pub(super) fn selector(key: &str, value: &str) -> v1::LabelSelector {
    v1::LabelSelector { match_labels: [(key.into(), value.into())].into(), ..Default::default() }
}

fn owner(kind: &str, name: &str) -> v1::OwnerRef {
    v1::OwnerRef {
        kind: kind.into(),
        name: name.into(),
        uid: name.into(),
        controller: Some(true),
        ..Default::default()
    }
}

type Map = std::collections::BTreeMap<String, String>;

fn edit(map: &mut Map, set: Map, remove: &[String]) {
    map.retain(|key, _| !remove.contains(key));
    map.extend(set);
}
