//! The three webhooks.

use std::time::Duration;

/// How long the API server waits for an answer before it carries on without one.
pub(super) const TIMEOUT: Duration = Duration::from_secs(3);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Webhook {
    Eviction,
    Hold,
    StopDelay,
}

impl Webhook {
    pub(super) const ALL: [Self; 3] = [Self::Eviction, Self::Hold, Self::StopDelay];

    /// Its name in paths, metrics and configurations.
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Eviction => "eviction",
            Self::Hold => "hold",
            Self::StopDelay => "stop-delay",
        }
    }

    pub(super) fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|webhook| webhook.name() == name)
    }
}
