//! How much one tenant's fault slows another tenant's work.

use std::time::Duration;

use sluice_tests::ClusterOptions;
use sluice_tests::isolation::{Bystander, Fault, FaultyTenant, Outage, Site};

use crate::usage::{millis, quiet};

const PUBLICATIONS: usize = 21;
const DRAINS: usize = 5;

const FAULTS: [(&str, Fault); 10] = [
    ("A webhook hangs on 110 evictions", Fault::HungEvictions),
    ("A webhook hangs on 40 Services' slices", Fault::HungSlices),
    ("The provider hangs on 40 nodes", Fault::HungProvider),
    ("5 NetworkPolicies of 12,500 peers", Fault::WidePolicies),
    ("A peer selects on `pod-template-hash`", Fault::PolicyOnTemplateHash),
    ("30,000 labels and selector terms", Fault::ManyLabels),
    ("40 unreadable annotations of 250 kB", Fault::UnreadableAnnotations),
    ("A slice under upstream's name", Fault::ForgedSlice),
    ("600 idle callers and unread answers", Fault::IdleCallers),
    ("One namespace's patches are throttled", Fault::FailingWrites("pods", Outage::Throttled)),
];

/// The bystander's median times.
struct Times {
    publish: Duration,
    drain: Duration,
}

pub(crate) async fn run() {
    let site = Site::start(ClusterOptions { benchmark: true, ..Default::default() }, &[]).await;
    println!("| Fault | Publish (ms) | With it | Ratio | Drain (ms) | With it | Ratio |");
    println!("| --- | ---: | ---: | ---: | ---: | ---: | ---: |");
    for (name, fault) in FAULTS {
        // Each fault has its own baseline, taken just before, since the cluster fills as the benchmark runs.
        quiet(&[site.cluster.api_server().id(), site.actuator.id()]).await;
        let without = measure(&site).await;
        let faulty = FaultyTenant::cause(&site, fault).await;
        let with = measure(&site).await;
        faulty.leave().await;

        let pairs = [(without.publish, with.publish), (without.drain, with.drain)];
        let [publish, drain] = pairs.map(|(without, with)| {
            format!("{:.1} | {:.1} | {:.2}", millis(without), millis(with), with.div_duration_f64(without))
        });
        println!("| {name} | {publish} | {drain} |");
    }
}

async fn measure(site: &Site) -> Times {
    let bystander = Bystander::arrive(site).await;
    let publish = median(PUBLICATIONS, async || bystander.is_published().await).await;
    let drain = median(DRAINS, async || Bystander::arrive(site).await.is_moved().await).await;
    Times { publish, drain }
}

async fn median(samples: usize, time: impl AsyncFn() -> Duration) -> Duration {
    let mut times = Vec::new();
    for _ in 0..samples {
        times.push(time().await);
    }
    times.sort();
    times[samples / 2]
}
