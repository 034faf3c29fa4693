//! Steps through the fields of an encoded protobuf message, and copies nothing.

/// A field's value, by wire type.
#[derive(Clone, Copy)]
pub enum Value<'a> {
    Varint(u64),
    Fixed32,
    Fixed64,
    Delimited(&'a [u8]),
}

/// Takes one field off the bytes, and returns its number and value. `None` if they are garbled.
///
/// That includes groups: neither proto3 nor Kubernetes has any, and they are the one way to nest without the schema.
#[inline(always)]
pub fn next_field<'a>(bytes: &mut &'a [u8]) -> Option<(usize, Value<'a>)> {
    let key = u32::try_from(varint(bytes)?).ok().filter(|key| key >> 3 != 0)?;
    let value = match key & 7 {
        0 => Value::Varint(varint(bytes)?),
        1 => bytes.split_off(..8).map(|_| Value::Fixed64)?,
        2 => {
            let length = usize::try_from(varint(bytes)?).ok()?;
            Value::Delimited(bytes.split_off(..length)?)
        }
        5 => bytes.split_off(..4).map(|_| Value::Fixed32)?,
        _ => return None,
    };
    Some((key as usize >> 3, value))
}

/// Nearly every key and length is one byte, so that case must cost no call.
#[inline(always)]
pub fn varint(bytes: &mut &[u8]) -> Option<u64> {
    match **bytes {
        [byte @ ..0x80, ref rest @ ..] => {
            *bytes = rest;
            Some(byte.into())
        }
        _ => long_varint(bytes),
    }
}

#[inline(never)]
fn long_varint(bytes: &mut &[u8]) -> Option<u64> {
    prost::encoding::decode_varint(bytes).ok()
}
