//! Sluice's binaries as real processes.

use std::ffi::OsStr;
use std::net::SocketAddr;
use std::ops::Deref;
use std::path::Path;

use anyhow::ensure;
use http::StatusCode;
use http_body_util::{BodyExt, Empty};
use hyper::body::Bytes;
use hyper_util::client::legacy::Client;
use hyper_util::rt::TokioExecutor;

use crate::cluster::LogList;
use crate::{Cluster, Launch, Metrics, Process, binary, free_address};

/// A planner, and an actuator that calls it.
pub struct Sluice {
    pub planner: Server,
    pub actuator: Server,
}

/// A planner or actuator about to start. Its addresses are chosen already.
#[derive(Clone)]
pub struct ServerLaunch {
    launch: Launch,
    /// Flags that apply unless the test sets them, by flag or by environment variable.
    defaults: Vec<(&'static str, String)>,
    logs: LogList,
}

/// A running planner or actuator. It derefs to its [`Process`], for logs and signals.
pub struct Server {
    process: Process,
    admin: String,
    grpc: Option<String>,
}

/// `sluice-planner` on free ports.
pub fn planner() -> ServerLaunch {
    ServerLaunch::new("sluice-planner").unless_set("listen", free_address())
}

pub fn gauge() -> ServerLaunch {
    ServerLaunch::new("sluice-gauge").unless_set("listen", free_address())
}

/// `sluice-actuator`, without leader election unless the test asks for it.
pub fn actuator(kubeconfig: &Path) -> ServerLaunch {
    ServerLaunch::new("sluice-actuator").env("KUBECONFIG", kubeconfig).unless_set("leader-elect", false)
}

/// `kubectl-sluice` with no cluster. See also [`Cluster::kubectl_sluice`].
pub fn kubectl_sluice(args: &[&str]) -> Launch {
    Launch::new(binary("kubectl-sluice")).args(args)
}

impl Cluster {
    /// Starts a planner and an actuator, and waits until both are ready.
    pub async fn sluice(&self, actuator_args: &[&str]) -> Sluice {
        let planner = ServerLaunch { logs: self.logs(), ..planner() }.start().await;
        let actuator = self.actuator().planner(&planner).args(actuator_args).start().await;
        Sluice { planner, actuator }
    }

    /// An actuator that signs in as the user `sluice`.
    pub fn actuator(&self) -> ServerLaunch {
        ServerLaunch { logs: self.logs(), ..actuator(&self.sluice_kubeconfig()) }
    }

    /// `kubectl-sluice` as this cluster's administrator.
    pub fn kubectl_sluice(&self, args: &[&str]) -> Launch {
        kubectl_sluice(args).env("KUBECONFIG", self.kubeconfig())
    }
}

impl ServerLaunch {
    fn new(name: &str) -> Self {
        let launch = Launch::new(binary(name)).env("NO_COLOR", "1");
        Self { launch, defaults: Vec::new(), logs: LogList::default() }
            .unless_set("admin-listen", free_address())
    }

    /// Runs the program of the same name in another folder.
    pub fn from_folder(mut self, folder: &Path) -> Self {
        self.launch.program = folder.join(self.launch.program.file_name().expect("a program has a name"));
        self
    }

    pub fn arg(self, arg: impl AsRef<OsStr>) -> Self {
        self.args([arg])
    }

    pub fn args(self, args: impl IntoIterator<Item: AsRef<OsStr>>) -> Self {
        Self { launch: self.launch.args(args), ..self }
    }

    /// Adds `--name value`.
    pub fn flag(self, name: &str, value: impl AsRef<OsStr>) -> Self {
        Self { launch: self.launch.flag(name, value), ..self }
    }

    pub fn env(self, name: &str, value: impl AsRef<OsStr>) -> Self {
        Self { launch: self.launch.env(name, value), ..self }
    }

    /// Points an actuator at `planner`.
    pub fn planner(self, planner: &Server) -> Self {
        self.flag("planner", planner.url())
    }

    /// Points an actuator at another kubeconfig, such as a [`Proxy`](crate::Proxy)'s.
    pub fn kubeconfig(self, kubeconfig: &Path) -> Self {
        self.env("KUBECONFIG", kubeconfig)
    }

    /// Starts it and waits for `/readyz`.
    pub async fn start(self) -> Server {
        let server = self.spawn();
        server.ready().await;
        server
    }

    /// Starts it without waiting.
    pub fn spawn(mut self) -> Server {
        for (name, value) in std::mem::take(&mut self.defaults) {
            if self.setting(name).is_none() {
                self = self.arg(format!("--{name}={value}"));
            }
        }
        let (admin, grpc) = (self.setting("admin-listen").expect("has a default"), self.setting("listen"));
        let process = self.launch.spawn();
        self.logs.add(&process);
        Server { process, admin, grpc }
    }

    fn unless_set(mut self, flag: &'static str, value: impl ToString) -> Self {
        self.defaults.push((flag, value.to_string()));
        self
    }

    /// The value of `--name=value`, `--name value` or `SLUICE_NAME`.
    fn setting(&self, name: &str) -> Option<String> {
        let flag = format!("--{name}");
        let mut args = self.launch.args.iter().map(|arg| arg.to_string_lossy());
        while let Some(arg) = args.next() {
            match arg.split_once('=') {
                Some((key, value)) if key == flag => return Some(value.to_owned()),
                None if arg == flag => return Some(args.next().unwrap_or_default().into_owned()),
                _ => {}
            }
        }
        let variable = format!("SLUICE_{}", name.to_uppercase().replace('-', "_"));
        let (_, value) = self.launch.env.iter().rfind(|(key, _)| *key == *variable)?;
        Some(value.to_string_lossy().into_owned())
    }
}

impl Server {
    /// Where a planner serves gRPC.
    pub fn address(&self) -> SocketAddr {
        self.grpc.as_ref().expect("only a planner serves gRPC").parse().expect("--listen is an address")
    }

    /// Where it serves its metrics.
    pub fn admin_address(&self) -> &str {
        &self.admin
    }

    /// A planner's plaintext URL.
    pub fn url(&self) -> String {
        format!("http://{}", self.address())
    }

    /// Waits for `/readyz`.
    pub async fn ready(&self) {
        let probe = async || {
            let (status, body) = self.admin("/readyz").await?;
            ensure!(status.is_success(), "/readyz says {status}: {body}");
            Ok(())
        };
        self.wait_until("is ready", probe).await;
    }

    /// Kills it if it still runs, starts it on the same addresses and waits for `/readyz`.
    pub async fn restart(&self) {
        self.respawn();
        self.ready().await;
    }

    pub async fn metrics(&self) -> Metrics {
        let (status, text) = self.admin("/metrics").await.expect("read /metrics");
        assert!(status.is_success(), "/metrics says {status}: {text}");
        Metrics { text }
    }

    /// GETs a path of the admin server.
    pub async fn admin(&self, path: &str) -> anyhow::Result<(StatusCode, String)> {
        let client = Client::builder(TokioExecutor::new()).build_http::<Empty<Bytes>>();
        let response = client.get(format!("http://{}{path}", self.admin).parse()?).await?;
        let status = response.status();
        let body = response.into_body().collect().await?.to_bytes();
        Ok((status, String::from_utf8_lossy(&body).into_owned()))
    }
}

impl Deref for Server {
    type Target = Process;

    fn deref(&self) -> &Process {
        &self.process
    }
}
