//! What happened in this thread's history, in words, with the actuator's own warnings among them.

use std::{cell::RefCell, collections::BTreeMap, io, sync::Once};

use tokio::time::Instant;

/// How the actuator's log says that its guard stopped a plan.
const GUARD_STOPPED_A_PLAN: [&str; 2] = ["refused the plan", "refused a part of the plan"];

thread_local!(static JOURNAL: RefCell<Option<Journal>> = const { RefCell::new(None) });

/// How often the judges met each thing that is worth counting.
pub(crate) type Counts = BTreeMap<String, u64>;

struct Journal {
    start: Instant,
    /// `None` unless somebody will read them, since writing them takes longer than the history itself.
    lines: Option<Vec<String>>,
    stopped_plan: Option<String>,
    counts: Counts,
}

pub(crate) fn open(keeps_lines: bool) {
    static LISTEN: Once = Once::new();
    LISTEN.call_once(|| {
        let log = tracing_subscriber::fmt().with_max_level(tracing::Level::WARN);
        log.without_time().with_ansi(false).with_target(false).with_writer(|| ActuatorLog).init();
    });
    JOURNAL.set(Some(Journal {
        start: Instant::now(),
        lines: keeps_lines.then(Vec::new),
        stopped_plan: None,
        counts: Counts::new(),
    }));
}

pub(crate) fn close() -> (Vec<String>, Counts) {
    JOURNAL.take().map(|journal| (journal.lines.unwrap_or_default(), journal.counts)).unwrap_or_default()
}

pub(crate) fn count(what: String) {
    say(|| format!("JUDGED: {what}"));
    JOURNAL.with_borrow_mut(|journal| {
        if let Some(journal) = journal {
            *journal.counts.entry(what).or_default() += 1;
        }
    });
}

pub(crate) fn say(line: impl FnOnce() -> String) {
    JOURNAL.with_borrow_mut(|journal| {
        if let Some(Journal { start, lines: Some(lines), .. }) = journal {
            lines.push(format!("{:8.3} {}", start.elapsed().as_secs_f64(), line()));
        }
    });
}

/// The first warning that a guard stopped a plan.
pub(crate) fn stopped_plan() -> Option<String> {
    JOURNAL.with_borrow(|journal| journal.as_ref()?.stopped_plan.clone())
}

struct ActuatorLog;

impl io::Write for ActuatorLog {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let line = String::from_utf8_lossy(bytes);
        say(|| line.trim().into());
        JOURNAL.with_borrow_mut(|journal| {
            if let Some(journal) =
                journal.as_mut().filter(|_| GUARD_STOPPED_A_PLAN.iter().any(|it| line.contains(it)))
            {
                journal.stopped_plan.get_or_insert_with(|| line.trim().into());
            }
        });
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
