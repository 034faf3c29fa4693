//! The model, as the actuator's `lead` sees it.

use std::sync::Arc;

use bytes::Bytes;
use futures::{FutureExt, future::BoxFuture};
use jiff::Timestamp;
use sluice_actuator::{
    cluster::{Outside, Planning, ProviderCall, SendError},
    index::Sink,
};
use sluice_proto::{
    gauge::v1::{ReadRequest, ReadResponse},
    planner::v1,
};

use super::{drains, gauge, link::Link, network, planner, provider};
use crate::simulation::cluster::Actor;

/// The actor is the process itself for its `work`, and admission for its reviews.
pub(super) struct Model(pub(super) Arc<Link>, pub(super) Actor);

impl Outside for Model {
    fn send(
        &self,
        request: http::Request<Vec<u8>>,
    ) -> BoxFuture<'_, Result<http::Response<Bytes>, SendError>> {
        network::send(&self.0, self.1, request).boxed()
    }

    fn watch_related<'a>(&'a self, sink: Sink<'a>) -> BoxFuture<'a, ()> {
        drains::watch_related(&self.0, sink).boxed()
    }

    fn is_leading(&self) -> bool {
        !self.0.notes().is_dead
    }

    fn now(&self) -> Timestamp {
        self.0.now()
    }

    fn plan_slices(&self, request: v1::PlanSlicesRequest) -> Planning<'_, v1::SlicePlan> {
        planner::plan_slices(&self.0, request).boxed()
    }

    fn plan_drains(&self, request: v1::PlanDrainsRequest) -> Planning<'_, v1::DrainPlan> {
        drains::plan_drains(&self.0, request).boxed()
    }

    fn plan_departures(&self, request: Arc<v1::PlanDeparturesRequest>) -> Planning<'_, v1::DeparturePlan> {
        drains::plan_departures(&self.0, Arc::unwrap_or_clone(request)).boxed()
    }

    fn read_traffic(&self, _: String, request: ReadRequest) -> BoxFuture<'_, Result<ReadResponse, String>> {
        gauge::read(&self.0, request).boxed()
    }

    fn get_instance(&self, provider_id: String) -> ProviderCall<'_> {
        provider::get(&self.0, provider_id).boxed()
    }

    fn terminate_instance(&self, provider_id: String) -> ProviderCall<'_> {
        provider::terminate(&self.0, provider_id).boxed()
    }
}
