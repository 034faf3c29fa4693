//! Finds a cluster and signs in to it, where kube's own way differs from kubectl's.

mod credentials;
mod error;
mod flags;
mod kubeconfig;
mod kuberc;

pub use credentials::connect;
pub use error::Error;
pub use flags::Flags;
pub use kubeconfig::load;
pub use kuberc::check_plugin;
