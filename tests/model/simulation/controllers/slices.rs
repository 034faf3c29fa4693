//! Upstream's EndpointSlice controller, for Services that fit in one slice.

use serde_json::{Value, json};

use crate::simulation::{
    cluster::{Kind, SERVICE_NAME},
    scenario::Round,
};

pub(crate) fn upstream_slices(Round { store, .. }: &mut Round) {
    for service in store.all(Kind::Service).to_vec() {
        let running = store.of_app(Kind::Pod, &service).filter(|pod| pod.status()["podIP"].is_string());
        let endpoints: Value = running
            .map(|pod| {
                let target = json!({"kind": "Pod", "namespace": pod.namespace, "name": pod.name, "uid": pod.uid});
                json!({"addresses": [pod.status()["podIP"]], "conditions": {"ready": pod.is_healthy()}, "targetRef": target})
            })
            .collect();
        let labels = json!({
            SERVICE_NAME: service.name,
            "endpointslice.kubernetes.io/managed-by": "endpointslice-controller.k8s.io",
        });
        let slice = json!({"metadata": {"name": service.name, "labels": labels}, "addressType": "IPv4", "endpoints": endpoints});
        match store.get(Kind::Slice, &service.namespace, &service.name) {
            Some(old) => store.patch(&old, slice),
            None => store.create(Kind::Slice, &service.namespace, slice),
        };
    }
}
