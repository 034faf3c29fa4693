//! The `sluice-planner` binary.

use clap::Parser;
use sluice_planner::Args;
use sluice_runtime::{shutdown, telemetry};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> anyhow::Result<()> {
    let args = Args::parse();
    let runtime = tokio::runtime::Runtime::new()?;
    let result = runtime.block_on(async {
        let telemetry = telemetry::init("sluice-planner", &args.telemetry)?;
        let result = sluice_planner::run(args, shutdown::on_signal()?).await;
        telemetry.flush().await;
        Ok(result?)
    });
    // A plan that nobody waits for any more must not hold up the exit.
    runtime.shutdown_background();
    result
}
