//! Walks a message's fields without decoding them. prost drops the fields that it does not know; this keeps them.

use prost::{
    DecodeError,
    encoding::{DecodeContext, WireType, decode_key, decode_varint, encode_key, encode_varint, skip_field},
};

pub(super) struct Field<'a> {
    pub tag: u32,
    /// With its tag and length, so that it can be copied as it is.
    pub whole: &'a [u8],
    pub content: &'a [u8],
}

/// An error is the last item.
pub(super) fn try_fields(mut rest: &[u8]) -> impl Iterator<Item = Result<Field<'_>, DecodeError>> {
    std::iter::from_fn(move || (!rest.is_empty()).then(|| take(&mut rest).inspect_err(|_| rest = &[])))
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

fn take<'a>(rest: &mut &'a [u8]) -> Result<Field<'a>, DecodeError> {
    let whole = *rest;
    let (tag, wire_type) = decode_key(rest)?;
    let mut content = *rest;
    skip_field(wire_type, tag, rest, DecodeContext::default())?;
    if wire_type == WireType::LengthDelimited {
        decode_varint(&mut content)?;
    }
    let up_to_rest = |from: &'a [u8]| &from[..from.len() - rest.len()];
    Ok(Field { tag, whole: up_to_rest(whole), content: up_to_rest(content) })
}
