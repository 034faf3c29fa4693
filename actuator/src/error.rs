//! What ends the actuator with a failure.

use sluice_runtime::{admin, telemetry};

use crate::{
    admission,
    cluster::{leader::Deposed, planner, provider},
};

/// Why the actuator could not run.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Telemetry(#[from] telemetry::Error),
    #[error(transparent)]
    Admin(#[from] admin::Error),
    #[error("cannot listen for signals")]
    Signals(#[source] std::io::Error),
    #[error("cannot use KUBECONFIG")]
    Kubeconfig(#[from] sluice_client::Error),
    #[error("no cluster to work on: set KUBECONFIG, or run in a pod")]
    InCluster(#[from] kube::config::InClusterError),
    #[error("cannot make a client for the API server")]
    Client(#[from] kube::Error),
    #[error(transparent)]
    Planner(#[from] planner::SetupError),
    #[error(transparent)]
    Provider(#[from] provider::SetupError),
    #[error(transparent)]
    Admission(#[from] admission::SetupError),
    #[error("{0} cannot be used with --admission-mode=observe, which changes no Node")]
    OnlyObserves(&'static str),
    #[error(transparent)]
    Probe(#[from] admission::Fault),
    #[error("cannot remove the webhooks")]
    Unregister(#[from] admission::RegistrationError),
    #[error("cannot remove the published status, the history or the Lease")]
    Remove(#[source] kube::Error),
    #[error(transparent)]
    Deposed(#[from] Deposed),
    #[error("some drains or finalizers are left; mend the failures above and run --uninstall again")]
    NotUninstalled,
}
