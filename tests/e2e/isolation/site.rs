//! The site that most of these tests share, so their faults are also in each other's way.

use sluice_tests::{ClusterOptions, Shared, isolation::Site};

pub(super) async fn shared() -> &'static Site {
    static SHARED: Shared<Site> = Shared::const_new();
    SHARED.get_or_init(|| Site::start(ClusterOptions::default(), &[])).await
}
