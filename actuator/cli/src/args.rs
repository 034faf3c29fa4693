//! The command line.

use clap::{Parser, Subcommand};
use sluice_plan::Selector;

use crate::{output::Format, plan};

/// Drains nodes without losing requests, explains what holds a drain, and plans EndpointSlices offline.
#[derive(Parser)]
#[command(name = "kubectl-sluice", bin_name = "kubectl sluice", version)]
pub(crate) struct Args {
    #[command(subcommand)]
    pub(crate) command: Command,
    #[command(flatten)]
    pub(crate) common: Common,
}

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Show what Sluice would change, from files and with no cluster
    Plan(Box<plan::Args>),
    /// Print a completion script for a shell
    Completion {
        /// The shell
        shell: clap_complete::Shell,
    },
}

/// The flags that kubectl users expect on every command.
#[derive(clap::Args)]
#[command(next_help_heading = "Common options")]
pub(crate) struct Common {
    /// The namespace of the Services
    #[arg(short, long, global = true)]
    pub(crate) namespace: Option<String>,
    /// Choose the nodes, or for `plan` the Services, by label
    #[arg(short = 'l', long, global = true)]
    pub(crate) selector: Option<Selector>,
    /// Print data in place of text for people
    #[arg(short, long, global = true, value_name = "FORMAT")]
    pub(crate) output: Option<Format>,
}

/// The name in `service/NAME`, in any of kubectl's spellings.
pub(crate) fn service_name(argument: &str) -> Option<&str> {
    let (kind, name) = argument.split_once('/')?;
    ["service", "services", "svc"].contains(&kind.to_lowercase().as_str()).then_some(name)
}
