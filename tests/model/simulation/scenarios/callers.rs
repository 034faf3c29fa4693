//! Other software that evicts pods: drainers that close a node and retry, and callers that ask once.

use fastrand::Rng;
use serde_json::{Value, json};

use crate::simulation::{
    cluster::{Json, Kind, Object, Request, Store, Verb},
    judges::SPOT_TAINT,
};

pub(super) struct Callers {
    /// Of four acts, how many are a drainer's. Drainers soon close every node, which leaves none open to ask once on.
    drain_odds: u8,
    drains: Vec<Drain>,
    /// The evictions of callers that ask once, until they are sent.
    unsent: Vec<Request>,
}

struct Drain {
    node: String,
    caller: Caller,
    /// The drainer has given up, and has left the node closed.
    is_silent: bool,
}

#[derive(Clone, Copy)]
struct Caller {
    user: &'static str,
    /// How it closes a node, if not with a cordon.
    taint: Option<&'static str>,
    names_uid: bool,
    grace: Option<i64>,
}

const KUBECTL: Caller = Caller { user: "kubectl", taint: None, names_uid: false, grace: None };
const DESCHEDULER: Caller = Caller { user: "descheduler", ..KUBECTL };
const DRAINERS: [Caller; 7] = [
    KUBECTL,
    KUBECTL,
    Caller { user: "kured", grace: Some(2), ..KUBECTL },
    Caller { user: "karpenter", taint: Some("karpenter.sh/disrupted"), names_uid: true, grace: None },
    Caller { user: "autoscaler", taint: Some("ToBeDeletedByClusterAutoscaler"), ..KUBECTL },
    Caller { user: "eks", taint: Some("eks.amazonaws.com/nodegroup"), ..KUBECTL },
    Caller { user: "spot-handler", taint: Some(SPOT_TAINT), ..KUBECTL },
];

impl Callers {
    pub(super) fn new(rng: &mut Rng) -> Self {
        Self { drain_odds: rng.u8(..4), drains: Vec::new(), unsent: Vec::new() }
    }

    /// Some caller asks once, or a drainer takes this node or gives it up.
    pub(super) fn act(&mut self, store: &mut Store, rng: &mut Rng, node: &str) {
        let Some(node) = store.get(Kind::Node, "", node).filter(|_| rng.u8(..4) < self.drain_odds) else {
            return self.ask_once(store, rng);
        };
        match self.drains.iter().position(|drain| drain.node == node.name) {
            None => {
                let caller = DRAINERS[rng.usize(..DRAINERS.len())];
                store.patch(&node, caller.set_closed(&node, true));
                self.drains.push(Drain { node: node.name.clone(), caller, is_silent: false });
            }
            Some(place) if rng.u8(..3) == 0 => self.drains[place].is_silent ^= true,
            Some(place) => {
                drop(store.patch(&node, self.drains.remove(place).caller.set_closed(&node, false)))
            }
        }
    }

    /// For one pod, or for all of one application at once.
    fn ask_once(&mut self, store: &Store, rng: &mut Rng) {
        let pods: Vec<_> = store.all(Kind::Pod).iter().filter(|pod| is_evictable(pod)).collect();
        let Some(chosen) = rng.choice(pods) else { return };
        let caller = Caller { names_uid: rng.bool(), grace: (rng.u8(..8) == 0).then_some(2), ..DESCHEDULER };
        let (takes_all, is_dry_run) = (rng.u8(..4) == 0, rng.u8(..10) == 0);
        for pod in store
            .of_app(Kind::Pod, chosen)
            .filter(|it| is_evictable(it) && (takes_all || it.uid == chosen.uid))
        {
            let mut eviction = caller.eviction(pod);
            eviction.body["deleteOptions"]["dryRun"] = is_dry_run.then_some(["All"]).into();
            self.unsent.push(eviction);
        }
    }

    pub(super) fn evictions(&mut self, store: &Store) -> Vec<Request> {
        // A cancel of Sluice's own drain lifts the cordon that the two shared, and new pods would keep coming.
        for drain in self.drains.iter_mut().filter(|drain| drain.caller.taint.is_none()) {
            drain.is_silent |=
                store.get(Kind::Node, "", &drain.node).is_none_or(|it| it.spec()["unschedulable"] != true);
        }
        for Drain { node, caller, .. } in self.drains.iter().filter(|drain| !drain.is_silent) {
            let pods = store.on_node(Kind::Pod, node).filter(|pod| is_evictable(pod));
            self.unsent.extend(pods.map(|pod| caller.eviction(pod)));
        }
        std::mem::take(&mut self.unsent)
    }

    pub(super) fn retries_on(&self, node: &str) -> bool {
        self.drains.iter().any(|drain| drain.node == node && !drain.is_silent)
    }
}

impl Caller {
    fn set_closed(self, node: &Object, is_closed: bool) -> Value {
        let Some(key) = self.taint else {
            return json!({"spec": {"unschedulable": is_closed.then_some(true)}});
        };
        let mut taints = node.spec()["taints"].items().to_vec();
        taints.retain(|taint| taint["key"] != key);
        taints.extend(is_closed.then(|| json!({"key": key, "effect": "NoSchedule"})));
        json!({"spec": {"taints": taints}})
    }

    fn eviction(self, pod: &Object) -> Request {
        let preconditions = json!({"uid": self.names_uid.then_some(&pod.uid)});
        let body =
            json!({"deleteOptions": {"preconditions": preconditions, "gracePeriodSeconds": self.grace}});
        let mut request = Request::new(Verb::Evict, Kind::Pod, &pod.namespace, &pod.name, body);
        request.user = self.user;
        request
    }
}

fn is_evictable(pod: &Object) -> bool {
    !pod.is_deleting && pod.owner_kind() != "DaemonSet"
}
