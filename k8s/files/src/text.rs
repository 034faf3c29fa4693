//! Bytes to text.

use std::borrow::Cow;

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};

pub(super) fn decode(bytes: &[u8]) -> Result<Cow<'_, str>, String> {
    let text = match (Encoding::for_bom(bytes), bytes) {
        (_, [0x1f, 0x8b, ..]) => return Err("compressed with gzip: unpack it first".into()),
        (_, [0xff, 0xfe, 0, 0, ..] | [0, 0, 0xfe, 0xff, ..]) => return Err("UTF-32: save it as UTF-8".into()),
        (Some((encoding, mark)), _) => strictly(encoding, &bytes[mark..])?,
        // JSON and YAML start with an ASCII character, so the zero byte shows the byte order.
        (None, [1..=255, 0, ..]) => strictly(UTF_16LE, bytes)?,
        (None, [0, 1..=255, ..]) => strictly(UTF_16BE, bytes)?,
        // Names and labels are ASCII, so a wrong guess at a legacy code page changes no plan.
        (None, _) => strictly(UTF_8, bytes).or_else(|_| strictly(WINDOWS_1252, bytes))?,
    };
    if text.contains('\0') {
        return Err("not text: expected JSON or YAML".into());
    }
    Ok(tidy(text))
}

/// Undoes what copying and joining do to a file. Line numbers stay as they were.
fn tidy(mut text: Cow<'_, str>) -> Cow<'_, str> {
    // Joined files keep each one's byte-order mark, and web pages indent with no-break spaces.
    if text.contains(['\u{feff}', '\u{a0}']) {
        text = text.replace('\u{feff}', "").replace('\u{a0}', " ").into();
    }
    let is_foreign = |line: &str| line.starts_with("```") || line.starts_with("//");
    if text.lines().any(is_foreign) {
        text = text.lines().flat_map(|line| [if is_foreign(line) { "" } else { line }, "\n"]).collect();
    }
    text
}

fn strictly<'a>(encoding: &'static Encoding, bytes: &'a [u8]) -> Result<Cow<'a, str>, String> {
    (encoding.decode_without_bom_handling_and_without_replacement(bytes))
        .ok_or_else(|| format!("not valid {}, although it starts as such", encoding.name()))
}
