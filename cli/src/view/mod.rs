//! Plans and reports as text for people.

pub(crate) mod diff;
pub(crate) mod forecast;
pub(crate) mod progress;
pub(crate) mod words;
pub(crate) mod writes;
