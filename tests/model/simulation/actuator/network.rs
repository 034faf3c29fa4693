//! Takes the actuator's requests to the API server, and their answers back, or fails to.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use serde_json::Value;
use sluice_actuator::cluster::SendError;
use sluice_tests::protobuf::seal_slices;
use tokio::time::{Instant, sleep};

use super::link::Link;
use crate::simulation::{
    bug::Bug,
    cluster::{self, Actor, Kind, Request, Status, Verb},
    controllers::DELETION_COST,
    decision::Decision,
    faults::{Delivery, Failure},
    journal,
};

type Answer = Result<http::Response<Bytes>, SendError>;

pub(super) async fn send(link: &Arc<Link>, actor: Actor, request: http::Request<Vec<u8>>) -> Answer {
    // Events change nothing that is judged, so they go unread unless there is a journal.
    if request.uri().path().ends_with("/events") {
        journal::say(|| {
            let event = Request::parse(&request).body;
            format!("Event {} on {}: {}", event["reason"], event["involvedObject"]["name"], event["message"])
        });
        return Ok(http::Response::new("{}".into()));
    }
    let (world, mut request) = (&link.world, Request::parse(&request));
    tamper(link, &mut request);
    let key = (request.namespace.clone(), request.name.clone());
    let planned = link.notes().decisions.get(&key).filter(|it| it.actor == actor).cloned();
    let decision = planned.unwrap_or_else(|| link.decide(actor));
    let delivery = world.lock().faults.delivery(&request);
    journal::say(|| format!("actuator {} sends {request}: {delivery:?}", link.number));
    if !matches!(delivery, Delivery::Answered) {
        world.lock().faults.note_trouble(Duration::ZERO);
    }
    if !request.is_read() {
        world.lock().last_write = Instant::now();
    }
    if let Delivery::LandsLate(_, delay) = delivery {
        world.spawn(land_late(link.clone(), request.clone(), decision.clone(), delay));
    }

    link.travel().await;
    let answer = match delivery {
        Delivery::Answered if request.is_read() => {
            if (actor, request.verb, request.kind) == (Actor::Admission, Verb::Get, Kind::Pod) {
                let position = world.lock().store.log.len();
                link.notes().reviews_reads.insert(key, position);
            }
            Ok(read(link, &request))
        }
        Delivery::Answered => Ok(world.land(&request, &decision)),
        Delivery::AnswerLost(failure) => {
            let _ = world.land(&request, &decision);
            Err(failure)
        }
        Delivery::Fails(failure) => false_success(link, &request).map(Ok).ok_or(failure),
        Delivery::LandsLate(failure, _) => Err(failure),
    };
    link.travel().await;
    match answer {
        Ok(Ok(body)) if request.kind == Kind::Slice => {
            Ok(http::Response::new(seal_slices(&serde_json::from_str(&body).expect("JSON")).into()))
        }
        Ok(Ok(body)) => Ok(http::Response::new(body.into())),
        Ok(Err(status)) | Err(Failure::Status(status)) => {
            journal::say(|| format!("actuator {} hears {status:?} for {request}", link.number));
            Ok(status.response())
        }
        Err(Failure::NotSent) => Err(SendError::NotSent("connection refused".into())),
        Err(Failure::BrokenConnection) => Err(SendError::Unanswered("connection reset".into())),
        Err(Failure::Silence) => std::future::pending().await,
    }
}

async fn land_late(link: Arc<Link>, request: Request, decision: Decision, delay: Duration) {
    sleep(delay).await;
    journal::say(|| format!("actuator {}'s {request} arrives late", link.number));
    let _ = link.world.land(&request, &decision);
}

fn read(link: &Link, request: &Request) -> Result<String, Status> {
    let store = &link.world.lock().store;
    let staleness = match (request.verb, request.kind) {
        (Verb::Get, _) => Some(Bug::StaleReads),
        (_, Kind::Slice) => Some(Bug::StaleSliceLists),
        (_, Kind::Pod) => Some(Bug::StalePodLists),
        _ => None,
    };
    if staleness.is_some_and(|bug| link.world.has(bug)) {
        let position = link.notes().watched[request.kind as usize];
        return cluster::read(request, &store.all_at(request.kind, position), position);
    }
    cluster::read(request, store.all(request.kind), store.log.len())
}

fn tamper(link: &Link, request: &mut Request) {
    if link.world.has(Bug::GraceZero) && request.verb == Verb::Evict {
        request.body["deleteOptions"]["gracePeriodSeconds"] = 0.into();
    }
    if link.world.has(Bug::EvictionNamesNoVersion) && request.verb == Verb::Evict {
        request.body["deleteOptions"]["preconditions"]["resourceVersion"].take();
    }
    if link.world.has(Bug::DeletesPastRefusals) && request.verb == Verb::Evict && !request.is_dry_run() {
        (request.verb, request.body) = (Verb::Delete, request.body["deleteOptions"].take());
    }
    if link.world.has(Bug::NoDeletionCost)
        && let Some(annotations) =
            request.body.pointer_mut("/metadata/annotations").and_then(Value::as_object_mut)
    {
        annotations.remove(DELETION_COST);
    }
    if link.world.has(Bug::NoOptimisticLock) && request.kind == Kind::Slice && request.verb == Verb::Update {
        request.body["metadata"]["resourceVersion"].take();
    }
}

fn false_success(link: &Link, request: &Request) -> Option<String> {
    if !link.world.has(Bug::FailedWritesHidden) || request.kind != Kind::Slice {
        return None;
    }
    let store = &link.world.lock().store;
    let mut slice = store.get(Kind::Slice, &request.namespace, &request.name)?.json.clone();
    slice["metadata"]["resourceVersion"] = store.log.len().to_string().into();
    Some(slice.to_string())
}
