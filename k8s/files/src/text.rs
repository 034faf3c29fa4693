//! Bytes to text.

use std::borrow::Cow;

use serde_json::Value;

/// The fields that hold free text. Damage there changes no plan, except in Sluice's own annotations.
const FREE_TEXT: [&str; 5] = ["annotations", "args", "command", "env", "message"];

const LOGS_START: &str = "==== START logs for ";
const LOGS_END: &str = "==== END logs for ";

/// Reads UTF-8, or the encoding that a byte-order mark names.
///
/// A byte that is not valid becomes U+FFFD. That is harmless in a comment, and [`check_intact`] rejects it
/// where it would change a plan.
pub(super) fn decode(bytes: &[u8]) -> Result<Cow<'_, str>, String> {
    let (text, _, _) = encoding_rs::UTF_8.decode(bytes);
    if text.contains('\0') {
        let causes = "it may be compressed, UTF-32, or UTF-16 without a byte-order mark";
        return Err(format!("not text, since it has zero bytes ({causes}): save it as UTF-8"));
    }
    Ok(tidy(text))
}

/// Rejects an object that has bytes which could not be decoded, unless they are in free text.
pub(super) fn check_intact(object: &Value) -> Result<(), String> {
    damaged_field(object, false).map_or(Ok(()), |path| {
        Err(format!("{}: has bytes that are not valid text: save the file as UTF-8", &path[1..]))
    })
}

fn damaged_field(value: &Value, is_free_text: bool) -> Option<String> {
    let is_damaged = |text: &str| text.contains(char::REPLACEMENT_CHARACTER);
    match value {
        Value::String(text) => (!is_free_text && is_damaged(text)).then(String::new),
        Value::Array(items) => (items.iter().enumerate())
            .find_map(|(index, item)| Some(format!("[{index}]{}", damaged_field(item, is_free_text)?))),
        Value::Object(fields) => fields.iter().find_map(|(key, value)| {
            let is_free_text =
                (is_free_text || FREE_TEXT.contains(&key.as_str())) && !key.starts_with("sluice.dev/");
            let rest = if is_damaged(key) { String::new() } else { damaged_field(value, is_free_text)? };
            Some(format!(".{key}{rest}"))
        }),
        _ => None,
    }
}

/// Undoes what copying and joining do to a file. Line numbers stay as they were.
fn tidy(mut text: Cow<'_, str>) -> Cow<'_, str> {
    // Joined files keep each one's byte-order mark, and web pages indent with no-break spaces.
    if text.contains(['\u{feff}', '\u{a0}']) {
        text = text.replace('\u{feff}', "").replace('\u{a0}', " ").into();
    }
    // `kubectl cluster-info dump` puts the containers' logs between the lists.
    if text.contains(LOGS_START) {
        let mut in_logs = false;
        let unless_log = |line| {
            let was_in_logs = in_logs;
            // A log that lacks its last newline runs into the line that ends it.
            in_logs = (in_logs || str::starts_with(line, LOGS_START)) && !str::contains(line, LOGS_END);
            [if was_in_logs || in_logs { "" } else { line }, "\n"]
        };
        text = text.lines().flat_map(unless_log).collect();
    }
    let is_foreign = |line: &str| line.starts_with("```") || line.starts_with("//");
    if text.lines().any(is_foreign) {
        text = text.lines().flat_map(|line| [if is_foreign(line) { "" } else { line }, "\n"]).collect();
    }
    text
}
