//! Every departure ends: the pod is gone, or it is back as it was made.

use serde_json::Value;

use crate::simulation::{
    cluster::{Kind, Store},
    scenario::{Violation, require},
};

pub(crate) fn judge_end(store: &Store) -> Result<(), Violation> {
    for pod in store.all(Kind::Pod) {
        let created = &store.history(pod).next().expect("its creation").object;
        let is_empty = |field: &Value| field.as_object().is_none_or(|map| map.is_empty());
        let is_clean = is_empty(&pod.metadata()["annotations"])
            && ["labels", "ownerReferences"]
                .iter()
                .all(|field| pod.metadata()[field] == created.metadata()[field]);
        require(is_clean && pod.is_healthy(), || {
            format!("the departure of {pod} never ended: {}", pod.json)
        })?;
    }
    // Until Kubernetes has dropped such an entry, it may keep a caller waiting.
    for budget in store.all(Kind::Budget) {
        let is_free = budget.status()["disruptedPods"].as_object().is_none_or(|pods| pods.is_empty());
        require(is_free, || format!("{budget} still counts a pod as disrupted"))?;
    }
    Ok(())
}
