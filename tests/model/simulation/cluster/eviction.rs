//! What the Eviction API asks of a pod's budget.

use serde_json::json;

use super::{
    json::Json,
    object::{Kind, Object},
    status::Status,
    store::Store,
};

/// Takes the pod's room in its budget, where it needs any.
pub(super) fn spend_budget(store: &mut Store, pod: &Object, dry_run: bool) -> Result<(), Status> {
    let Some(budget) = store.of_app(Kind::Budget, pod).next().cloned() else { return Ok(()) };
    let count = |field: &str| budget.status()[field].number();
    let is_met = count("currentHealthy") >= count("desiredHealthy") && count("desiredHealthy") > 0;
    if pod.is_deleting || pod.status()["phase"] != "Running" || (!pod.is_ready && is_met) {
        return Ok(());
    }
    if count("observedGeneration") < budget.metadata()["generation"].number() {
        return Err(Status::BudgetStale);
    }
    let allowed = count("disruptionsAllowed");
    if allowed <= 0 {
        return Err(Status::BudgetSpent);
    }
    if !dry_run {
        let spent = json!({"disruptionsAllowed": allowed - 1, "disruptedPods": {&pod.name: store.stamp(0)}});
        store.patch(&budget, json!({"status": spent}));
    }
    Ok(())
}
