//! The slices tests.
