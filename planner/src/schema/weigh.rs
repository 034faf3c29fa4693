//! Walks an encoded request, allocating nothing, to tell how much memory decoding it will take.
//!
//! Size alone does not tell: an empty pod is two bytes on the wire and some 300 in memory.

use sluice_proto::wire::{Value, next_field, varint};
use tonic::Status;

use super::{Field, Kind, Method, Shape};
use crate::status;

/// Messages in one request, at any depth. A pod with its labels, ports and endpoint has about 20.
const MOST_MESSAGES: usize = 5_000_000;
/// Just under prost's own limit. A level of JSON in a `google.protobuf.Value` takes three.
const DEEPEST: usize = 96;

/// A `BTreeMap` allocates a node for eleven entries with its first.
const FIRST_MAP_ENTRY: usize = 560;
/// What the allocator adds to a string, and a list's slot for it.
const STRING_OVERHEAD: usize = 8;
const LIST_ITEM: usize = 48;
/// Memory per byte of JSON or YAML, once parsed.
const TEXT_GROWTH: usize = 16;

impl Method {
    /// The memory that decoding `request` takes, or why it cannot be decoded.
    pub fn weigh(&self, request: &[u8]) -> Result<usize, Status> {
        let text = if self.takes_text { request.len() * TEXT_GROWTH } else { 0 };
        Ok(self.walk(request, false)? + text)
    }

    /// The fault in a request that was weighed and then failed to decode.
    pub fn diagnose(&self, request: &[u8]) -> Option<Status> {
        self.walk(request, true).err()
    }

    fn walk(&self, request: &[u8], check_utf8: bool) -> Result<usize, Status> {
        let mut walk = Walk { shapes: &self.shapes, check_utf8, messages: 0, weight: 0, path: Vec::new() };
        let result = walk.message(&self.shapes[self.request], request, 0);
        walk.path.reverse();
        match result {
            Ok(()) => Ok(walk.weight),
            Err(fault @ Fault::TooMany) => Err(status::too_large(fault.to_string())),
            Err(fault) => Err(status::invalid(&walk.path.join("."), &fault.to_string())),
        }
    }
}

#[derive(Debug, Clone, Copy, thiserror::Error)]
enum Fault {
    #[error("the request holds more than {MOST_MESSAGES} messages")]
    TooMany,
    #[error("messages are nested more than {DEEPEST} deep")]
    TooDeep,
    #[error("the bytes are not a protobuf message, or are cut short")]
    Garbled,
    #[error("the value is not of the schema's type")]
    WrongType,
    #[error("the text is not UTF-8")]
    NotUtf8,
}

struct Walk<'a> {
    shapes: &'a [Shape],
    /// Decoding checks text anyway, so the first walk does not.
    check_utf8: bool,
    messages: usize,
    weight: usize,
    /// The way to a fault, filled innermost first as the walk unwinds.
    path: Vec<String>,
}

impl Walk<'_> {
    fn message(&mut self, shape: &Shape, whole: &[u8], depth: usize) -> Result<(), Fault> {
        self.messages += 1;
        self.weight += shape.size;
        if self.messages > MOST_MESSAGES {
            return Err(Fault::TooMany);
        }
        if depth > DEEPEST {
            return Err(Fault::TooDeep);
        }
        let (mut rest, mut previous) = (whole, 0);
        while !rest.is_empty() {
            let (number, value) = next_field(&mut rest).ok_or(Fault::Garbled)?;
            if let Some(Some(field)) = shape.fields.get(number)
                && let Err(fault) = self.field(field, value, number != previous, depth)
            {
                self.path.push(step(field, number, &whole[..whole.len() - rest.len()]));
                return Err(fault);
            }
            previous = number;
        }
        Ok(())
    }

    #[inline]
    fn field(&mut self, field: &Field, value: Value<'_>, is_first: bool, depth: usize) -> Result<(), Fault> {
        let slot = if field.repeated { LIST_ITEM } else { 0 };
        match (field.kind, value) {
            (Kind::Text, Value::Delimited(text)) if self.check_utf8 && str::from_utf8(text).is_err() => {
                return Err(Fault::NotUtf8);
            }
            (Kind::Text | Kind::Bytes, Value::Delimited(text)) => {
                self.weight += text.len() + STRING_OVERHEAD + slot;
            }
            (Kind::Message(index), Value::Delimited(bytes)) => {
                let shape = &self.shapes[index];
                self.weight += match (is_first, shape.is_map_entry) {
                    (true, true) => FIRST_MAP_ENTRY,
                    // A `Vec` starts with room for four.
                    (true, false) if field.repeated => 3 * shape.size,
                    _ => slot,
                };
                return self.message(shape, bytes, depth + 1);
            }
            // The schema's only packed lists are of enums.
            (Kind::Varint, Value::Delimited(mut packed)) if field.repeated => {
                self.weight += packed.len() * 8;
                while !packed.is_empty() {
                    varint(&mut packed).ok_or(Fault::Garbled)?;
                }
            }
            (Kind::Varint, Value::Varint(_))
            | (Kind::Fixed32, Value::Fixed32)
            | (Kind::Fixed64, Value::Fixed64) => {
                self.weight += slot;
            }
            _ => return Err(Fault::WrongType),
        }
        Ok(())
    }
}

/// Names the last field of `so_far`, with its index if it is a list's item.
#[cold]
fn step(field: &Field, number: usize, mut so_far: &[u8]) -> String {
    if !field.repeated {
        return field.name.clone();
    }
    let seen = std::iter::from_fn(|| next_field(&mut so_far)).filter(|(other, _)| *other == number).count();
    format!("{}[{}]", field.name, seen - 1)
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use prost::Message;
    use sluice_proto::planner::v1::{
        Endpoint, EndpointSlice, PlanSlicesRequest, Pod, Service, planner_service_server::SERVICE_NAME,
    };
    use tonic::Code;

    use super::*;

    fn plan_slices() -> Arc<Method> {
        crate::schema::methods(&[SERVICE_NAME])[&format!("/{SERVICE_NAME}/PlanSlices")].clone()
    }

    #[test]
    fn empty_objects_weigh_what_they_take_in_memory() {
        let slice = EndpointSlice { endpoints: vec![Endpoint::default(); 1000], ..Default::default() };
        let pods = PlanSlicesRequest { pods: vec![Pod::default(); 1000], ..Default::default() };
        let endpoints = PlanSlicesRequest { slices: vec![slice], ..Default::default() };
        for (request, each) in [(pods, size_of::<Pod>()), (endpoints, size_of::<Endpoint>())] {
            let weight = plan_slices().weigh(&request.encode_to_vec()).unwrap();
            assert!((1000 * each..3000 * each).contains(&weight), "{weight} for 1000 of {each} bytes");
        }
    }

    #[test]
    fn too_many_messages_are_refused() {
        let empty_pod = [0x1a, 0];
        let refusal = plan_slices().weigh(&empty_pod.repeat(MOST_MESSAGES)).unwrap_err();
        assert_eq!(refusal.code(), Code::ResourceExhausted);
    }

    #[test]
    fn a_schema_that_nests_itself_is_followed_only_so_far() {
        let inner = Field { name: "inner".into(), kind: Kind::Message(0), repeated: false };
        let shapes = [Shape { size: 8, is_map_entry: false, fields: vec![None, Some(inner)] }].into();
        let method = Method { service: "S".into(), name: "M".into(), takes_text: false, request: 0, shapes };
        let nested = |depth| {
            (0..depth).fold(vec![], |inner: Vec<u8>, _| {
                let mut outer = Vec::new();
                prost::encoding::bytes::encode(1, &inner, &mut outer);
                outer
            })
        };
        assert!(method.weigh(&nested(DEEPEST)).is_ok());
        assert!(method.weigh(&nested(DEEPEST + 1)).unwrap_err().message().ends_with("more than 96 deep"));
    }

    #[test]
    fn every_change_of_one_byte_that_breaks_decoding_is_diagnosed() {
        let labels = [("app".into(), "web".into())].into();
        let pod = Pod { name: "web-0".into(), labels, ready: true, ..Default::default() };
        let service = Some(Service { ip_families: vec![1, 2], ..Default::default() });
        let good = PlanSlicesRequest { service, pods: vec![pod; 2], ..Default::default() }.encode_to_vec();
        let method = plan_slices();
        for (at, byte) in (0..good.len()).flat_map(|at| (0..=255).map(move |byte| (at, byte))) {
            let mut changed = good.clone();
            changed[at] = byte;
            let decodes = PlanSlicesRequest::decode(&changed[..]).is_ok();
            assert!(decodes || method.diagnose(&changed).is_some(), "{changed:?}");
        }
    }
}
