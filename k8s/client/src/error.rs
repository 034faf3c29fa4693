use std::{io, path::PathBuf};

/// Why there is no client.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Kubeconfig(#[from] kube::config::KubeconfigError),
    #[error("the kubeconfig has no {kind} {name:?}")]
    Unknown { kind: &'static str, name: String },
    #[error("no cluster is configured: give a kubeconfig with a current context, --context or --server")]
    NoCluster,
    #[error("{0:?} is not the URL of a proxy")]
    Proxy(String),
    #[error("reading the token file {path}")]
    TokenFile { path: PathBuf, source: io::Error },
    #[error("{path}: {cause}")]
    Kuberc { path: PathBuf, cause: String },
    #[error("the credential plugin {command}: {cause}")]
    Plugin { command: String, cause: String },
    #[error(
        "the client certificate is X.509 version 1, which the TLS library does not take. Have it issued again with an \
         extension, such as extendedKeyUsage=clientAuth, or sign in with a token"
    )]
    OldCertificate,
    #[error(transparent)]
    Client(Box<kube::Error>),
}

impl From<kube::Error> for Error {
    fn from(error: kube::Error) -> Self {
        // rustls hides the cause's type.
        match format!("{error:?}").contains("UnsupportedCertVersion") {
            true => Self::OldCertificate,
            false => Self::Client(error.into()),
        }
    }
}
