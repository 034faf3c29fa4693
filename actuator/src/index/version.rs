//! The order of resourceVersions.

/// Whether one resourceVersion is later than another of the same resource.
///
/// Kubernetes orders them as numbers. Should they not be numbers, any other version counts as later.
pub fn is_later(version: &str, than: &str) -> bool {
    match (version.parse::<u128>(), than.parse::<u128>()) {
        (Ok(version), Ok(than)) => version > than,
        _ => version != than,
    }
}
