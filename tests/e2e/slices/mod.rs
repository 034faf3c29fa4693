//! EndpointSlices on a real API server, planned over real gRPC.

mod annotated;
mod conflicts;
mod fixture;
mod flags;
mod hints;
mod lifecycle;
mod nodes;
mod observe;
mod protobuf;
mod publishing;
mod repair;
mod shadow;
mod takeover;
