//! What the provider has said of the instances of deleted Nodes.

use std::collections::BTreeMap;

use jiff::Timestamp;
use sluice_objects::time::to_message;
use sluice_proto::planner::v1::{self, InstanceState};

/// By the Node's UID, since a provider ID can come back with a new machine.
#[derive(Debug, Default)]
pub(super) struct Instances(BTreeMap<String, Known>);

#[derive(Debug, Default)]
struct Known {
    state: InstanceState,
    terminate_time: Option<Timestamp>,
    // Kept apart, so that a look that works does not hide a termination that fails.
    get_error: Option<String>,
    terminate_error: Option<(String, Timestamp)>,
}

impl Instances {
    /// Records the answer to GetInstance. Returns whether it is news.
    pub(super) fn got(&mut self, node_uid: &str, answer: Result<InstanceState, String>) -> bool {
        let known = self.0.entry(node_uid.into()).or_default();
        let before = (known.state, known.get_error.take());
        match answer {
            Ok(state) => known.state = state,
            Err(error) => known.get_error = Some(error),
        }
        before != (known.state, known.get_error.clone())
    }

    /// Records the answer to TerminateInstance.
    pub(super) fn terminated(
        &mut self,
        node_uid: &str,
        answer: Result<InstanceState, String>,
        now: Timestamp,
    ) {
        let known = self.0.entry(node_uid.into()).or_default();
        match answer {
            Ok(state) => *known = Known { state, terminate_time: Some(now), ..Known::default() },
            Err(error) => known.terminate_error = Some((error, now)),
        }
    }

    pub(super) fn message(&self, node: &v1::NodeLifecycle) -> Option<v1::Instance> {
        let known = self.0.get(&node.uid)?;
        let (terminate_error, error_time) = known.terminate_error.clone().unzip();
        Some(v1::Instance {
            provider_id: node.provider_id.clone(),
            state: known.state.into(),
            terminate_time: known.terminate_time.map(to_message),
            error: terminate_error.or_else(|| known.get_error.clone()).unwrap_or_default(),
            error_time: error_time.map(to_message),
        })
    }

    pub(super) fn forget(&mut self, node_uid: &str) {
        self.0.remove(node_uid);
    }
}
