use serde_json::{Value, json};
use sluice_proto::planner::v1::{self, termination_write::Action};

use super::{
    JSON, MERGE_PATCH, Owner, Request, RequestError, STRATEGIC_MERGE_PATCH, map_patch, order::pods_of,
    precondition, segment,
};

/// The request that carries out a write, or `None` for one that goes to the instance provider.
pub fn termination_request(write: &v1::TerminationWrite) -> Result<Option<Request>, RequestError> {
    let target = write.target.as_ref().ok_or(RequestError::Lacks("target"))?;
    let path = object_path(target)?;
    let uid = precondition("uid", &target.uid)?;
    let preconditions = || -> Result<Value, RequestError> {
        Ok(json!({"uid": uid, "resourceVersion": precondition("resource_version", &write.resource_version)?}))
    };
    let status = |conditions: Vec<Value>| -> Result<Value, RequestError> {
        Ok(json!({"metadata": preconditions()?, "status": {"conditions": conditions}}))
    };
    let (method, subresource, content_type, body) = match (&write.action, target.kind.as_str()) {
        (Some(Action::Patch(patch)), "Node" | "Pod") => {
            ("PATCH", "", MERGE_PATCH, patch_body(patch, preconditions()?))
        }
        (Some(Action::NodeConditions(change)), "Node") => {
            let removed = change.remove.iter().map(|r#type| json!({"type": r#type, "$patch": "delete"}));
            let conditions = change.set.iter().map(condition).chain(removed).collect();
            ("PATCH", "/status", STRATEGIC_MERGE_PATCH, status(conditions)?)
        }
        (Some(Action::ClaimConditions(all)), "NodeClaim") => {
            ("PATCH", "/status", MERGE_PATCH, status(all.items.iter().map(condition).collect())?)
        }
        (Some(Action::Evict(eviction)), "Pod") => {
            let required = if eviction.checks_version { preconditions()? } else { json!({"uid": uid}) };
            let mut options = delete_options(required, eviction.grace_seconds)?;
            if eviction.dry_run {
                options["dryRun"] = json!(["All"]);
            }
            let body = json!({
                "apiVersion": "policy/v1",
                "kind": "Eviction",
                // The annotation tells Sluice's own webhook to let it through.
                "metadata": {
                    "namespace": target.namespace,
                    "name": target.name,
                    "annotations": {sluice_names::OWN_EVICTION: uid},
                },
                "deleteOptions": options,
            });
            // Webhooks learn of a dry run only from the query.
            ("POST", if eviction.dry_run { "/eviction?dryRun=All" } else { "/eviction" }, JSON, body)
        }
        (Some(Action::Delete(deletion)), "Pod" | "NodeClaim") => {
            ("DELETE", "", JSON, delete_options(preconditions()?, deletion.grace_seconds)?)
        }
        (Some(Action::SetUnready(unready)), "Pod") => {
            let withdrawn = |r#type: &str| v1::Condition {
                r#type: r#type.into(),
                status: "False".into(),
                reason: "Withdrawn".into(),
                message: "Sluice has taken the pod out of service ahead of its eviction".into(),
                transition_time: unready.time,
                observed_generation: None,
            };
            let conditions = sluice_names::HELD_CONDITIONS.map(|r#type| condition(&withdrawn(r#type)));
            ("PATCH", "/status", STRATEGIC_MERGE_PATCH, status(conditions.into())?)
        }
        (Some(Action::Reserve(reservation)), "PodDisruptionBudget") => {
            reservation.pod.as_ref().ok_or(RequestError::Lacks("pod"))?;
            let entries = pods_of(write).map(|it| (&it.name, time(reservation.time)));
            let status = json!({
                "disruptionsAllowed": reservation.disruptions_allowed,
                "disruptedPods": Value::from_iter(entries),
            });
            ("PATCH", "/status", MERGE_PATCH, json!({"metadata": preconditions()?, "status": status}))
        }
        (Some(Action::TerminateInstance(_)), "Node") => return Ok(None),
        _ => return Err(RequestError::Lacks("action")),
    };
    Ok(Some(Request { method, path: path + subresource, content_type, body: body.to_string() }))
}

/// A dry run that shows whether a pod can be given a departure's annotations.
pub fn trial_patch(pod: &v1::ObjectRef) -> Result<Request, RequestError> {
    let body = json!({"metadata": {"uid": precondition("uid", &pod.uid)?, "annotations": {sluice_names::DRAIN_STATE: "{}"}}});
    Ok(Request {
        method: "PATCH",
        path: object_path(pod)? + "?dryRun=All",
        content_type: MERGE_PATCH,
        body: body.to_string(),
    })
}

/// The URL path of a Node, a Pod, a NodeClaim or a budget.
pub fn object_path(object: &v1::ObjectRef) -> Result<String, RequestError> {
    let name = segment("name", &object.name)?;
    let namespace = || segment("namespace", &object.namespace);
    match object.kind.as_str() {
        "PodDisruptionBudget" => {
            Ok(format!("/apis/policy/v1/namespaces/{}/poddisruptionbudgets/{name}", namespace()?))
        }
        "Node" => Ok(format!("/api/v1/nodes/{name}")),
        "Pod" => Ok(format!("/api/v1/namespaces/{}/pods/{name}", namespace()?)),
        "NodeClaim" => Ok(format!("/apis/karpenter.sh/v1/nodeclaims/{name}")),
        _ => Err(RequestError::Lacks("kind")),
    }
}

fn delete_options(preconditions: Value, grace_seconds: Option<i64>) -> Result<Value, RequestError> {
    let mut options = json!({"apiVersion": "v1", "kind": "DeleteOptions", "preconditions": preconditions});
    match grace_seconds {
        // Grace 0 frees the pod's name while a partitioned kubelet may still be running it.
        Some(..=0) => return Err(RequestError::Lacks("grace_seconds")),
        Some(seconds) => options["gracePeriodSeconds"] = seconds.into(),
        None => {}
    }
    Ok(options)
}

fn patch_body(patch: &v1::Patch, preconditions: Value) -> Value {
    let mut body = json!({"metadata": preconditions});
    if !patch.set_labels.is_empty() || !patch.remove_labels.is_empty() {
        body["metadata"]["labels"] = map_patch(&patch.set_labels, &patch.remove_labels);
    }
    if !patch.set_annotations.is_empty() || !patch.remove_annotations.is_empty() {
        body["metadata"]["annotations"] = map_patch(&patch.set_annotations, &patch.remove_annotations);
    }
    if let Some(owners) = &patch.owners {
        body["metadata"]["ownerReferences"] = json!(owners.items.iter().map(Owner::from).collect::<Vec<_>>());
    }
    if let Some(finalizers) = &patch.finalizers {
        body["metadata"]["finalizers"] = json!(finalizers.items);
    }
    if let Some(taints) = &patch.taints {
        body["spec"]["taints"] = taints.items.iter().map(taint).collect();
    }
    if let Some(unschedulable) = patch.unschedulable {
        body["spec"]["unschedulable"] = unschedulable.into();
    }
    body
}

fn taint(taint: &v1::Taint) -> Value {
    let mut body = json!({"key": taint.key, "value": taint.value, "effect": taint.effect});
    if let Some(added) = time(taint.added_time) {
        body["timeAdded"] = added;
    }
    body
}

fn condition(condition: &v1::Condition) -> Value {
    let mut body = json!({
        "type": condition.r#type,
        "status": condition.status,
        "reason": condition.reason,
        "message": condition.message,
    });
    if let Some(transition) = time(condition.transition_time) {
        body["lastTransitionTime"] = transition;
    }
    if let Some(generation) = condition.observed_generation {
        body["observedGeneration"] = generation.into();
    }
    body
}

/// Kubernetes keeps whole seconds.
fn time(time: Option<sluice_proto::Timestamp>) -> Option<Value> {
    Some(jiff::Timestamp::from_second(time?.seconds).ok()?.to_string().into())
}
