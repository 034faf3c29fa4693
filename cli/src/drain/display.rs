//! Shows drains as they go: redrawn in place on a terminal, as a log of changes elsewhere.

use std::collections::BTreeSet;

use console::Term;
use jiff::Timestamp;

use crate::{
    Error,
    cluster::Standing,
    kubectl::Common,
    output::{self, Text, Tone},
    report::NodeReport,
    view::progress::{self, Detail, Subject},
};

pub(super) enum Display {
    /// Holds how many rows the last frame took.
    Redrawn(usize),
    /// Holds what was last true.
    Log(BTreeSet<(Subject, String)>),
    /// Standard output is kept for the data at the end.
    Silent,
}

impl Display {
    pub(super) fn new(common: &Common) -> Self {
        let can_redraw =
            Term::stdout().is_term() && std::env::var_os("TERM").is_none_or(|name| name != "dumb");
        match common.output {
            Some(_) => Self::Silent,
            None if can_redraw => Self::Redrawn(0),
            None => Self::Log(BTreeSet::new()),
        }
    }

    /// Prints a line that stays.
    pub(super) fn say(&mut self, line: &str) -> Result<(), Error> {
        match self {
            Self::Redrawn(rows) => redraw(rows, &[], None)?,
            Self::Log(_) => {}
            Self::Silent => return Ok(()),
        }
        Text::of(Tone::Plain, line).print()
    }

    /// `trouble` is why the reports may be out of date.
    pub(super) fn show(&mut self, reports: &[NodeReport], trouble: Option<&Error>) -> Result<(), Error> {
        let trouble = trouble.map(|error| format!("warning: {error}"));
        match self {
            Self::Redrawn(rows) => redraw(rows, reports, trouble),
            Self::Log(known) => log(known, reports, trouble),
            Self::Silent => Ok(()),
        }
    }
}

fn redraw(rows: &mut usize, reports: &[NodeReport], trouble: Option<String>) -> Result<(), Error> {
    let mut text = trouble.map(|line| Text::of(Tone::Caution, line)).unwrap_or_default();
    for report in reports {
        progress::render(&mut text, report, Timestamp::now(), Detail::Brief);
    }
    let (height, width) = Term::stdout().size();
    // Rows that scroll off the top could never be erased.
    let text = text.fit(width.into(), usize::from(height).saturating_sub(1));
    // Up to the last frame's first row, then erase from there down.
    let erase = if *rows == 0 { String::new() } else { format!("\x1b[{rows}F\x1b[J") };
    *rows = text.len();
    output::raw((erase + &text.styled()).as_bytes())
}

fn log(
    known: &mut BTreeSet<(Subject, String)>,
    reports: &[NodeReport],
    trouble: Option<String>,
) -> Result<(), Error> {
    let mut facts: Vec<_> = reports.iter().flat_map(progress::facts).collect();
    let mut text = Text::default();
    // A cancelled drain stops listing its pods too, but they have not gone.
    let lists_all = |it: &NodeReport| {
        it.unlisted_pods == 0 && !matches!(it.standing, Standing::Cancelling | Standing::NotDraining)
    };
    if reports.iter().all(lists_all) {
        let present: BTreeSet<_> = facts.iter().map(|(subject, _)| subject).collect();
        for (subject, _) in known.iter().filter(|(subject, _)| !present.contains(subject)) {
            if let Subject::Pod(pod) = subject {
                text.line(Tone::Plain, format!("{pod}: done"));
            }
        }
    }
    facts.extend(trouble.map(|line| (Subject::Other, line)));
    facts.iter().filter(|fact| !known.contains(fact)).for_each(|(_, line)| text.line(Tone::Plain, line));
    *known = facts.into_iter().collect();
    text.print()
}
