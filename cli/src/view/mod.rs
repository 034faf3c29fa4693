//! Plans and reports as text for people.

pub(crate) mod diff;
pub(crate) mod forecast;
pub(crate) mod progress;
mod words;
pub(crate) mod writes;
