//! The simulation tests.
