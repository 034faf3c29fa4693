//! How long a pod must go on serving after it has left its Services.

use std::{collections::BTreeMap, time::Duration};

use sluice_plan::shared::withdraw_delay;
use sluice_proto::planner::v1;

use crate::{index::Pod, state::Shared};

pub(super) struct Delays<'a> {
    pub state: &'a Shared,
    /// The delay of a Service that names none.
    pub usual: Duration,
}

impl Delays<'_> {
    /// The longest withdraw delay of the Services that select such a pod, or `None` if none selects it.
    pub(super) fn of_pod(&self, namespace: &str, labels: &BTreeMap<String, String>) -> Option<Duration> {
        let pod = v1::Pod { namespace: namespace.into(), labels: labels.clone(), ..Default::default() };
        let state = self.state.lock();
        let services = state.index.services.selecting(&Pod::new(pod, None));
        services.iter().map(|service| withdraw_delay(&service.message, self.usual)).max()
    }
}
