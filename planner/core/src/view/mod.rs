//! Checked views of the parts of a request that both drains and departures read.

pub(crate) mod claims;
pub(crate) mod clock;
pub(crate) mod lists;
pub(crate) mod pod;
pub(crate) mod policy;
pub(crate) mod wording;
