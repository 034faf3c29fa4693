//! Takes the actuator's requests to the API server, and their answers back, or fails to.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use sluice_actuator::cluster::SendError;
use sluice_tests::protobuf::seal_slices;
use tokio::time::{Instant, sleep};

use super::link::Link;
use crate::simulation::{
    bug::Bug,
    cluster::{self, Actor, Kind, Request, Status, Verb},
    faults::{Failure, Fate},
    journal,
};

type Answer = Result<http::Response<Bytes>, SendError>;

pub(super) async fn send(link: &Arc<Link>, request: http::Request<Vec<u8>>) -> Answer {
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
    let planned_at = link.notes().planned_at.get(&key).copied().unwrap_or_default();
    let fate = world.lock().faults.fate(&request);
    journal::say(|| format!("actuator {} sends {request}: {fate:?}", link.number));
    if !request.is_read() {
        world.lock().last_write = Instant::now();
    }
    if let Fate::LandsLate(_, delay) = fate {
        world.spawn(land_late(link.clone(), request.clone(), planned_at, delay));
    }

    link.travel().await;
    let answer = match fate {
        Fate::Answered if request.is_read() => Ok(read(link, &request)),
        Fate::Answered => Ok(world.land(Actor::Sluice, &request, planned_at)),
        Fate::AnswerLost(failure) => {
            let _ = world.land(Actor::Sluice, &request, planned_at);
            Err(failure)
        }
        Fate::Fails(failure) => false_success(link, &request).map(Ok).ok_or(failure),
        Fate::LandsLate(failure, _) => Err(failure),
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

async fn land_late(link: Arc<Link>, request: Request, planned_at: usize, delay: Duration) {
    sleep(delay).await;
    // A dead leader's write to a pod that lands under its successor makes two leaders for a moment.
    if link.notes().is_dead && request.kind == Kind::Pod && !link.world.two_leaders {
        return;
    }
    journal::say(|| format!("actuator {}'s {request} arrives late", link.number));
    let _ = link.world.land(Actor::Sluice, &request, planned_at);
}

fn read(link: &Link, request: &Request) -> Result<String, Status> {
    let store = &link.world.lock().store;
    if link.world.has(Bug::StaleReads) && request.verb == Verb::Get {
        let position = link.notes().watched.get(&(request.kind as usize)).copied().unwrap_or_default();
        return cluster::read(request, &store.all_at(request.kind, position), position);
    }
    cluster::read(request, store.all(request.kind), store.log.len())
}

fn tamper(link: &Link, request: &mut Request) {
    if link.world.has(Bug::GraceZero) && request.verb == Verb::Evict {
        request.body["deleteOptions"]["gracePeriodSeconds"] = 0.into();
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
