//! The termination tests.
