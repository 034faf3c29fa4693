//! One cluster with admission on.

use sluice_tests::{Cluster, Shared, Sluice};

pub(super) async fn shared() -> &'static (Cluster, Sluice) {
    static SHARED: Shared<(Cluster, Sluice)> = Shared::const_new();
    let start = || async {
        let cluster = Cluster::start().await;
        let sluice = cluster.sluice_with_admission(&[]).await;
        (cluster, sluice)
    };
    SHARED.get_or_init(start).await
}
