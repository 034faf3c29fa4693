//! Upstream's EndpointSlice controller, for Services that fit in one slice.

use serde_json::{Value, json};

use crate::simulation::{
    cluster::{Kind, SERVICE_NAME},
    scenario::Round,
};

pub(crate) fn upstream_slices(Round { store, .. }: &mut Round) {
    for service in store.all(Kind::Service).to_vec() {
        let old = store.get(Kind::Slice, &service.namespace, &service.name);
        let written = old.as_ref().and_then(|old| store.history(old).next_back()).map(|entry| entry.position);
        if written.is_some_and(|it| !store.since(Kind::Pod, it).any(|entry| entry.object.is_of_app(&service)))
        {
            continue;
        }
        let running = store.of_app(Kind::Pod, &service).filter(|pod| pod.status()["podIP"].is_string());
        let endpoints: Value = running
            .map(|pod| {
                let target = json!({"kind": "Pod", "namespace": pod.namespace, "name": pod.name, "uid": pod.uid});
                let conditions = json!({"ready": pod.is_healthy(), "serving": pod.is_ready, "terminating": pod.is_deleting});
                json!({"addresses": [pod.status()["podIP"]], "conditions": conditions, "targetRef": target})
            })
            .collect();
        let labels = json!({
            SERVICE_NAME: service.name,
            "endpointslice.kubernetes.io/managed-by": "endpointslice-controller.k8s.io",
        });
        let slice = json!({"metadata": {"name": service.name, "labels": labels}, "addressType": "IPv4", "endpoints": endpoints});
        match old {
            Some(old) => store.patch(&old, slice),
            None => store.create(Kind::Slice, &service.namespace, slice),
        };
    }
}
