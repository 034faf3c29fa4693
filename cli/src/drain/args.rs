//! The flags of `drain`: its own, and those of `kubectl drain`.

use std::time::Duration;

use clap::{ArgAction, value_parser};
use jiff::Timestamp;
use sluice_names::Selector;
use sluice_plan::shared::DrainOptions;
use sluice_runtime::duration;

use crate::{cluster::DrainRequest, flags::DrainFlags};

#[derive(clap::Args)]
#[command(mut_group("drain_flags", |flags| flags.requires("dry_run")))]
pub(crate) struct Args {
    /// The nodes. Or choose them with -l
    #[arg(value_name = "NODE")]
    pub(super) nodes: Vec<String>,
    /// Show what the drain would do, and write nothing. Needs no Sluice in the cluster
    #[arg(long, value_name = "STRATEGY", num_args = 0..=1, require_equals = true, default_missing_value = "client")]
    pub(super) dry_run: Option<DryRun>,
    /// Stop waiting after this long, such as 90s or 5m. The drain goes on. Zero waits for ever
    #[arg(long, value_name = "DURATION", default_value = "0", value_parser = duration::parse)]
    pub(super) timeout: Duration,
    /// Ask for the drain and return at once
    #[arg(long, conflicts_with_all = ["timeout", "max_parallel"])]
    pub(super) no_wait: bool,
    /// When each node's pods must be gone, whatever their budgets say: a duration from its start, or an RFC 3339 time
    #[arg(long, value_name = "DURATION|TIME", value_parser = deadline)]
    deadline: Option<Deadline>,
    /// Drain at most this many of the nodes at a time [default: all at once]
    #[arg(long, value_name = "N", value_parser = value_parser!(u16).range(1..))]
    pub(super) max_parallel: Option<u16>,
    /// Stands for --force and --delete-emptydir-data, and skips the countdown after a warning
    #[arg(short, long)]
    pub(super) yes: bool,
    #[command(flatten)]
    pub(super) kubectl: Kubectl,
    #[command(flatten)]
    pub(super) flags: DrainFlags,
}

#[derive(clap::Args)]
#[command(next_help_heading = "As for kubectl drain")]
pub(super) struct Kubectl {
    /// Go on even if there are pods that nothing will recreate
    #[arg(long, value_name = "BOOL", action = ArgAction::Set, num_args = 0..=1, require_equals = true)]
    #[arg(default_missing_value = "true", overrides_with = "force")]
    force: Option<bool>,
    /// Go on even if emptyDir data will be lost
    #[arg(long, value_name = "BOOL", action = ArgAction::Set, num_args = 0..=1, require_equals = true)]
    #[arg(default_missing_value = "true", overrides_with = "delete_emptydir_data")]
    delete_emptydir_data: Option<bool>,
    /// Go on even if there are DaemonSets' pods. They stay in any case
    #[arg(long, value_name = "BOOL", action = ArgAction::Set, num_args = 0..=1, require_equals = true)]
    #[arg(default_value_t = true, default_missing_value = "true", overrides_with = "ignore_daemonsets")]
    pub ignore_daemonsets: bool,
    /// Delete pods rather than evict them, whatever their budgets say. They are still withdrawn first
    #[arg(long, value_name = "BOOL", action = ArgAction::Set, num_args = 0..=1, require_equals = true)]
    #[arg(default_value_t = false, default_missing_value = "true", overrides_with = "disable_eviction")]
    disable_eviction: bool,
    /// The seconds that each pod gets to stop. A negative number leaves it its own, and 0 is taken as 1
    #[arg(long, value_name = "SECONDS", default_value_t = -1, allow_negative_numbers = true)]
    pub grace_period: i32,
    /// Move only the pods that this label selector picks
    #[arg(long, value_name = "SELECTOR", value_parser = selector)]
    pod_selector: Option<String>,
    /// Stop waiting for a pod this many seconds after its deletionTimestamp [default: --stuck-pod-margin]
    #[arg(long, value_name = "SECONDS", allow_negative_numbers = true)]
    skip_wait_for_delete_timeout: Option<i32>,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub(super) enum DryRun {
    /// Really drain
    #[value(alias = "false")]
    None,
    /// Only read
    #[value(alias = "true")]
    Client,
    /// Also send each eviction as a dry run, which shows what webhooks would say
    Server,
}

#[derive(Clone, Copy)]
enum Deadline {
    After(Duration),
    At(Timestamp),
}

impl Args {
    pub(super) fn forces(&self) -> bool {
        self.kubectl.force.unwrap_or(self.yes)
    }

    pub(super) fn deletes_empty_dirs(&self) -> bool {
        self.kubectl.delete_emptydir_data.unwrap_or(self.yes)
    }

    /// What to ask of a node whose drain starts now.
    pub(super) fn request(&self) -> DrainRequest {
        let kubectl = &self.kubectl;
        let options = DrainOptions {
            pod_selector: kubectl.pod_selector.clone().filter(|it| !it.trim().is_empty()),
            grace_seconds: u32::try_from(kubectl.grace_period).ok().map(|seconds| seconds.max(1)),
            disable_eviction: kubectl.disable_eviction,
            stuck_pod_seconds: kubectl
                .skip_wait_for_delete_timeout
                .and_then(|it| it.try_into().ok())
                .filter(|it| *it > 0),
        };
        let deadline = self.deadline.and_then(|deadline| match deadline {
            Deadline::After(duration) => Timestamp::now().checked_add(duration).ok(),
            Deadline::At(time) => Some(time),
        });
        DrainRequest { options, deadline }
    }
}

fn deadline(text: &str) -> Result<Deadline, &'static str> {
    (text.parse().map(Deadline::At).ok().or_else(|| duration::parse(text).map(Deadline::After).ok()))
        .ok_or("expected a duration such as 15m, or a time such as 2027-01-31T18:00:00Z")
}

fn selector(text: &str) -> Result<String, String> {
    text.parse::<Selector>().map(|_| text.into()).map_err(|error| error.to_string())
}
