//! Runs many seeds, on every core.

use std::{
    ops::Range,
    sync::{
        Mutex,
        atomic::{AtomicU64, Ordering},
    },
    time::Instant,
};

use crate::simulation::{
    bug::Bug,
    journal::Counts,
    run::simulate,
    scenario::Start,
    scenarios::{churn, drains},
};

const QUICK: Range<u64> = 100..180;
const FAILURES_TO_SHOW: usize = 40;
/// How many seeds may pass before a planted bug counts as missed.
const SEEDS_TO_CATCH: u64 = 3_000;

/// A seed's kind of history is the one at its remainder.
const KINDS: [Start; 6] = [
    drains::start,
    churn::start,
    drains::with_admission,
    churn::flapping,
    drains::with_callers,
    drains::with_gauge,
];

fn chosen() -> Range<u64> {
    let Ok(text) = std::env::var("SLUICE_SIM_SEEDS") else { return QUICK };
    let range = text.split_once("..").and_then(|(from, to)| Some(from.parse().ok()?..to.parse().ok()?));
    range.filter(|range| !range.is_empty()).expect("SLUICE_SIM_SEEDS is a range, such as 0..1000")
}

pub(crate) fn all_pass() {
    let (seeds, started) = (chosen(), Instant::now());
    let (next, failures) = (AtomicU64::new(seeds.start), Mutex::new(Vec::new()));
    let failed = || failures.lock().expect("a panic fails the test");
    let counts = Mutex::new(Counts::new());
    let run = || {
        while let seed = next.fetch_add(1, Ordering::Relaxed)
            && seed < seeds.end
            && failed().len() < FAILURES_TO_SHOW
        {
            let history =
                simulate(KINDS[seed as usize % KINDS.len()], seed, None, seeds.end - seeds.start == 1);
            history.journal.iter().for_each(|line| println!("{line}"));
            for (what, count) in history.counts {
                *counts.lock().expect("a panic fails the test").entry(what).or_default() += count;
            }
            if let Err(violation) = history.verdict {
                println!(
                    "seed {seed}: {violation}\n  see its history with: make simulate SEEDS={seed}..{}",
                    seed + 1
                );
                failed().push(seed);
            }
        }
    };
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    std::thread::scope(|scope| (0..cores).for_each(|_| drop(scope.spawn(run))));
    for (what, count) in counts.into_inner().expect("a panic fails the test") {
        println!("{count:9} {what}");
    }
    assert!(failed().is_empty(), "these seeds failed: {:?}", failures.lock().map(|seeds| seeds.clone()));
    println!("seeds {seeds:?} passed in {:.1?} on {cores} cores", started.elapsed());
}

/// Looks for a seed that the bug, and nothing else, makes fail with this complaint.
///
/// The search begins at `hint`, a seed that has caught it before. A change to the actuator or the model
/// gives every seed another history, and then the search only takes longer.
pub(crate) fn catch(start: Start, bug: Bug, complaint: &str, hint: u64) {
    let complains =
        |seed, bug| simulate(start, seed, bug, false).verdict.is_err_and(|it| it.contains(complaint));
    let caught =
        (hint..hint + SEEDS_TO_CATCH).find(|&seed| complains(seed, Some(bug)) && !complains(seed, None));
    println!("{bug:?} is caught by seed {}", caught.unwrap_or_else(|| panic!("no seed caught {bug:?}")));
}
