//! Reads Kubernetes objects as people have them: dumps, API responses and hand-written manifests.
//!
//! A file is decoded to text, parsed into documents, and unwrapped into objects, which get the API
//! server's defaults and go into a bag: [`Objects`] for a plan, or [`Manifests`] for a check.
//!
//! An object that cannot be read is an error and not a note: a plan made without it could remove an
//! endpoint that should stay.

mod bag;
mod defaults;
mod document;
mod error;
mod reads;
mod response;
mod slices;
mod termination;
mod text;
mod tree;

use std::sync::Arc;

pub use bag::{Bag, ByName, Kind, Manifests, Objects, Unread};
pub use defaults::is_placeholder;
use document::{Document, Mapping};
pub use error::InputError;
pub use response::{add_service_plan, departures_response, endpoints_response, termination_response};

/// Adds the objects in one file. `file` names it in messages, and `namespace` is for objects that
/// name none. An object replaces an earlier one of the same name, as `kubectl apply` would.
pub fn read(bag: &mut impl Bag, file: &str, content: &[u8], namespace: &str) -> Result<(), InputError> {
    let in_file = |cause| InputError::new(file, "", cause);
    let documents = document::parse(&text::decode(content).map_err(in_file)?).map_err(in_file)?;
    let mut reader = Reader { bag, file: file.into(), namespace };
    for (number, document) in (1..).zip(documents) {
        reader.document(document, &format!("document {number}"), None)?;
    }
    Ok(())
}

/// Whether a file that cannot be read was surely not meant to hold Kubernetes objects.
pub fn is_unrelated(content: &[u8]) -> bool {
    text::decode(content).is_ok_and(|text| {
        let has_key = |key: &&&str| text.contains(&format!("{key}:")) || text.contains(&format!("\"{key}\""));
        ["apiVersion", "kind", "metadata"].iter().filter(has_key).count() < 2
    })
}

impl Objects {
    /// See [`read`].
    pub fn read(&mut self, file: &str, content: &[u8], namespace: &str) -> Result<(), InputError> {
        read(self, file, content, namespace)
    }
}

struct Reader<'a, B> {
    bag: &'a mut B,
    file: Arc<str>,
    namespace: &'a str,
}

impl<B: Bag> Reader<'_, B> {
    /// `place` says where the document is in the file, and `list` is the list that holds it.
    fn document(
        &mut self,
        document: Document,
        place: &str,
        list: Option<&Mapping>,
    ) -> Result<(), InputError> {
        match document {
            Document::Null => Ok(()),
            Document::Scalar => Err(self.error(place, "not a Kubernetes object: use -o yaml or -o json")),
            Document::Sequence(items) => self.items(items, place, list),
            Document::Mapping(mut mapping) => {
                mapping.inherit_type(list);
                let is_list = mapping.kind.is_empty() || mapping.kind.ends_with("List");
                match mapping.items.take() {
                    Some(items) if is_list => {
                        mapping.check_whole_list().map_err(|cause| self.error(place, cause))?;
                        self.items(items, place, Some(&mapping))
                    }
                    _ => self.object(&mapping, place),
                }
            }
        }
    }

    fn items(&mut self, items: Vec<Document>, place: &str, list: Option<&Mapping>) -> Result<(), InputError> {
        (1..).zip(items).try_for_each(|(n, item)| self.document(item, &format!("{place}, item {n}"), list))
    }

    fn object(&mut self, object: &Mapping, place: &str) -> Result<(), InputError> {
        self.bag.add(Unread(object), &self.file, self.namespace).map_err(|cause| match object.title() {
            Some(title) => self.error(&format!("{title} ({place})"), cause),
            None => self.error(place, cause),
        })
    }

    fn error(&self, object: &str, cause: impl Into<String>) -> InputError {
        InputError::new(&self.file, object, cause.into())
    }
}
