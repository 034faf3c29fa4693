//! Gets plans from the planner.
//!
//! `target` reads `--planner`, `discover` finds planner pods, `replicas` picks one for each call and
//! `connect` dials it. Planning has no side effects, so a call that fails is simply sent again.

mod args;
mod call;
mod connect;
mod discover;
mod error;
mod metrics;
mod replicas;

use std::{borrow::Borrow, error::Error, future::ready, sync::Arc, time::Duration};

pub(crate) use args::Args;
use bytes::Bytes;
pub(crate) use connect::SetupError;
pub use error::PlannerError;
use futures::{StreamExt, stream::FuturesUnordered};
use sluice_proto::planner::v1;
use tokio::time::{Instant, timeout};
use tonic::{Code, Status};
use tracing::debug;

use self::{
    call::Method,
    connect::Dialer,
    metrics::Metrics,
    replicas::{Replica, Replicas},
};
use crate::cluster::target::Target;
use crate::work::{BackOff, offload};

/// How long a call is retried. Short, since its snapshot ages meanwhile; the queue will take a new one.
const PATIENCE: Duration = Duration::from_secs(3);
/// How long a replica has to show that it is alive, after a call to it has failed.
const PROBE_TIMEOUT: Duration = Duration::from_secs(2);
const FIRST_PAUSE: Duration = Duration::from_millis(10);
const LONGEST_PAUSE: Duration = Duration::from_millis(250);

#[derive(Clone)]
pub(crate) struct Planner {
    replicas: Arc<Replicas>,
    metrics: Arc<Metrics>,
    timeout: Duration,
    fallback: bool,
}

impl Planner {
    pub(crate) fn new(args: &Args, cluster: &kube::Client) -> Result<Self, SetupError> {
        let metrics = Arc::new(Metrics::register());
        let replicas = Arc::new(Replicas::new(Dialer::new(args)?, metrics.replicas.clone()));
        match &args.planner {
            Target::Url { authority, .. } => replicas.set([authority.clone()].into()),
            Target::Pods(pods) => {
                drop(tokio::spawn(discover::follow(cluster.clone(), pods.clone(), replicas.clone())))
            }
        }
        Ok(Self { replicas, metrics, timeout: args.planner_timeout, fallback: args.planner_fallback })
    }

    pub(crate) async fn plan_slices(
        &self,
        request: v1::PlanSlicesRequest,
    ) -> Result<v1::SlicePlan, PlannerError> {
        self.plan(request).await
    }

    pub(crate) async fn plan_drains(
        &self,
        request: v1::PlanDrainsRequest,
    ) -> Result<v1::DrainPlan, PlannerError> {
        self.plan(request).await
    }

    pub(crate) async fn plan_departures(
        &self,
        request: Arc<v1::PlanDeparturesRequest>,
    ) -> Result<v1::DeparturePlan, PlannerError> {
        self.plan::<v1::PlanDeparturesRequest>(request).await
    }

    /// Whether plans can be had, found out without asking for one.
    pub(crate) async fn can_plan(&self) -> bool {
        if self.fallback {
            return true;
        }
        let replicas = self.replicas.all();
        let mut checks: FuturesUnordered<_> =
            replicas.iter().map(|it| call::can_plan(it, PROBE_TIMEOUT)).collect();
        (&mut checks).any(ready).await
    }

    async fn plan<M: Method>(
        &self,
        request: impl Borrow<M> + Send + 'static,
    ) -> Result<M::Plan, PlannerError> {
        let _timer = self.metrics.duration.with_label_values(&[M::NAME]).start_timer();
        // A snapshot is several times larger decoded, so only its encoding is kept during the call.
        let size = request.borrow().pod_count();
        let encoded = offload::if_large(size, move || Bytes::from(request.borrow().encode_to_vec())).await;
        match self.ask::<M>(encoded.clone()).await {
            Ok(response) => {
                self.metrics.planned_remotely();
                return M::plan_of(response).ok_or(PlannerError::NoPlan);
            }
            Err(status) if self.fallback && !call::is_about_the_snapshot(&status) => {
                self.metrics.fell_back(&error::describe(&status));
            }
            Err(status) => return Err(status.into()),
        }
        let in_process = move || M::decode(encoded).expect("encoded above").plan_in_process();
        Ok(tokio::task::spawn_blocking(in_process).await.map_err(|_| PlannerError::Panicked)??)
    }

    /// Tries each replica in turn, and then goes on trying with pauses unless there is a fallback.
    async fn ask<M: Method>(&self, request: Bytes) -> Result<M::Response, Status> {
        let started = Instant::now();
        let _ = timeout(PATIENCE, self.replicas.listed()).await;
        if self.fallback && self.replicas.are_down() {
            return Err(Status::unavailable("no planner is ready and answering"));
        }
        let mut back_off = BackOff::jittered(FIRST_PAUSE, LONGEST_PAUSE);
        let (mut attempts, mut tried) = (0, Vec::new());
        loop {
            let replica = self.replicas.pick(&tried);
            let answer = match &replica {
                Some(replica) => self.attempt::<M>(replica, request.clone()).await,
                None => Err(Status::unavailable("no planner pod is ready")),
            };
            let failure = match answer {
                Err(status) if call::is_transient(&status) => status,
                answer => return answer,
            };
            debug!(error = error::describe(&failure), "a planner call failed");
            tried.extend(replica.map(|replica| replica.authority.clone()));
            attempts += 1;
            // One more than there are replicas: a connection may have been closing as the call began.
            if attempts > self.replicas.len() {
                if self.fallback || started.elapsed() >= PATIENCE {
                    return Err(failure);
                }
                back_off.wait().await;
            }
        }
    }

    async fn attempt<M: Method>(&self, replica: &Replica, request: Bytes) -> Result<M::Response, Status> {
        let started = Instant::now();
        let answer = call::send::<M>(replica, request, self.timeout).await;
        let code = match &answer {
            Ok(_) => Code::Ok,
            Err(status) if call::is_transient(status) => Code::Unavailable,
            Err(status) => status.code(),
        };
        self.metrics.called(M::NAME, code);
        // A call that is shed or runs out of time may just be large. That must not cost other calls the replica.
        let is_down = matches!(code, Code::Unavailable | Code::DeadlineExceeded)
            && (answer.as_ref().is_err_and(|status| status.source().is_some())
                || !call::is_alive(replica, PROBE_TIMEOUT.min(self.timeout)).await);
        if is_down {
            replica.failed(started.elapsed())
        } else {
            replica.answered()
        }
        answer
    }
}
