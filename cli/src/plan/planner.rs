//! Where plans come from: this process, or a planner over gRPC.

use std::{fs, path::PathBuf, time::Duration};

use sluice_proto::planner::v1::{self, planner_service_client::PlannerServiceClient};
use tonic::{
    Code, Status,
    transport::{Certificate, Channel, ClientTlsConfig, Endpoint, Identity},
};

use crate::{Error, error::with_causes};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const CALL_TIMEOUT: Duration = Duration::from_secs(60);
/// A plan for a large Service passes tonic's default of 4 MiB.
const MAX_PLAN_BYTES: usize = 1 << 30;

#[derive(clap::Args)]
#[group(id = "planner_flags")]
#[command(next_help_heading = "Remote planner options")]
pub(super) struct Flags {
    /// Ask this planner, at http://HOST:PORT or https://HOST:PORT, in place of the built-in one
    #[arg(long, value_name = "URL")]
    planner: Option<String>,
    /// The PEM certificates that an https planner's must chain to
    #[arg(long, value_name = "FILE", requires = "planner")]
    planner_ca: Option<PathBuf>,
    /// The PEM client certificate, for mutual TLS
    #[arg(long, value_name = "FILE", requires_all = ["planner_ca", "planner_key"])]
    planner_cert: Option<PathBuf>,
    /// The PEM key of the client certificate
    #[arg(long, value_name = "FILE", requires = "planner_cert")]
    planner_key: Option<PathBuf>,
}

pub(super) enum Planner {
    InProcess,
    Remote { url: String, client: Box<PlannerServiceClient<Channel>> },
}

impl Flags {
    pub(super) async fn connect(&self) -> Result<Planner, Error> {
        let Some(url) = self.planner.clone() else { return Ok(Planner::InProcess) };
        let failed =
            |error: tonic::transport::Error| Error::Planner { url: url.clone(), cause: with_causes(&error) };
        let tls = match (url.split_once("://"), self.tls()?) {
            (Some(("http", _)), None) => None,
            (Some(("https", _)), Some(tls)) => Some(tls),
            (Some(("http", _)), Some(_)) => {
                return Err(Error::Usage("--planner-ca needs an https:// planner".into()));
            }
            (Some(("https", _)), None) => {
                return Err(Error::Usage("an https:// planner needs --planner-ca".into()));
            }
            _ => {
                return Err(Error::Usage(format!(
                    "--planner must start with http:// or https://, unlike {url:?}"
                )));
            }
        };
        let mut endpoint = Endpoint::from_shared(url.clone()).map_err(failed)?;
        if let Some(tls) = tls {
            endpoint = endpoint.tls_config(tls).map_err(failed)?;
        }
        let channel = endpoint
            .connect_timeout(CONNECT_TIMEOUT)
            .timeout(CALL_TIMEOUT)
            .connect()
            .await
            .map_err(failed)?;
        let client = PlannerServiceClient::new(channel).max_decoding_message_size(MAX_PLAN_BYTES);
        Ok(Planner::Remote { url, client: Box::new(client) })
    }

    fn tls(&self) -> Result<Option<ClientTlsConfig>, Error> {
        let read = |path: &PathBuf| fs::read(path).map_err(Error::file(path));
        let Some(ca) = &self.planner_ca else { return Ok(None) };
        let tls = ClientTlsConfig::new().ca_certificate(Certificate::from_pem(read(ca)?));
        Ok(Some(match self.planner_cert.as_ref().zip(self.planner_key.as_ref()) {
            Some((cert, key)) => tls.identity(Identity::from_pem(read(cert)?, read(key)?)),
            None => tls,
        }))
    }
}

impl Planner {
    /// The inner error is this request's own fault, and need not stop the others.
    pub(super) async fn plan_slices(
        &mut self,
        request: &v1::PlanSlicesRequest,
    ) -> Result<Result<v1::SlicePlan, String>, Error> {
        match self {
            Self::InProcess => Ok(sluice_plan::plan_slices(request).map_err(|error| error.to_string())),
            Self::Remote { url, client } => {
                let response = client.plan_slices(request.clone()).await;
                classify(url, response.map(|response| response.into_inner().plan.unwrap_or_default()))
            }
        }
    }

    pub(super) async fn plan_termination(
        &mut self,
        request: v1::PlanTerminationRequest,
    ) -> Result<v1::TerminationPlan, Error> {
        match self {
            Self::InProcess => Ok(sluice_plan::plan_termination(&request)?),
            Self::Remote { url, client } => {
                let response = client.plan_termination(request).await;
                classify(url, response.map(|response| response.into_inner().plan.unwrap_or_default()))?
                    .map_err(|cause| Error::Planner { url: url.clone(), cause })
            }
        }
    }
}

/// Tells a fault of one request, which is the inner error, from a fault of the planner.
fn classify<T>(url: &str, response: Result<T, Status>) -> Result<Result<T, String>, Error> {
    match response {
        Ok(plan) => Ok(Ok(plan)),
        Err(status) if status.code() == Code::InvalidArgument => Ok(Err(status.message().into())),
        Err(status) => {
            let cause =
                std::error::Error::source(&status).map_or_else(|| status.message().into(), with_causes);
            Err(Error::Planner { url: url.into(), cause: format!("{:?}: {cause}", status.code()) })
        }
    }
}
