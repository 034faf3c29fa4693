//! All that the leader's work needs from beyond the process. `real` implements it, and so does the simulation.
//!
//! Code above this trait reads time only from [`Outside::now`] and from tokio's clock, and its selects are
//! `biased`. That lets the simulation run it on virtual time, and repeat a run from its seed.

use std::sync::Arc;

use bytes::Bytes;
use futures::future::BoxFuture;
use jiff::Timestamp;
use sluice_proto::{
    gauge::v1::{ReadRequest, ReadResponse},
    planner::v1,
};
use tower::BoxError;

use super::planner::PlannerError;
use crate::index::Sink;

/// A planner's response, on its way.
pub type Planning<'a, Plan> = BoxFuture<'a, Result<Plan, PlannerError>>;
/// The instance provider's response, on its way.
pub type ProviderCall<'a> = BoxFuture<'a, Result<v1::InstanceState, String>>;

/// The API server, the Lease, the wall clock, the planner, the gauges and the instance provider.
pub trait Outside: Send + Sync {
    /// Sends one request to the API server, once. The caller sets the deadline.
    fn send(
        &self,
        request: http::Request<Vec<u8>>,
    ) -> BoxFuture<'_, Result<http::Response<Bytes>, SendError>>;

    /// Feeds `sink` with the kinds that only drains and departures read, until the future is dropped.
    fn watch_related<'a>(&'a self, sink: Sink<'a>) -> BoxFuture<'a, ()>;

    /// Whether this actuator may write at this moment.
    fn is_leading(&self) -> bool;

    /// The wall clock.
    fn now(&self) -> Timestamp;

    fn plan_slices(&self, request: v1::PlanSlicesRequest) -> Planning<'_, v1::SlicePlan>;

    fn plan_drains(&self, request: v1::PlanDrainsRequest) -> Planning<'_, v1::DrainPlan>;

    fn plan_departures(&self, request: Arc<v1::PlanDeparturesRequest>) -> Planning<'_, v1::DeparturePlan>;

    /// `address` is a gauge's host and port. The caller sets the deadline.
    fn read_traffic(
        &self,
        address: String,
        request: ReadRequest,
    ) -> BoxFuture<'_, Result<ReadResponse, String>>;

    fn get_instance(&self, provider_id: String) -> ProviderCall<'_>;

    fn terminate_instance(&self, provider_id: String) -> ProviderCall<'_>;
}

/// Why a request has no response.
#[derive(Debug)]
pub enum SendError {
    /// It never left, as when the connection is refused, so it has had no effect.
    NotSent(BoxError),
    /// It may have been carried out, or may still be.
    Unanswered(BoxError),
}
