use clap::Parser;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

// One thread: the work is mostly waiting, and waking a second thread costs more than a partial sync.
#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    Ok(sluice_actuator::run(sluice_actuator::Args::parse()).await?)
}
