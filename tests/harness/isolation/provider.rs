//! An instance provider that takes every call and answers none.

use std::collections::BTreeSet;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex};

use sluice_proto::provider::v1::provider_service_server::{ProviderService, ProviderServiceServer};
use sluice_proto::provider::v1::{
    GetInstanceRequest, GetInstanceResponse, TerminateInstanceRequest, TerminateInstanceResponse,
};
use tonic::{Request, Response, Status};

use crate::background::{self, Task};
use crate::free_address;

pub(super) struct HungProvider {
    address: SocketAddr,
    asked: Asked,
    _task: Task,
}

/// The provider IDs that it has been asked about.
#[derive(Clone, Default)]
struct Asked(Arc<Mutex<BTreeSet<String>>>);

impl HungProvider {
    pub(super) fn start() -> Self {
        let (address, asked) = (free_address(), Asked::default());
        let server =
            tonic::transport::Server::builder().serve(address, ProviderServiceServer::new(asked.clone()));
        Self { address, asked, _task: background::spawn(async { server.await.expect("serve the provider") }) }
    }

    pub(super) fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    /// How many instances with this prefix it has been asked about.
    pub(super) fn asked_about(&self, prefix: &str) -> usize {
        self.asked.0.lock().expect("asked").iter().filter(|id| id.starts_with(prefix)).count()
    }
}

impl Asked {
    async fn hang<T>(&self, provider_id: String) -> T {
        self.0.lock().expect("asked").insert(provider_id);
        std::future::pending().await
    }
}

#[tonic::async_trait]
impl ProviderService for Asked {
    async fn get_instance(
        &self,
        request: Request<GetInstanceRequest>,
    ) -> Result<Response<GetInstanceResponse>, Status> {
        self.hang(request.into_inner().provider_id).await
    }

    async fn terminate_instance(
        &self,
        request: Request<TerminateInstanceRequest>,
    ) -> Result<Response<TerminateInstanceResponse>, Status> {
        self.hang(request.into_inner().provider_id).await
    }
}
