//! What slices cost: `make bench` beside kube-controller-manager, and `make bench-growth` as a cluster grows.

mod compare;
mod growth;
mod usage;
mod workload;

use clap::Parser;

#[derive(Parser)]
struct Args {
    #[command(subcommand)]
    command: Command,
    /// Passed by `cargo bench`
    #[arg(long, global = true, hide = true)]
    bench: bool,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Sluice beside kube-controller-manager, on a real API server
    Compare(compare::Args),
    /// Sluice alone at two sizes, fed by a synthetic API server
    Growth,
}

#[tokio::main(flavor = "current_thread")]
async fn main() {
    match Args::parse().command {
        Command::Compare(args) => compare::run(args).await,
        Command::Growth => growth::run().await,
    }
}
