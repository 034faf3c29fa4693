//! Everything that is printed goes through here, so that no text from a cluster or a file can drive the
//! terminal.

use std::{
    fmt::Write as _,
    io::{self, Write},
};

use console::{Style, measure_text_width};
use serde::Serialize;
use sluice_proto::planner::v1;

use crate::Error;

/// A form of output for programs.
#[derive(Clone, Copy, clap::ValueEnum)]
pub(crate) enum Format {
    Json,
    Yaml,
}

/// What a line means, which gives it its colour on a terminal.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Tone {
    Plain,
    Heading,
    Quiet,
    Good,
    Caution,
    Bad,
}

/// Lines for people.
#[derive(Debug, Default, Clone, PartialEq, Eq)]
pub(crate) struct Text {
    lines: Vec<(Tone, String)>,
}

impl Text {
    pub(crate) fn of(tone: Tone, line: impl AsRef<str>) -> Self {
        Self { lines: vec![(tone, escape(line.as_ref()))] }
    }

    pub(crate) fn len(&self) -> usize {
        self.lines.len()
    }

    pub(crate) fn line(&mut self, tone: Tone, text: impl AsRef<str>) {
        self.lines.push((tone, escape(text.as_ref())));
    }

    /// An empty line between sections.
    pub(crate) fn gap(&mut self) {
        if !self.lines.is_empty() {
            self.line(Tone::Plain, "");
        }
    }

    /// Columns, each as wide as its widest cell.
    pub(crate) fn table<const N: usize>(&mut self, heading: [String; N], mut rows: Vec<(Tone, [String; N])>) {
        rows.insert(0, (Tone::Heading, heading));
        let widths: [_; N] =
            std::array::from_fn(|at| rows.iter().map(|(_, row)| row[at].len()).max().unwrap_or(0));
        for (tone, row) in rows {
            let cells: String =
                row.iter().zip(widths).map(|(cell, width)| format!("{cell:<width$}   ")).collect();
            self.line(tone, cells.trim_end());
        }
    }

    /// A plan's notes, indented under a heading.
    pub(crate) fn notes<'a>(&mut self, notes: impl IntoIterator<Item = &'a v1::Note>) {
        for note in notes {
            let (tone, label) = match note.severity() {
                v1::Severity::Warning => (Tone::Caution, "warning"),
                _ => (Tone::Quiet, "note"),
            };
            let object = note.object.as_ref().map(|it| format!("{}/{}: ", it.kind.to_lowercase(), it.name));
            self.line(tone, format!("  {label}: {}{}", object.unwrap_or_default(), note.message));
        }
    }

    /// Wraps the lines to `width` and cuts them to `height`, so that each takes one row of a screen.
    pub(crate) fn fit(self, width: usize, height: usize) -> Self {
        let rows = |(tone, line): &(Tone, String)| {
            wrap(line, width).into_iter().map(|row| (*tone, row)).collect::<Vec<_>>()
        };
        let mut lines: Vec<_> = self.lines.iter().flat_map(rows).collect();
        if lines.len() > height {
            let more = format!("({} more lines: see kubectl sluice explain)", lines.len() + 1 - height);
            lines.truncate(height.saturating_sub(1));
            lines.push((Tone::Quiet, console::truncate_str(&more, width, "").into()));
        }
        Self { lines }
    }

    pub(crate) fn print(&self) -> Result<(), Error> {
        raw(self.styled().as_bytes())
    }

    /// With colours, if standard output takes them.
    pub(crate) fn styled(&self) -> String {
        let mut all = String::new();
        for (tone, text) in &self.lines {
            let _ = writeln!(all, "{}", tone.style().apply_to(text));
        }
        all
    }
}

impl Tone {
    fn style(self) -> Style {
        match self {
            Self::Plain => Style::new(),
            Self::Heading => Style::new().bold(),
            Self::Quiet => Style::new().dim(),
            Self::Good => Style::new().green(),
            Self::Caution => Style::new().yellow(),
            Self::Bad => Style::new().red(),
        }
    }
}

impl Format {
    pub(crate) fn print(self, value: &impl Serialize) -> Result<(), Error> {
        let json = serde_json::to_string_pretty(value).map_err(|error| Error::Output(error.into()))?;
        let json = escape_quoted(&json) + "\n";
        let text = match self {
            Self::Json => json,
            Self::Yaml => {
                let options = serde_saphyr::ser_options! { prefer_block_scalars: false };
                let yaml = serde_saphyr::to_string_with_options(value, options);
                let yaml = yaml.map_err(|error| Error::Output(io::Error::other(error)))?;
                // YAML's unquoted strings cannot escape an unsafe character. JSON can, and is valid YAML too.
                if escape_quoted(&yaml) == yaml { yaml } else { json }
            }
        };
        raw(text.as_bytes())
    }
}

/// Breaks a line between words, keeping its indent. A word that is too long for a row is cut.
fn wrap(line: &str, width: usize) -> Vec<String> {
    let words = line.trim_start_matches(' ');
    let indent = &line[..line.len() - words.len()];
    let (mut rows, mut row) = (Vec::new(), indent.to_owned());
    for word in words.split_inclusive(' ') {
        if row != indent && measure_text_width(&row) + measure_text_width(word.trim_end()) > width {
            rows.push(std::mem::replace(&mut row, indent.to_owned()));
        }
        row += word;
    }
    rows.push(row);
    rows.iter().map(|row| console::truncate_str(row.trim_end(), width, "…").into()).collect()
}

/// Unlike `print!`, does not panic on a closed pipe.
pub(crate) fn raw(bytes: &[u8]) -> Result<(), Error> {
    let mut stdout = io::stdout().lock();
    stdout.write_all(bytes).and_then(|()| stdout.flush()).map_err(Error::Output)
}

/// A line on standard error, such as "warning: …".
pub(crate) fn complain(label: &str, message: &str) {
    // With standard error gone, there is nowhere left to report to.
    let _ = writeln!(io::stderr(), "{label}: {}", escape(message));
}

/// "1 pod", "2 pods".
pub(crate) fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// Control characters, and those that reorder text or break lines.
fn is_unsafe(character: char) -> bool {
    character.is_control()
        || matches!(character, '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

fn escape(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for character in text.chars() {
        if is_unsafe(character) {
            escaped.extend(character.escape_default())
        } else {
            escaped.push(character)
        }
    }
    escaped
}

/// Escapes the unsafe characters that JSON allows in a string as they are.
fn escape_quoted(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for character in text.chars() {
        if character != '\n' && is_unsafe(character) {
            let _ = write!(escaped, "\\u{:04x}", u32::from(character));
        } else {
            escaped.push(character);
        }
    }
    escaped
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_frame_never_takes_more_rows_than_it_counts() {
        let mut text = Text::of(Tone::Plain, "  one two three");
        text.line(Tone::Plain, "広い広い広い広い");
        let rows =
            |height| text.clone().fit(10, height).lines.into_iter().map(|(_, row)| row).collect::<Vec<_>>();
        assert_eq!(rows(3), ["  one two", "  three", "広い広い…"]);
        assert_eq!(rows(2), ["  one two", "(2 more li"]);
    }
}
