//! The loops that do the leader's I/O. Each takes work from [`crate::state`], gets a plan and sends its writes.

mod slices;
mod termination;
mod watch;

pub(crate) use slices::Publisher;
pub(crate) use termination::Drainer;
