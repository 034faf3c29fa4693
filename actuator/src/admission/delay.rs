//! Asks the core for a new pod's stop delay, with what the index has around that pod.

use std::{collections::BTreeSet, time::Duration};

use sluice_plan::shared::{
    NewPod, Routes, Sleep, Sources, claim_names, controller, has_single_writer, names_pod,
};
use sluice_proto::planner::v1;
use tokio::time::{Instant, sleep};

use crate::{
    index::{Pod, Related},
    state::Shared,
};

/// A workload's first pod comes within milliseconds of the workload, and may overtake its watch event.
const WATCH_PATIENCE: Duration = Duration::from_millis(250);
const PAUSE: Duration = Duration::from_millis(10);

pub(super) struct Delays<'a> {
    pub state: &'a Shared,
    /// The delay of a Service that names none.
    pub usual: Duration,
}

impl Delays<'_> {
    /// Waits a moment for the pod's workload, if that is of a kind that is watched. Its strategy may rule a sleep out.
    pub(super) async fn await_workload(&self, pod: &v1::Pod) {
        let is_watched = |it: &v1::OwnerRef| {
            it.api_version == "apps/v1" && matches!(&*it.kind, "ReplicaSet" | "StatefulSet")
        };
        let end = Instant::now() + WATCH_PATIENCE;
        while controller(pod).is_some_and(is_watched)
            && workload(&self.state.lock().index.related, pod).is_none()
            && Instant::now() < end
        {
            sleep(PAUSE).await;
        }
    }

    pub(super) fn of_pod(&self, pod: &v1::Pod, has_ports: bool) -> Option<Sleep> {
        let labelled =
            v1::Pod { namespace: pod.namespace.clone(), labels: pod.labels.clone(), ..Default::default() };
        let index = &self.state.lock().index;
        let services = index.services.selecting(&Pod::new(labelled, None));
        let sources = index.related.route_sources.of(services.iter().map(|service| &service.key));
        let sources = Sources::read(&sources).unwrap_or_default();
        let measured = |it: &v1::Service| index.gauged.delays.delay(&it.uid, jiff::Timestamp::now());
        let routes = |it: &v1::Service| {
            Routes::of(it, &sources, self.usual, names_pod(it, pod)).measured(measured(it))
        };
        let names = claim_names(pod).collect::<BTreeSet<_>>();
        let claims = names.iter().filter_map(|name| index.related.volume_claims.get(&pod.namespace, name));
        let new = NewPod {
            pod,
            has_ports,
            workload: workload(&index.related, pod),
            has_single_writer: has_single_writer(pod, &Vec::from_iter(claims.cloned())),
            services: services.iter().map(|it| (&it.message, routes(&it.message))).collect(),
        };
        new.sleep(self.usual).ok()
    }
}

/// The pod's Deployment or, if it has none, its controller. `None` while the watches have not shown that.
fn workload<'a>(related: &'a Related, pod: &v1::Pod) -> Option<&'a v1::Workload> {
    match related.owners_of(pod).last() {
        Some(top) => {
            Some(top).filter(|it| it.controller.as_ref().is_none_or(|above| above.kind != "Deployment"))
        }
        // Each rollout has a new ReplicaSet, which a Deployment names after itself and the hash.
        None => {
            let set = controller(pod).filter(|it| it.kind == "ReplicaSet")?;
            let name =
                set.name.strip_suffix(pod.labels.get(sluice_names::TEMPLATE_HASH)?)?.strip_suffix('-')?;
            related.deployments.get(&pod.namespace, name)
        }
    }
}
