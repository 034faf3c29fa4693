//! Walks a message's fields without decoding them. prost drops the fields that it does not know; this keeps them.

use prost::encoding::{WireType, encode_key, encode_varint};
use sluice_proto::wire::{Value, next_field};

pub(super) struct Field<'a> {
    pub tag: u32,
    /// With its tag and length, so that it can be copied as it is.
    pub whole: &'a [u8],
    /// Empty for a number.
    pub content: &'a [u8],
}

/// `None` stands for garbled bytes, and is the last item.
pub(super) fn try_fields(mut rest: &[u8]) -> impl Iterator<Item = Option<Field<'_>>> {
    std::iter::from_fn(move || {
        let from = Some(std::mem::take(&mut rest)).filter(|from| !from.is_empty())?;
        let mut after = from;
        Some(next_field(&mut after).map(|(tag, value)| {
            rest = after;
            let whole = &from[..from.len() - after.len()];
            let content = if let Value::Delimited(content) = value { content } else { &whole[..0] };
            Field { tag: tag as u32, whole, content }
        }))
    })
}

/// For a message that has been walked before.
pub(super) fn fields(message: &[u8]) -> impl Iterator<Item = Field<'_>> {
    try_fields(message).flatten()
}

/// The content of the first field with this tag, or nothing.
pub(super) fn get(message: &[u8], tag: u32) -> &[u8] {
    fields(message).find(|field| field.tag == tag).map_or(&message[..0], |field| field.content)
}

/// The fields whose tags are not among `known`.
pub(super) fn unknown(message: &[u8], known: &[u32]) -> Vec<u8> {
    let unknown = fields(message).filter(|field| !known.contains(&field.tag));
    unknown.flat_map(|field| field.whole).copied().collect()
}

/// Appends text, bytes or a message.
pub(super) fn put(message: &mut Vec<u8>, tag: u32, content: &[u8]) {
    encode_key(tag, WireType::LengthDelimited, message);
    encode_varint(content.len() as u64, message);
    message.extend_from_slice(content);
}
