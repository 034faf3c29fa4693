//! Drains real nodes with Sluice installed from its images, first without the gauge and then with it. Every server is
//! abrupt unless its case says otherwise, and no delay is set by hand. `make test-gauge` runs it.

#![allow(clippy::unwrap_used, reason = "tests")]

use std::{net::SocketAddr, time::Duration};

use futures::{SinkExt, StreamExt, future::join_all};
use k8s_openapi::api::{
    apps::v1::Deployment,
    core::v1::{Pod, Service},
};
use kube::ResourceExt;
use serde_json::json;
use sluice_objects::history::{Outcome, Record};
use sluice_tests::{
    Launch, check, eventually,
    nodes::{App, Client, Image, RealNodes, Route, Traffic, Workload, fetch, get, web_server},
    tool,
};
use tokio::{io::AsyncWriteExt, net::TcpStream, task::JoinSet, time::Instant};
use tonic_health::pb::{HealthCheckRequest, health_client::HealthClient};

const CHART: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../deploy/chart");

#[derive(Debug, Clone, Copy, PartialEq)]
enum Case {
    LatePool,
    LateConnections,
    LateSidecar,
    SlowRequests,
    Downloads,
    StreamThatEnds,
    EndlessStream,
    Idle,
    CallingPod,
    CallingPodGraceful,
    /// It has no stop delay, so it is withdrawn with no gauge too.
    CallingPodOfOlder,
    WebSocket,
}

struct Run {
    case: Case,
    namespace: String,
    lost: usize,
    sent: usize,
    /// From the drain's start until the old pod was told to stop.
    time: Duration,
    record: Record,
}

#[tokio::test]
async fn a_pod_stays_until_its_traffic_has_stopped_and_new_pods_sleep_that_long() {
    let nodes = RealNodes::start().await;
    let _upstream = nodes.controller_manager("endpointslice-controller", &[]);
    for name in ["sluice-planner", "sluice-actuator", "sluice-gauge"] {
        nodes.load(&Image::sluice(name)).await;
    }
    // Sluice stays on n2, so that a drain of n1 moves only the applications.
    let helm = async |line: &str| {
        let helm =
            Launch::new(tool("helm")).env("KUBECONFIG", nodes.kubeconfig()).arg("--namespace=sluice-system");
        let on_n2 =
            ["actuator", "planner"].map(|it| format!(r"--set={it}.nodeSelector.kubernetes\.io/hostname=n2"));
        helm.args(line.split(' ')).args(on_n2).arg("--wait").stdout().await;
        eventually("the earlier actuators have stopped", async || {
            check!(
                nodes
                    .within("sluice-system")
                    .list::<Pod>("")
                    .await
                    .iter()
                    .all(|it| it.metadata.deletion_timestamp.is_none())
            );
            Ok(())
        })
        .await;
        nodes.webhooks_answer().await;
    };
    helm(&format!("install sluice {CHART} --create-namespace -f {CHART}/values-managed.yaml")).await;
    let without = drain(&nodes).await;
    helm(&format!("upgrade sluice {CHART} --reuse-values --set gauge.enabled=true")).await;
    let with = drain(&nodes).await;

    println!("| Traffic | Without the gauge | With it | Its outcome |\n| --- | ---: | ---: | --- |");
    for (without, with) in without.iter().zip(&with) {
        let [a, b] = [without, with].map(|it| format!("{} of {}, {:.0?}", it.lost, it.sent, it.time));
        println!(
            "| {:?} | {a} | {b} | {} {}: {} |",
            with.case,
            with.record.outcome,
            with.record.reason,
            with.record.evidence.unwrap_or_default()
        );
    }
    for (without, Run { case, namespace, lost, time, record, .. }) in without.iter().zip(&with) {
        let quiet = record.evidence.and_then(|it| it.quiet_after_seconds);
        let is_as_quick = quiet.is_some_and(|it| it <= 7);
        let holds = match case {
            Case::EndlessStream => {
                record.reason == "StillBusy" && *time < without.time + Duration::from_secs(30)
            }
            Case::Idle | Case::CallingPodGraceful => record.outcome == Outcome::Protected && is_as_quick,
            Case::CallingPod | Case::CallingPodOfOlder => record.outcome == Outcome::Cut && is_as_quick,
            _ => *lost == 0 && without.lost > 0 && record.outcome == Outcome::Protected,
        };
        assert!(holds, "{case:?} in {namespace}: {record:?}");
    }
    measure_and_roll_out(&nodes).await;
}

async fn drain(nodes: &RealNodes) -> Vec<Run> {
    use Case::*;
    let cases = [
        LatePool,
        LateConnections,
        LateSidecar,
        SlowRequests,
        Downloads,
        StreamThatEnds,
        EndlessStream,
        Idle,
        CallingPod,
        CallingPodGraceful,
        CallingPodOfOlder,
        WebSocket,
    ];
    let apps = join_all(cases.map(|_| App::declare(nodes, Workload::OneReplica, Route::ClusterIp))).await;
    let callers = App::declare(nodes, Workload::OneReplica, Route::ClusterIp).await;
    let address = |app: &App| app.cluster_ip().addresses.borrow()[0];
    let database = address(&callers);
    callers.ns.create(web_server("database").label("app", "web").on("n2").grace(1)).await;
    nodes
        .on_n1(join_all(cases.iter().zip(&apps).map(|(&case, app)| app.start_from(template(case, database)))))
        .await;

    let (mut tasks, mut traffic, mut old) = (JoinSet::new(), Vec::new(), Vec::new());
    for (&case, app) in cases.iter().zip(&apps) {
        app.serves_from("n1").await;
        old.push(app.pods().await[0].name_any());
        traffic.push(match case {
            LatePool => Some(Traffic::to(app.late_balancer(&mut tasks).await, Client::KeepAlive, 10)),
            LateConnections | LateSidecar => {
                Some(Traffic::to(app.late_balancer(&mut tasks).await, Client::NewConnections, 10))
            }
            SlowRequests => Some(Traffic::to(app.cluster_ip(), Client::Slower, 2)),
            Downloads => Some(Traffic::to(app.cluster_ip(), Client::Download, 2)),
            _ => None,
        });
        match case {
            Idle => drop(tasks.spawn(stay_idle(address(app)))),
            EndlessStream => drop(app.ns.annotate::<Service>("web", "sluice.dev/quiet-timeout", "10s").await),
            CallingPod | CallingPodGraceful | CallingPodOfOlder => {
                let caller = web_server(app.ns.name())
                    .container(json!({"args": [format!("--call={}", address(app))]}));
                callers.ns.create(caller.on("n2").grace(1)).await;
                nodes
                    .kubectl(&[
                        "wait",
                        "pods",
                        "--all",
                        "--for=condition=Ready",
                        "--timeout=2m",
                        "-n",
                        callers.ns.name(),
                    ])
                    .stdout()
                    .await;
            }
            _ => {}
        }
    }
    join_all(traffic.iter_mut().flatten().map(Traffic::warm_up)).await;

    let start = Instant::now();
    let drain = nodes.kubectl(&["drain", "n1", "--ignore-daemonsets"]).spawn();
    let follow = async |(((case, app), traffic), old): (((Case, &App), Option<Traffic>), String)| {
        let stopped = eventually("the old pod is told to stop", async || {
            check!(app.ns.find::<Pod>(&old).await.is_none_or(|it| it.metadata.deletion_timestamp.is_some()));
            Ok(start.elapsed())
        });
        let stream = async {
            // Those that end do so within the bound of 35 s, and well after the stop delay.
            let is_lost = match case {
                StreamThatEnds => get(address(app), "web", "/stream/40000").await.is_err(),
                EndlessStream => get(address(app), "web", "/stream/600000").await.is_err(),
                WebSocket => converse(address(app), 35).await.is_err(),
                _ => return (0, 0),
            };
            (usize::from(is_lost), 1)
        };
        let (time, (mut lost, mut sent)) = tokio::join!(stopped, stream);
        app.serves_from("n2").await;
        if let Some(traffic) = traffic {
            traffic.settled().await;
            let tally = traffic.stop().await;
            (lost, sent) = (tally.lost(), tally.sent());
        }
        let record = nodes.outcomes(app.ns.name(), 1).await.remove(0);
        Run { case, namespace: app.ns.name().into(), lost, sent, time, record }
    };
    let runs = join_all(cases.into_iter().zip(&apps).zip(traffic).zip(old).map(follow)).await;
    assert!(drain.exit().await.success(), "{}", drain.log());

    if runs.iter().any(|it| it.record.outcome == Outcome::Cut) {
        let check = nodes.kubectl_sluice(&["check", "-n", apps[8].ns.name()]).stdout().await;
        assert!(check.contains("CutsRequests"), "{check}");
    }
    nodes.kubectl(&["uncordon", "n1"]).stdout().await;
    for app in apps.iter().chain([&callers]) {
        nodes
            .kubectl(&["delete", "deployments,pods,services", "--all", "--wait=false", "-n", app.ns.name()])
            .stdout()
            .await;
    }
    runs
}

fn template(case: Case, database: SocketAddr) -> sluice_tests::Builder<Pod> {
    let with = |args| web_server("web").container(json!({"args": args}));
    match case {
        Case::CallingPodGraceful => with(json!(["--graceful"])),
        Case::CallingPodOfOlder => web_server("web").label("sluice.dev/stop-delay", "disabled"),
        Case::Idle => with(json!([format!("--call={database}")])),
        Case::LateSidecar => {
            let proxy = with(json!(["--proxy=127.0.0.1:8081"])).into_json()["spec"]["containers"][0].take();
            let app = json!({"name": "behind", "image": proxy["image"], "env": proxy["env"], "args": ["--listen=127.0.0.1:8081"]});
            web_server("web").spec(json!({"containers": [app, proxy]}))
        }
        _ => web_server("web"),
    }
}

/// Sends a message each second on a WebSocket, and then closes it.
async fn converse(address: SocketAddr, seconds: u32) -> anyhow::Result<()> {
    let stream = TcpStream::connect(address).await?;
    let (mut socket, _) = tokio_tungstenite::client_async("ws://web/echo", stream).await?;
    for _ in 0..seconds {
        socket.send("Who is there?".into()).await?;
        let answer = tokio::time::timeout(Duration::from_secs(10), socket.next()).await?;
        anyhow::ensure!(answer.transpose()?.is_some_and(|it| it.is_text()), "the WebSocket was closed");
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
    Ok(socket.close(None).await?)
}

/// Holds a keep-alive connection and a gRPC connection that pings, each after one request, and scrapes every 15 s.
async fn stay_idle(address: SocketAddr) {
    let mut http = TcpStream::connect(address).await.unwrap();
    http.write_all(b"GET /after/0 HTTP/1.1\r\nHost: web\r\n\r\n").await.unwrap();
    let endpoint = tonic::transport::Endpoint::from_shared(format!("http://{address}")).unwrap();
    let endpoint = endpoint.http2_keep_alive_interval(Duration::from_secs(1)).keep_alive_while_idle(true);
    let mut grpc = HealthClient::new(endpoint.connect().await.unwrap());
    grpc.check(HealthCheckRequest::default()).await.unwrap();
    loop {
        let _ = fetch(address, "/metrics").await;
        tokio::time::sleep(Duration::from_secs(15)).await;
    }
}

/// The first rollout replaces pods that are older than the measurement, so only the second is counted.
async fn measure_and_roll_out(nodes: &RealNodes) {
    let (app, mut tasks) = (App::deploy(nodes, Workload::ThreeReplicas).await, JoinSet::new());
    let balancer = app.late_balancer(&mut tasks).await;
    let start = async || {
        let mut all =
            [Client::KeepAlive, Client::NewConnections].map(|it| Traffic::to(balancer.clone(), it, 15));
        join_all(all.iter_mut().map(Traffic::warm_up)).await;
        all
    };
    let stop = async |all: [Traffic; 2]| {
        join_all(all.iter().map(Traffic::settled)).await;
        join_all(all.map(Traffic::stop)).await.iter().map(|it| (it.lost(), it.sent())).collect::<Vec<_>>()
    };
    let traffic = start().await;
    println!("{}", nodes.kubectl_sluice(&["measure", "service/web", "-n", app.ns.name()]).stdout().await);
    assert!(stop(traffic).await.iter().all(|it| it.0 == 0), "a measurement loses nothing");

    for round in 1..=2 {
        let (traffic, old) = (start().await, Vec::from_iter(app.pods().await.iter().map(Pod::name_any)));
        app.ns
            .patch::<Deployment>(
                "web",
                json!({"spec": {"template": {"metadata": {"annotations": {"round": round.to_string()}}}}}),
            )
            .await;
        app.is_whole_once("the rollout is over", |pods| pods.iter().all(|it| !old.contains(&it.name_any())))
            .await;
        let tallies = stop(traffic).await;
        println!("Rollout {round}: lost and sent, by a pool and by new connections: {tallies:?}");
        assert_eq!(tallies.iter().all(|it| it.0 == 0), round == 2);
    }
    let records = nodes.outcomes(app.ns.name(), 7).await;
    assert!(
        records.iter().any(|it| it.cause == "Measurement" && it.outcome == Outcome::Returned),
        "{records:#?}"
    );
    assert!(records[4..].iter().all(|it| it.outcome == Outcome::Protected), "{records:#?}");
    println!("{}", nodes.kubectl_sluice(&["history", "-n", app.ns.name()]).stdout().await);
}
