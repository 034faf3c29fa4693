//! All that the leader does. The binary, `--uninstall` and the simulation all start here.

use std::{sync::Arc, time::Duration};

use clap::ValueEnum;
use sluice_objects::status::Settings;
use sluice_proto::planner::v1;
use tokio::{
    sync::watch::{Receiver, Sender},
    task::JoinSet,
    time::{sleep_until, timeout},
};
use tokio_util::sync::CancellationToken;
use tracing::{Instrument, debug, info_span};

use crate::{
    cluster::{Api, Events, Outside},
    departures::Departures,
    drains::Drains,
    index::{Event, RelatedEvent},
    outcomes,
    slices::{Mode, Publisher},
    state::{Shared, State},
    termination::{Writer, status},
    traffic,
};

const LONGEST_SLEEP: Duration = Duration::from_secs(3600);
/// Drains come in runs, so their watches outlast each one.
const LINGER: Duration = Duration::from_secs(300);
/// An Event may have been dropped, or be about to expire. One that was recorded lately is not sent again.
const WARN_AGAIN: Duration = Duration::from_secs(300);

/// Publishes slices and drains nodes until `stop`, or, when uninstalling, until nothing is left to undo.
///
/// The caller feeds `state`, and calls this once its watches have synced. With admission, that includes the kinds of
/// [`Outside::watch_related`].
pub async fn lead(
    state: Shared,
    outside: Arc<dyn Outside>,
    audit_interval: Duration,
    stop: CancellationToken,
) {
    let stop = stop.child_token();
    let api = Api::new(outside.clone());
    let (events, send_events) = Events::new(outside.clone());
    let drainer = drain(state.clone(), Writer::new(outside.clone(), stop.clone()).into(), events.clone());
    let warner = stop.run_until_cancelled(warn_of_settings(state.clone(), events.clone()));
    let recorder = outcomes::record(state.clone(), outside.clone(), events.clone(), stop.clone());
    let reader = stop.run_until_cancelled(traffic::read(state.clone(), outside.clone()));
    let publisher = Publisher::new(state, api, outside, events);
    let drain = async {
        drainer.await;
        stop.cancel();
    };
    tokio::join!(biased; publisher.run(audit_interval, stop.clone()), drain, warner, recorder, reader, send_events);
}

/// Runs drains and departures until the writer is stopped, or, when uninstalling, until nothing is left to undo.
async fn drain(state: Shared, writer: Arc<Writer>, events: Events) {
    let drains = Arc::new(Drains::new(state.clone(), writer.clone(), events.clone()));
    let departures = Arc::new(Departures::new(state.clone(), writer.clone(), events));
    let related_wanted = Sender::new(false);
    let settings = settings(&state.lock());
    let status_namespace = state.lock().drains.settings().status_namespace.clone();
    tokio::select! {
        biased;
        () = start_syncs(&state, &writer, &drains, &departures, &related_wanted) => {}
        () = watch_related(&*writer.outside, &state, related_wanted.subscribe()) => {}
        () = drains.poll_instances() => {}
        () = status::publish(&writer, settings, status_namespace, || state.lock().webhooks.clone()) => {}
    }
}

/// Starts a sync for each node and each namespace that is due.
async fn start_syncs(
    state: &Shared,
    writer: &Writer,
    drains: &Arc<Drains<Shared>>,
    departures: &Arc<Departures<Shared>>,
    related_wanted: &Sender<bool>,
) {
    let mut syncs = JoinSet::new();
    loop {
        let next_due = {
            let (state, now) = (&mut *state.lock(), writer.now());
            let policy = &state.drains.settings().policy;
            if policy.uninstall && state.is_at_rest() {
                return;
            }
            // With admission, every replica watches those kinds all the time.
            let wanted = state.needs_related() && !(policy.admission || policy.observe);
            related_wanted.send_if_modified(|it| std::mem::replace(it, wanted) != wanted);
            while let Some(key) = state.drains.next(now.instant) {
                let span = info_span!("sync_drains", node = %key);
                syncs.spawn(drains.clone().sync(key).instrument(span));
            }
            while let Some(namespace) = state.departures.next(&state.index, now) {
                let span = info_span!("sync_departures", namespace = &*namespace);
                syncs.spawn(departures.clone().sync(namespace).instrument(span));
            }
            let due = [state.drains.next_due(), state.departures.next_due()];
            due.into_iter().flatten().min().unwrap_or(now.instant + LONGEST_SLEEP)
        };
        tokio::select! {
            biased;
            () = writer.stop.cancelled() => break,
            Some(ended) = syncs.join_next() => ended.expect("a sync panicked"),
            () = state.drain_work() => {}
            () = sleep_until(next_due) => {}
        }
    }
    syncs.join_all().await;
}

/// Records a Warning on each Service that has a setting which is ignored. In shadow mode nothing is written.
async fn warn_of_settings(state: Shared, events: Events) {
    let added = state.lock().warnings.added.clone();
    while state.lock().slices.settings().mode != Mode::Shadow {
        let notes = state.lock().warnings.all();
        for (object, note) in notes.iter().filter_map(|note| Some((note.object.as_ref()?, note))) {
            events.warn(object, &note.reason, &note.message);
        }
        let _ = timeout(WARN_AGAIN, added.notified()).await;
    }
}

/// Runs the watches that only drains and outcomes need, and only while pods are leaving.
async fn watch_related(outside: &dyn Outside, state: &Shared, mut wanted: Receiver<bool>) {
    while wanted.wait_for(|wanted| *wanted).await.is_ok() {
        debug!("starting the watches for drains");
        let idle = async { while timeout(LINGER, wanted.changed()).await.is_ok() || *wanted.borrow() {} };
        let sink = |event| state.apply(event);
        tokio::select! {
            biased;
            () = outside.watch_related(&sink) => {}
            () = idle => {}
        }
        state.apply(Event::Related(RelatedEvent::Stopped));
    }
}

fn settings(state: &State) -> Settings {
    let slices = state.slices.settings();
    Settings {
        services: slices.mode.to_possible_value().map(|it| it.get_name().into()).unwrap_or_default(),
        stop_delay: state.drains.settings().stop_delay.clone(),
        gauge: state.index.gauged.gauges.is_some(),
        slices: v1::SlicePolicy { managed_by: slices.managed_by.clone(), ..slices.policy.clone() },
        drains: state.drains.settings().policy.clone(),
    }
}
