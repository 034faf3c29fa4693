//! Each test builds a small cluster at a fixed instant, plans, and looks at the writes.

mod budgets;
mod evictions;
mod lossless;
mod machines;
mod releases;
mod requests;
mod stages;
mod stored;
mod world;
