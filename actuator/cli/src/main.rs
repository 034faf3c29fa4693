//! kubectl plugin that drains nodes with Sluice, explains drains and plans offline.

mod args;
mod error;
mod output;
mod plan;

use std::{io::ErrorKind, process::ExitCode};

use args::{Args, Command};
use clap::{CommandFactory, Parser};
use error::Error;

/// What a shell reports for a program that SIGPIPE ended.
const CLOSED_PIPE: u8 = 141;

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    match run(Args::parse()).await {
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
        Command::Plan(args) => plan::run(&args, &common).await,
        Command::Completion { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Args::command(), "kubectl-sluice", &mut script);
            output::raw(&script)
        }
    }
}
