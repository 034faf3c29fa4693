//! The planner's binary, over real gRPC. No cluster is needed.

mod callers;
mod calls;
mod client;
mod golden;
mod limits;
mod shutdown;
mod tls;
