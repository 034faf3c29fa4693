//! `externalTrafficPolicy: Local`: a real kube-proxy for each node, and a stand-in for the balancer before them.
//!
//! The stand-in passes connections to the nodes whose `healthCheckNodePort` answers. Its timing is what ingress-gce
//! gives such a Service, in `pkg/l4/healthchecks`.

use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use k8s_openapi::api::core::v1::Service;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{interval, timeout};

use crate::nodes::client::fetch;
use crate::nodes::machine::kube_proxy;
use crate::{Cluster, Launch, Process};

const CHECK_PERIOD: Duration = Duration::from_secs(3);
const CHECK_TIMEOUT: Duration = Duration::from_secs(1);
/// So many failed checks in a row take a node out, and one that passes puts it back.
const UNHEALTHY: u32 = 2;

/// Runs in a new network namespace, and links it to that of process 1, where the pods are routed. A pod's answer
/// would not come back this way by itself, hence the masquerade.
const LINK: &str = r#"
    ip link set lo up
    ip link add eth0 up type veth peer name "node$$" netns 1
    nsenter --target 1 --net sh -ec "ip address add $GATEWAY/30 dev node$$; ip link set node$$ up"
    ip address add "$ADDRESS/30" dev eth0
    ip route add default via "$GATEWAY"
    echo 1 >/proc/sys/net/ipv4/ip_forward
    nft 'add table ip link; add chain ip link out { type nat hook postrouting priority 0; }; add rule ip link out masquerade'
    exec "$@"
"#;

/// The kubelets share a network namespace, so each node gets one more, for its node ports alone.
pub(super) struct NodePorts {
    nodes: [(Ipv4Addr, Process); 2],
}

impl NodePorts {
    pub(super) fn start(cluster: &Cluster) -> Self {
        let nodes = [1, 2].map(|number| {
            let [gateway, address] = [1, 2].map(|host| Ipv4Addr::new(10, 201, number, host));
            let proxy = kube_proxy(cluster, &format!("n{number}"));
            let process = Launch::new("unshare")
                .args(["--net", "sh", "-ec", LINK, "sh"])
                .env("GATEWAY", gateway.to_string())
                .env("ADDRESS", address.to_string())
                .arg(proxy.program)
                .args(proxy.args)
                .flag("nodeport-addresses", format!("{address}/32"))
                .spawn();
            (address, process)
        });
        Self { nodes }
    }

    /// The node ports that get the Service's traffic, from now on.
    pub(super) fn balance(
        &self,
        service: &Service,
        tasks: &mut JoinSet<()>,
    ) -> watch::Receiver<Vec<SocketAddr>> {
        let spec = service.spec.clone().unwrap_or_default();
        let ports = [spec.ports.and_then(|ports| ports[0].node_port), spec.health_check_node_port];
        let [port, health_port] = ports.map(|port| port.expect("the Service has node ports") as u16);
        let nodes = self.nodes.each_ref().map(|(address, _)| *address);
        let (targets, receiver) = watch::channel(Vec::new());
        tasks.spawn(async move {
            let mut failures = [UNHEALTHY; 2];
            let mut clock = interval(CHECK_PERIOD);
            loop {
                clock.tick().await;
                for (node, failures) in nodes.into_iter().zip(&mut failures) {
                    let check = timeout(CHECK_TIMEOUT, fetch((node, health_port).into(), "/healthz")).await;
                    *failures = if matches!(check, Ok(Ok(_))) { 0 } else { *failures + 1 };
                }
                // With no healthy node, it tries them all.
                let has_none = failures.iter().all(|&failures| failures >= UNHEALTHY);
                let chosen =
                    nodes.into_iter().zip(failures).filter(|&(_, failures)| has_none || failures < UNHEALTHY);
                targets.send_replace(chosen.map(|(node, _)| (node, port).into()).collect());
            }
        });
        receiver
    }
}
