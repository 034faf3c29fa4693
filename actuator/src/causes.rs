//! Puts an error into words for the log.

/// An error with its innermost cause, which is where "connection refused" hides.
pub(crate) fn causes(error: &(dyn std::error::Error + 'static)) -> String {
    let text = error.to_string();
    match std::iter::successors(error.source(), |error| error.source()).last().map(ToString::to_string) {
        Some(root) if !text.contains(&root) => format!("{text}: {root}"),
        _ => text,
    }
}
