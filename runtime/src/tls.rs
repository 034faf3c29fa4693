//! TLS from PEM files that are read again when they change.

use std::{
    fs, io,
    path::{Path, PathBuf},
    sync::{Arc, LazyLock},
    time::Duration,
};

use hyper_rustls::ConfigBuilderExt;
use prometheus::{IntCounterVec, IntGauge, register_int_counter_vec, register_int_gauge};
use rustls::{
    ClientConfig, RootCertStore, ServerConfig,
    crypto::{CryptoProvider, ring},
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    server::WebPkiClientVerifier,
};
use tokio::sync::watch;
use tonic::transport::{Certificate, ClientTlsConfig};
use x509_parser::{extensions::GeneralName, parse_x509_certificate};

/// Files are compared by content: kubelet swaps a Secret's through a symlink, which a file watch misses.
const POLL: Duration = Duration::from_secs(1);

static RELOADS: LazyLock<IntCounterVec> = LazyLock::new(|| {
    register_int_counter_vec!("sluice_tls_reloads_total", "Changes of the TLS files, by result.", &["result"])
        .expect("the metric is registered once")
});
static EXPIRY: LazyLock<IntGauge> = LazyLock::new(|| {
    register_int_gauge!(
        "sluice_tls_certificate_expiry_timestamp_seconds",
        "When the certificate in use expires."
    )
    .expect("the metric is registered once")
});

/// The newest configuration that could be loaded.
pub type Reloading<T> = watch::Receiver<Arc<T>>;

/// A certificate chain and its private key.
#[derive(Debug, Clone)]
pub struct Identity {
    /// The chain's PEM file, leaf first.
    pub certificate: PathBuf,
    /// The key's PEM file.
    pub key: PathBuf,
}

/// A file that TLS cannot use.
#[derive(Debug, thiserror::Error)]
#[error("cannot use {} for TLS: {problem}", file.display())]
pub struct Error {
    file: PathBuf,
    problem: String,
}

/// A gRPC server's configuration. With `client_ca`, every client must show a certificate signed by it.
pub fn server(identity: Identity, client_ca: Option<PathBuf>) -> Result<Reloading<ServerConfig>, Error> {
    reload(files(Some(&identity), client_ca.as_deref()), move || {
        let verifier = match &client_ca {
            Some(ca) => WebPkiClientVerifier::builder_with_provider(roots(ca)?, provider())
                .build()
                .map_err(fault(ca))?,
            None => WebPkiClientVerifier::no_client_auth(),
        };
        let builder = ServerConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()
            .expect("ring supports the default versions")
            .with_client_cert_verifier(verifier);
        let mut config = identity.load(|chain, key| builder.with_single_cert(chain, key))?;
        config.alpn_protocols = vec![b"h2".to_vec()];
        Ok(config)
    })
}

/// A gRPC client's configuration, which trusts only `ca`.
pub fn client(ca: PathBuf, identity: Option<Identity>) -> Result<Reloading<ClientConfig>, Error> {
    reload(files(identity.as_ref(), Some(&ca)), move || {
        let builder = ClientConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()
            .expect("ring supports the default versions")
            .with_root_certificates(roots(&ca)?);
        let mut config = match &identity {
            Some(identity) => identity.load(|chain, key| builder.with_client_auth_cert(chain, key))?,
            None => builder.with_no_client_auth(),
        };
        config.alpn_protocols = vec![b"h2".to_vec()];
        Ok(config)
    })
}

/// Whom a client trusts and who it is. The files are read once.
#[derive(Debug, Clone)]
pub struct Trust {
    /// `None` trusts the system's authorities.
    pub ca: Option<PathBuf>,
    /// The client certificate, if the server asks for one.
    pub identity: Option<Identity>,
}

impl Trust {
    /// For tonic's own connector.
    pub fn for_grpc(&self) -> Result<ClientTlsConfig, Error> {
        let read = |file: &Path| fs::read(file).map_err(fault(file));
        let config = match &self.ca {
            Some(ca) => roots(ca)
                .and_then(|_| read(ca))
                .map(|it| ClientTlsConfig::new().ca_certificate(Certificate::from_pem(it)))?,
            None => ClientTlsConfig::new().with_native_roots(),
        };
        let Some(Identity { certificate, key }) = &self.identity else { return Ok(config) };
        Ok(config.identity(tonic::transport::Identity::from_pem(read(certificate)?, read(key)?)))
    }

    /// For HTTP/1.
    pub fn for_http(&self) -> Result<ClientConfig, Error> {
        let builder = ClientConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()
            .expect("ring supports the default versions");
        let builder = match &self.ca {
            Some(ca) => builder.with_root_certificates(roots(ca)?),
            None => builder.with_native_roots().map_err(fault(Path::new("the system's authorities")))?,
        };
        let Some(Identity { certificate, key }) = &self.identity else {
            return Ok(builder.with_no_client_auth());
        };
        let private = PrivateKeyDer::from_pem_file(key).map_err(fault(key))?;
        builder.with_client_auth_cert(certificates(certificate)?, private).map_err(fault(key))
    }
}

/// The DNS and URI names that a certificate was issued for.
pub fn names(certificate: &CertificateDer<'_>) -> Vec<String> {
    let Ok((_, certificate)) = parse_x509_certificate(certificate) else { return Vec::new() };
    let Ok(Some(alternatives)) = certificate.subject_alternative_name() else { return Vec::new() };
    let text = |name: &GeneralName<'_>| match name {
        GeneralName::DNSName(name) | GeneralName::URI(name) => Some(name.to_string()),
        _ => None,
    };
    alternatives.value.general_names.iter().filter_map(text).collect()
}

impl Identity {
    fn load<T>(
        &self,
        install: impl FnOnce(Vec<CertificateDer<'static>>, PrivateKeyDer<'static>) -> Result<T, rustls::Error>,
    ) -> Result<T, Error> {
        let chain = certificates(&self.certificate)?;
        let (_, leaf) = parse_x509_certificate(&chain[0]).map_err(fault(&self.certificate))?;
        let expiry = leaf.validity().not_after.timestamp();
        let key = PrivateKeyDer::from_pem_file(&self.key).map_err(fault(&self.key))?;
        let config = install(chain, key).map_err(fault(&self.key))?;
        EXPIRY.set(expiry);
        Ok(config)
    }
}

#[allow(
    deprecated,
    reason = "ring has no post-quantum key exchange, but is what kube and tonic are built with"
)]
pub fn provider() -> Arc<CryptoProvider> {
    Arc::new(ring::default_provider())
}

/// Never empty.
fn certificates(file: &Path) -> Result<Vec<CertificateDer<'static>>, Error> {
    let found: Vec<_> =
        CertificateDer::pem_file_iter(file).and_then(Iterator::collect).map_err(fault(file))?;
    if found.is_empty() { Err(fault(file)("it holds no PEM certificate")) } else { Ok(found) }
}

fn roots(file: &Path) -> Result<Arc<RootCertStore>, Error> {
    let mut roots = RootCertStore::empty();
    for certificate in certificates(file)? {
        roots.add(certificate).map_err(fault(file))?;
    }
    Ok(Arc::new(roots))
}

fn fault<E: ToString>(file: &Path) -> impl Fn(E) -> Error {
    move |problem| Error { file: file.to_owned(), problem: problem.to_string() }
}

fn files(identity: Option<&Identity>, ca: Option<&Path>) -> Vec<PathBuf> {
    let own = identity.into_iter().flat_map(|identity| [&*identity.certificate, &*identity.key]);
    own.chain(ca).map(Path::to_owned).collect()
}

fn reload<T: Send + Sync + 'static>(
    files: Vec<PathBuf>,
    load: impl Fn() -> Result<T, Error> + Send + 'static,
) -> Result<Reloading<T>, Error> {
    let contents = move || files.iter().map(fs::read).map(io::Result::ok).collect::<Vec<_>>();
    let mut seen = contents();
    let (sender, receiver) = watch::channel(Arc::new(load()?));
    let [loaded, failed] = ["loaded", "failed"].map(|result| RELOADS.with_label_values(&[result]));
    tokio::spawn(async move {
        while tokio::time::timeout(POLL, sender.closed()).await.is_err() {
            let now = contents();
            if now == seen {
                continue;
            }
            seen = now;
            match load() {
                Ok(config) => {
                    sender.send_replace(Arc::new(config));
                    loaded.inc();
                    tracing::info!("reloaded the TLS files");
                }
                Err(error) => {
                    failed.inc();
                    tracing::warn!(%error, "keeping the TLS files that were loaded before");
                }
            }
        }
    });
    Ok(receiver)
}
