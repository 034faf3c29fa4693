//! EndpointSlices between JSON and Kubernetes' protobuf, for the tests' own servers and consumers. It is written
//! from the schema, and shares no code with Sluice.

use prost::encoding::{WireType, decode_key, decode_varint, encode_key, encode_varint};
use serde_json::{Value, json};

pub const CONTENT_TYPE: &str = "application/vnd.kubernetes.protobuf";
const MAGIC: &[u8] = b"k8s\0";

#[derive(Clone, Copy)]
enum Type {
    Text,
    Flag,
    Number,
    Time,
    Map,
    Object(Schema),
    List(&'static Type),
}
use Type::*;

type Schema = &'static [(u32, &'static str, Type)];

const OWNER: Schema = &[
    (1, "kind", Text),
    (3, "name", Text),
    (4, "uid", Text),
    (5, "apiVersion", Text),
    (6, "controller", Flag),
    (7, "blockOwnerDeletion", Flag),
];
const METADATA: Schema = &[
    (1, "name", Text),
    (3, "namespace", Text),
    (5, "uid", Text),
    (6, "resourceVersion", Text),
    (8, "creationTimestamp", Time),
    (9, "deletionTimestamp", Time),
    (11, "labels", Map),
    (12, "annotations", Map),
    (13, "ownerReferences", List(&Object(OWNER))),
    (14, "finalizers", List(&Text)),
];
const TARGET: Schema = &[
    (1, "kind", Text),
    (2, "namespace", Text),
    (3, "name", Text),
    (4, "uid", Text),
    (5, "apiVersion", Text),
];
const HINTS: Type = List(&Object(&[(1, "name", Text)]));
const ENDPOINT: Schema = &[
    (1, "addresses", List(&Text)),
    (2, "conditions", Object(&[(1, "ready", Flag), (2, "serving", Flag), (3, "terminating", Flag)])),
    (3, "hostname", Text),
    (4, "targetRef", Object(TARGET)),
    (6, "nodeName", Text),
    (7, "zone", Text),
    (8, "hints", Object(&[(1, "forZones", HINTS), (2, "forNodes", HINTS)])),
];
const PORT: Schema =
    &[(1, "name", Text), (2, "protocol", Text), (3, "port", Number), (4, "appProtocol", Text)];
const SLICE: Schema = &[
    (1, "metadata", Object(METADATA)),
    (2, "endpoints", List(&Object(ENDPOINT))),
    (3, "ports", List(&Object(PORT))),
    (4, "addressType", Text),
];
const LIST: Schema =
    &[(1, "metadata", Object(&[(2, "resourceVersion", Text)])), (2, "items", List(&Object(SLICE)))];

/// A slice without its envelope.
pub fn encode_slice(slice: &Value) -> Vec<u8> {
    encode(SLICE, slice)
}

/// A slice, or a list of them, as an answer.
pub fn seal_slices(answer: &Value) -> Vec<u8> {
    envelope(&encode(if answer["items"].is_array() { LIST } else { SLICE }, answer))
}

/// The slice in a request's body or a watch event, unless that is not protobuf.
pub fn open_slice(body: &[u8]) -> Option<Value> {
    Some(decode(SLICE, content(body.strip_prefix(MAGIC)?, 2)))
}

/// The slice in one frame of a watch, without the frame's length.
pub fn watched_slice(frame: &[u8]) -> Option<Value> {
    open_slice(content(content(frame, 2), 1))
}

/// One frame of a watch, for an object without its envelope.
pub fn watch_event(object: &[u8]) -> Vec<u8> {
    let event = [field(1, b"MODIFIED"), field(2, &field(1, &envelope(object)))].concat();
    [&(event.len() as u32).to_be_bytes()[..], &event].concat()
}

pub fn envelope(object: &[u8]) -> Vec<u8> {
    [MAGIC, &field(2, object)].concat()
}

pub fn field(tag: u32, content: &[u8]) -> Vec<u8> {
    let mut encoded = Vec::new();
    encode_key(tag, WireType::LengthDelimited, &mut encoded);
    encode_varint(content.len() as u64, &mut encoded);
    encoded.extend(content);
    encoded
}

fn number_field(tag: u32, number: u64) -> Vec<u8> {
    let mut encoded = Vec::new();
    encode_key(tag, WireType::Varint, &mut encoded);
    encode_varint(number, &mut encoded);
    encoded
}

fn encode(schema: Schema, object: &Value) -> Vec<u8> {
    Vec::from_iter(schema.iter().map(|(tag, name, kind)| encode_value(*tag, *kind, &object[name]))).concat()
}

fn encode_value(tag: u32, kind: Type, value: &Value) -> Vec<u8> {
    match (kind, value) {
        (_, Value::Null) => Vec::new(),
        (Text, Value::String(text)) => field(tag, text.as_bytes()),
        (Flag, Value::Bool(flag)) => number_field(tag, u64::from(*flag)),
        (Number, number) => number_field(tag, number.as_u64().expect("a number")),
        (Time, Value::String(text)) => {
            field(tag, &number_field(1, text.parse::<jiff::Timestamp>().expect("a time").as_second() as u64))
        }
        (Map, Value::Object(entries)) => (entries.iter())
            .flat_map(|(key, value)| {
                field(tag, &[field(1, key.as_bytes()), encode_value(2, Text, value)].concat())
            })
            .collect(),
        (Object(schema), object) => field(tag, &encode(schema, object)),
        (List(kind), Value::Array(items)) => {
            Vec::from_iter(items.iter().map(|item| encode_value(tag, *kind, item))).concat()
        }
        _ => panic!("field {tag} cannot be {value}"),
    }
}

/// Each field's tag, its number or length, and its content.
fn fields(mut rest: &[u8]) -> impl Iterator<Item = (u32, u64, &[u8])> {
    std::iter::from_fn(move || {
        let (tag, wire_type) = decode_key(&mut rest).ok()?;
        let number = decode_varint(&mut rest).expect("a number or a length");
        let content;
        (content, rest) = rest.split_at(if wire_type == WireType::Varint { 0 } else { number as usize });
        Some((tag, number, content))
    })
}

fn content(message: &[u8], tag: u32) -> &[u8] {
    fields(message).find(|field| field.0 == tag).map_or(&[], |field| field.2)
}

fn decode(schema: Schema, message: &[u8]) -> Value {
    let mut object = json!({});
    for (tag, number, content) in fields(message) {
        if let Some((_, name, kind)) = schema.iter().find(|known| known.0 == tag) {
            decode_into(&mut object[name], *kind, number, content);
        }
    }
    object
}

fn decode_into(value: &mut Value, kind: Type, number: u64, bytes: &[u8]) {
    let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
    match kind {
        Text => *value = text(bytes).into(),
        Flag => *value = (number != 0).into(),
        Number => *value = number.into(),
        Time => {
            *value = json!(fields(bytes).next().and_then(|it| jiff::Timestamp::from_second(it.1 as i64).ok()))
        }
        Map => value[text(content(bytes, 1))] = text(content(bytes, 2)).into(),
        Object(schema) => *value = decode(schema, bytes),
        List(kind) => {
            let mut item = Value::Null;
            decode_into(&mut item, *kind, number, bytes);
            match value.as_array_mut() {
                Some(items) => items.push(item),
                None => *value = vec![item].into(),
            }
        }
    }
}
