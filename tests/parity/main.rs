//! The parity tests.
