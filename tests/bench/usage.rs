//! What processes have used, as Linux accounts for it.

use std::{fs, time::Duration};

/// User and system time of some processes, in all.
pub(crate) fn cpu(pids: &[u32]) -> Duration {
    let ticks = |pid: &u32| -> u64 {
        let stat = fs::read_to_string(format!("/proc/{pid}/stat")).expect("read the process's statistics");
        let after_name = stat.rsplit_once(") ").expect("a process name").1;
        after_name.split(' ').skip(11).take(2).map(|field| field.parse::<u64>().expect("a tick count")).sum()
    };
    let ticks: u64 = pids.iter().map(ticks).sum();
    Duration::from_secs_f64(ticks as f64 / rustix::param::clock_ticks_per_second() as f64)
}

/// The sum of each process's highest resident size.
pub(crate) fn peak_mib(pids: &[u32]) -> f64 {
    let kib = |pid: &u32| -> f64 {
        let status = fs::read_to_string(format!("/proc/{pid}/status")).expect("read the process's status");
        let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).expect("a peak size");
        line.trim_end_matches("kB").trim().parse().expect("a size")
    };
    pids.iter().map(kib).sum::<f64>() / 1024.0
}

/// Waits until the processes use under a tenth of a core, so that one phase's tail is not charged to the next.
pub(crate) async fn quiet(pids: &[u32]) {
    for _ in 0..60 {
        let before = cpu(pids);
        tokio::time::sleep(Duration::from_millis(500)).await;
        if cpu(pids) - before < Duration::from_millis(50) {
            return;
        }
    }
}

pub(crate) fn millis(duration: Duration) -> f64 {
    duration.as_secs_f64() * 1000.0
}
