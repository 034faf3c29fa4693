//! Calls the instance provider.

use std::time::Duration;

use sluice_proto::{
    planner::v1::InstanceState,
    provider::v1::{
        GetInstanceRequest, State, TerminateInstanceRequest, provider_service_client::ProviderServiceClient,
    },
};
use sluice_runtime::tls;
use tonic::{
    Status,
    transport::{Channel, Endpoint},
};

const TIMEOUT: Duration = Duration::from_secs(10);

pub(crate) struct Provider(ProviderServiceClient<Channel>);

/// Why the provider cannot be called.
#[derive(Debug, thiserror::Error)]
pub enum SetupError {
    #[error(transparent)]
    Files(#[from] tls::Error),
    #[error("cannot use TLS to the instance provider")]
    Tls(#[from] tonic::transport::Error),
    #[error("the instance provider has TLS files, but its URL is not https://")]
    Plaintext,
}

impl Provider {
    pub(crate) fn new(endpoint: Endpoint, trust: &tls::Trust) -> Result<Self, SetupError> {
        let endpoint = match endpoint.uri().scheme_str() {
            Some("https") => endpoint.tls_config(trust.for_grpc()?)?,
            _ if trust.ca.is_some() || trust.identity.is_some() => return Err(SetupError::Plaintext),
            _ => endpoint,
        };
        Ok(Self(ProviderServiceClient::new(
            endpoint.connect_timeout(TIMEOUT).timeout(TIMEOUT).connect_lazy(),
        )))
    }

    pub(crate) async fn get(&self, provider_id: String) -> Result<InstanceState, String> {
        let answer = self.0.clone().get_instance(GetInstanceRequest { provider_id }).await;
        read(answer.map(|response| response.get_ref().state()))
    }

    pub(crate) async fn terminate(&self, provider_id: String) -> Result<InstanceState, String> {
        let answer = self.0.clone().terminate_instance(TerminateInstanceRequest { provider_id }).await;
        read(answer.map(|response| response.get_ref().state()))
    }
}

/// Not even NOT_FOUND counts as gone: a proxy, or a provider in the wrong account, says that too.
fn read(answer: Result<State, Status>) -> Result<InstanceState, String> {
    match answer {
        Ok(State::Running) => Ok(InstanceState::Running),
        Ok(State::Terminating) => Ok(InstanceState::Terminating),
        Ok(State::Gone) => Ok(InstanceState::Gone),
        Ok(State::Unspecified) => Err("its answer names no state".into()),
        Err(status) => Err(format!("{:?}: {}", status.code(), status.message())),
    }
}
