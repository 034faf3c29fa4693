//! Stateless gRPC server that plans EndpointSlices and node termination.
