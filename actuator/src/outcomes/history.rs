//! Keeps the history within its bounds.

use std::collections::{BTreeMap, BinaryHeap};

use jiff::{SignedDuration, Timestamp};
use serde_json::json;
use sluice_names::syntax::is_later;
use sluice_objects::history::{History, Record};

const MOST_RECORDS: usize = 500;
const MOST_BYTES: usize = 256 << 10;
const LONGEST_DETAIL: usize = 300;
const OLDEST: SignedDuration = SignedDuration::from_hours(7 * 24);

pub(super) fn add(history: &mut History, mut record: Record, version: String) {
    *history.totals.entry(record.outcome).or_default() += 1;
    advance(history, version);
    record.detail.truncate(record.detail.floor_char_boundary(LONGEST_DETAIL));
    history.records.push(record);
    if history.records.len() >= 2 * MOST_RECORDS {
        keep(&mut history.records, MOST_RECORDS);
    }
}

pub(super) fn append(history: &mut History, newer: &History) {
    newer.totals.iter().for_each(|(&outcome, count)| *history.totals.entry(outcome).or_default() += count);
    advance(history, newer.pod_version.clone());
    history.records.extend(newer.records.iter().cloned());
}

/// An outcome that has waited for a gauge comes after later ones.
fn advance(history: &mut History, version: String) {
    if !version.is_empty() && (history.pod_version.is_empty() || is_later(&version, &history.pod_version)) {
        history.pod_version = version;
    }
}

/// Cuts the history to its bounds, and returns it as JSON.
pub(super) fn encode(history: &mut History, now: Timestamp) -> String {
    history.records.retain(|it| now.duration_since(it.time) < OLDEST);
    let mut most = MOST_RECORDS;
    loop {
        keep(&mut history.records, most);
        let text = json!(history).to_string();
        if text.len() <= MOST_BYTES || most == 0 {
            return text;
        }
        most = most * 3 / 4;
    }
}

/// Drops the oldest records of whichever namespace and outcome has the most. So one busy namespace does not push out
/// the others, nor a rollout the one stop that went wrong.
fn keep(records: &mut Vec<Record>, most: usize) {
    let mut counts = BTreeMap::new();
    // Each record's place among the newer ones of its kind, and its age.
    let ranked = records.iter().rev().enumerate().map(|(age, record)| {
        let count: &mut usize = counts.entry((&record.namespace, record.outcome)).or_default();
        *count += 1;
        (*count, age)
    });
    let mut ranked: BinaryHeap<_> = ranked.collect();
    let mut is_kept = vec![true; records.len()];
    while ranked.len() > most
        && let Some((_, age)) = ranked.pop()
    {
        is_kept[age] = false;
    }
    records.retain(|_| is_kept.pop().unwrap_or(true));
}

#[cfg(test)]
mod tests {
    use sluice_objects::history::Outcome;

    use super::*;

    fn record(namespace: &str, number: usize, outcome: Outcome) -> Record {
        Record { namespace: namespace.into(), pod: format!("pod-{number}"), outcome, ..Record::default() }
    }

    #[test]
    fn a_flood_of_stops_is_counted_whole_and_pushes_out_only_its_own_kind() {
        let mut history = History::default();
        add(&mut history, record("quiet", 0, Outcome::Protected), "1".into());
        add(&mut history, record("busy", 0, Outcome::Unprotected), "2".into());
        for number in 3..10_003 {
            add(&mut history, record("busy", number, Outcome::Protected), number.to_string());
        }
        let read = History::parse(&encode(&mut history, Timestamp::UNIX_EPOCH)).unwrap();
        assert_eq!(read.totals, [(Outcome::Protected, 10_001), (Outcome::Unprotected, 1)].into());
        assert_eq!((read.records.len(), &*read.pod_version), (MOST_RECORDS, "10002"));
        assert_eq!(
            read.records[..2],
            [record("quiet", 0, Outcome::Protected), record("busy", 0, Outcome::Unprotected)]
        );
        assert_eq!([&read.records[2].pod, &read.records[499].pod], ["pod-9505", "pod-10002"]);
    }

    #[test]
    fn long_names_and_old_records_do_not_outgrow_the_bounds() {
        let mut history = History::default();
        for number in 0..1000 {
            let long = Record {
                node: "n".repeat(253),
                detail: "é".repeat(5000),
                ..record("a", number, Outcome::Protected)
            };
            add(&mut history, long, String::new());
        }
        assert!((MOST_BYTES / 2..=MOST_BYTES).contains(&encode(&mut history, Timestamp::UNIX_EPOCH).len()));
        encode(&mut history, Timestamp::UNIX_EPOCH + OLDEST);
        assert_eq!((history.records.len(), history.totals[&Outcome::Protected]), (0, 1000));
    }
}
