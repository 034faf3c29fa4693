//! Asks for a measurement on a pod, and follows that pod.

use jiff::Timestamp;
use serde_json::json;
use sluice_names as names;
use sluice_objects::Pod;
use sluice_proto::planner::v1;

use super::Cluster;
use crate::Error;

impl Cluster {
    /// `None` takes the request back.
    pub(crate) async fn request_measurement(
        &self,
        pod: &v1::Pod,
        time: Option<Timestamp>,
    ) -> Result<(), Error> {
        let patch = json!({"metadata": {"uid": pod.uid, "annotations": {names::MEASURE: time}}});
        self.patch::<Pod>(&pod.namespace, &pod.name, patch, false).await.map(drop)
    }

    /// The pod as it is now, or `None` if it is gone.
    pub(crate) async fn refresh_pod(&self, pod: &v1::Pod) -> Result<Option<v1::Pod>, Error> {
        Ok(self
            .get::<Pod>(&pod.namespace, &pod.name)
            .await?
            .map(v1::Pod::from)
            .filter(|it| it.uid == pod.uid))
    }
}
