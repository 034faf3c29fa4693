//! What a drain must know of Services: when its node may leave the load balancers, and which of the pods that
//! stay on it take traffic.

use foldhash::HashMap;
use jiff::{SignedDuration, Timestamp};
use sluice_names::Selector;
use sluice_proto::planner::v1;

use crate::{
    InvalidRequest,
    departure::{self, Pod},
    membership::{self, is_live},
    route::{Routes, Sources},
    view::{
        clock,
        lists::{by_namespace, group, grouped},
        policy::Policy,
    },
};

/// Each is tried on every pod of its namespace. No cloud gives one namespace more load balancers than this.
const MOST_BALANCERS: usize = 100;

pub(super) struct Traffic<'a> {
    services: HashMap<&'a str, Vec<&'a v1::Service>>,
    /// For each node, when the load balancers that send to its own pods have other nodes to send to.
    exclusion: HashMap<&'a str, Timestamp>,
}

impl<'a> Traffic<'a> {
    pub(super) fn read(
        services: &'a [v1::Service],
        pods: &'a [v1::Pod],
        policy: &Policy,
        is_draining: impl Fn(&str) -> bool,
    ) -> Result<Self, InvalidRequest> {
        let services = by_namespace("services", services, |it| (&it.namespace, &it.name))?;
        let mut exclusion = HashMap::<_, Timestamp>::default();
        let mut running = None;
        for (namespace, all) in &services {
            for service in all.iter().filter(|it| departure::is_node_local(it)).take(MOST_BALANCERS) {
                let Some(Ok(selector)) = Selector::of_service(service) else { continue };
                // A leaving pod counts even if it is not ready, since it may be by now, or a moment later.
                let counts = |it: &&v1::Pod| serves(it) || (is_draining(&it.node_name) && is_live(*it));
                let running = running.get_or_insert_with(|| {
                    grouped(pods.iter().filter(counts).map(|it| (it.namespace.as_str(), it)))
                });
                let (leaving, staying): (Vec<&v1::Pod>, Vec<&v1::Pod>) = (group(running, namespace).iter())
                    .filter(|pod| selector.matches(&pod.labels))
                    .partition(|pod| is_draining(&pod.node_name));
                let delay =
                    Routes::of(service, &Sources::default(), policy.withdraw_delay.unsigned_abs(), false)
                        .warm_up(&[]);
                let delay = SignedDuration::try_from(delay).unwrap_or(SignedDuration::MAX);
                let time = staying.iter().map(|pod| clock::after(ready_time(pod), delay)).min();
                for pod in leaving {
                    let latest = exclusion.entry(pod.node_name.as_str()).or_insert(Timestamp::MIN);
                    *latest = time.unwrap_or(Timestamp::MAX).max(*latest);
                }
            }
        }
        Ok(Self { services, exclusion })
    }

    /// From this time on, the node can leave the load balancers without leaving one of them with no backend.
    pub(super) fn exclusion_time(&self, node: &str) -> Timestamp {
        self.exclusion.get(node).copied().unwrap_or(Timestamp::MIN)
    }

    pub(super) fn is_selected(&self, pod: &Pod) -> bool {
        let mut selectors =
            group(&self.services, pod.namespace()).iter().filter_map(|it| Selector::of_service(it)?.ok());
        selectors.any(|selector| selector.matches(&pod.message.labels))
    }
}

fn serves(pod: &v1::Pod) -> bool {
    membership::takes_traffic(pod) && !membership::is_finished(pod)
}

fn ready_time(pod: &v1::Pod) -> Timestamp {
    pod.lifecycle.as_ref().and_then(|it| clock::read(it.ready_time)).unwrap_or(Timestamp::MIN)
}
