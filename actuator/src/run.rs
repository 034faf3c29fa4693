//! Starts the actuator's tasks and ends them.

use std::{sync::Arc, time::Duration};

use kube::{Config, config::KubeConfigOptions};
use sluice_runtime::{admin, shutdown, telemetry};
use tracing::info;

use crate::{
    Args, Error, api, feed,
    leader::Election,
    live::Live,
    planner::Planner,
    provider::Provider,
    state::{Shared, State},
    uninstall,
    work::work,
};

/// How long writes in flight get to finish after SIGTERM.
const SHUTDOWN_GRACE: Duration = Duration::from_secs(10);

/// Runs until SIGTERM or SIGINT.
pub async fn run(args: Args) -> Result<(), Error> {
    let telemetry = telemetry::init("sluice-actuator", &args.telemetry)?;
    let stop = shutdown::on_signal().map_err(Error::Signals)?;
    let config = cluster_config().await?;
    let settings = args.slices.settings();
    info!(cluster = %config.cluster_url, services = ?settings.mode, settings.managed_by, "starting");

    let client = api::connect(config)?;
    if args.drains.uninstall {
        return uninstall::run(&args, client, stop).await;
    }
    let election = Election::new(&client, &args.election);
    let outside = Arc::new(Live {
        client: client.clone(),
        leadership: election.leadership(),
        planner: Some(Planner::new(&args.planner, &client)?),
        provider: args.drains.instance_provider.clone().map(Provider::new),
    });
    let state = Shared::new(State::new(settings).with_drains(args.drains.settings()));

    let readiness = admin::Readiness::default();
    admin::spawn(args.admin_listen, readiness.clone()).await?;

    let work = work(state.clone(), outside, args.slices.audit_interval, stop.clone());
    let lead = async {
        if stop.run_until_cancelled(state.synced()).await.is_none() {
            return Ok(());
        }
        info!("every watch has synced");
        // A standby is ready too, or a rolling update would wait for ever.
        readiness.set(true);
        election.lead(&stop, || state.lock().slices.stand_by(), work).await
    };
    let out_of_time = async {
        stop.cancelled().await;
        tokio::time::sleep(SHUTDOWN_GRACE).await;
    };
    let result = tokio::select! {
        () = feed::index(client, state.clone()) => Ok(()),
        result = lead => result,
        () = out_of_time => Ok(()),
    };
    info!("stopped");
    telemetry.flush().await;
    Ok(result?)
}

/// Never `~/.kube/config` by default: a controller must not wander into whichever cluster its user last used.
async fn cluster_config() -> Result<Config, Error> {
    match std::env::var_os("KUBECONFIG") {
        Some(paths) if !paths.is_empty() => Ok(Config::from_kubeconfig(&KubeConfigOptions::default()).await?),
        _ => Ok(Config::incluster()?),
    }
}
