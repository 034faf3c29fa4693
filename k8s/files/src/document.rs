//! Text to documents: JSON or YAML, one or several.

use std::{borrow::Cow, fmt};

use serde::{
    Deserialize, Deserializer,
    de::{self, MapAccess, SeqAccess, Visitor},
};
use serde_json::{Map, Value};
use serde_saphyr::{NonFiniteFloatPolicy, UserMessageFormatter};

use super::tree::Tree;

/// How deep YAML may nest. Each level takes stack space in the parser. serde_json has a limit of its own, 128.
const MAX_DEPTH: usize = 50;
/// How many nodes aliases may add to a file, on top of one for each of its bytes.
const ALIAS_NODES: usize = 100_000;
/// How much text aliases may add to a file, on top of its own size.
const ALIAS_BYTES: usize = 4 << 20;

/// One document, or one item of a list.
pub(super) enum Document {
    Null,
    Scalar,
    Sequence(Vec<Document>),
    Mapping(Box<Mapping>),
}

/// An object or a list.
pub(super) struct Mapping {
    pub(super) api_version: String,
    pub(super) kind: String,
    pub(super) items: Option<Vec<Document>>,
    /// The other fields, as JSON text: as a tree, a large dump would take ten times its size.
    packed: String,
}

pub(super) fn parse(text: &str) -> Result<Vec<Document>, String> {
    if !text.trim_start().starts_with(['{', '[']) {
        return parse_yaml(text);
    }
    let json: Result<_, _> = serde_json::Deserializer::from_str(text).into_iter().collect();
    // YAML's flow style starts as JSON does, and covers JSON with `---` lines or trailing commas.
    json.or_else(|error| parse_yaml(text).map_err(|_| format!("not valid JSON: {error}")))
}

fn parse_yaml(text: &str) -> Result<Vec<Document>, String> {
    // Limits grow with the text, so that a dump of any size loads and a small file cannot blow up.
    let nodes = text.len() + ALIAS_NODES;
    let bytes = 2 * text.len() + ALIAS_BYTES;
    let options = serde_saphyr::options! {
        budget: serde_saphyr::budget! {
            max_depth: MAX_DEPTH,
            max_documents: nodes,
            max_nodes: nodes,
            max_events: 2 * nodes,
            max_aliases: nodes,
            max_anchors: nodes,
            max_merge_keys: nodes,
            max_recorded_anchor_events: nodes,
            max_recorded_anchor_bytes: bytes,
            max_total_scalar_bytes: bytes,
            enforce_alias_anchor_ratio: false,
        },
        alias_limits: serde_saphyr::alias_limits! { max_total_replayed_events: nodes },
        emit_comments: false,
        non_finite_float_policy: NonFiniteFloatPolicy::Reject,
        // A snippet could quote a Secret or a pod's environment.
        with_snippet: false,
    };
    serde_saphyr::from_multiple_with_options(&quote_hashes(text), options).map_err(|error| {
        let message = error.render_with_formatter(&UserMessageFormatter);
        let hint =
            if message.contains("duplicate") { " (is a `---` missing between two objects?)" } else { "" };
        format!("not valid YAML: {message}{hint}")
    })
}

/// kubectl leaves a commit hash such as 1234e567 unquoted, since it is too large to be a number in Go.
fn quote_hashes(text: &str) -> Cow<'_, str> {
    fn hash(line: &str) -> Option<(&str, &str)> {
        let (start, last) = line.trim_end().rsplit_once(' ')?;
        let is_value = start.ends_with([':', '-']) && last.starts_with(|first: char| first.is_ascii_digit());
        (is_value && last.parse().is_ok_and(f64::is_infinite)).then_some((start, last))
    }
    if !text.lines().any(|line| hash(line).is_some()) {
        return text.into();
    }
    let quoted = |line| match hash(line) {
        Some((start, hash)) => format!("{start} '{hash}'\n"),
        None => format!("{line}\n"),
    };
    text.lines().map(quoted).collect()
}

impl Mapping {
    fn new(mut fields: Map<String, Value>, items: Option<Vec<Document>>) -> Self {
        let mut take =
            |key| fields.remove(key).as_ref().and_then(Value::as_str).unwrap_or_default().to_owned();
        let (api_version, kind) = (take("apiVersion"), take("kind"));
        if let Some(Value::Object(metadata)) = fields.get_mut("metadata") {
            metadata.remove("managedFields");
        }
        Self { api_version, kind, items, packed: Value::Object(fields).to_string() }
    }

    /// Every field but `apiVersion`, `kind` and `items`.
    pub(super) fn fields(&self) -> Result<Value, String> {
        serde_json::from_str(&self.packed).map_err(|error| error.to_string())
    }

    /// The kind and the name, as far as it has them.
    pub(super) fn title(&self) -> Option<String> {
        let fields = self.fields().ok().filter(|_| !self.kind.is_empty())?;
        let Some(name) = fields["metadata"]["name"].as_str().filter(|name| !name.is_empty()) else {
            return Some(self.kind.clone());
        };
        Some(match fields["metadata"]["namespace"].as_str() {
            Some(namespace) => format!("{} {namespace}/{name}", self.kind),
            None => format!("{} {name}", self.kind),
        })
    }

    /// The API server leaves `kind` and `apiVersion` off the items of a typed list, such as a PodList.
    pub(super) fn inherit_type(&mut self, list: Option<&Self>) {
        let Some(list) = list.filter(|_| self.kind.is_empty()) else { return };
        self.kind = list.kind.strip_suffix("List").unwrap_or_default().into();
        if self.api_version.is_empty() {
            self.api_version.clone_from(&list.api_version);
        }
    }

    /// A plan from part of a list would remove the endpoints of the pods in the rest.
    pub(super) fn check_whole_list(&self) -> Result<(), String> {
        // kubectl prints a list's kind after its items.
        if self.kind.is_empty() && !self.api_version.is_empty() {
            return Err("a list without `kind`: was the file cut short?".into());
        }
        if self.fields()?["metadata"]["continue"].as_str().is_some_and(|token| !token.is_empty()) {
            return Err("only one page of a list (metadata.continue is set): list it without a limit".into());
        }
        Ok(())
    }
}

impl<'de> Deserialize<'de> for Document {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_any(DocumentVisitor)
    }
}

/// Packs a list item by item, so that only one object is ever held as a tree.
struct DocumentVisitor;

impl<'de> Visitor<'de> for DocumentVisitor {
    type Value = Document;

    fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("a Kubernetes object or a list of them")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Document, A::Error> {
        let (mut fields, mut items, mut values) = (Map::new(), None, 0);
        while let Some(key) = map.next_key::<String>()? {
            if key != "items" {
                let value = map.next_value_seed(Tree(&mut values))?;
                fields.extend((!value.is_null()).then_some((key, value)));
                continue;
            }
            let more = match map.next_value()? {
                Document::Sequence(more) => more,
                // PowerShell's ConvertTo-Json unwraps a list of one.
                one => vec![one],
            };
            items.get_or_insert_with(Vec::new).extend(more);
        }
        Ok(Document::Mapping(Box::new(Mapping::new(fields, items))))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> Result<Document, A::Error> {
        Vec::deserialize(de::value::SeqAccessDeserializer::new(items)).map(Document::Sequence)
    }

    fn visit_unit<E>(self) -> Result<Document, E> {
        Ok(Document::Null)
    }

    fn visit_none<E>(self) -> Result<Document, E> {
        Ok(Document::Null)
    }

    fn visit_str<E>(self, _: &str) -> Result<Document, E> {
        Ok(Document::Scalar)
    }

    fn visit_bool<E>(self, _: bool) -> Result<Document, E> {
        Ok(Document::Scalar)
    }

    fn visit_i64<E>(self, _: i64) -> Result<Document, E> {
        Ok(Document::Scalar)
    }

    fn visit_u64<E>(self, _: u64) -> Result<Document, E> {
        Ok(Document::Scalar)
    }

    fn visit_f64<E>(self, _: f64) -> Result<Document, E> {
        Ok(Document::Scalar)
    }
}
