//! Messages and gRPC clients of the Sluice planner.
//!
//! Every message also implements serde's traits, in protobuf's JSON mapping: the form that grpcurl and
//! ghz read and write.

// Public for the actuator, and not part of the compatibility promise.
#[cfg(feature = "grpc")]
#[doc(hidden)]
pub mod codec;
// Likewise, for Sluice's own crates.
#[doc(hidden)]
pub mod wire;

pub use pbjson_types::{Duration, Timestamp};

/// The encoded `FileDescriptorSet` of the schema, for gRPC reflection.
pub const FILE_DESCRIPTOR_SET: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/descriptors.bin"));

/// The planner's API.
pub mod planner {
    /// Package `sluice.planner.v1`.
    #[allow(clippy::all, reason = "generated code")]
    pub mod v1 {
        include!(concat!(env!("OUT_DIR"), "/sluice.planner.v1.rs"));
        include!(concat!(env!("OUT_DIR"), "/sluice.planner.v1.serde.rs"));
    }
}

/// The API that an instance provider implements.
pub mod provider {
    /// Package `sluice.provider.v1`.
    #[allow(clippy::all, reason = "generated code")]
    pub mod v1 {
        include!(concat!(env!("OUT_DIR"), "/sluice.provider.v1.rs"));
        include!(concat!(env!("OUT_DIR"), "/sluice.provider.v1.serde.rs"));
    }
}

/// The gauge's API.
pub mod gauge {
    /// Package `sluice.gauge.v1`.
    #[allow(clippy::all, reason = "generated code")]
    pub mod v1 {
        include!(concat!(env!("OUT_DIR"), "/sluice.gauge.v1.rs"));
        include!(concat!(env!("OUT_DIR"), "/sluice.gauge.v1.serde.rs"));
    }
}
