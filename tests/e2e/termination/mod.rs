//! Drains and terminations on a real API server, planned over real gRPC.

mod answers;
mod claims;
mod lossless;
mod provider;
mod scene;
mod stages;
