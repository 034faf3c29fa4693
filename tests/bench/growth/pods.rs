//! Any number of pods in protobuf, stamped from one that a real API server encoded.

use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use sluice_tests::{
    Cluster,
    protobuf::{envelope, field, watch_event},
};

use crate::workload::{NAMESPACE, Workload};

/// How many objects one page of a list holds.
pub(super) const PAGE: usize = 500;

pub(super) struct Pods {
    workload: Workload,
    ready: Stamp,
    unready: Stamp,
}

struct Stamp {
    encoded: Vec<u8>,
    /// Where each of a pod's [`fields`] stands.
    places: Vec<Vec<usize>>,
}

impl Pods {
    pub(super) async fn sample(workload: Workload) -> Self {
        let cluster = Cluster::start().await;
        let namespace = cluster.within(NAMESPACE);
        let pod: Pod = namespace.create(workload.pod(0)).await;
        let mut fields = fields(workload, 0);
        fields[0] = pod.uid().expect("a UID");
        let stamp = async || {
            let encoded = namespace.protobuf::<Pod>(&pod.name_any()).await;
            let places = |field: &String| {
                (0..encoded.len()).filter(|at| encoded[*at..].starts_with(field.as_bytes())).collect()
            };
            Stamp { places: fields.iter().map(places).collect(), encoded }
        };
        let ready = stamp().await;
        namespace.set_ready(&pod.name_any(), false).await;
        Self { workload, ready, unready: stamp().await }
    }

    /// One page of a PodList.
    pub(super) fn page(&self, from: usize) -> Vec<u8> {
        let to = self.workload.pods.min(from + PAGE);
        let token = if to < self.workload.pods { to.to_string() } else { String::new() };
        let metadata = field(1, &[field(2, b"1"), field(3, token.as_bytes())].concat());
        let items = (from..to).map(|pod| field(2, &self.stamp(&self.ready, pod)));
        envelope(&[metadata].into_iter().chain(items).collect::<Vec<_>>().concat())
    }

    pub(super) fn unready_event(&self, pod: usize) -> Vec<u8> {
        watch_event(&self.stamp(&self.unready, pod))
    }

    pub(super) fn annotated_event(&self, pod: usize, version: u64, key: &str, value: &str) -> Vec<u8> {
        let annotation = [field(1, key.as_bytes()), field(2, value.as_bytes())].concat();
        // Protobuf merges a second `metadata` into the first.
        let metadata = [field(6, version.to_string().as_bytes()), field(12, &annotation)].concat();
        watch_event(&[self.stamp(&self.ready, pod), field(1, &metadata)].concat())
    }

    fn stamp(&self, stamp: &Stamp, pod: usize) -> Vec<u8> {
        let mut encoded = stamp.encoded.clone();
        for (field, places) in fields(self.workload, pod).iter().zip(&stamp.places) {
            places.iter().for_each(|at| encoded[*at..][..field.len()].copy_from_slice(field.as_bytes()));
        }
        encoded
    }
}

/// A pod's UID, then its particulars.
fn fields(workload: Workload, pod: usize) -> Vec<String> {
    [format!("{pod:036}")].into_iter().chain(workload.particulars(pod)).collect()
}
