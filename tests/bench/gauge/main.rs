//! What a gauge costs: at rest, for one reading, and with a whole node's pods leaving. `make bench-gauge` runs it.

#[cfg(target_os = "linux")]
mod cost;

#[cfg(target_os = "linux")]
#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    cost::run().await
}

#[cfg(not(target_os = "linux"))]
fn main() -> anyhow::Result<()> {
    anyhow::bail!("the gauge runs only on Linux")
}
