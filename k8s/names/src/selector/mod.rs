//! Label selectors: the one implementation behind Services, budgets, policies and flags.
//!
//! `parse` reads text into `requirement`s, and `matching` holds them against labels.

mod matching;
mod parse;
mod requirement;
#[cfg(test)]
mod tests;

pub use matching::Selector;
pub use requirement::SelectorError;
