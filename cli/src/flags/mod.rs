//! The actuator's flags that change a plan. The plugin reads them from the published status, and
//! these override that, or stand in for it where there is none.

mod drains;
mod slices;

pub(crate) use drains::DrainFlags;
pub(crate) use slices::SliceFlags;
