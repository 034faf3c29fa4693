//! Calls the gauges.

use std::{
    collections::HashMap,
    path::PathBuf,
    sync::Mutex,
    time::{Duration, Instant},
};

use sluice_proto::gauge::v1::{ReadRequest, ReadResponse, gauge_service_client::GaugeServiceClient};
use sluice_runtime::telemetry;
use tonic::transport::{Channel, Endpoint};

use super::target::Target;

/// Nodes come and go, and with them the addresses of their gauges.
const UNUSED: Duration = Duration::from_secs(600);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);
const LONGEST_RESPONSE: usize = 64 << 10;

#[derive(Debug, clap::Args)]
#[group(id = "gauges")]
pub(crate) struct Args {
    /// The gauges: pods://NAMESPACE/SELECTOR, or http://HOST:PORT for one that sees every pod [default: none]
    #[arg(long, env = "SLUICE_GAUGE", value_name = "URL", value_parser = plaintext)]
    pub gauge: Option<Target>,

    /// The token to send them
    #[arg(long, env = "SLUICE_GAUGE_TOKEN_FILE", value_name = "FILE", requires = "gauge")]
    pub gauge_token_file: Option<PathBuf>,
}

fn plaintext(text: &str) -> Result<Target, String> {
    match text.parse()? {
        Target::Url { tls: true, .. } => Err("a gauge serves no TLS".into()),
        target => Ok(target),
    }
}

#[derive(Default)]
pub(crate) struct Gauges {
    token_file: Option<PathBuf>,
    channels: Mutex<HashMap<String, (Channel, Instant)>>,
}

impl Gauges {
    pub(crate) fn new(token_file: Option<PathBuf>) -> Self {
        Self { token_file, ..Self::default() }
    }

    /// `address` is a host and a port.
    pub(crate) async fn read(&self, address: String, request: ReadRequest) -> Result<ReadResponse, String> {
        let mut request = tonic::Request::new(request);
        telemetry::inject(request.metadata_mut());
        if let Some(path) = &self.token_file {
            let token =
                std::fs::read_to_string(path).map_err(|error| format!("--gauge-token-file: {error}"))?;
            let header = format!("Bearer {}", token.trim())
                .parse()
                .map_err(|_| "--gauge-token-file is not one line of text")?;
            request.metadata_mut().insert("authorization", header);
        }
        let mut client =
            GaugeServiceClient::new(self.channel(address)?).max_decoding_message_size(LONGEST_RESPONSE);
        let answer = client.read(request).await;
        answer
            .map(tonic::Response::into_inner)
            .map_err(|status| format!("{:?}: {}", status.code(), status.message()))
    }

    fn channel(&self, address: String) -> Result<Channel, String> {
        let mut channels = self.channels.lock().expect("a panic ends the actuator");
        let channel = match channels.remove(&address) {
            Some((channel, _)) => channel,
            None => {
                channels.retain(|_, (_, used)| used.elapsed() < UNUSED);
                let endpoint =
                    Endpoint::from_shared(format!("http://{address}")).map_err(|error| error.to_string())?;
                endpoint.connect_timeout(CONNECT_TIMEOUT).connect_lazy()
            }
        };
        channels.insert(address, (channel.clone(), Instant::now()));
        Ok(channel)
    }
}
