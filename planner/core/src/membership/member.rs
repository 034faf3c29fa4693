//! What membership reads of a pod. Slices and departures keep their pods in different forms.

use sluice_proto::planner::v1::{Pod, PodPhase};

pub trait Member {
    fn phase(&self) -> PodPhase;
    fn is_ready(&self) -> bool;
    fn is_deleted(&self) -> bool;
    fn annotation(&self, key: &str) -> Option<&str>;
    /// `status.podIP`, and then `status.podIPs`.
    fn ips(&self) -> (&str, impl ExactSizeIterator<Item = &str>);
}

impl Member for Pod {
    fn phase(&self) -> PodPhase {
        Pod::phase(self)
    }

    fn is_ready(&self) -> bool {
        self.ready
    }

    fn is_deleted(&self) -> bool {
        self.deletion_time.is_some()
    }

    fn annotation(&self, key: &str) -> Option<&str> {
        self.annotations.get(key).map(String::as_str)
    }

    fn ips(&self) -> (&str, impl ExactSizeIterator<Item = &str>) {
        (&self.ip, self.ips.iter().map(String::as_str))
    }
}
