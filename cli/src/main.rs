//! kubectl plugin that drains nodes with Sluice, explains drains and plans offline.
//!
//! Each command has a module. They read from `cluster` or from files, plan with `sluice-plan`, turn the
//! result into text with `view`, and print through `output`.

mod args;
mod cancel;
mod check;
mod cluster;
mod complete;
mod drain;
mod error;
mod explain;
mod files;
mod flags;
mod forecast;
mod history;
mod kubectl;
mod measure;
mod output;
mod plan;
mod report;
mod status;
mod view;

use std::{io::ErrorKind, process::ExitCode};

use args::{Args, Command};
use clap::Parser;
use error::Error;

/// What a shell reports for a program that SIGPIPE ended.
const CLOSED_PIPE: u8 = 141;

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let outcome = match complete::asked_by_kubectl() {
        Some(words) => complete::suggest(&words).await,
        None => run(Args::parse()).await,
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(Error::Output(error)) if error.kind() == ErrorKind::BrokenPipe => CLOSED_PIPE.into(),
        Err(error) => {
            output::complain("error", &error.to_string());
            error.exit_code().into()
        }
    }
}

async fn run(Args { command, common }: Args) -> Result<(), Error> {
    match command {
        Command::Check(args) => check::run(&args, &common).await,
        Command::Drain(args) => drain::run(&args, &common).await,
        Command::Explain(args) => explain::run(&args, &common).await,
        Command::Status => status::run(&common).await,
        Command::History(args) => history::run(&args, &common).await,
        Command::Measure(args) => measure::run(&args, &common).await,
        Command::Cancel(args) => cancel::run(&args, &common).await,
        Command::Plan(args) => plan::run(&args, &common).await,
        Command::Completion { shell } => complete::script(shell),
    }
}
