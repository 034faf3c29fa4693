//! The nodes tests.
