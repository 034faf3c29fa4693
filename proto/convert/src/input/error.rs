use std::fmt;

/// A file that cannot be read as Kubernetes objects.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub struct InputError {
    file: String,
    /// Empty when the fault is the whole file's.
    object: String,
    cause: String,
}

impl InputError {
    pub(super) fn new(file: &str, object: &str, cause: String) -> Self {
        Self { file: file.into(), object: object.into(), cause }
    }
}

impl fmt::Display for InputError {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { file, object, cause } = self;
        if object.is_empty() {
            write!(out, "{file}: {cause}")
        } else {
            write!(out, "{file}: {object}: {cause}")
        }
    }
}
