//! Throwaway certificate authorities.

use std::fs;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair, SanType};
use rustls::{
    RootCertStore, ServerConfig,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    server::WebPkiClientVerifier,
};
use tokio::{
    io::copy_bidirectional,
    net::{TcpListener, TcpStream},
};
use tokio_rustls::TlsAcceptor;

use crate::cluster::access::new_key;
use crate::{ServerLaunch, free_address, scratch_dir};

pub struct Authority(CertifiedIssuer<'static, KeyPair>);

/// A folder laid out as cert-manager's Secrets are: `ca.crt`, `tls.crt` and `tls.key`.
pub struct Credentials {
    pub ca: PathBuf,
    pub certificate: PathBuf,
    pub key: PathBuf,
}

impl Authority {
    pub fn named(name: &str) -> Self {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.distinguished_name.push(DnType::CommonName, name);
        let key = new_key();
        Self(CertifiedIssuer::self_signed(params, key).expect("sign the authority"))
    }

    /// Credentials for a DNS name, an IP address or a URI.
    pub fn issue(&self, name: &str) -> Credentials {
        let folder = scratch_dir("tls");
        let [ca, certificate, key] = ["ca.crt", "tls.crt", "tls.key"].map(|file| folder.join(file));
        let credentials = Credentials { ca, certificate, key };
        self.reissue(name, &credentials);
        credentials
    }

    /// Replaces all three files.
    pub fn reissue(&self, name: &str, credentials: &Credentials) {
        let mut params = CertificateParams::new([name.to_owned()]).expect("a valid name");
        if name.contains("://") {
            params.subject_alt_names = vec![SanType::URI(name.try_into().expect("an ASCII name"))];
        }
        let key = new_key();
        let certificate = params.signed_by(&key, &self.0).expect("sign the certificate");
        replace(&credentials.key, &key.serialize_pem());
        replace(&credentials.certificate, &certificate.pem());
        replace(&credentials.ca, &self.0.pem());
    }
}

impl Credentials {
    /// Serves mutual TLS on a free port, and passes each connection on to `plain`.
    pub async fn terminate_tls(&self, plain: SocketAddr) -> SocketAddr {
        let read = |file| CertificateDer::from_pem_file(file).expect("a certificate");
        #[allow(deprecated, reason = "ring is what kube and tonic are built with")]
        let (mut roots, provider) =
            (RootCertStore::empty(), Arc::new(rustls::crypto::ring::default_provider()));
        roots.add(read(&self.ca)).expect("an authority");
        let verifier = WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone())
            .build()
            .expect("a verifier");
        let key = PrivateKeyDer::from_pem_file(&self.key).expect("a key");
        let config = ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .expect("versions");
        let mut config = config
            .with_client_cert_verifier(verifier)
            .with_single_cert(vec![read(&self.certificate)], key)
            .expect("a pair");
        config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
        let (acceptor, address) = (TlsAcceptor::from(Arc::new(config)), free_address());
        let listener = TcpListener::bind(address).await.expect("a port");
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                let handshake = acceptor.accept(stream);
                tokio::spawn(async move {
                    copy_bidirectional(&mut handshake.await?, &mut TcpStream::connect(plain).await?).await
                });
            }
        });
        address
    }
}

impl ServerLaunch {
    /// Makes a planner serve mutual TLS.
    pub fn serving_tls(self, with: &Credentials) -> Self {
        self.flag("tls-cert", &with.certificate).flag("tls-key", &with.key).flag("tls-client-ca", &with.ca)
    }

    /// Makes an actuator call its planner over mutual TLS.
    pub fn calling_tls(self, with: &Credentials) -> Self {
        self.flag("planner-cert", &with.certificate)
            .flag("planner-key", &with.key)
            .flag("planner-ca", &with.ca)
    }
}

fn replace(file: &Path, text: &str) {
    let draft = file.with_extension("new");
    fs::write(&draft, text).and_then(|()| fs::rename(&draft, file)).expect("write a PEM file");
}
