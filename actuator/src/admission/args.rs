//! The flags of admission.

use std::{net::SocketAddr, path::PathBuf};

use clap::{ArgAction, ValueEnum};
use http::Uri;
use sluice_names::Selector;

use super::{
    configurations::{Address, Scope, StopDelay},
    credentials::Files,
};
use crate::termination::Settings;

#[derive(Debug, clap::Args)]
#[group(id = "admission")]
pub(crate) struct Args {
    /// Where to serve the admission webhooks. It turns admission on [default: off]
    #[arg(long, env = "SLUICE_WEBHOOK_LISTEN", value_name = "ADDR")]
    pub(super) webhook_listen: Option<SocketAddr>,

    /// Whether Sluice acts, or only records outcomes
    #[arg(long, env = "SLUICE_ADMISSION_MODE", value_name = "MODE", default_value = "protect")]
    #[arg(requires_if("observe", "webhook_listen"))]
    admission_mode: Mode,

    /// The namespaces in which admission applies, by their labels [default: all but kube-system and Sluice's own]
    #[arg(long, env = "SLUICE_ADMISSION_NAMESPACES", value_name = "SELECTOR", requires = "webhook_listen")]
    #[arg(value_parser = scope)]
    admission_namespaces: Option<Scope>,

    /// Exit with 0 once the API server gets the webhooks' answers, or with 1 after a minute
    #[arg(long, env = "SLUICE_PROBE_WEBHOOKS")]
    pub(crate) probe_webhooks: bool,

    /// Which new pods get a preStop sleep
    #[arg(long, env = "SLUICE_STOP_DELAY", value_name = "MODE", default_value = "all")]
    stop_delay: StopDelay,

    /// Withdraw a pod that has no stop delay by holding it unready. Turn it off if the data plane then cuts connections
    #[arg(long, env = "SLUICE_HOLD_UNREADY", value_name = "BOOL", action = ArgAction::Set)]
    #[arg(num_args = 0..=1, default_value_t = true, default_missing_value = "true")]
    hold_unready: bool,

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

#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Mode {
    /// Protect pods, and drain the nodes that ask for it
    Protect,
    /// Change no pod, budget or Node
    Observe,
}

impl Args {
    pub(crate) fn observes(&self) -> bool {
        self.admission_mode == Mode::Observe
    }

    pub(crate) fn is_on(&self) -> bool {
        self.webhook_listen.is_some()
    }

    /// `namespace` is Sluice's own, and `needs_dns` says whether plans depend on DNS.
    pub(crate) fn address(&self, namespace: String, needs_dns: bool) -> Address {
        let (url, scope) = (self.webhook_url.clone(), self.admission_namespaces.clone());
        Address { url, namespace, needs_dns, stop_delay: self.stop_delay, scope, observes: self.observes() }
    }

    /// Tells drains and departures what the webhooks will do.
    pub(crate) fn apply_to(&self, settings: &mut Settings, address: &Address) {
        let policy = &mut settings.policy;
        (policy.admission, policy.observe) = (self.is_on() && !self.observes(), self.observes());
        policy.admission_namespaces = self.admission_namespaces.as_ref().map(|it| it.text.clone());
        policy.no_holds = !self.hold_unready;
        settings.left_out = address.left_out().into_iter().map(String::from).collect();
        settings.stop_delay =
            self.stop_delay.to_possible_value().map(|it| it.get_name().into()).unwrap_or_default();
    }

    pub(super) fn files(&self) -> Option<Files> {
        Some(Files {
            certificate: self.webhook_cert.clone()?,
            key: self.webhook_key.clone()?,
            authorities: self.webhook_ca.clone()?,
        })
    }
}

fn scope(text: &str) -> Result<Scope, String> {
    // A blank value is more likely a templating slip than a wish for every namespace.
    if text.trim().is_empty() {
        return Err("the selector is empty; for every namespace, leave the flag out".into());
    }
    let selector = text.parse::<Selector>().map_err(|error| error.to_string())?;
    let terms =
        selector.expressions().ok_or("a webhook's selector cannot compare numbers or contradict itself")?;
    Ok(Scope { text: text.into(), selector, terms })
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
