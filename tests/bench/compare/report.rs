//! The figures as a Markdown table.

use std::time::Duration;

use super::figures::{Controller, Phase, Run};
use crate::usage::millis;

/// A row's name and its figure.
type Row = (&'static str, fn(&Run) -> f64);

const ROWS: [Row; 14] = [
    ("CPU per change, large Service (ms)", |run| run.large.each(run.large.used.cpu)),
    ("CPU per change, small Services (ms)", |run| run.small.each(run.small.used.cpu)),
    ("p50 latency, large Service (ms)", |run| run.large.percentile(50)),
    ("p99 latency, large Service (ms)", |run| run.large.percentile(99)),
    ("p50 latency, small Services (ms)", |run| run.small.percentile(50)),
    ("p99 latency, small Services (ms)", |run| run.small.percentile(99)),
    ("Peak memory (MiB)", |run| run.peak_mib),
    ("Cold start (s)", |run| run.cold_start.percentile(100) / 1000.0),
    ("CPU, cold start (s)", |run| run.cold_start.used.cpu.as_secs_f64()),
    ("Slice writes", |run| {
        (run.cold_start.used.writes + run.large.used.writes + run.small.used.writes) as f64
    }),
    ("Slice writes, large Service", |run| run.large.used.writes as f64),
    ("API server CPU, cold start (s)", |run| run.cold_start.used.api_server_cpu.as_secs_f64()),
    ("API server CPU per change, large (ms)", |run| run.large.each(run.large.used.api_server_cpu)),
    ("API server CPU per change, small (ms)", |run| run.small.each(run.small.used.api_server_cpu)),
];

/// A controller that ran several times is shown by its median.
pub(super) fn print(runs: &[Run]) {
    println!("| | Upstream, default | Upstream, tuned | Sluice | Sluice ÷ tuned |");
    println!("| --- | ---: | ---: | ---: | ---: |");
    for (name, figure) in ROWS {
        let [default, tuned, sluice] =
            [Controller::Default, Controller::Tuned, Controller::Sluice].map(|controller| {
                let mut figures: Vec<_> =
                    runs.iter().filter(|run| run.controller == controller).map(figure).collect();
                figures.sort_by(f64::total_cmp);
                eprintln!("{name}, {controller:?}: {figures:.2?}");
                figures.get(figures.len() / 2).copied()
            });
        let ratio = sluice.zip(tuned).map(|(sluice, tuned)| sluice / tuned);
        let [default, tuned, sluice, ratio] = [default, tuned, sluice, ratio].map(cell);
        println!("| {name} | {default} | {tuned} | {sluice} | {ratio} |");
    }
}

fn cell(figure: Option<f64>) -> String {
    match figure {
        Some(figure @ 100.0..) => format!("{figure:.0}"),
        Some(figure @ 10.0..) => format!("{figure:.1}"),
        Some(figure) => format!("{figure:.2}"),
        None => String::new(),
    }
}

impl Phase {
    fn percentile(&self, percent: usize) -> f64 {
        millis(self.latencies[(self.latencies.len() * percent).div_ceil(100) - 1])
    }

    fn each(&self, total: Duration) -> f64 {
        millis(total) / self.latencies.len() as f64
    }
}
