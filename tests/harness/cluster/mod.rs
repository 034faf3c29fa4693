//! A throwaway etcd and kube-apiserver on loopback.

pub(crate) mod access;
mod audit;
mod eviction;
mod namespace;
mod scope;

use std::net::{IpAddr, SocketAddr};
use std::ops::Deref;
use std::path::PathBuf;
use std::sync::Arc;

use access::{ADMIN, Access, CONTROLLER_MANAGER, SLUICE};
pub use audit::Call;
pub use eviction::Refusal;
pub(crate) use namespace::LogList;
pub use namespace::Namespace;
pub use scope::{Kind, Scope};

use crate::{Launch, Process, free_address, tool};

const SERVICE_RANGES: &str = "10.96.0.0/16,fd00:96::/112";
/// On by default from Kubernetes 1.34.
const FEATURE_GATES: &str = "PreferSameTrafficDistribution=true";

/// A control plane with no nodes and no controllers. It derefs to the [`Scope`] of the whole cluster.
pub struct Cluster {
    scope: Scope,
    api_server: Process,
    etcd: Process,
    etcd_url: String,
    logs: LogList,
}

#[derive(Default)]
pub struct ClusterOptions {
    /// More flags for kube-apiserver.
    pub api_server_args: Vec<String>,
    /// Keeps no audit log and leaves the API server untuned, so that its costs are those of production.
    pub benchmark: bool,
    /// Where real pods reach the API server. With it, admission and the `kubernetes` Service are as in
    /// production; without it, pods need no service account and new nodes are not tainted.
    pub pod_facing_ip: Option<IpAddr>,
}

impl Cluster {
    pub async fn start() -> Self {
        Self::start_with(ClusterOptions::default()).await
    }

    pub async fn start_with(options: ClusterOptions) -> Self {
        let mut address = free_address();
        address.set_ip(options.pod_facing_ip.unwrap_or(address.ip()));
        let access = Arc::new(Access::generate(address).expect("write the cluster's keys"));
        let etcd_url = format!("http://{}", free_address());
        let etcd = etcd(&access, &etcd_url).spawn();
        let api_server = api_server(&access, address, &etcd_url, &options).spawn();
        let scope = Scope { access, namespace: None };
        let cluster = Self { scope, api_server, etcd, etcd_url, logs: LogList::default() };
        cluster.ready().await;
        cluster
    }

    /// Creates a namespace called `prefix` plus a number.
    pub async fn namespace(&self, prefix: &str) -> Namespace {
        Namespace::new(self, prefix, self.logs()).await
    }

    /// Starts kube-controller-manager with `--controllers=controllers`. It stops when dropped.
    pub fn controller_manager(&self, controllers: &str, args: &[&str]) -> Process {
        let process = Launch::new(tool("kube-controller-manager"))
            .flag("kubeconfig", self.access.kubeconfig(CONTROLLER_MANAGER))
            .flag("controllers", controllers)
            .flag("feature-gates", FEATURE_GATES)
            .flag("root-ca-file", self.access.file("ca.crt"))
            .flag("service-account-private-key-file", self.access.file("accounts.key"))
            .flag("flex-volume-plugin-dir", self.access.file("flex-volumes"))
            .args(["--leader-elect=false", "--secure-port=0"])
            .args(args)
            .spawn();
        self.logs.add(&process);
        process
    }

    /// Starts kube-scheduler. [`FakeKubelet::schedule_on`](crate::FakeKubelet::schedule_on) is far cheaper.
    pub fn scheduler(&self) -> Process {
        Launch::new(tool("kube-scheduler"))
            .flag("kubeconfig", self.kubeconfig())
            .args(["--leader-elect=false", "--secure-port=0"])
            .spawn()
    }

    /// `kubectl` as the administrator.
    pub fn kubectl(&self, args: &[&str]) -> Launch {
        Launch::new(tool("kubectl")).env("KUBECONFIG", self.kubeconfig()).args(args)
    }

    /// The administrator's kubeconfig.
    pub fn kubeconfig(&self) -> PathBuf {
        self.access.kubeconfig(ADMIN)
    }

    /// The kubeconfig of the user `sluice`, whose calls [`Scope::writes`] reports.
    pub fn sluice_kubeconfig(&self) -> PathBuf {
        self.access.kubeconfig(SLUICE)
    }

    /// A kubeconfig with the rights of a service account that exists.
    pub async fn service_account_kubeconfig(&self, namespace: &str, name: &str) -> PathBuf {
        let token = self.kubectl(&["create", "token", name, "--namespace", namespace]).stdout().await;
        self.access.write_kubeconfig(&format!("{namespace}.{name}"), token.trim())
    }

    pub fn api_server(&self) -> &Process {
        &self.api_server
    }

    /// For compacting etcd, through `etcdctl` or its JSON gateway.
    pub fn etcd_url(&self) -> &str {
        &self.etcd_url
    }

    /// Kills the API server if it still runs, starts it on the same address and waits until it is ready.
    pub async fn restart_api_server(&self) {
        self.api_server.respawn();
        self.ready().await;
    }

    /// Takes a snapshot of etcd, and returns its file.
    pub async fn back_up(&self) -> PathBuf {
        let backup = crate::scratch_dir("backup").join("etcd.db");
        Launch::new(tool("etcdctl"))
            .flag("endpoints", &self.etcd_url)
            .args(["snapshot", "save"])
            .arg(&backup)
            .stdout()
            .await;
        backup
    }

    /// Puts the store back as it was at [`Self::back_up`], resourceVersions included.
    pub async fn restore(&self, backup: &std::path::Path) {
        self.api_server.kill();
        self.etcd.kill();
        let data = self.access.file("etcd");
        std::fs::remove_dir_all(&data).expect("remove etcd's files");
        // From 3.6 on, this is another program's command.
        let etcdutl = tool("etcd").canonicalize().expect("etcd exists").with_file_name("etcdutl");
        let program = if etcdutl.exists() { etcdutl } else { tool("etcdctl") };
        Launch::new(program).args(["snapshot", "restore"]).arg(backup).flag("data-dir", data).stdout().await;
        self.etcd.respawn();
        self.restart_api_server().await;
    }

    pub(crate) fn logs(&self) -> LogList {
        self.logs.clone()
    }

    async fn ready(&self) {
        let probe = async || {
            assert!(self.etcd.is_running(), "etcd has ended");
            // The Service range is created in the background, and Services are refused until then.
            for path in ["/readyz", "/api/v1/namespaces/default/services/kubernetes"] {
                self.client().request_text(http::Request::get(path).body(Vec::new())?).await?;
            }
            Ok(())
        };
        self.api_server.wait_until("is ready", probe).await;
    }
}

impl Deref for Cluster {
    type Target = Scope;

    fn deref(&self) -> &Scope {
        &self.scope
    }
}

fn etcd(access: &Access, url: &str) -> Launch {
    let peer = format!("http://{}", free_address());
    Launch::new(tool("etcd"))
        .flag("data-dir", access.file("etcd"))
        .flag("listen-client-urls", url)
        .flag("advertise-client-urls", url)
        .flag("listen-peer-urls", &peer)
        .flag("initial-advertise-peer-urls", &peer)
        .flag("initial-cluster", format!("default={peer}"))
        .arg("--unsafe-no-fsync")
}

fn api_server(access: &Access, address: SocketAddr, etcd_url: &str, options: &ClusterOptions) -> Launch {
    let mut launch = Launch::new(tool("kube-apiserver"))
        .flag("etcd-servers", etcd_url)
        .flag("bind-address", address.ip().to_string())
        .flag("advertise-address", address.ip().to_string())
        .flag("secure-port", address.port().to_string())
        .flag("tls-cert-file", access.file("serving.crt"))
        .flag("tls-private-key-file", access.file("serving.key"))
        .flag("token-auth-file", access.file("tokens.csv"))
        .flag("feature-gates", FEATURE_GATES)
        .flag("authorization-mode", "RBAC")
        .flag("service-account-key-file", access.file("accounts.pub"))
        .flag("service-account-signing-key-file", access.file("accounts.key"))
        .flag("service-account-issuer", "https://kubernetes.default.svc")
        .flag("service-cluster-ip-range", SERVICE_RANGES)
        // Collecting garbage less often saves CPU at start-up.
        .env("GOGC", if options.benchmark { "100" } else { "400" });
    if options.pod_facing_ip.is_none() {
        launch = launch
            .flag("endpoint-reconciler-type", "none")
            .flag("disable-admission-plugins", "ServiceAccount,TaintNodesByCondition");
    }
    if !options.benchmark {
        let policy = access.file("audit-policy.json");
        std::fs::write(&policy, audit::policy().to_string()).expect("write the audit policy");
        launch = launch.flag("audit-policy-file", policy).flag("audit-log-path", access.file("audit.log"));
    }
    launch.args(&options.api_server_args)
}
