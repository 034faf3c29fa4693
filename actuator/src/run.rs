//! Starts the actuator's tasks and ends them.

use std::{sync::Arc, time::Duration};

use futures::{FutureExt, StreamExt, future::OptionFuture, stream};
use kube::{Client, Config};
use sluice_objects as objects;
use sluice_runtime::{admin, shutdown, telemetry};
use tokio::time::{Instant, timeout};
use tracing::info;

use crate::{
    Args, Error,
    admission::{Admission, Fault, Health, Parts, await_echo},
    cluster::{Api, Outside, Real, api, gauge::Gauges, leader::Election, planner::Planner},
    index::Name,
    lead::lead,
    slices::{Mode, gone},
    state::{Shared, State},
    traffic, uninstall,
    watch::{self, feed},
};

/// How long writes in flight get to finish after SIGTERM.
const SHUTDOWN_GRACE: Duration = Duration::from_secs(10);
/// Slices wait for [`recall_deleted_nodes`], so it gives up after this time.
const RECALL_TIMEOUT: Duration = Duration::from_secs(5);
const RECALLS_AT_ONCE: usize = 16;

/// Runs until SIGTERM or SIGINT.
pub async fn run(args: Args) -> Result<(), Error> {
    let telemetry = telemetry::init("sluice-actuator", &args.telemetry)?;
    if let Some(flag) = args.drains.that_writes().filter(|_| args.admission.observes()) {
        return Err(Error::OnlyObserves(flag));
    }
    let stop = shutdown::on_signal().map_err(Error::Signals)?;
    let (client, cluster) = connect().await?;
    let settings = args.slices.settings();
    info!(%cluster, services = ?settings.mode, settings.managed_by, "starting");

    if args.admission.probe_webhooks {
        let outside = Real::alone(client);
        return Ok(stop.run_until_cancelled(await_echo(&outside)).await.unwrap_or(Err(Fault::Silent))?);
    }
    if args.drains.uninstall || args.drains.undo {
        return uninstall::run(&args, client, stop).await;
    }
    let watching = watch::careful(client.clone());
    let election = Election::new(&watching, &args.election);
    let planner = Planner::new(&args.planner, &watching)?;
    let mut drains = args.drains.settings();
    let outside = Arc::new(Real {
        client: client.clone(),
        leadership: election.leadership(),
        planner: Some(planner.clone()),
        provider: args.drains.provider()?,
        gauges: Gauges::new(args.gauges.gauge_token_file.clone()),
        node_claims: drains.node_claims,
    });
    let namespace = args.election.namespace(&client);
    let address = args.admission.address(namespace.clone(), args.planner.needs_dns());
    args.admission.apply_to(&mut drains, &address);
    // A shadow runs beside the actuator whose history that is.
    drains.history_namespace = (settings.mode != Mode::Shadow).then(|| namespace.clone());
    drains.status_namespace = Some(namespace.clone());
    let withdraw_delay = drains.policy.withdraw_delay.and_then(|it| it.try_into().ok()).unwrap_or_default();
    let state = Shared::new(State::new(settings).with_drains(drains));
    if let Some(target) = &args.gauges.gauge {
        state.lock().index.gauged.gauges = Some(traffic::gauges_at(target));
        tokio::spawn(traffic::keep_delays(state.clone(), outside.clone(), namespace));
    }
    let parts = Parts {
        client: watching.clone(),
        address,
        state: state.clone(),
        outside: outside.clone(),
        health: Health::new(election.anyones_leadership(), planner),
        withdraw_delay,
    };
    let admission = Admission::start(&args.admission, parts, &stop).await?;

    let readiness = admin::Readiness::default();
    admin::spawn(args.admin_listen, readiness.clone()).await?;

    let work = lead(state.clone(), outside.clone(), args.slices.audit_interval, stop.clone());
    let lead = async {
        if stop.run_until_cancelled(state.synced()).await.is_none() {
            return Ok(());
        }
        info!("every watch has synced");
        recall_deleted_nodes(&state, &Api::new(outside.clone())).await;
        // A standby is ready too, or a rolling update would wait for ever.
        match admission.as_ref().map(Admission::can_answer) {
            None => readiness.set(true),
            // The election does not wait for this: slices and drains need no webhook.
            Some(can_answer) => _ = tokio::spawn(can_answer.map(move |()| readiness.set(true))),
        }
        election.lead(&stop, || state.lock().slices.stand_by(), work).await
    };
    let out_of_time = async {
        stop.cancelled().await;
        tokio::time::sleep(SHUTDOWN_GRACE).await;
    };
    let feed = async {
        let sink = |event| state.apply(event);
        // Any replica may be asked to review an eviction at any time.
        let related = OptionFuture::from(args.admission.is_on().then(|| outside.watch_related(&sink)));
        tokio::join!(feed::always(&watching, &sink), related);
    };
    let result = tokio::select! {
        () = feed => Ok(()),
        result = lead => result,
        () = out_of_time => Ok(()),
    };
    if let Some(admission) = admission {
        stop.cancel();
        admission.finish().await;
    }
    info!("stopped");
    telemetry.flush().await;
    Ok(result?)
}

/// A deleted Node's pods stay Ready for about a minute, until Kubernetes collects them. No watch event tells an
/// actuator that starts in that time.
async fn recall_deleted_nodes(state: &Shared, api: &Api) {
    let deleted: Vec<_> = {
        let index = &mut state.lock().index;
        let missing: Vec<_> =
            index.pods.nodes().filter(|it| index.nodes.get(it).is_none()).cloned().collect();
        missing.iter().for_each(|name| index.nodes.found_missing(name.clone()));
        missing.into_iter().filter(|name| gone::show_deleted(index, name)).collect()
    };
    // The Nodes may have been listed before the pods, so one may only be new.
    let confirm = async |name: Name| {
        if let Ok(None) = api.get::<objects::Node>("", &name).await {
            state.lock().index.nodes.found_deleted(name, Instant::now());
        }
    };
    let _ =
        timeout(RECALL_TIMEOUT, stream::iter(deleted).for_each_concurrent(RECALLS_AT_ONCE, confirm)).await;
}

/// Never `~/.kube/config` by default: a controller must not wander into whichever cluster its user last used.
async fn connect() -> Result<(Client, http::Uri), Error> {
    let is_named = std::env::var_os("KUBECONFIG").is_some_and(|paths| !paths.is_empty());
    let config = is_named.then(|| sluice_client::load(&Default::default())).transpose()?.flatten();
    let (url, client) = match config {
        Some(config) => (config.cluster_url.clone(), sluice_client::connect(config, api::connect).await?),
        None => {
            let config = Config::incluster()?;
            (config.cluster_url.clone(), api::connect(config)?)
        }
    };
    Ok((client, url))
}
