//! What a gauge costs: at rest, for one reading, and with a whole node's pods leaving. `make bench-gauge` runs it.

#[cfg(target_os = "linux")]
#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    use std::{
        io::Write,
        net::{TcpListener, TcpStream},
        time::{Duration, Instant},
    };

    use prost::Message;
    use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
    use sluice_tests::{
        gauge,
        nodes::netns::{Netns, connect},
    };

    /// One port has too few peers' ports for the largest case.
    const PER_PORT: usize = 10_000;

    // A connection takes two files, so the machine's limit may make a case smaller. The output gives each size.
    let files = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: files, maximum: files })?;
    let most = usize::try_from(files.unwrap_or(u64::MAX).saturating_sub(1000) / 2)?;
    let per_pod = (most / 110).min(100);
    let (gauge, client) = connect(gauge()).await;
    let pid = gauge.id();
    // In clock ticks, so each figure is taken over about a second of work or more.
    let cpu = || {
        let stat = std::fs::read_to_string(format!("/proc/{pid}/stat"))?;
        let ticks = stat.split(' ').skip(13).take(2).map(str::parse::<u32>).sum::<Result<u32, _>>()?;
        anyhow::Ok(
            Duration::from_secs(ticks.into()) / u32::try_from(rustix::param::clock_ticks_per_second())?,
        )
    };
    let memory =
        async || gauge.metrics().await.sum("process_resident_memory_bytes", &[]) / f64::from(1 << 20);
    // Both ends of each connection are in the namespace, so the kernel lists twice as many sockets.
    let pod = async |number: usize, connections: usize| {
        let netns = Netns::add(&format!("pod-{number}"), &format!("198.18.1.{number}")).await;
        let sockets = netns.enter(|| {
            let listeners = (0..connections.div_ceil(PER_PORT))
                .map(|_| TcpListener::bind((netns.ip, 0)))
                .collect::<Result<Vec<_>, _>>()?;
            let open = |number: usize| {
                let listener = &listeners[number / PER_PORT];
                let mut caller = TcpStream::connect(listener.local_addr()?)?;
                caller.write_all(&[0; 100])?;
                Ok((caller, listener.accept()?))
            };
            Ok(((0..connections).map(open).collect::<std::io::Result<Vec<_>>>()?, listeners))
        });
        (netns, sockets)
    };

    println!(
        "At rest: {:.1} MiB\n\n| Connections | CPU for a reading | Its answer |\n| ---: | ---: | ---: |",
        memory().await
    );
    let mut pods = Vec::new();
    for number in 1..=110 {
        pods.push(pod(number, per_pod).await);
    }
    let (start, before) = (Instant::now(), cpu()?);
    for round in 1..=40 {
        futures::future::try_join_all(
            pods.iter().map(async |(netns, _)| client.clone().read(netns.request()).await),
        )
        .await?;
        tokio::time::sleep_until((start + Duration::from_millis(500) * round).into()).await;
    }
    let whole_node =
        ((cpu()?.saturating_sub(before)).as_secs_f64() / start.elapsed().as_secs_f64(), memory().await);
    drop(pods);

    for (number, (connections, readings)) in (200..).zip([(100, 2000), (1000, 400), (most.min(100_000), 20)])
    {
        let (netns, _sockets) = pod(number, connections).await;
        let bytes = client.clone().read(netns.request()).await?.get_ref().encoded_len();
        let before = cpu()?;
        for _ in 0..readings {
            client.clone().read(netns.request()).await?;
        }
        println!("| {connections} | {:.2?} | {bytes} bytes |", cpu()?.saturating_sub(before) / readings);
    }
    println!(
        "\n110 pods of {per_pod} connections, each read twice a second: {:.3} cores, {:.1} MiB",
        whole_node.0, whole_node.1
    );
    Ok(())
}

#[cfg(not(target_os = "linux"))]
fn main() -> anyhow::Result<()> {
    anyhow::bail!("the gauge runs only on Linux")
}
