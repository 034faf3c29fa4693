//! Reads pods whose connections are idle, in use, or being opened.

use std::{
    io::{self, Read, Write},
    net::{TcpListener, TcpStream},
    time::{Duration, Instant},
};

use futures::future::try_join_all;
use prost::Message;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use sluice_tests::{
    Server, gauge,
    nodes::netns::{Netns, connect},
};

/// One port has too few peers' ports for the largest case.
const PER_PORT: usize = 10_000;
const PODS: usize = 110;

/// What happens between two readings. Each takes the gauge another way.
#[derive(Debug, Clone, Copy)]
enum Traffic {
    Nothing,
    OldConnections,
    NewConnections,
}

const KINDS: [Traffic; 3] = [Traffic::Nothing, Traffic::OldConnections, Traffic::NewConnections];

/// Both ends of each connection are in its namespace, so a search meets twice as many sockets.
struct Pod {
    netns: Netns,
    listeners: Vec<TcpListener>,
    connections: Vec<(TcpStream, TcpStream)>,
}

impl Pod {
    async fn start(number: usize, connections: usize) -> Self {
        let netns = Netns::add(&format!("pod-{number}"), &format!("198.18.1.{number}")).await;
        let (listeners, connections) = netns.enter(|| {
            let listen = |_| TcpListener::bind((netns.ip, 0));
            let listeners =
                (0..connections.div_ceil(PER_PORT)).map(listen).collect::<io::Result<Vec<_>>>()?;
            let connections = (0..connections).map(|it| call(&listeners[it / PER_PORT]));
            let connections = connections.collect::<io::Result<_>>()?;
            Ok((listeners, connections))
        });
        Self { netns, listeners, connections }
    }

    fn receive(&self, traffic: Traffic) -> io::Result<()> {
        match traffic {
            Traffic::Nothing => Ok(()),
            Traffic::OldConnections => ask(&self.connections[0]),
            Traffic::NewConnections => self.netns.enter(|| Ok(call(&self.listeners[0]).map(drop))),
        }
    }
}

fn call(listener: &TcpListener) -> io::Result<(TcpStream, TcpStream)> {
    let connection = (TcpStream::connect(listener.local_addr()?)?, listener.accept()?.0);
    ask(&connection).map(|()| connection)
}

fn ask((caller, accepted): &(TcpStream, TcpStream)) -> io::Result<()> {
    let (mut caller, mut accepted) = (caller, accepted);
    caller.write_all(&[0; 100]).and_then(|()| accepted.read_exact(&mut [0; 100]))
}

/// In clock ticks, so each figure is taken over many readings.
fn cpu(gauge: &Server) -> anyhow::Result<Duration> {
    let stat = std::fs::read_to_string(format!("/proc/{}/stat", gauge.id()))?;
    let ticks = stat.split(' ').skip(13).take(2).map(str::parse::<u32>).sum::<Result<u32, _>>()?;
    Ok(Duration::from_secs(ticks.into()) / u32::try_from(rustix::param::clock_ticks_per_second())?)
}

pub(crate) async fn run() -> anyhow::Result<()> {
    // A connection takes two files, so the machine's limit may make a case smaller. The output gives each size.
    let files = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: files, maximum: files })?;
    let most = usize::try_from(files.unwrap_or(u64::MAX).saturating_sub(1000) / 2)?;
    let (gauge, client) = connect(gauge()).await;
    let read = async |pod: &Pod| client.clone().read(pod.netns.request()).await;
    let memory =
        async || gauge.metrics().await.sum("process_resident_memory_bytes", &[]) / f64::from(1 << 20);
    println!("At rest: {:.1} MiB\n", memory().await);

    println!(
        "| Connections of each of {PODS} pods | Between readings | Cores | MiB |\n| ---: | --- | ---: | ---: |"
    );
    let (connections, mut pods) = ((most / PODS).min(100), Vec::new());
    for number in 1..=PODS {
        pods.push(Pod::start(number, connections).await);
    }
    try_join_all(pods.iter().map(read)).await?;
    for traffic in KINDS {
        let (start, before) = (Instant::now(), cpu(&gauge)?);
        for round in 1..=20 {
            pods.iter().try_for_each(|pod| pod.receive(traffic))?;
            try_join_all(pods.iter().map(read)).await?;
            tokio::time::sleep_until((start + Duration::from_millis(500) * round).into()).await;
        }
        let cores = cpu(&gauge)?.saturating_sub(before).as_secs_f64() / start.elapsed().as_secs_f64();
        println!("| {connections} | {traffic:?} | {cores:.3} | {:.1} |", memory().await);
    }
    drop(pods);

    println!(
        "\n| Connections | Between readings | CPU for a reading | Its answer |\n| ---: | --- | ---: | ---: |"
    );
    for (number, (connections, readings)) in (200..).zip([(100, 2000), (1000, 400), (most.min(100_000), 50)])
    {
        let pod = Pod::start(number, connections).await;
        let bytes = read(&pod).await?.get_ref().encoded_len();
        for traffic in KINDS {
            let before = cpu(&gauge)?;
            for _ in 0..readings {
                pod.receive(traffic)?;
                read(&pod).await?;
            }
            let each = cpu(&gauge)?.saturating_sub(before) / readings;
            println!("| {connections} | {traffic:?} | {each:.2?} | {bytes} bytes |");
        }
    }
    Ok(())
}
