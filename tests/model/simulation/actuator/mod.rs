//! The real actuator, and all that it touches.
//!
//! `replicas` starts and kills processes. Each runs the real `work`, which reaches the model through
//! `outside`: the API server by `network` and `watch`, the `planner`, the `gauge` and the `provider`. `drains` holds the
//! calls and kinds that only drains use, and `admission` reviews other software's evictions.

mod admission;
mod drains;
mod gauge;
mod link;
mod network;
mod outside;
mod planner;
mod provider;
mod replicas;
mod watch;

pub(crate) use replicas::Replicas;
