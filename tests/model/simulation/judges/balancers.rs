//! A drain leaves a node in the load balancers while a `Local` Service has no other node that serves.

use super::view::{View, is_in_service};
use crate::simulation::{
    cluster::{Kind, Object, Store},
    journal,
    scenario::{Landed, Violation, require},
};

fn is_excluded(node: &Object) -> bool {
    node.label("node.kubernetes.io/exclude-from-external-load-balancers").is_some()
}

pub(super) fn judge(store: &Store, write: &Landed) -> Result<(), Violation> {
    let excludes = store.since(Kind::Node, write.position).find(|entry| is_excluded(&entry.object));
    let Some(node) = write.before.as_ref().filter(|node| excludes.is_some() && !is_excluded(node)) else {
        return Ok(());
    };
    for service in store.all(Kind::Service).iter().filter(|it| it.spec()["externalTrafficPolicy"] == "Local")
    {
        let holds = |view: View| {
            let serving: Vec<_> = view.of_app(Kind::Pod).filter(|pod| is_in_service(pod)).collect();
            serving.is_empty() || serving.iter().any(|pod| pod.node != node.name)
        };
        let is_kept = holds(View::at(store, service, write.position));
        // The label stops no pod, so Sluice reads nothing afresh for it.
        let is_raced = || holds(View::new(store, service, write.decision.watched));
        require(is_kept || is_raced(), || {
            format!("{node} left the balancer of {service}, which had no other")
        })?;
        journal::count(format!("balancer: {}", if is_kept { "kept" } else { "raced" }));
    }
    Ok(())
}
