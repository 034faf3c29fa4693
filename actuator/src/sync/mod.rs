//! The loops that do the leader's I/O. Each takes work from [`crate::state`], gets a plan and sends its writes.

mod departures;
mod drainer;
mod drains;
mod instances;
mod report;
mod shift;
mod slices;
mod status;
mod watch;

pub(crate) use drainer::drain;
pub(crate) use slices::Publisher;
