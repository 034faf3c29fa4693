use std::{io, path::PathBuf};

use sluice_files::InputError;

/// Why a command failed.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    /// Arguments that clap cannot judge alone.
    #[error("{0}")]
    Usage(String),
    #[error("{0}")]
    NotFound(String),
    /// A drain would destroy something, and no flag allows that.
    #[error("{0}")]
    Refused(String),
    #[error("{path}: {cause}")]
    File { path: PathBuf, cause: io::Error },
    #[error(transparent)]
    Input(#[from] InputError),
    #[error("the planner at {url}: {cause}")]
    Planner { url: String, cause: String },
    #[error("{0} could not be planned")]
    Unplanned(String),
    #[error("the objects cannot be planned: {0}")]
    Invalid(#[from] sluice_plan::InvalidRequest),
    #[error("reading the kubeconfig: {0}")]
    Kubeconfig(String),
    /// `code` is the HTTP status, if there was an answer.
    #[error("{action}: {cause}")]
    Api { action: String, code: Option<u16>, cause: String },
    #[error(
        "timed out; the drain goes on. `kubectl sluice explain {0}` says what blocks it, and \
         `kubectl sluice cancel {0}` stops it"
    )]
    TimedOut(String),
    #[error("interrupted; the drain goes on. `kubectl sluice cancel {0}` stops it")]
    Interrupted(String),
    #[error("interrupted; nothing was written")]
    Aborted,
    #[error(
        "no actuator has picked up the drain: is sluice-actuator running, and can it reach its planner? \
         The request stands until `kubectl sluice cancel {0}`"
    )]
    NoActuator(String),
    #[error("someone cancelled the drain of {0}")]
    Cancelled(String),
    #[error("no actuator has undone the drain of {0} yet: is sluice-actuator running? The cancel stands")]
    NotUndone(String),
    #[error("node/{0} is being deleted, and Kubernetes cannot take that back")]
    Terminating(String),
    #[error(
        "other software drains node/{0}, and only that can stop. Stop it, and run `kubectl uncordon {0}` if it leaves \
         the node cordoned. Sluice then puts the waiting pods back"
    )]
    OthersDrain(String),
    #[error(
        "Sluice only observes, so it drains no node. Use kubectl drain, or set admission.mode to protect"
    )]
    Observing,
    #[error("nothing was measured: {0}")]
    NotMeasured(String),
    #[error("{0} at or past the verdict of --fail-on")]
    AtRisk(String),
    #[error("writing the output: {0}")]
    Output(io::Error),
}

impl Error {
    pub(crate) fn file(path: impl Into<PathBuf>) -> impl FnOnce(io::Error) -> Self {
        |cause| Self::File { path: path.into(), cause }
    }

    /// The exit status. Scripts rely on these, and docs/kubectl-sluice.md lists them.
    pub(crate) fn exit_code(&self) -> u8 {
        match self {
            Self::Usage(_) => 2,
            Self::TimedOut(_) | Self::Cancelled(_) => 3,
            Self::NoActuator(_) | Self::NotUndone(_) => 4,
            Self::AtRisk(_) => 5,
            Self::Interrupted(_) | Self::Aborted => 130,
            _ => 1,
        }
    }
}

/// An error with its causes. The useful part of a network error is the innermost.
pub(crate) fn with_causes(error: &(dyn std::error::Error + 'static)) -> String {
    let mut text = error.to_string();
    for cause in std::iter::successors(error.source(), |cause| cause.source()).map(ToString::to_string) {
        if !text.contains(&cause) {
            text = format!("{text}: {cause}");
        }
    }
    text
}
