//! What Sluice costs: `make bench` beside kube-controller-manager, `make bench-growth` as a cluster grows,
//! `make bench-reviews` for each eviction, `make bench-creations` for each new pod,
//! `make bench-isolation` beside another tenant's fault, and `make bench-terminate` beside other drainers.

mod compare;
mod creations;
mod growth;
mod isolation;
mod terminate;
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
    Growth(growth::Args),
    /// The eviction webhook, fed by a synthetic API server
    Reviews,
    /// The stop delay's webhook, on a real API server
    Creations,
    /// One tenant's work, with and without each fault of another's
    Isolation,
    /// kubectl drain, Karpenter and Sluice, each terminating the same nodes
    Terminate(terminate::Args),
}

#[tokio::main(flavor = "current_thread")]
async fn main() {
    match Args::parse().command {
        Command::Compare(args) => compare::run(args).await,
        Command::Growth(args) => growth::run(args).await,
        Command::Reviews => growth::reviews::run().await,
        Command::Creations => creations::run().await,
        Command::Isolation => isolation::run().await,
        Command::Terminate(args) => terminate::run(args).await,
    }
}
