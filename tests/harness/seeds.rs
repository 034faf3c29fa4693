//! Seeds for random tests, so that any failure can be run again.

use std::ops::Range;

/// `0..usual`, unless `SLUICE_SEEDS` gives another count or `SLUICE_SEED` names a single seed.
pub fn seeds(usual: u64) -> Range<u64> {
    let read = |name| {
        Some(std::env::var(name).ok()?.parse::<u64>().unwrap_or_else(|_| panic!("{name} must be a number")))
    };
    read("SLUICE_SEED").map_or_else(|| 0..read("SLUICE_SEEDS").unwrap_or(usual), |seed| seed..seed + 1)
}
