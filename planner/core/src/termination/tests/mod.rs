//! Each test builds a small cluster at a fixed instant, plans, and looks at the writes.

mod agreement;
mod budgets;
mod caller;
mod clocks;
mod evictions;
mod field;
mod isolation;
mod lossless;
mod machines;
mod outcomes;
mod promises;
mod quiet;
mod readiness;
mod releases;
mod requests;
mod reviews;
mod routes;
mod stages;
mod stored;
mod surplus;
mod time;
mod world;
