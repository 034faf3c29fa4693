//! Each test builds a small cluster at a fixed instant, plans, and looks at the writes.

mod evictions;
mod lossless;
mod requests;
mod stages;
mod stored;
mod world;
