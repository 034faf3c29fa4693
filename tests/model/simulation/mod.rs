//! A deterministic simulation of the actuator's real index and queues with the real core, on virtual time.
//!
//! A seed decides a whole history: late and lost watch events, relists, conflicts, writes of unknown outcome,
//! crashes, and for one seed in three, two leaders at once. `SLUICE_SIM_SEEDS=5000..6000` picks the seeds, and
//! a range of one also prints the history.

mod actuator;
mod churn;
mod controllers;
mod drains;
mod published;
mod run;
mod server;
mod store;
mod world;

use std::ops::Range;

use churn::Churn;
use drains::Drains;
use world::{Scenario, Violation, World};

const FAILURES_TO_SHOW: usize = 10;

/// A mistake planted between the real parts, to show that the judges would notice it.
#[derive(Debug, Clone, Copy, PartialEq)]
enum Bug {
    WritesInReverse,
    NoOptimisticLock,
    NoRenewal,
    RemovalsUnconfirmed,
    NoRelistAfterLostEvents,
    FailedWritesForgotten,
    SurplusSlicesKept,
    FloorsIgnored,
    FloorsUnconfirmed,
    LateWritesIgnored,
    GraceZero,
    DaemonsForgotten,
}

type Start<S> = fn(&mut store::Store, &mut fastrand::Rng) -> S;

fn simulate<S: Scenario>(start: Start<S>, seed: u64, bug: Option<Bug>) -> (World, Result<(), Violation>) {
    let mut world = World::new(seed, bug);
    let mut scenario = start(&mut world.store, &mut world.rng);
    let result = run::run(&mut world, &mut scenario);
    (world, result)
}

fn seeds() -> Range<u64> {
    let Ok(text) = std::env::var("SLUICE_SIM_SEEDS") else { return 0..1000 };
    let range = text.split_once("..").and_then(|(from, to)| Some(from.parse().ok()?..to.parse().ok()?));
    range.filter(|range| !range.is_empty()).expect("SLUICE_SIM_SEEDS is a range, such as 0..1000")
}

fn holds_for_every_seed<S: Scenario>(start: Start<S>, is_its_seed: fn(u64) -> bool) {
    let mut failures = Vec::new();
    for seed in seeds().filter(|seed| is_its_seed(*seed)) {
        let (world, result) = simulate(start, seed, None);
        if seeds().count() == 1 {
            world.store.log.iter().for_each(|entry| println!("{entry}"));
        }
        if let Err(violation) = result {
            failures.push(format!("{violation}\nrepeat it with SLUICE_SIM_SEEDS={seed}..{}", seed + 1));
        }
        if failures.len() == FAILURES_TO_SHOW {
            break;
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

fn is_caught<S: Scenario>(start: Start<S>, bug: Bug, complaint: &str) {
    let caught =
        (0..1000).find(|seed| simulate(start, *seed, Some(bug)).1.is_err_and(|v| v.contains(complaint)));
    println!("{bug:?} is caught by seed {}", caught.unwrap_or_else(|| panic!("no seed caught {bug:?}")));
}

#[test]
fn no_endpoint_that_should_stay_is_unpublished_and_slices_end_exact() {
    holds_for_every_seed(Churn::start, |seed| seed % 2 == 1);
}

#[test]
fn endpoints_stay_published_while_they_move_back_and_forth() {
    holds_for_every_seed(Churn::flapping, |seed| seed % 4 == 2);
}

#[test]
fn planted_slice_bugs_are_caught() {
    is_caught(Churn::start, Bug::WritesInReverse, "unpublished pod");
    is_caught(Churn::start, Bug::NoOptimisticLock, "unpublished pod");
    is_caught(Churn::flapping, Bug::NoRenewal, "unpublished pod");
    is_caught(Churn::start, Bug::RemovalsUnconfirmed, "unpublished pod");
    is_caught(Churn::start, Bug::NoRelistAfterLostEvents, "ended with");
    is_caught(Churn::start, Bug::FailedWritesForgotten, "ended with");
    is_caught(Churn::start, Bug::SurplusSlicesKept, "outlived its Service");
}

#[test]
fn drains_keep_floors_graces_and_finalizers_and_finish() {
    holds_for_every_seed(Drains::start, |seed| seed % 4 == 0);
}

#[test]
fn planted_drain_bugs_are_caught() {
    is_caught(Drains::start, Bug::FloorsIgnored, "the floor");
    is_caught(Drains::start, Bug::FloorsUnconfirmed, "the floor");
    is_caught(Drains::start, Bug::LateWritesIgnored, "evicted in service");
    is_caught(Drains::start, Bug::GraceZero, "grace 0");
    is_caught(Drains::start, Bug::DaemonsForgotten, "went early");
}

#[test]
fn a_seed_repeats_its_history() {
    let history =
        || simulate(Drains::start, 7, None).0.store.log.iter().map(ToString::to_string).collect::<Vec<_>>();
    assert!(history().len() > 50);
    assert_eq!(history(), history());
}
