//! The leader's loop: takes the outcomes that are due, and shows them in the metric, in Events and in the history.

use std::{sync::Arc, time::Duration};

use prometheus::IntCounterVec;
use sluice_objects::history::{History, KEY, NAME, Outcome};
use sluice_plan::shared::Protection;
use sluice_proto::planner::v1::{Severity, Waiver};
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;
use tracing::{info, warn};

use super::{
    history,
    tracker::{Judged, Tracker, UNDONE, UNFINISHED},
};
use crate::{
    cluster::{Api, Events, Outside, config_map},
    index::Index,
    metrics::counters,
    slices,
    work::Now,
};

const TICK: Duration = Duration::from_millis(500);
const SHORTEST_PAUSE: Duration = Duration::from_secs(2);
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(10);

/// The part of the actuator's state that outcomes work on.
pub(crate) struct View<'a> {
    pub index: &'a Index,
    pub slices: &'a slices::Tracker,
    pub outcomes: &'a mut Tracker,
}

pub(crate) trait Access {
    /// Runs `change` under the state's lock.
    fn edit<R>(&self, change: impl FnOnce(View) -> R) -> R;
}

/// Records outcomes until `stop`, and then writes what is left.
pub(crate) async fn record(
    state: impl Access,
    outside: Arc<dyn Outside>,
    events: Events,
    stop: CancellationToken,
) {
    let counts = register();
    let Some(namespace) = state.edit(|it| it.outcomes.namespace().map(String::from)) else { return };
    let mut recorder =
        Recorder { api: Api::new(outside.clone()), namespace, stored: None, new: History::default() };
    // Without the stored history the stops of the last minute are counted, perhaps for the second time.
    if let Some(Some(stored)) = stop.run_until_cancelled(recorder.read(outside.as_ref())).await {
        state.edit(|it| it.outcomes.skip_through(&stored.pod_version));
    }
    let mut next_write = Instant::now();
    loop {
        let is_last = stop.run_until_cancelled(sleep(TICK)).await.is_none();
        let now = || Now { wall: outside.now(), instant: Instant::now() };
        let mut due = Some(state.edit(|it| it.outcomes.returns(it.index, now())));
        while let Some(outcomes) = due {
            for judged in outcomes {
                show(&judged, &counts, &events);
                history::add(&mut recorder.new, judged.record, judged.version);
            }
            tokio::task::yield_now().await;
            due = state.edit(|it| it.outcomes.judge(it.index, it.slices, now(), is_last));
        }
        if !recorder.new.totals.is_empty() && (is_last || next_write <= Instant::now()) {
            let pause = recorder.write(outside.as_ref()).await;
            next_write = Instant::now() + pause.unwrap_or(PAUSE_AFTER_FAILURE);
        }
        if is_last {
            return;
        }
    }
}

struct Recorder {
    api: Api,
    namespace: String,
    /// `None` until it has been read. Nothing is written before that, or an earlier leader's records would be lost.
    stored: Option<History>,
    /// What has yet to be written.
    new: History,
}

impl Recorder {
    async fn read(&mut self, outside: &dyn Outside) -> Option<&History> {
        if self.stored.is_none() {
            let text = self.api.config_map(&self.namespace, NAME, KEY).await;
            let text = text.inspect_err(|error| warn!(%error, "cannot read the history; retrying")).ok()?;
            let parse = |text: String| {
                History::parse(&text)
                    .inspect_err(|error| warn!(%error, "the history is unreadable; starting anew"))
                    .ok()
            };
            self.stored =
                Some(text.and_then(parse).unwrap_or(History { since: outside.now(), ..History::default() }));
        }
        self.stored.as_ref()
    }

    /// Returns the pause that is due before the next write.
    async fn write(&mut self, outside: &dyn Outside) -> Option<Duration> {
        let mut whole = self.read(outside).await?.clone();
        history::append(&mut whole, &self.new);
        let text = history::encode(&mut whole, outside.now());
        let written = self.api.write(config_map::apply(&self.namespace, NAME, KEY, &text)).await;
        written.inspect_err(|error| warn!(%error, "cannot write the history; retrying")).ok()?;
        (self.stored, self.new) = (Some(whole), History::default());
        Some(config_map::pause_after(&text).max(SHORTEST_PAUSE))
    }
}

fn show(Judged { record, event, .. }: &Judged, counts: &IntCounterVec, events: &Events) {
    let (outcome, reason) = (record.outcome.to_string(), &record.reason);
    counts.with_label_values(&[&outcome, reason]).inc();
    let Some((pod, message)) = event else { return };
    info!(namespace = record.namespace, pod = record.pod, outcome, reason, "a departure has ended");
    let severity = if matches!(record.outcome, Outcome::Unprotected | Outcome::Cut) {
        Severity::Warning
    } else {
        Severity::Normal
    };
    events.publish(pod, severity, "Departed", &format!("{outcome} ({reason}): {message}"));
}

/// A series that starts at zero lets an alert see its first step.
fn register() -> IntCounterVec {
    let help = "Pods of Services that stopped, or whose departure was undone";
    let counts = counters("sluice_departure_outcomes_total", help, &["outcome", "reason"]);
    let protections = [Protection::NotServing, Protection::StopDelay, Protection::Withdrawn];
    let protected = protections.into_iter().map(|it| (Outcome::Protected, format!("{it:?}")));
    let unprotected =
        (1..).map_while(|it| Waiver::try_from(it).ok()).map(|it| (Outcome::Unprotected, format!("{it:?}")));
    for (outcome, reason) in protected
        .chain(unprotected)
        .chain([(Outcome::Returned, UNDONE.into()), (Outcome::Cut, UNFINISHED.into())])
    {
        counts.with_label_values(&[outcome.to_string(), reason]);
    }
    counts
}
