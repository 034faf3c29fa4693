//! Dials a planner, with the TLS files as they are at that moment.

use std::{io, time::Duration};

use http::{Uri, uri::Authority};
use hyper_util::rt::TokioIo;
use sluice_runtime::tls::{self, Identity, Reloading};
use tokio::{net::TcpStream, time::timeout};
use tokio_rustls::{
    TlsConnector,
    client::TlsStream,
    rustls::{ClientConfig, pki_types::ServerName},
};
use tonic::transport::{Channel, Endpoint};

use super::Args;
use crate::cluster::target::Target;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);
/// A pod on a dead node stays Ready for most of a minute. Pings during a call notice it much sooner.
const PING: Duration = Duration::from_secs(3);
const WINDOW: u32 = 4 << 20;
/// Pods are dialled by IP, which no certificate can be issued for in advance.
const PODS_SERVER_NAME: &str = "sluice-planner";

/// Planner flags that do not fit together.
#[derive(Debug, thiserror::Error)]
pub enum SetupError {
    #[error("an https:// planner needs --planner-ca")]
    NoAuthority,
    #[error("--planner-ca is set, but --planner is http://, which would send snapshots in plaintext")]
    Plaintext,
    #[error("{0:?} cannot be a name in the planner's certificate")]
    ServerName(String),
    #[error(transparent)]
    Files(#[from] tls::Error),
}

pub(super) struct Dialer(Option<Tls>);

#[derive(Clone)]
struct Tls {
    config: Reloading<ClientConfig>,
    name: ServerName<'static>,
}

impl Dialer {
    pub(super) fn new(args: &Args) -> Result<Self, SetupError> {
        let (ca, usual_name) = match (&args.planner, &args.planner_ca) {
            (Target::Url { tls: true, .. }, None) => return Err(SetupError::NoAuthority),
            (Target::Url { tls: false, .. }, Some(_)) => return Err(SetupError::Plaintext),
            (_, None) => return Ok(Self(None)),
            (Target::Url { authority, .. }, Some(ca)) => (ca, authority.host().trim_matches(['[', ']'])),
            (Target::Pods(_), Some(ca)) => (ca, PODS_SERVER_NAME),
        };
        let name = args.planner_server_name.as_deref().unwrap_or(usual_name);
        let name = ServerName::try_from(name.to_owned()).map_err(|_| SetupError::ServerName(name.into()))?;
        let files = args.planner_cert.clone().zip(args.planner_key.clone());
        let identity = files.map(|(certificate, key)| Identity { certificate, key });
        Ok(Self(Some(Tls { config: tls::client(ca.clone(), identity)?, name })))
    }

    /// A channel that connects on first use, and again after every break.
    pub(super) fn channel(&self, authority: &Authority) -> Channel {
        let url = |scheme| {
            let url = Uri::builder().scheme(scheme).authority(authority.clone()).path_and_query("/");
            url.build().expect("every part is valid")
        };
        // With an https URL here, tonic would insist on its own TLS, which cannot reload.
        let endpoint = Endpoint::from(url("http"))
            .connect_timeout(CONNECT_TIMEOUT)
            .http2_keep_alive_interval(PING)
            .keep_alive_timeout(PING)
            .initial_stream_window_size(WINDOW)
            .initial_connection_window_size(WINDOW);
        let Some(tls) = self.0.clone() else { return endpoint.connect_lazy() };
        let authority = authority.clone();
        let connector = tower::service_fn(move |_| {
            let connect = timeout(CONNECT_TIMEOUT, tls.clone().connect(authority.clone()));
            async { connect.await?.map(TokioIo::new) }
        });
        endpoint.origin(url("https")).connect_with_connector_lazy(connector)
    }

    /// Whether the TLS files have changed since this was last asked.
    pub(super) fn has_reloaded(&mut self) -> bool {
        self.0.as_mut().is_some_and(|tls| tls.config.borrow_and_update().has_changed())
    }
}

impl Tls {
    async fn connect(self, authority: Authority) -> io::Result<TlsStream<TcpStream>> {
        let stream = TcpStream::connect(authority.as_str()).await?;
        stream.set_nodelay(true)?;
        let config = self.config.borrow().clone();
        TlsConnector::from(config).connect(self.name, stream).await
    }
}
