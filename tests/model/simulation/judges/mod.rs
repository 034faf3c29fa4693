//! Sluice's promises, each worked out from the store alone.

pub(crate) mod budgets;
pub(crate) mod departures;
pub(crate) mod nodes;
pub(crate) mod slices;
pub(crate) mod traffic;
