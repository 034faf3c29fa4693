//! The webhooks.

use std::time::Duration;

/// How long the API server waits for an answer before it carries on without one.
pub(super) const TIMEOUT: Duration = Duration::from_secs(3);
/// The same for a new pod. Most creations pass that webhook, so it gets the least that Kubernetes allows.
pub(super) const CREATION_TIMEOUT: Duration = Duration::from_secs(1);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Webhook {
    /// The mutating phase of an eviction.
    Defer,
    /// The validating phase of an eviction that was turned into a dry run.
    Promise,
    /// The validating phase of any other.
    Eviction,
    Hold,
    StopDelay,
    /// It sees only the probe, where no other webhook would.
    Probe,
}

impl Webhook {
    pub(super) const ALL: [Self; 6] =
        [Self::Defer, Self::Promise, Self::Eviction, Self::Hold, Self::StopDelay, Self::Probe];

    /// Its name in paths, metrics and configurations.
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Defer => "defer",
            Self::Promise => "promise",
            Self::Eviction => "eviction",
            Self::Hold => "hold",
            Self::StopDelay => "stop-delay",
            Self::Probe => "probe",
        }
    }

    pub(super) fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|webhook| webhook.name() == name)
    }
}
