//! The kinds of history.

mod callers;
pub(crate) mod churn;
pub(crate) mod drains;
