//! Asks the API server what it would say to an eviction.

use http::header::CONTENT_TYPE;
use serde::de::IgnoredAny;
use sluice_objects::requests::termination_request;
use sluice_proto::planner::v1::{self, termination_write::Action};

use super::Cluster;
use crate::Error;

impl Cluster {
    /// A dry run, which changes nothing.
    pub(crate) async fn try_eviction(&self, pod: &v1::ObjectRef) -> Result<(), Error> {
        let action = Some(Action::Evict(v1::Eviction { dry_run: true, ..Default::default() }));
        let write = v1::TerminationWrite { target: Some(pod.clone()), action, ..Default::default() };
        let Ok(Some(request)) = termination_request(&write) else { return Ok(()) };
        let head = http::Request::post(request.path).header(CONTENT_TYPE, request.content_type);
        let request = head.body(request.body.into_bytes()).map_err(kube::core::request::Error::BuildRequest);
        self.send::<IgnoredAny>(format!("evicting {}", pod.name), request).await.map(drop)
    }
}
