//! An admission webhook that hangs on Sluice's writes of one resource in one namespace.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use crate::{Cluster, Namespace, OtherWebhook, Review};

pub(super) struct HungWebhook {
    /// The Services whose slices, or the pods whose evictions, it has been asked about.
    asked: Arc<Mutex<BTreeSet<String>>>,
    _webhook: OtherWebhook,
}

impl HungWebhook {
    /// Returns once the API server calls it.
    pub(super) async fn start(cluster: &Cluster, namespace: &Namespace, resource: &str) -> Self {
        let asked = Arc::<Mutex<BTreeSet<_>>>::default();
        let record = asked.clone();
        let hang = move |review: Review| {
            let record = record.clone();
            async move {
                if !review.is_sluices {
                    return None;
                }
                record.lock().expect("asked").insert(review.service.unwrap_or(review.name));
                std::future::pending().await
            }
        };
        Self { asked, _webhook: cluster.slow_webhook(namespace, resource, hang).await }
    }

    pub(super) fn asked_about(&self) -> usize {
        self.asked.lock().expect("asked").len()
    }
}
