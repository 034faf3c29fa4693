//! Follows drains until they end, or until waiting does.

use std::time::Duration;

use sluice_objects::Node;
use tokio::time::{Instant, sleep};

use super::display::Display;
use crate::{
    Error,
    cluster::{Cluster, Standing},
    flags::DrainFlags,
    report::{self, NodeReport},
};

const POLL: Duration = Duration::from_secs(1);
/// Long enough for a standby to take over from an actuator that crashed.
const PICKUP: Duration = Duration::from_secs(30);
/// Listing a large cluster is costly, so the next listing waits this many times as long as the last one took.
const REST: u32 = 4;

struct Follower<'a> {
    cluster: &'a Cluster,
    flags: &'a DrainFlags,
    display: Display,
    nodes: Vec<Node>,
    /// One for each node.
    reports: Vec<NodeReport>,
    next_listing: Instant,
}

/// Returns the last that was seen of each drain, however it ends. A `timeout` of zero waits for ever.
pub(super) async fn run(
    cluster: &Cluster,
    nodes: Vec<Node>,
    flags: &DrainFlags,
    timeout: Duration,
    display: Display,
) -> (Vec<NodeReport>, Result<(), Error>) {
    let reports = nodes.iter().map(NodeReport::brief).collect();
    let mut follower = Follower { cluster, flags, display, nodes, reports, next_listing: Instant::now() };
    let outcome = tokio::select! {
        outcome = follower.follow() => outcome,
        () = sleep(timeout), if !timeout.is_zero() => Err(follower.out_of_time()),
        Ok(()) = tokio::signal::ctrl_c() => Err(Error::Interrupted(follower.unfinished())),
    };
    (follower.reports, outcome)
}

impl Follower<'_> {
    async fn follow(&mut self) -> Result<(), Error> {
        let started = Instant::now();
        loop {
            // A drain may well restart the API server, so a failed read is shown and tried again.
            let trouble = match self.read_nodes().await {
                Err(error @ Error::Api { code: Some(401 | 403), .. }) => return Err(error),
                Err(error) => Some(error),
                Ok(()) if started.elapsed() > PICKUP && self.is_ignored() => return Err(self.out_of_time()),
                Ok(()) => self.read_details().await.err(),
            };
            self.display.show(&self.reports, trouble.as_ref())?;
            let goes_on = |it| matches!(it, Standing::Requested | Standing::Queued | Standing::Draining);
            if self.named(goes_on).is_empty() {
                let cancelled = self.unfinished();
                return if cancelled.is_empty() { Ok(()) } else { Err(Error::Cancelled(cancelled)) };
            }
            sleep(POLL).await;
        }
    }

    async fn read_nodes(&mut self) -> Result<(), Error> {
        for (node, report) in self.nodes.iter_mut().zip(&mut self.reports) {
            match self.cluster.refresh(node).await? {
                None => report.standing = Standing::Gone,
                Some(fresh) if fresh.metadata.resource_version == node.metadata.resource_version => {}
                Some(fresh) => {
                    report.standing = Standing::of(&fresh);
                    *node = fresh;
                    self.next_listing = Instant::now();
                }
            }
        }
        Ok(())
    }

    async fn read_details(&mut self) -> Result<(), Error> {
        let began = Instant::now();
        if began < self.next_listing {
            return Ok(());
        }
        let snapshot = self.cluster.drain_snapshot(&self.nodes).await?;
        let fresh = report::present(self.cluster, &snapshot, &self.nodes, self.flags).await?;
        for (report, fresh) in self.reports.iter_mut().zip(fresh) {
            if report.standing != Standing::Gone {
                *report = fresh;
            }
        }
        self.next_listing = Instant::now() + REST * began.elapsed();
        Ok(())
    }

    fn is_ignored(&self) -> bool {
        self.reports.iter().any(|report| report.standing == Standing::Requested)
    }

    fn out_of_time(&self) -> Error {
        if self.is_ignored() {
            Error::NoActuator(self.unfinished())
        } else {
            Error::TimedOut(self.unfinished())
        }
    }

    fn unfinished(&self) -> String {
        self.named(|it| !matches!(it, Standing::Drained | Standing::Gone))
    }

    /// The names of the nodes whose standing passes the test, parted by spaces as on a command line.
    fn named(&self, stands: impl Fn(Standing) -> bool) -> String {
        let reports = self.reports.iter().filter(|report| stands(report.standing));
        reports.map(|report| report.name.as_str()).collect::<Vec<_>>().join(" ")
    }
}
