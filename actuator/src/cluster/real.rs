//! The real [`Outside`].

use std::{error::Error, iter::successors, sync::Arc};

use bytes::Bytes;
use futures::{FutureExt, future::BoxFuture};
use http_body_util::BodyExt;
use hyper_util::client::legacy;
use jiff::Timestamp;
use kube::client::Body;
use sluice_proto::{
    gauge::v1::{ReadRequest, ReadResponse},
    planner::v1,
};

use super::{
    gauge::Gauges,
    leader::Leadership,
    outside::{Outside, Planning, ProviderCall, SendError},
    planner::Planner,
    provider::Provider,
};
use crate::{index::Sink, watch};

pub(crate) struct Real {
    pub client: kube::Client,
    pub leadership: Leadership,
    /// `None` plans in process.
    pub planner: Option<Planner>,
    pub provider: Option<Provider>,
    pub gauges: Gauges,
    /// Whether Karpenter's NodeClaims are watched.
    pub node_claims: bool,
}

impl Real {
    /// For a run that needs only the API server: it has no Lease, and plans in process.
    pub(crate) fn alone(client: kube::Client) -> Self {
        let (leadership, gauges) = (Leadership::ALWAYS, Gauges::default());
        Self { client, leadership, planner: None, provider: None, gauges, node_claims: false }
    }

    fn provider(&self) -> Result<&Provider, String> {
        self.provider.as_ref().ok_or_else(|| "--instance-provider is not set".into())
    }
}

impl Outside for Real {
    fn send(
        &self,
        request: http::Request<Vec<u8>>,
    ) -> BoxFuture<'_, Result<http::Response<Bytes>, SendError>> {
        Box::pin(async {
            let (head, body) =
                self.client.send(request.map(Body::from)).await.map_err(send_error)?.into_parts();
            let body = body.collect().await.map_err(|error| SendError::Unanswered(error.into()))?;
            Ok(http::Response::from_parts(head, body.to_bytes()))
        })
    }

    fn watch_related<'a>(&'a self, sink: Sink<'a>) -> BoxFuture<'a, ()> {
        async { watch::feed::related(&watch::careful(self.client.clone()), self.node_claims, sink).await }
            .boxed()
    }

    fn is_leading(&self) -> bool {
        self.leadership.is_held()
    }

    fn now(&self) -> Timestamp {
        Timestamp::now()
    }

    fn plan_slices(&self, request: v1::PlanSlicesRequest) -> Planning<'_, v1::SlicePlan> {
        match &self.planner {
            Some(planner) => planner.plan_slices(request).boxed(),
            None => async move { Ok(sluice_plan::plan_slices(&request)?) }.boxed(),
        }
    }

    fn plan_drains(&self, request: v1::PlanDrainsRequest) -> Planning<'_, v1::DrainPlan> {
        match &self.planner {
            Some(planner) => planner.plan_drains(request).boxed(),
            None => async move { Ok(sluice_plan::plan_drains(&request)?) }.boxed(),
        }
    }

    fn plan_departures(&self, request: Arc<v1::PlanDeparturesRequest>) -> Planning<'_, v1::DeparturePlan> {
        match &self.planner {
            Some(planner) => planner.plan_departures(request).boxed(),
            None => async move { Ok(sluice_plan::plan_departures(&request)?) }.boxed(),
        }
    }

    fn read_traffic(
        &self,
        address: String,
        request: ReadRequest,
    ) -> BoxFuture<'_, Result<ReadResponse, String>> {
        self.gauges.read(address, request).boxed()
    }

    fn get_instance(&self, provider_id: String) -> ProviderCall<'_> {
        async { self.provider()?.get(provider_id).await }.boxed()
    }

    fn terminate_instance(&self, provider_id: String) -> ProviderCall<'_> {
        async { self.provider()?.terminate(provider_id).await }.boxed()
    }
}

/// Only a failure to connect proves that the API server has not seen the request.
fn send_error(error: kube::Error) -> SendError {
    let never_connected = successors(error.source(), |&cause| cause.source())
        .any(|cause| cause.downcast_ref().is_some_and(legacy::Error::is_connect));
    if never_connected { SendError::NotSent(error.into()) } else { SendError::Unanswered(error.into()) }
}

#[cfg(test)]
mod tests {
    use tokio::{io::AsyncReadExt, net::TcpSocket};

    use super::*;

    #[tokio::test]
    async fn a_refused_connection_is_not_sent_and_a_broken_one_is_unanswered() {
        let socket = TcpSocket::new_v4().unwrap();
        socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
        let config = kube::Config::new(format!("http://{}", socket.local_addr().unwrap()).parse().unwrap());
        let client = crate::cluster::api::connect(config).unwrap();
        let real = Real::alone(client);
        let send = || real.send(http::Request::get("/version").body(Vec::new()).unwrap());
        assert!(matches!(send().await, Err(SendError::NotSent(_))));

        let listener = socket.listen(1).unwrap();
        let hang_up = async { listener.accept().await.unwrap().0.read_u8().await.unwrap() };
        assert!(matches!(tokio::join!(send(), hang_up).0, Err(SendError::Unanswered(_))));
    }
}
