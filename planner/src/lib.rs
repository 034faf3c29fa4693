//! Stateless gRPC server that plans EndpointSlices and node termination.
//!
//! A call passes through `listener` (connections and TLS), `routes` (which service), `layers` (limits,
//! threads and telemetry) and `service` or `json` (the call into `sluice-plan`).
//!
//! `schema` is public for its fuzz target. No item here is part of the compatibility promise.

mod args;
mod caller;
mod error;
mod json;
mod layers;
mod listener;
mod metrics;
mod routes;
pub mod schema;
mod service;
mod slices;
mod status;

pub use args::Args;
pub use error::Error;
use sluice_runtime::admin::{self, Readiness};
use tokio_util::sync::CancellationToken;

use crate::{listener::Listener, routes::Router};

/// Serves until `stop` is cancelled, then finishes the calls in flight.
pub async fn run(args: Args, stop: CancellationToken) -> Result<(), Error> {
    let readiness = Readiness::default();
    let (router, mut health) = Router::new(&args).await;
    let listener = Listener::bind(&args).await?;
    readiness.set(true);
    admin::spawn(args.admin_listen, readiness.clone()).await?;

    let leave = async {
        stop.cancelled().await;
        readiness.set(false);
        health.stop_serving().await;
        // Callers learn of a pod's end a little after the pod does.
        tokio::time::sleep(args.shutdown_delay).await;
        health.end_watches().await;
    };
    listener.serve(router, leave).await;
    Ok(())
}
