//! The kinds of history.

pub(crate) mod churn;
pub(crate) mod drains;
