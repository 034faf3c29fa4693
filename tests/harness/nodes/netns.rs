//! Network namespaces as a container runtime names them, and a gauge that reads them. It needs no kubelet.

use std::{
    fs::File,
    net::{IpAddr, SocketAddr},
    os::fd::AsFd,
};

use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};
use sluice_proto::gauge::v1::{ReadRequest, gauge_service_client::GaugeServiceClient};
use tokio::net::{TcpSocket, TcpStream};
use tonic::transport::Channel;

use crate::{Launch, Server, ServerLaunch, tool};

pub struct Netns {
    name: String,
    pub ip: IpAddr,
}

impl Netns {
    /// It has only a loopback device, which has the address.
    pub async fn add(name: &str, ip: &str) -> Self {
        assert!(std::env::var_os("SLUICE_ISOLATED_IP").is_some(), "run this under scripts/isolate.sh");
        for line in [
            format!("netns add {name}"),
            format!("-n {name} link set lo up"),
            format!("-n {name} address add {ip} dev lo"),
        ] {
            Launch::new(tool("ip")).args(line.split(' ')).stdout().await;
        }
        Self { name: name.into(), ip: ip.parse().expect("an address") }
    }

    /// Connects from another address, which the gauge takes for one outside the pod.
    pub async fn call_from(&self, ip: &str, port: u16) -> TcpStream {
        Launch::new(tool("ip"))
            .args(["-n", &self.name, "address", "replace", ip, "dev", "lo"])
            .stdout()
            .await;
        let socket = self.enter(if self.ip.is_ipv6() { TcpSocket::new_v6 } else { TcpSocket::new_v4 });
        socket.bind(SocketAddr::new(ip.parse().expect("an address"), 0)).expect("bind");
        socket.connect((self.ip, port).into()).await.expect("connect")
    }

    pub async fn delete(self) {
        Launch::new(tool("ip")).args(["netns", "delete", &self.name]).stdout().await;
    }

    /// The sockets that `open` makes stay in the namespace.
    pub fn enter<T: Send>(&self, open: impl FnOnce() -> std::io::Result<T> + Send) -> T {
        let inside = || {
            let file = File::open(format!("/var/run/netns/{}", self.name))?;
            move_into_link_name_space(file.as_fd(), Some(LinkNameSpaceType::Network))?;
            open()
        };
        std::thread::scope(|scope| scope.spawn(inside).join()).expect("no panic").expect("open sockets")
    }

    /// For a pod that has this namespace now.
    pub fn request(&self) -> ReadRequest {
        let known_time = Some(sluice_objects::time::to_message(jiff::Timestamp::now()));
        ReadRequest { uid: self.name.clone(), ip: self.ip.to_string(), known_time, is_last: false }
    }
}

pub async fn connect(gauge: ServerLaunch) -> (Server, GaugeServiceClient<Channel>) {
    let gauge = gauge.start().await;
    let client = GaugeServiceClient::connect(gauge.url()).await.expect("connect to the gauge");
    (gauge, client)
}
