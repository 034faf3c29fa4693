//! The right to write.

/// Whether this actuator may write.
#[derive(Debug, Clone)]
pub(crate) struct Leadership;

impl Leadership {
    pub(crate) fn is_held(&self) -> bool {
        true
    }
}
