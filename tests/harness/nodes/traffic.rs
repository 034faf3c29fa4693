//! A steady stream of requests, and the count of those that are lost.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::Context;
use jiff::Timestamp;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{MissedTickBehavior, interval};

use super::client::{Client, Connections};
use crate::{check, eventually};

/// A route has settled once it has answered this many seconds' requests in a row.
const SETTLED_SECONDS: usize = 2;

/// Where requests go.
#[derive(Clone)]
pub struct Destination {
    /// They take turns. A stand-in for a balancer changes them.
    pub addresses: watch::Receiver<Vec<SocketAddr>>,
    /// For an ingress controller to choose by.
    pub host: Arc<str>,
}

/// Sends each request on time, however earlier ones fare.
pub struct Traffic {
    per_second: u32,
    requests: Arc<Mutex<Vec<Request>>>,
    /// Requests before this one do not count.
    first: usize,
    sender: JoinSet<()>,
}

struct Request {
    sent: Timestamp,
    /// The pod that answered, or why none did.
    result: Option<Result<String, String>>,
}

#[derive(Debug, Default)]
pub struct Tally {
    /// By the name of the pod that answered.
    pub answered: BTreeMap<String, usize>,
    /// By cause.
    pub failures: BTreeMap<String, Losses>,
}

/// The times are those of sending, to compare with the logs.
#[derive(Debug)]
pub struct Losses {
    pub count: usize,
    pub first: Timestamp,
    pub last: Timestamp,
}

impl Destination {
    pub fn at(address: SocketAddr, host: &str) -> Self {
        Self { addresses: watch::channel(vec![address]).1, host: host.into() }
    }

    pub(super) async fn send(&self, connections: Connections, turn: usize) -> anyhow::Result<String> {
        let addresses = self.addresses.borrow().clone();
        let address = addresses[turn.checked_rem(addresses.len()).context("the balancer has no target")?];
        connections.send(address, &self.host).await.with_context(|| address)
    }
}

impl Traffic {
    pub fn to(destination: Destination, client: Client, per_second: u32) -> Self {
        let (requests, mut sender) = (Arc::default(), JoinSet::new());
        sender.spawn(send(destination, client, per_second, Arc::clone(&requests)));
        Self { per_second, requests, first: 0, sender }
    }

    /// Waits until the route has settled, and forgets what was lost while it was being set up.
    pub async fn warm_up(&mut self) {
        self.first = self.settled().await;
    }

    /// Waits for a run of answered requests that begins now or later, and returns where it begins. A proxy that
    /// still has a dead pod breaks the run.
    pub async fn settled(&self) -> usize {
        let mut start = self.requests.lock().expect("requests").len();
        let length = SETTLED_SECONDS * self.per_second as usize;
        eventually("the route has settled", async || {
            let requests = self.requests.lock().expect("requests");
            let lost = requests.iter().rposition(|request| matches!(request.result, Some(Err(_))));
            start = start.max(lost.map_or(0, |lost| lost + 1));
            let run = requests[start..].iter().take_while(|request| request.result.is_some()).count();
            check!(run >= length, "the last loss is {:?}", lost.map(|lost| &requests[lost].result));
            Ok(start)
        })
        .await
    }

    /// Sends no more, and waits for the requests in flight.
    pub async fn stop(self) -> Tally {
        let mut tally = Tally::default();
        self.into_log().await.into_iter().for_each(|(sent, result)| tally.add(sent, result));
        tally
    }

    /// The same, but returns when each request was sent, and the pod that answered it or why none did.
    pub async fn into_log(mut self) -> Vec<(Timestamp, Result<String, String>)> {
        self.sender.shutdown().await;
        eventually("every request has ended", async || {
            let ended = |it: &Request| Ok((it.sent, it.result.clone().context("one is in flight")?));
            self.requests.lock().expect("requests")[self.first..].iter().map(ended).collect()
        })
        .await
    }
}

async fn send(destination: Destination, client: Client, per_second: u32, requests: Arc<Mutex<Vec<Request>>>) {
    let connections = Connections::of(client);
    let mut clock = interval(Duration::from_secs(1) / per_second);
    clock.set_missed_tick_behavior(MissedTickBehavior::Skip);
    for turn in 0.. {
        clock.tick().await;
        requests.lock().expect("requests").push(Request { sent: Timestamp::now(), result: None });
        let (destination, connections, requests) =
            (destination.clone(), connections.clone(), requests.clone());
        tokio::spawn(async move {
            let result = destination.send(connections, turn).await.map_err(|error| format!("{error:#}"));
            requests.lock().expect("requests")[turn].result = Some(result);
        });
    }
}

impl Tally {
    pub fn lost(&self) -> usize {
        self.failures.values().map(|losses| losses.count).sum()
    }

    pub fn sent(&self) -> usize {
        self.lost() + self.answered.values().sum::<usize>()
    }

    /// Whether it lost more than chance explains. Two runs of one thing differ, if only in how many requests are in
    /// flight as a pod exits, so the difference must pass three standard deviations of two Poisson counts.
    pub fn is_worse_than(&self, other: &Self) -> bool {
        self.lost().saturating_sub(other.lost()).pow(2) > 9 * (self.lost() + other.lost())
    }

    fn add(&mut self, sent: Timestamp, result: Result<String, String>) {
        match result {
            Ok(pod) => *self.answered.entry(pod).or_default() += 1,
            Err(cause) => {
                let losses =
                    self.failures.entry(cause).or_insert(Losses { count: 0, first: sent, last: sent });
                losses.count += 1;
                losses.last = sent;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn losing(count: usize) -> Tally {
        let mut tally = Tally::default();
        (0..count).for_each(|_| tally.add(Timestamp::UNIX_EPOCH, Err("refused".into())));
        tally
    }

    #[test]
    fn only_more_losses_than_chance_explains_are_worse() {
        for (with, without, is_worse) in [
            (0, 0, false),
            (6, 3, false),
            (10, 0, true),
            (400, 375, false),
            (500, 375, true),
            (0, 375, false),
        ] {
            assert_eq!(losing(with).is_worse_than(&losing(without)), is_worse, "{with} against {without}");
        }
    }
}
