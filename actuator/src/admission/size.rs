//! The limit on how much a review may hold.
//!
//! Mutating webhooks run before validation, so any user who may create a pod can have the API server send one with
//! 500,000 empty containers. Each entry of a list or a map costs far more decoded than its few bytes of JSON.

use bytes::Bytes;
use serde::Deserialize;
use serde_json::json;

/// A pod with a thousand environment variables has about a fifth of this, with its old version and `managedFields`.
const MOST_ENTRIES: usize = 100_000;

/// The review, or if it is over the limit one that has only its UID, which every webhook takes as unreadable.
pub(super) fn limit(body: Bytes) -> Bytes {
    #[derive(Deserialize)]
    struct Review {
        request: Identified,
    }
    #[derive(Deserialize)]
    struct Identified {
        uid: String,
    }
    if entries(&body) <= MOST_ENTRIES {
        return body;
    }
    let uid = serde_json::from_slice::<Review>(&body).map(|review| review.request.uid).unwrap_or_default();
    json!({"request": {"uid": uid}}).to_string().into()
}

/// Counts the entries of all lists and maps, and an empty one as one. It allocates nothing.
fn entries(json: &[u8]) -> usize {
    let (mut count, mut in_text, mut bytes) = (0, false, json.iter());
    while let Some(byte) = bytes.next() {
        match (byte, in_text) {
            (b'"', _) => in_text = !in_text,
            (b'\\', true) => _ = bytes.next(),
            (b'[' | b'{' | b',', false) => count += 1,
            _ => {}
        }
    }
    count
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn entries_count_at_any_depth_and_text_does_not() {
        assert_eq!(entries(br#"{"a": [1, {"b": 2}], "c": "[,{\",\\", "d": 3}"#), 6);
    }
}
