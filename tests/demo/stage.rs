//! What the acts share.

use sluice_tests::{Cluster, FakeKubelet, Scope};

pub(crate) struct Stage {
    pub(crate) cluster: Cluster,
    pub(crate) ns: Scope,
    pub(crate) kubelet: FakeKubelet,
}
