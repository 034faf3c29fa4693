//! What every command shares with kubectl: its common flags, and its ways of naming objects.

use std::time::Duration;

use sluice_names::{Selector, SelectorError};
use sluice_runtime::duration;

use crate::{Error, output::Format};

/// The flags that kubectl users expect on every command.
#[derive(clap::Args)]
#[command(next_help_heading = "Common options")]
pub(crate) struct Common {
    /// The namespace of the Services or workloads
    #[arg(short, long, global = true)]
    pub(crate) namespace: Option<String>,
    /// Choose by label: the nodes, for `plan` the Services, or for `check` the pods
    #[arg(short = 'l', long, global = true, value_parser = selector)]
    pub(crate) selector: Option<Selector>,
    /// Print data in place of text for people
    #[arg(short, long, global = true, value_name = "FORMAT")]
    pub(crate) output: Option<Format>,
    /// The namespace in which Sluice runs [default: wherever its status is found]
    #[arg(long, global = true, value_name = "NAME", hide_short_help = true)]
    pub(crate) sluice_namespace: Option<String>,
    /// How long one request may take. Zero waits for ever
    #[arg(long, global = true, value_name = "DURATION", default_value = "60s", hide_short_help = true)]
    #[arg(value_parser = seconds_or_duration)]
    pub(crate) request_timeout: Duration,
    /// How many objects to list at a time. Zero lists them all at once
    #[arg(long, global = true, value_name = "N", default_value_t = 500, hide_short_help = true)]
    pub(crate) chunk_size: u32,
    #[command(flatten)]
    pub(crate) cluster: sluice_client::Flags,
    #[command(flatten)]
    _ignored: Ignored,
}

/// kubectl's flags for its own cache, logs and profiles.
#[derive(clap::Args)]
#[command(next_help_heading = "Taken from kubectl, with no effect")]
struct Ignored {
    #[arg(long, global = true, hide_short_help = true, value_name = "DIR")]
    cache_dir: Option<String>,
    #[arg(long, global = true, hide_short_help = true, value_name = "DURATION")]
    log_flush_frequency: Option<String>,
    #[arg(long, global = true, hide_short_help = true, value_name = "NAME")]
    profile: Option<String>,
    #[arg(long, global = true, hide_short_help = true, value_name = "FILE")]
    profile_output: Option<String>,
    #[arg(short, long, global = true, hide_short_help = true, value_name = "LEVEL")]
    v: Option<u32>,
    #[arg(long, global = true, hide_short_help = true, value_name = "LIST")]
    vmodule: Option<String>,
    #[arg(long, global = true, hide_short_help = true, value_name = "BOOL", num_args = 0..=1, require_equals = true)]
    disable_compression: Option<Option<bool>>,
    #[arg(long, global = true, hide_short_help = true, value_name = "BOOL", num_args = 0..=1, require_equals = true)]
    match_server_version: Option<Option<bool>>,
    #[arg(long, global = true, hide_short_help = true, value_name = "BOOL", num_args = 0..=1, require_equals = true)]
    warnings_as_errors: Option<Option<bool>>,
}

fn seconds_or_duration(text: &str) -> Result<Duration, duration::Error> {
    text.parse::<u32>().map(|seconds| Duration::from_secs(seconds.into())).or_else(|_| duration::parse(text))
}

/// An empty selector matches everything: `drain -l "$UNSET"` must not empty the cluster.
fn selector(text: &str) -> Result<Selector, String> {
    if text.trim().is_empty() {
        return Err("the selector is empty".into());
    }
    text.parse().map_err(|error: SelectorError| error.to_string())
}

/// Checks that there are either names or a selector, as kubectl does.
pub(crate) fn need_nodes(names: &[String], common: &Common) -> Result<(), Error> {
    match (names, &common.selector) {
        ([], None) => Err(Error::Usage("name a node, or choose some with -l".into())),
        ([_, ..], Some(_)) => Err(Error::Usage("give names or -l, not both".into())),
        _ => Ok(()),
    }
}

/// The name in `service/NAME`, in any of kubectl's spellings.
pub(crate) fn service_name(argument: &str) -> Option<&str> {
    name_of(argument, ["service", "services", "svc"])
}

/// The name in `NAME` or `node/NAME`.
pub(crate) fn node_name(argument: &str) -> &str {
    name_of(argument, ["node", "nodes", "no"]).unwrap_or(argument)
}

fn name_of<'a>(argument: &'a str, kinds: [&str; 3]) -> Option<&'a str> {
    let (kind, name) = argument.split_once('/')?;
    kinds.iter().any(|known| kind.eq_ignore_ascii_case(known)).then_some(name)
}
