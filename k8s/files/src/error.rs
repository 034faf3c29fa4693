/// A file that cannot be read as Kubernetes objects.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{file}: {problem}")]
pub struct InputError {
    file: String,
    problem: String,
}

impl InputError {
    /// `object` is empty when the fault is the whole file's.
    pub(super) fn new(file: &str, object: &str, cause: String) -> Self {
        Self {
            file: file.into(),
            problem: if object.is_empty() { cause } else { format!("{object}: {cause}") },
        }
    }

    /// The object and the cause, without the file's name.
    pub fn problem(&self) -> &str {
        &self.problem
    }
}
