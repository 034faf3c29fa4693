//! The flags of admission.

use std::{net::SocketAddr, path::PathBuf};

use http::Uri;

use super::{configurations::Address, credentials::Files};

#[derive(Debug, clap::Args)]
#[group(id = "admission")]
pub(crate) struct Args {
    /// Where to serve the admission webhooks. It turns admission on [default: off]
    #[arg(long, env = "SLUICE_WEBHOOK_LISTEN", value_name = "ADDR")]
    pub(super) webhook_listen: Option<SocketAddr>,

    /// Where the API server reaches an actuator outside the cluster [default: the Service sluice-admission]
    #[arg(long, env = "SLUICE_WEBHOOK_URL", value_name = "URL", requires = "webhook_listen", value_parser = url)]
    webhook_url: Option<Uri>,

    /// The webhooks' certificate chain, in PEM [default: the actuator makes and renews its own]
    #[arg(long, env = "SLUICE_WEBHOOK_CERT", value_name = "FILE")]
    #[arg(requires_all = ["webhook_listen", "webhook_key", "webhook_ca"])]
    webhook_cert: Option<PathBuf>,

    /// That certificate's private key, in PEM
    #[arg(long, env = "SLUICE_WEBHOOK_KEY", value_name = "FILE", requires = "webhook_cert")]
    webhook_key: Option<PathBuf>,

    /// The authorities that the API server is to trust for that certificate, in PEM
    #[arg(long, env = "SLUICE_WEBHOOK_CA", value_name = "FILE", requires = "webhook_cert")]
    webhook_ca: Option<PathBuf>,
}

impl Args {
    pub(crate) fn is_on(&self) -> bool {
        self.webhook_listen.is_some()
    }

    /// The namespaces that the webhooks do not see. `namespace` is Sluice's own.
    pub(crate) fn left_out(&self, namespace: String) -> Vec<String> {
        self.address(namespace).left_out().into_iter().map(String::from).collect()
    }

    pub(super) fn address(&self, namespace: String) -> Address {
        Address { url: self.webhook_url.clone(), namespace }
    }

    pub(super) fn files(&self) -> Option<Files> {
        Some(Files {
            certificate: self.webhook_cert.clone()?,
            key: self.webhook_key.clone()?,
            authorities: self.webhook_ca.clone()?,
        })
    }
}

/// Accepts what the API server accepts as a webhook's URL.
fn url(text: &str) -> Result<Uri, &'static str> {
    let fits = |url: &Uri| {
        url.scheme_str() == Some("https")
            && url.host().is_some_and(|host| !host.is_empty())
            && text.is_ascii()
    };
    (text.parse().ok().filter(|url| fits(url) && !text.contains(['@', '?', '#'])))
        .ok_or("expected https://HOST[:PORT][/PATH], with no user, query or fragment")
}
