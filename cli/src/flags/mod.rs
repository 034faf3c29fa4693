//! The actuator's flags that change a plan. The plugin plans for itself and cannot see how the actuator
//! was started, so it takes the same flags.

mod drains;
mod slices;

pub(crate) use drains::DrainFlags;
pub(crate) use slices::SliceFlags;
