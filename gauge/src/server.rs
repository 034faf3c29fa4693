//! The gRPC server, and the sessions that it keeps.

use std::{
    collections::HashMap,
    net::{IpAddr, SocketAddr},
    path::PathBuf,
    sync::{Arc, Mutex, MutexGuard},
    time::{Duration, Instant, SystemTime},
};

use anyhow::Context;
use prometheus::{
    Histogram, IntCounterVec, IntGauge, exponential_buckets, register_histogram, register_int_counter_vec,
    register_int_gauge,
};
use sluice_proto::gauge::v1::{
    ReadRequest, ReadResponse,
    gauge_service_server::{GaugeService, GaugeServiceServer},
};
use sluice_runtime::{admin, shutdown, telemetry};
use subtle::ConstantTimeEq;
use tonic::{Request, Response, Status, transport::server::TcpIncoming};
use tracing::{Instrument, debug, info, info_span};

use crate::{netns, session::Session};

/// A session keeps its pod's network namespace alive, so one that nobody asks about is ended.
const IDLE: Duration = Duration::from_secs(5);
/// Each has four open files. No node runs nearly as many pods as this.
const MOST_SESSIONS: usize = 1000;
const LONGEST_REQUEST: usize = 1024;

/// Reads how much traffic the leaving pods of this node still get, for sluice-actuator.
#[derive(Debug, clap::Parser)]
#[command(name = "sluice-gauge", version)]
pub struct Args {
    /// Where to serve gRPC
    #[arg(long, env = "SLUICE_LISTEN", value_name = "ADDR", default_value = "127.0.0.1:50052")]
    listen: SocketAddr,

    /// Where to serve /healthz, /readyz and /metrics
    #[arg(long, env = "SLUICE_ADMIN_LISTEN", value_name = "ADDR", default_value = "127.0.0.1:9092")]
    admin_listen: SocketAddr,

    /// The token that callers must send [default: only callers at this gauge's own address are answered]
    #[arg(long, env = "SLUICE_TOKEN_FILE", value_name = "FILE")]
    token_file: Option<PathBuf>,

    /// Where the container runtime names the pods' network namespaces
    #[arg(long, env = "SLUICE_NETNS_DIR", value_name = "DIR", default_value = "/var/run/netns")]
    netns_dir: PathBuf,

    #[command(flatten, next_help_heading = "Logs")]
    telemetry: telemetry::Args,
}

/// `None` until the pod has been found. Each has its own lock, so a pod with many sockets delays no other.
type Slot = Arc<tokio::sync::Mutex<Option<Session>>>;

struct Gauge {
    args: Args,
    /// By the pod's UID, each with the time of its last call.
    sessions: Mutex<HashMap<String, (Slot, Instant)>>,
    readings: IntCounterVec,
    duration: Histogram,
    pods: IntGauge,
}

/// Serves until SIGTERM or SIGINT.
pub async fn run(args: Args) -> anyhow::Result<()> {
    let telemetry = telemetry::init("sluice-gauge", &args.telemetry)?;
    let (stop, readiness) = (shutdown::on_signal()?, admin::Readiness::default());
    let incoming = TcpIncoming::bind(args.listen)
        .with_context(|| format!("cannot listen on {} (--listen)", args.listen))?;
    admin::spawn(args.admin_listen, readiness.clone()).await?;
    let gauge = Arc::new(Gauge {
        args,
        sessions: Mutex::default(),
        readings: register_int_counter_vec!(
            "sluice_gauge_readings_total",
            "Calls, by their status",
            &["code"]
        )?,
        duration: register_histogram!(
            "sluice_gauge_reading_duration_seconds",
            "Time to read a pod",
            exponential_buckets(0.00025, 2.0, 14)?
        )?,
        pods: register_int_gauge!("sluice_gauge_pods", "Pods that are being read")?,
    });
    gauge.readings.with_label_values(&["Ok"]);
    gauge.token().context("cannot read --token-file")?;
    info!(address = %incoming.local_addr()?, "serving gRPC");
    readiness.set(true);
    let service = GaugeServiceServer::from_arc(gauge.clone()).max_decoding_message_size(LONGEST_REQUEST);
    let server =
        tonic::transport::Server::builder().serve_with_incoming(service, incoming.with_nodelay(Some(true)));
    tokio::select! {
        result = server => result?,
        () = gauge.end_idle_sessions() => {}
        () = stop.cancelled() => {}
    }
    telemetry.flush().await;
    Ok(())
}

#[tonic::async_trait]
impl GaugeService for Gauge {
    async fn read(&self, request: Request<ReadRequest>) -> Result<Response<ReadResponse>, Status> {
        let span = info_span!("read");
        telemetry::continue_trace(&span, request.metadata().as_ref());
        let answer = match self.is_allowed(&request) {
            true => self.answer(request.into_inner()).instrument(span).await,
            false => Err(Status::unauthenticated("a gauge answers only the actuator")),
        };
        let code = answer.as_ref().map_or_else(Status::code, |_| tonic::Code::Ok);
        self.readings.with_label_values(&[format!("{code:?}")]).inc();
        answer.map(Response::new)
    }
}

impl Gauge {
    /// It is read for each call, so that a new Secret needs no restart.
    fn token(&self) -> std::io::Result<Option<String>> {
        self.args.token_file.as_ref().map(|path| Ok(std::fs::read_to_string(path)?.trim().into())).transpose()
    }

    fn is_allowed(&self, request: &Request<ReadRequest>) -> bool {
        let sent =
            request.metadata().get("authorization").and_then(|it| it.as_bytes().strip_prefix(b"Bearer "));
        match self.token() {
            Ok(Some(token)) => !token.is_empty() && sent.is_some_and(|it| it.ct_eq(token.as_bytes()).into()),
            Ok(None) => request
                .remote_addr()
                .zip(request.local_addr())
                .is_some_and(|(peer, own)| peer.ip() == own.ip()),
            Err(_) => false,
        }
    }

    async fn answer(&self, request: ReadRequest) -> Result<ReadResponse, Status> {
        let ip: IpAddr = request.ip.parse().map_err(|_| Status::invalid_argument("ip is not an address"))?;
        let seconds = request.known_time.and_then(|it| u64::try_from(it.seconds).ok());
        // A condition's time is cut to whole seconds.
        let known = seconds.and_then(|it| SystemTime::UNIX_EPOCH.checked_add(Duration::from_secs(it + 1)));
        let known = known.ok_or_else(|| Status::invalid_argument("known_time is required"))?;
        let (mut slot, folder) = (self.slot(&request)?.lock_owned().await, self.args.netns_dir.clone());
        let _timer = self.duration.start_timer();
        let read = move || {
            // A session that has failed may be in the middle of a dump, so it is not kept.
            let mut session = slot.take().map_or_else(|| Session::open(&folder, ip, known), Ok)?;
            let response = session.read()?;
            *slot = Some(session);
            Ok::<_, netns::Error>(response)
        };
        let response =
            tokio::task::spawn_blocking(read).await.map_err(|_| Status::internal("the reading panicked"))?;
        let mut response = response.map_err(|error| {
            debug!(uid = request.uid, %error, "cannot read a pod");
            Status::failed_precondition(error.to_string())
        })?;
        response.traffic.get_or_insert_default().uid = request.uid;
        Ok(response)
    }

    fn slot(&self, request: &ReadRequest) -> Result<Slot, Status> {
        let mut sessions = self.sessions();
        let known = sessions.remove(&request.uid).map(|(slot, _)| slot);
        if known.is_none() && sessions.len() >= MOST_SESSIONS {
            return Err(Status::resource_exhausted(format!("{MOST_SESSIONS} pods are being read")));
        }
        let slot = known.unwrap_or_default();
        sessions.extend((!request.is_last).then(|| (request.uid.clone(), (slot.clone(), Instant::now()))));
        self.pods.set(sessions.len() as i64);
        Ok(slot)
    }

    async fn end_idle_sessions(&self) {
        loop {
            tokio::time::sleep(IDLE / 5).await;
            let mut sessions = self.sessions();
            sessions.retain(|_, (_, last)| last.elapsed() < IDLE);
            self.pods.set(sessions.len() as i64);
        }
    }

    fn sessions(&self) -> MutexGuard<'_, HashMap<String, (Slot, Instant)>> {
        self.sessions.lock().expect("nothing panics with the sessions")
    }
}
