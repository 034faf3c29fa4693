//! One node's sync: snapshot, plan, and then its writes, beside the plans that follow.

use std::{sync::Arc, time::Duration};

use futures::future::join_all;
use kube::api::ListParams;
use sluice_objects::{self as objects, Object};
use sluice_plan::shared::Answer;
use sluice_proto::planner::v1::{self, termination_write::Action};
use tokio::time::Instant;
use tracing::warn;

use super::shift::{Lane, Shift};
use crate::{
    api::{Api, ApiError},
    checked::Checked,
    departures::Fate,
    drains::{Accepted, DrainKey, Snapshot},
    schedule::PLAN_LIFETIME,
};

pub(super) async fn sync(shift: Arc<Shift>, key: DrainKey) {
    let now = shift.now();
    let (snapshot, is_over) = shift.state.edit(|state| {
        let is_over = matches!(&key, DrainKey::Node(name) if !state.drains.is_draining(name));
        (state.drains.snapshot(&state.index, &key, now), is_over)
    });
    let took = now.instant.elapsed();
    if let (DrainKey::Node(name), true) = (&key, is_over) {
        shift.reporter.drain(name, None);
    }
    let finish = |succeeded| shift.state.edit(|state| state.drains.finish(&key, succeeded, Instant::now()));
    let Some(snapshot) = snapshot else { return finish(true) };
    let plan = shift.outside.plan_drains(snapshot.request.clone()).await;
    let Some(plan) = shift.reporter.usable(plan, snapshot.taken + PLAN_LIFETIME) else {
        return finish(false);
    };

    let Accepted { writes, forbidden } = shift.state.edit(|state| {
        // A node whose drain ended during the call must not come back into the metrics.
        for node in snapshot.request.nodes.iter().filter(|node| state.drains.is_draining(&node.name)) {
            let is_its = |it: &&v1::NodeProgress| it.node.as_ref().is_some_and(|it| it.name == node.name);
            shift.reporter.drain(&node.name, plan.nodes.iter().find(is_its));
        }
        state.drains.accept(&state.index, (&key, &snapshot), &plan, &mut state.departures, shift.now())
    });
    shift.reporter.forbidden(&forbidden);
    shift.reporter.notes(&plan.notes);
    let rest = async {
        shift.rest(took, Duration::ZERO).await;
        finish(forbidden.is_empty());
    };
    tokio::join!(biased; join_all(writes.iter().map(|write| carry_out(&shift, &snapshot, write))), rest);
}

async fn carry_out(shift: &Shift, snapshot: &Snapshot, checked: &Checked) {
    let lane = match checked.write.reason.as_str() {
        _ if checked.request.is_none() => Lane::Provider,
        "AddFinalizer" => Lane::Finalizers,
        _ => Lane::Node(checked.write.node_name.as_str().into()),
    };
    let sent = shift.slots.run(lane, snapshot.taken + PLAN_LIFETIME, send(shift, snapshot, checked)).await;
    shift.state.edit(|state| {
        state.drains.settle(&state.index, checked, sent.unwrap_or(Fate::Unchanged), Instant::now())
    });
}

async fn send(shift: &Shift, snapshot: &Snapshot, checked: &Checked) -> Fate {
    if shift.stop.is_cancelled() {
        return Fate::Unchanged;
    }
    if snapshot.must_confirm(&checked.write) && !is_empty(shift, snapshot, &checked.target.name).await {
        return Fate::Failed;
    }
    let Some(request) = &checked.request else { return terminate_instance(shift, checked).await };
    let reply = shift.send(checked, request).await;
    match reply.kind() {
        Answer::Accepted => Fate::Changed,
        _ if reply.leaves_doubt() && shift.has_changed(checked).await => Fate::Changed,
        _ => Fate::Failed,
    }
}

/// Whether the API server itself knows of nothing on the node that the snapshot lacks.
async fn is_empty(shift: &Shift, snapshot: &Snapshot, node: &str) -> bool {
    let pods =
        list::<objects::Pod, _>(&shift.api, ListParams::default().fields(&format!("spec.nodeName={node}")));
    match tokio::try_join!(biased; pods, attachments_since(shift, snapshot.taken)) {
        Ok((pods, attachments)) if snapshot.shows_all_on(node, &pods, &attachments) => return true,
        Ok(_) => warn!(node, "the watches have not shown everything on the node; its drain waits"),
        Err(error) => warn!(node, %error, "cannot confirm that the node is empty; its drain waits"),
    }
    false
}

/// Attachments cannot be listed by node, so nodes that finish together share one list.
async fn attachments_since(
    shift: &Shift,
    since: Instant,
) -> Result<Arc<Vec<v1::VolumeAttachment>>, ApiError> {
    let mut last = shift.attachments.lock().await;
    if let Some((_, attachments)) = last.as_ref().filter(|(asked, _)| since < *asked) {
        return Ok(attachments.clone());
    }
    let asked = Instant::now();
    let attachments =
        Arc::new(list::<objects::VolumeAttachment, _>(&shift.api, ListParams::default()).await?);
    *last = Some((asked, attachments.clone()));
    Ok(attachments)
}

async fn list<T: Object, M: From<T>>(api: &Api, which: ListParams) -> Result<Vec<M>, ApiError> {
    Ok(api.list::<T>("", which).await?.0.into_iter().map(M::from).collect())
}

async fn terminate_instance(shift: &Shift, Checked { target, write, .. }: &Checked) -> Fate {
    let (Some(Action::TerminateInstance(call)), true) = (&write.action, shift.outside.is_leading()) else {
        return Fate::Failed;
    };
    let answer = shift.outside.terminate_instance(call.provider_id.clone()).await;
    shift.reporter.provider_answered(&call.provider_id, &answer);
    shift.state.edit(|state| state.drains.instance_terminated(target, answer, shift.now()));
    Fate::Unchanged
}
