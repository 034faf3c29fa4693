//! Runs ghz from a committed configuration, and reads its report.

use std::{collections::BTreeMap, fs, path::PathBuf, time::Duration};

use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;
use sluice_tests::{Server, tool};
use tokio::process::Command;

use crate::{Args, ROOT, usage};

/// One run of ghz.
pub(crate) struct Run {
    /// How many calls ended with each status.
    pub(crate) statuses: BTreeMap<String, usize>,
    /// Of the calls that succeeded, sorted.
    latencies: Vec<Duration>,
    elapsed: Duration,
    cpu: Duration,
}

#[derive(Deserialize)]
struct Call {
    /// When it ended.
    timestamp: Timestamp,
    /// In nanoseconds.
    latency: u64,
    status: String,
}

/// Runs `ghz/NAME.json` with this encoded request. Leaves `NAME.bin` and `NAME.html` in the output folder.
pub(crate) async fn run(args: &Args, planner: &Server, name: &str, request: &[u8]) -> Run {
    let file = |extension| -> PathBuf { args.output().join(name).with_extension(extension) };
    let mut ghz = Command::new(tool("ghz"));
    ghz.current_dir(ROOT).arg(format!("--config=tests/bench/load/ghz/{name}.json"));
    ghz.args(["--format=html", "--output"]).arg(file("html"));
    ghz.args(args.duration.iter().map(|duration| format!("--duration={duration}")));
    if !request.is_empty() {
        // ghz first tries to read the file as length-prefixed messages, so that form is the unambiguous one.
        let mut prefixed = Vec::new();
        prost::encode_length_delimiter(request.len(), &mut prefixed).expect("a Vec has room");
        prefixed.extend(request);
        fs::write(file("bin"), prefixed).expect("write the payload");
        ghz.arg("--binary-file").arg(file("bin"));
    }

    usage::quiet(&[planner.id()]).await;
    let before = usage::cpu(&[planner.id()]);
    let status = ghz.arg(planner.address().to_string()).kill_on_drop(true).status().await.expect("start ghz");
    assert!(status.success(), "ghz ended with {status} on {name}");
    let cpu = usage::cpu(&[planner.id()]) - before;
    Run::new(&calls(&fs::read_to_string(file("html")).expect("read ghz's report")), cpu)
}

/// ghz writes one format for each run. The HTML holds every call, so table and report show the same run.
fn calls(html: &str) -> Vec<Call> {
    let (_, data) = html.split_once("const rawData = ").expect("the report holds the calls");
    Vec::deserialize(&mut serde_json::Deserializer::from_str(data)).expect("the calls are JSON")
}

impl Run {
    fn new(calls: &[Call], cpu: Duration) -> Self {
        let (mut statuses, mut latencies) = (BTreeMap::new(), Vec::new());
        for call in calls {
            *statuses.entry(call.status.clone()).or_default() += 1;
            latencies.extend((call.status == "OK").then_some(Duration::from_nanos(call.latency)));
        }
        assert!(!latencies.is_empty(), "no call succeeded: {statuses:?}");
        latencies.sort();
        let starts =
            calls.iter().map(|call| call.timestamp - SignedDuration::from_nanos(call.latency as i64));
        let (first, last) = starts.min().zip(calls.iter().map(|call| call.timestamp).max()).expect("a call");
        Self { statuses, latencies, elapsed: last.duration_since(first).unsigned_abs(), cpu }
    }

    pub(crate) fn per_second(&self) -> f64 {
        self.latencies.len() as f64 / self.elapsed.as_secs_f64()
    }

    pub(crate) fn percentile(&self, percent: usize) -> Duration {
        self.latencies[(self.latencies.len() * percent).div_ceil(100) - 1]
    }

    /// The planner's user and system time for each call that succeeded.
    pub(crate) fn cpu_per_call(&self) -> Duration {
        self.cpu.div_f64(self.latencies.len() as f64)
    }
}
