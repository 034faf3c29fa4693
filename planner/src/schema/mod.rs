//! What the schema says about each method's request, for judging one before it is decoded.

mod weigh;

use std::{collections::HashMap, sync::Arc};

use prost::Message as _;
use prost_types::{
    DescriptorProto, FieldDescriptorProto, FileDescriptorSet,
    field_descriptor_proto::{Label, Type},
};
use sluice_proto::planner::v1::planner_service_server;

/// The planning methods, by HTTP path.
pub type Methods = HashMap<String, Arc<Method>>;

pub struct Method {
    pub(crate) service: String,
    pub(crate) name: String,
    /// Whether its requests carry JSON or YAML, which is slower to read and grows more than messages do.
    pub(crate) takes_text: bool,
    request: usize,
    shapes: Arc<[Shape]>,
}

/// One message type.
struct Shape {
    /// Roughly its size as a Rust struct.
    size: usize,
    is_map_entry: bool,
    /// By field number.
    fields: Vec<Option<Field>>,
}

struct Field {
    name: String,
    kind: Kind,
    repeated: bool,
}

#[derive(Clone, Copy)]
enum Kind {
    Varint,
    Fixed32,
    Fixed64,
    Text,
    Bytes,
    /// An index into the shapes.
    Message(usize),
}

/// The methods of the named services.
pub fn methods(services: &[&str]) -> Methods {
    let set =
        FileDescriptorSet::decode(sluice_proto::FILE_DESCRIPTOR_SET).expect("the built-in schema is valid");
    let mut messages = Vec::new();
    for file in &set.file {
        list(&format!(".{}", file.package()), &file.message_type, &mut messages);
    }
    let index: HashMap<_, _> = messages.iter().zip(0..).map(|((name, _), at)| (name.as_str(), at)).collect();
    let shapes: Arc<[_]> = messages.iter().map(|(_, message)| Shape::new(message, &index)).collect();

    let mut methods = Methods::new();
    for (file, service) in set.file.iter().flat_map(|file| file.service.iter().map(move |it| (file, it))) {
        let name = format!("{}.{}", file.package(), service.name());
        for method in service.method.iter().filter(|_| services.contains(&name.as_str())) {
            let described = Method {
                service: name.clone(),
                name: method.name().to_owned(),
                takes_text: name != planner_service_server::SERVICE_NAME,
                request: index[method.input_type()],
                shapes: shapes.clone(),
            };
            methods.insert(format!("/{name}/{}", method.name()), Arc::new(described));
        }
    }
    methods
}

fn list<'a>(scope: &str, messages: &'a [DescriptorProto], all: &mut Vec<(String, &'a DescriptorProto)>) {
    for message in messages {
        let name = format!("{scope}.{}", message.name());
        list(&name, &message.nested_type, all);
        all.push((name, message));
    }
}

impl Shape {
    fn new(message: &DescriptorProto, index: &HashMap<&str, usize>) -> Self {
        let last = message.field.iter().map(FieldDescriptorProto::number).max().unwrap_or(0);
        let numbered = |number| message.field.iter().find(|field| field.number() == number);
        let fields: Vec<_> = (0..=last).map(|number| Some(Field::new(numbered(number)?, index))).collect();
        Self {
            size: fields.iter().flatten().map(Field::size).sum(),
            is_map_entry: message.options.as_ref().is_some_and(|options| options.map_entry()),
            fields,
        }
    }
}

impl Field {
    fn new(field: &FieldDescriptorProto, index: &HashMap<&str, usize>) -> Self {
        let kind = match field.r#type() {
            Type::Message => Kind::Message(index[field.type_name()]),
            Type::String => Kind::Text,
            Type::Bytes => Kind::Bytes,
            Type::Double | Type::Fixed64 | Type::Sfixed64 => Kind::Fixed64,
            Type::Float | Type::Fixed32 | Type::Sfixed32 => Kind::Fixed32,
            _ => Kind::Varint,
        };
        Self { name: field.name().to_owned(), kind, repeated: field.label() == Label::Repeated }
    }

    /// The room that it takes in its message's struct, set or not.
    fn size(&self) -> usize {
        match self.kind {
            _ if self.repeated => size_of::<Vec<u8>>(),
            Kind::Text | Kind::Bytes => size_of::<String>(),
            Kind::Message(_) => 128,
            Kind::Varint | Kind::Fixed32 | Kind::Fixed64 => 8,
        }
    }
}
