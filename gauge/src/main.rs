//! The `sluice-gauge` binary.

#[cfg(target_os = "linux")]
#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    sluice_gauge::run(clap::Parser::parse()).await
}

#[cfg(not(target_os = "linux"))]
fn main() -> anyhow::Result<()> {
    anyhow::bail!("the gauge runs only on Linux")
}
