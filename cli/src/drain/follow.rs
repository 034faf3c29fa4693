//! Asks for drains, and follows them until they end or until waiting does.

use std::{collections::VecDeque, time::Duration};

use sluice_objects::Node;
use sluice_proto::planner::v1::Stage;
use tokio::time::{Instant, sleep};

use super::{args::Args, display::Display, refuse};
use crate::{
    Error,
    cluster::{Cluster, Standing},
    output,
    report::{self, NodeReport},
};

const POLL: Duration = Duration::from_millis(500);
/// Long enough for a standby to take over from an actuator that crashed.
const PICKUP: Duration = Duration::from_secs(30);
/// Where the plugin must plan for itself, that is costly in a large cluster. So each look at the details waits
/// this many times as long as the last one took.
const REST: u32 = 4;
/// How often to look for the actuator's last word on a drain, which may hold a warning.
const LAST_LOOKS: usize = 4;

struct Follower<'a> {
    cluster: &'a Cluster,
    args: &'a Args,
    display: Display,
    /// The nodes that wait for their turn under `--max-parallel`.
    unasked: VecDeque<Node>,
    nodes: Vec<Node>,
    /// One for each of `nodes`.
    reports: Vec<NodeReport>,
    last_request: Instant,
    next_details: Instant,
}

/// Returns the last that was seen of each drain, however it ends.
pub(super) async fn run(
    cluster: &Cluster,
    nodes: Vec<Node>,
    args: &Args,
    display: Display,
) -> (Vec<NodeReport>, Result<(), Error>) {
    let now = Instant::now();
    let mut follower = Follower {
        cluster,
        args,
        display,
        unasked: nodes.into(),
        nodes: Vec::new(),
        reports: Vec::new(),
        last_request: now,
        next_details: now,
    };
    let outcome = match follower.ask().await {
        Ok(()) if !args.no_wait => tokio::select! {
            outcome = follower.follow() => outcome,
            () = sleep(args.timeout), if !args.timeout.is_zero() => Err(follower.out_of_time()),
            Ok(()) = tokio::signal::ctrl_c() => Err(Error::Interrupted(follower.unfinished())),
        },
        asked => asked,
    };
    let Follower { display, unasked, nodes, mut reports, .. } = follower;
    if !unasked.is_empty() {
        let names: Vec<_> = unasked.iter().map(|node| node.metadata.name.as_str()).collect();
        output::complain("warning", &format!("no drain was asked of {}", names.join(" ")));
    }
    if let Display::Silent = display {
        // The drain's own outcome matters more than its Events.
        let _ = report::complete(cluster, &nodes, &mut reports).await;
    }
    reports.extend(unasked.iter().map(NodeReport::brief));
    (reports, outcome)
}

fn goes_on(standing: Standing) -> bool {
    matches!(standing, Standing::Requested | Standing::Queued | Standing::Draining)
}

impl Follower<'_> {
    /// Asks for as many drains as may run. None is begun once someone has cancelled another.
    async fn ask(&mut self) -> Result<(), Error> {
        let most = self.args.max_parallel.map_or(usize::MAX, usize::from);
        while let Some(node) = self.unasked.front()
            && self.reports.iter().filter(|report| goes_on(report.standing)).count() < most
            && self.named(|it| matches!(it, Standing::Cancelling | Standing::NotDraining)).is_empty()
        {
            // A node is open while it waits its turn, so it may have gained pods since the first check.
            if self.nodes.len() >= most {
                refuse::check(self.cluster, std::slice::from_ref(node), self.args).await?;
            }
            let node = self.cluster.request_drain(node, &self.args.request(), false).await?;
            self.unasked.pop_front();
            self.display.say(&format!("node/{}: drain requested", node.metadata.name))?;
            self.reports.push(NodeReport::brief(&node));
            self.nodes.push(node);
            self.last_request = Instant::now();
        }
        Ok(())
    }

    async fn follow(&mut self) -> Result<(), Error> {
        let mut last_looks = 0;
        loop {
            // A drain may well restart the API server, so a failed read is shown and tried again.
            let trouble = match self.read_nodes().await {
                Err(error @ Error::Api { code: Some(401 | 403), .. }) => return Err(error),
                Err(error) => Some(error),
                Ok(()) if self.last_request.elapsed() > PICKUP && self.is_ignored() => {
                    return Err(self.out_of_time());
                }
                Ok(()) => self.read_details().await.err(),
            };
            let is_behind = |report: &NodeReport| {
                let is_busy = report
                    .progress
                    .as_ref()
                    .is_some_and(|it| it.stage() != Stage::Drained && !it.terminating);
                report.standing == Standing::Drained && report.is_published && is_busy
            };
            last_looks = if self.reports.iter().any(is_behind) { last_looks + 1 } else { 0 };
            if !(1..=LAST_LOOKS).contains(&last_looks) {
                self.display.show(&self.reports, trouble.as_ref())?;
                if trouble.is_none() {
                    self.ask().await?;
                }
                let cancelled = self.unfinished();
                match self.named(goes_on).is_empty() {
                    true if !cancelled.is_empty() => return Err(Error::Cancelled(cancelled)),
                    true if self.unasked.is_empty() => return Ok(()),
                    _ => {}
                }
            }
            sleep(POLL).await;
        }
    }

    async fn read_nodes(&mut self) -> Result<(), Error> {
        for (node, report) in
            self.nodes.iter_mut().zip(&mut self.reports).filter(|(_, it)| goes_on(it.standing))
        {
            match self.cluster.refresh(node).await? {
                None => report.standing = Standing::Gone,
                Some(fresh) if fresh.metadata.resource_version == node.metadata.resource_version => {}
                Some(fresh) => {
                    report.standing = Standing::of(&fresh);
                    *node = fresh;
                    self.next_details = Instant::now();
                }
            }
        }
        Ok(())
    }

    async fn read_details(&mut self) -> Result<(), Error> {
        let began = Instant::now();
        if began < self.next_details {
            return Ok(());
        }
        let fresh = report::present(self.cluster, &self.nodes, &self.args.flags).await?;
        for (report, fresh) in self.reports.iter_mut().zip(fresh) {
            if report.standing != Standing::Gone {
                *report = fresh;
            }
        }
        self.next_details = Instant::now() + REST * began.elapsed();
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
