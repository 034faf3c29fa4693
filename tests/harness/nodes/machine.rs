//! One node: a containerd and a kubelet.

use std::fs;
use std::net::IpAddr;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::image::BUSYBOX;
use crate::{Cluster, Launch, Process, check, scratch_dir, tool};

const POD_RANGE: &str = "10.244.0.0/24";

pub(super) struct Machine {
    pub(super) name: &'static str,
    pub(super) kubelet: Process,
    _containerd: Process,
    socket: PathBuf,
}

impl Machine {
    pub(super) async fn start(name: &'static str, ip: IpAddr, cluster: &Cluster) -> Self {
        let dir = scratch_dir(name);
        let write = |file: &str, content: String| {
            fs::write(dir.join(file), content).expect("write a node's configuration");
            dir.join(file)
        };
        let socket = PathBuf::from(format!("/run/{name}.sock"));

        fs::create_dir(dir.join("cni")).expect("make a folder");
        write("cni/pods.conflist", pod_network().to_string());
        let config = write("containerd.toml", containerd_config(name, &dir, &socket));
        let containerd = Launch::new(tool("containerd")).flag("config", config).spawn();
        let listens = async || {
            check!(socket.exists());
            Ok(())
        };
        containerd.wait_until("listens", listens).await;

        let kubelet = Launch::new(tool("kubelet"))
            .flag("config", write("kubelet.json", kubelet_config(name, &dir, &socket).to_string()))
            .flag("kubeconfig", cluster.kubeconfig())
            .flag("hostname-override", name)
            .flag("node-ip", ip.to_string())
            .flag("root-dir", dir.join("kubelet"))
            .flag("cert-dir", dir.join("pki"))
            .spawn();
        cluster.logs().add(&kubelet);
        Self { name, kubelet, _containerd: containerd, socket }
    }

    pub(super) async fn load(&self, archive: &Path, repository: &str) {
        let ctr = Launch::new(tool("ctr")).flag("address", &self.socket).flag("namespace", "k8s.io");
        ctr.args(["images", "import"]).flag("base-name", repository).arg(archive).stdout().await;
    }
}

pub(super) fn kube_proxy(cluster: &Cluster, node: &str) -> Launch {
    Launch::new(tool("kube-proxy"))
        .flag("kubeconfig", cluster.kubeconfig())
        .flag("cluster-cidr", POD_RANGE)
        .flag("hostname-override", node)
        .args(["--proxy-mode=nftables", "--oom-score-adj=0"])
        // Zeros leave the machine's connection tracking settings alone.
        .arg("--conntrack-max-per-core=0")
        .args(["--conntrack-tcp-timeout-established=0", "--conntrack-tcp-timeout-close-wait=0"])
}

/// Both nodes take addresses from one pool, which `host-local` keeps in the private `/var/lib`.
fn pod_network() -> Value {
    let ipam = json!({"type": "host-local", "subnet": POD_RANGE, "routes": [{"dst": "0.0.0.0/0"}]});
    json!({"cniVersion": "0.4.0", "name": "pods", "plugins": [{"type": "ptp", "ipam": ipam}]})
}

fn containerd_config(name: &str, dir: &Path, socket: &Path) -> String {
    let plugins = if Path::new("/usr/lib/cni/ptp").exists() { "/usr/lib/cni" } else { "/opt/cni/bin" };
    let (dir, socket) = (dir.display(), socket.display());
    format!(
        r#"
        version = 2
        root = "{dir}/containerd"
        state = "/run/{name}"
        grpc.address = "{socket}"
        plugins."io.containerd.internal.v1.opt".path = "{dir}/opt"

        [plugins."io.containerd.grpc.v1.cri"]
        sandbox_image = "{BUSYBOX}"
        restrict_oom_score_adj = true
        cni.bin_dir = "{plugins}"
        cni.conf_dir = "{dir}/cni"
        "#
    )
}

fn kubelet_config(name: &str, dir: &Path, socket: &Path) -> Value {
    json!({
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "containerRuntimeEndpoint": format!("unix://{}", socket.display()),
        "podLogsDir": dir.with_file_name(format!("{name}-pod-logs")),
        "volumePluginDir": dir.join("volume-plugins"),
        "resolvConf": "",
        // Two kubelets cannot share these ports.
        "enableServer": false,
        "healthzPort": 0,
        // The machine is not this kubelet's to manage.
        "cgroupsPerQOS": false,
        "enforceNodeAllocatable": [],
        "failSwapOn": false,
        "failCgroupV1": false,
        "oomScoreAdj": 0,
        "makeIPTablesUtilChains": false,
        "imageGCHighThresholdPercent": 100,
        "evictionHard": {"nodefs.available": "0%"},
    })
}
