//! One cluster with admission on, and every setting at its default.

use sluice_tests::{Cluster, Process, Shared, Sluice};

pub(super) async fn shared() -> &'static (Cluster, Sluice, Process) {
    static SHARED: Shared<(Cluster, Sluice, Process)> = Shared::const_new();
    let start = || async {
        let cluster = Cluster::start().await;
        let names = ["deployment", "replicaset", "statefulset", "daemonset", "job"];
        let controllers =
            cluster.controller_manager(&names.map(|it| format!("{it}-controller")).join(","), &[]);
        let sluice = cluster.sluice_with_admission(&[]).await;
        (cluster, sluice, controllers)
    };
    SHARED.get_or_init(start).await
}
