//! Shows logs when a test fails.

use std::cell::RefCell;
use std::collections::HashSet;
use std::path::{Path, PathBuf};

const TAIL_LINES: usize = 25;
const LINE_CHARS: usize = 400;

thread_local! {
    static SHOWN: RefCell<HashSet<PathBuf>> = RefCell::default();
}

pub(crate) fn read(log: &Path) -> String {
    String::from_utf8_lossy(&std::fs::read(log).unwrap_or_default()).into_owned()
}

/// Prints the end of a log, once per test. Where lines mention `topic`, it prints only those.
pub(crate) fn show_tail(log: &Path, topic: Option<&str>) {
    if !SHOWN.with_borrow_mut(|shown| shown.insert(log.to_owned())) {
        return;
    }
    let text = read(log);
    let topic = topic.filter(|topic| text.contains(topic));
    let lines: Vec<_> = text.lines().filter(|line| topic.is_none_or(|topic| line.contains(topic))).collect();
    let about = topic.map(|topic| format!(", lines about {topic}")).unwrap_or_default();
    eprintln!("---- end of {}{about}", log.display());
    for line in &lines[lines.len().saturating_sub(TAIL_LINES)..] {
        eprintln!("{}", line.chars().take(LINE_CHARS).collect::<String>());
    }
}
