//! The API server's rules for names, labels and versions.

/// Users' text ends up in Events and terminals, so it is escaped and kept short.
pub fn quoted(text: &str) -> String {
    format!("{:?}", text.chars().take(80).collect::<String>())
}

pub fn is_label_key(text: &str) -> bool {
    match text.split_once('/') {
        Some((prefix, name)) => is_subdomain(prefix) && is_name(name),
        None => is_name(text),
    }
}

pub fn is_label_value(text: &str) -> bool {
    text.is_empty() || is_name(text)
}

pub fn is_dns_label(text: &str) -> bool {
    text.len() <= 63 && is_dns_part(text)
}

pub fn is_subdomain(text: &str) -> bool {
    text.len() <= 253 && text.split('.').all(is_dns_part)
}

fn is_name(text: &str) -> bool {
    text.len() <= 63 && is_token(text, |c| c.is_ascii_alphanumeric(), "-_.")
}

fn is_dns_part(text: &str) -> bool {
    is_token(text, |c| c.is_ascii_lowercase() || c.is_ascii_digit(), "-")
}

fn is_token(text: &str, edge: fn(char) -> bool, inner: &str) -> bool {
    text.starts_with(edge) && text.ends_with(edge) && text.chars().all(|c| edge(c) || inner.contains(c))
}

/// Whether one resourceVersion is later than another of the same resource.
///
/// Kubernetes orders them as numbers. Should they not be numbers, any other version counts as later.
pub fn is_later(version: &str, than: &str) -> bool {
    match (version.parse::<u128>(), than.parse::<u128>()) {
        (Ok(version), Ok(than)) => version > than,
        _ => version != than,
    }
}
