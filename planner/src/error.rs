//! What keeps the planner from starting.

use std::{io, net::SocketAddr};

use sluice_runtime::{admin, tls};

/// Why the planner could not start.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The gRPC address could not be bound.
    #[error("cannot listen on {0} (--listen)")]
    Listen(SocketAddr, #[source] io::Error),
    /// The admin address could not be bound.
    #[error(transparent)]
    Admin(#[from] admin::Error),
    /// The TLS files could not be loaded.
    #[error(transparent)]
    Tls(#[from] tls::Error),
}
