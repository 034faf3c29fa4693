//! Admission webhooks, through which Sluice protects the pods that other software evicts or deletes.
//!
//! Every replica answers, leader or not. Whatever goes wrong here, the API server carries on without Sluice.
//!
//! 1. `registration` keeps the `credentials` and the `token` in a Secret, and the `configurations` that name each
//!    `webhook`.
//! 2. `server` accepts the API server's connections and checks the token. `size` passes over a review that holds
//!    too much.
//! 3. `reviewer` reads each `review`, and passes it to one of three rules:
//!    - `eviction` answers an `eviction_request`, with the facts that `lookup` reads from the API server.
//!    - `hold` keeps a withdrawn pod unready.
//!    - `stop_delay` gives a new pod a preStop sleep.
//! 4. `health` tells the first two whether Sluice is working, and `delay` tells the last how long to wait.
//! 5. `probe` checks that the API server really gets its answers.

mod args;
mod configurations;
mod credentials;
mod delay;
mod eviction;
mod eviction_request;
mod health;
mod hold;
mod lookup;
mod metrics;
mod probe;
mod registration;
mod review;
mod reviewer;
mod server;
mod size;
mod stop_delay;
mod token;
mod webhook;

use std::{io, net::SocketAddr, sync::Arc, time::Duration};

use sluice_objects::status::Webhooks;
use sluice_plan::shared::is_admitted;
pub use sluice_plan::shared::{Deferral, Verdict, is_held};
use tokio::{net::TcpListener, sync::watch, task::JoinHandle};
use tokio_util::sync::CancellationToken;
use tracing::{info, warn};

pub(crate) use self::{
    args::Args,
    configurations::Address,
    health::Health,
    probe::{Fault, await_echo},
    registration::{Error as RegistrationError, unregister},
};
use self::{
    configurations::Scope, credentials::Serving, metrics::Metrics, registration::Registration,
    reviewer::Reviewer,
};
pub use self::{
    eviction::{defer, review as review_eviction},
    eviction_request::EvictionRequest,
    reviewer::review_pod,
};
use crate::{cluster::Outside, state::Shared};

/// Why admission could not start.
#[derive(Debug, thiserror::Error)]
pub enum SetupError {
    #[error("cannot listen on {0} (--webhook-listen)")]
    Listen(SocketAddr, #[source] io::Error),
    #[error(transparent)]
    Files(#[from] credentials::Error),
}

/// What admission shares with the rest of the actuator.
pub(crate) struct Parts {
    pub client: kube::Client,
    pub address: Address,
    pub state: Shared,
    pub outside: Arc<dyn Outside>,
    pub health: Health,
    /// The delay of a Service that names none.
    pub withdraw_delay: Duration,
}

/// The running webhook server.
pub(crate) struct Admission {
    serving: watch::Receiver<Option<Arc<Serving>>>,
    server: JoinHandle<()>,
    state: Shared,
}

impl Admission {
    /// Serves in the background until `stop`. Returns `None` if admission is off.
    pub(crate) async fn start(
        args: &Args,
        parts: Parts,
        stop: &CancellationToken,
    ) -> Result<Option<Self>, SetupError> {
        let metrics = Metrics::register();
        let Some(listen) = args.webhook_listen else { return Ok(None) };
        let Parts { client, address, state, outside, health, withdraw_delay } = parts;
        let files = args.files();
        // A wrong path is a mistake in the flags, so it ends the start. Later failures are only retried.
        files.as_ref().map(credentials::Files::read).transpose()?;
        let listener = TcpListener::bind(listen).await.map_err(|error| SetupError::Listen(listen, error))?;
        info!(address = %listen, "serving admission");

        if address.needs_dns {
            warn!(
                "kube-system cannot opt in, since the planner is found through DNS; use pods:// or --planner-fallback"
            );
        }
        let (publish, serving) = watch::channel(None);
        let (report, unregistered) = watch::channel(None);
        state.lock().webhooks = Some(Webhooks::default());
        if let Some(scope) = address.scope.clone() {
            tokio::spawn(warn_if_empty(scope, state.clone()));
        }
        tokio::spawn(Registration::new(client, address, files, publish).keep(outside.clone(), report));
        tokio::spawn(probe::repeat(
            outside.clone(),
            state.clone(),
            unregistered,
            metrics.unreachable.clone(),
        ));
        tokio::spawn(health.clone().keep());
        let reviewer = Reviewer {
            state: state.clone(),
            outside,
            health,
            withdraw_delay,
            observes: args.observes(),
            metrics,
        };
        let server = tokio::spawn(server::serve(listener, serving.clone(), Arc::new(reviewer), stop.clone()));
        Ok(Some(Self { serving, server, state }))
    }

    /// Completes once this replica has a certificate and the token, and knows enough to review an eviction.
    pub(crate) fn can_answer(&self) -> impl Future<Output = ()> + use<> {
        let (mut serving, state) = (self.serving.clone(), self.state.clone());
        async move {
            state.related_synced().await;
            let _ = serving.wait_for(Option::is_some).await;
        }
    }

    /// After `stop`, waits for the reviews in flight. One that was cut off would let its eviction through.
    pub(crate) async fn finish(self) {
        let _ = tokio::time::timeout(webhook::TIMEOUT, self.server).await;
    }
}

/// A mistyped label would otherwise protect nothing, and say nothing.
async fn warn_if_empty(scope: Scope, state: Shared) {
    state.related_synced().await;
    if !state.lock().index.related.namespaces.within("").any(|it| is_admitted(it, Some(&scope.selector))) {
        warn!(
            selector = scope.text,
            "--admission-namespaces selects no namespace yet, so no pod is protected"
        );
    }
}
