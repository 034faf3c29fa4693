//! Writes each event as one line, with its spans' fields and its trace ID.
//!
//! tracing-subscriber's own formats have no place for a trace ID, and let a newline in users' text
//! start a line.

use std::{
    error::Error,
    fmt::{self, Write as _},
    io::{self, Write as _},
    iter,
};

use opentelemetry::trace::TraceContextExt;
use serde_json::Value;
use tracing::{
    Event, Level, Subscriber,
    field::{Field, Visit},
    span::{Attributes, Id, Record},
};
use tracing_subscriber::{Layer, layer::Context, registry::LookupSpan};

#[derive(Debug, Clone, Copy, clap::ValueEnum)]
pub(super) enum Format {
    Text,
    Json,
}

pub(super) struct Lines {
    format: Format,
}

impl Lines {
    pub(super) fn new(format: Format) -> Self {
        Self { format }
    }
}

impl<S: Subscriber + for<'a> LookupSpan<'a>> Layer<S> for Lines {
    fn on_new_span(&self, attributes: &Attributes<'_>, id: &Id, context: Context<'_, S>) {
        let mut fields = Fields::default();
        attributes.record(&mut fields);
        if let Some(span) = context.span(id) {
            span.extensions_mut().insert(fields);
        }
    }

    fn on_record(&self, id: &Id, values: &Record<'_>, context: Context<'_, S>) {
        if let Some(span) = context.span(id)
            && let Some(fields) = span.extensions_mut().get_mut::<Fields>()
        {
            values.record(fields);
        }
    }

    fn on_event(&self, event: &Event<'_>, context: Context<'_, S>) {
        let mut fields = Fields::default();
        for span in context.event_scope(event).into_iter().flat_map(|scope| scope.from_root()) {
            for (name, value) in span.extensions().get::<Fields>().into_iter().flat_map(|own| &own.0) {
                fields.set(name, value.clone());
            }
        }
        event.record(&mut fields);
        let trace = opentelemetry::Context::map_current(|current| current.span().span_context().clone());
        if trace.is_valid() {
            fields.set("trace_id", trace.trace_id().to_string());
            fields.set("span_id", trace.span_id().to_string());
        }

        let time = format!("{:.3}", jiff::Timestamp::now());
        let site = event.metadata();
        let line = match self.format {
            Format::Text => text(&time, site.level(), &fields),
            Format::Json => json(&time, site.level(), site.target(), &fields),
        };
        // A closed standard error must not stop the server.
        let _ = io::stderr().write_all(line.as_bytes());
    }
}

fn text(time: &str, level: &Level, fields: &Fields) -> String {
    let mut line = format!("{time} {level:>5} ");
    let message = fields.0.iter().find(|(name, _)| *name == "message").and_then(|(_, value)| value.as_str());
    for character in message.unwrap_or_default().chars() {
        match character.is_control() {
            true => line.extend(character.escape_debug()),
            false => line.push(character),
        }
    }
    let is_bare = |text: &str| !text.is_empty() && text.chars().all(|c| c.is_ascii_graphic() && c != '"');
    for (name, value) in fields.0.iter().filter(|(name, _)| *name != "message") {
        let _ = match value {
            Value::String(text) if is_bare(text) => write!(line, " {name}={text}"),
            Value::String(text) => write!(line, " {name}={text:?}"),
            other => write!(line, " {name}={other}"),
        };
    }
    line + "\n"
}

fn json(time: &str, level: &Level, target: &str, fields: &Fields) -> String {
    let mut line = format!(r#"{{"time":"{time}","level":"{level}","target":{}"#, Value::from(target));
    for (name, value) in &fields.0 {
        let clashes = matches!(*name, "time" | "level" | "target");
        let _ = write!(line, r#","{name}{}":{value}"#, if clashes { "_" } else { "" });
    }
    line + "}\n"
}

#[derive(Default)]
struct Fields(Vec<(&'static str, Value)>);

impl Fields {
    fn set(&mut self, name: &'static str, value: impl Into<Value>) {
        // These are instructions to the trace exporter.
        if name.starts_with("otel.") {
            return;
        }
        match self.0.iter_mut().find(|(known, _)| *known == name) {
            Some((_, known)) => *known = value.into(),
            None => self.0.push((name, value.into())),
        }
    }
}

impl Visit for Fields {
    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        self.set(field.name(), format!("{value:?}"));
    }

    fn record_str(&mut self, field: &Field, value: &str) {
        self.set(field.name(), value);
    }

    fn record_bool(&mut self, field: &Field, value: bool) {
        self.set(field.name(), value);
    }

    fn record_i64(&mut self, field: &Field, value: i64) {
        self.set(field.name(), value);
    }

    fn record_u64(&mut self, field: &Field, value: u64) {
        self.set(field.name(), value);
    }

    fn record_error(&mut self, field: &Field, error: &(dyn Error + 'static)) {
        let causes: Vec<_> =
            iter::successors(Some(error), |&error| error.source()).map(|e| e.to_string()).collect();
        self.set(field.name(), causes.join(": "));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn hostile() -> Fields {
        Fields(vec![("message", "a\nb\x1b[2J".into()), ("pod", "x\" y=\n".into()), ("count", 3.into())])
    }

    #[test]
    fn users_text_cannot_start_a_line_or_drive_a_terminal() {
        let line = text("T", &Level::WARN, &hostile());
        assert_eq!(line, "T  WARN a\\nb\\u{1b}[2J pod=\"x\\\" y=\\n\" count=3\n");
    }

    #[test]
    fn a_json_line_reads_back_as_it_was_logged() {
        let line: Value = serde_json::from_str(&json("T", &Level::WARN, "sluice", &hostile())).unwrap();
        assert_eq!(line["message"], "a\nb\x1b[2J");
        assert_eq!(line["count"], 3);
    }
}
