//! Properties of slice plans over seeded random histories, judged by `sluice_tests::checker`.
//!
//! A failure names its seed. `SLUICE_SEED=N` runs that one again, and `SLUICE_SEEDS=N` runs more.

mod checker;
mod endpoints;
mod odd;
mod slices;
mod tamper;
mod world;

use std::panic::{AssertUnwindSafe, catch_unwind};

use anyhow::Result;
use fastrand::Rng;

fn for_each_seed(usual: u64, property: impl Fn(&mut Rng) -> Result<()>) {
    for seed in sluice_tests::seeds(usual) {
        match catch_unwind(AssertUnwindSafe(|| property(&mut Rng::with_seed(seed)))) {
            Ok(Ok(())) => {}
            Ok(Err(error)) => panic!("SLUICE_SEED={seed}: {error:#}"),
            Err(_) => panic!("SLUICE_SEED={seed}: panicked"),
        }
    }
}

fn pick<T: Clone>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())].clone()
}

fn one_in(rng: &mut Rng, odds: u32) -> bool {
    rng.u32(..odds) == 0
}
