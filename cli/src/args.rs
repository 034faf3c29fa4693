//! The command line.

use clap::{Parser, Subcommand};

use crate::{cancel, check, drain, explain, history, kubectl::Common, measure, plan};

/// Checks workloads for lost requests, drains nodes, shows how pods left, and plans EndpointSlices offline.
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
    /// Say which workloads would lose requests in a drain, a rollout or a scale-down, and the remedy
    Check(check::Args),
    /// Empty nodes, and follow the progress
    Drain(Box<drain::Args>),
    /// Say what blocks a node's drain, or why each pod is or is not an endpoint of a Service
    Explain(explain::Args),
    /// List every drain, and every pod that is leaving
    Status,
    /// List how the pods of Services have stopped lately, and whether their requests were protected
    History(history::Args),
    /// Take one pod out of a Service, see how long its traffic takes to stop, and put it back
    Measure(measure::Args),
    /// Stop drains, and put the nodes back in service
    #[command(visible_alias = "uncordon")]
    Cancel(cancel::Args),
    /// Show what Sluice would change, from files and with no cluster
    Plan(Box<plan::Args>),
    /// Print a completion script for a shell
    Completion {
        /// The shell
        shell: clap_complete::Shell,
    },
}
