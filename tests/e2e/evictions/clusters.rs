//! The clusters that these tests share.

use std::net::SocketAddr;
use std::time::Duration;

use k8s_openapi::api::coordination::v1::Lease;
use sluice_tests::{
    Cluster, OLDER_PODS, Process, Server, Shared, Sluice, check, eventually, free_address, planner,
};

/// The `--replacement-timeout` of [`hurried`].
pub(super) const GIVE_WAY: Duration = Duration::from_secs(30);

pub(super) fn controllers(cluster: &Cluster) -> Process {
    let names = ["deployment", "replicaset", "statefulset", "job", "disruption", "endpointslice"];
    cluster.controller_manager(
        &names.map(|name| format!("{name}-controller")).join(","),
        &["--kube-api-qps=200"],
    )
}

/// One actuator, whose pods have no stop delay unless a test asks for it.
pub(super) async fn usual() -> &'static (Cluster, Sluice, Process) {
    static SHARED: Shared<(Cluster, Sluice, Process)> = Shared::const_new();
    let start = || async {
        let cluster = Cluster::start().await;
        let (controllers, sluice) =
            (controllers(&cluster), cluster.sluice_with_admission(&[OLDER_PODS]).await);
        (cluster, sluice, controllers)
    };
    SHARED.get_or_init(start).await
}

pub(super) struct Hurried {
    pub cluster: Cluster,
    /// Where the leader and the other replica serve admission.
    pub replicas: [SocketAddr; 2],
    _running: (Process, [Server; 3]),
}

/// Two actuators that give way after [`GIVE_WAY`]. The API server calls the one that does not lead.
pub(super) async fn hurried() -> &'static Hurried {
    static SHARED: Shared<Hurried> = Shared::const_new();
    let start = || async {
        let cluster = Cluster::start().await;
        let (controllers, planner) = (controllers(&cluster), planner().start().await);
        let replicas = [free_address(), free_address()];
        let actuator = |address: SocketAddr| {
            cluster.actuator().planner(&planner).args([
                "--leader-elect=true".to_owned(),
                OLDER_PODS.to_owned(),
                format!("--replacement-timeout={}s", GIVE_WAY.as_secs()),
                format!("--webhook-listen={address}"),
                format!("--webhook-url=https://{}", replicas[1]),
            ])
        };
        let leader = actuator(replicas[0]).start().await;
        eventually("the first replica has the Lease", async || {
            check!(!cluster.within("default").list::<Lease>("").await.is_empty());
            Ok(())
        })
        .await;
        let other = actuator(replicas[1]).start().await;
        cluster.webhooks_answer().await;
        Hurried { cluster, replicas, _running: (controllers, [planner, leader, other]) }
    };
    SHARED.get_or_init(start).await
}
