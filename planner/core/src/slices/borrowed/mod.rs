//! The pods and published endpoints of a request, with their text borrowed from it.
//!
//! They are nearly all of a large request. The rules read them in this form, which can be taken from a decoded
//! message or, with no string copied, straight from its bytes.

mod decode;
mod few;
mod pod;
mod slice;

pub(super) use decode::decode;
pub(super) use pod::Pod;
pub(super) use slice::{Shown, Slice, reference_fields};
