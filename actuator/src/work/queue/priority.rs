//! The order of work within one tenant.

/// How soon a key should run. Earlier variants go first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Priority {
    /// Requests are failing, or will, until it has run.
    Urgent,
    Normal,
    /// Never given more than half of the workers, so that other work does not wait behind it.
    Housekeeping,
}
