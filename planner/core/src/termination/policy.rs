//! The caller's policy, with its defaults filled in.

use jiff::SignedDuration;
use sluice_names::Selector;
use sluice_proto::planner::v1::TerminationPolicy;

use crate::InvalidRequest;

pub(super) struct Policy {
    pub manage_nodes: Option<Selector>,
    pub max_draining_nodes: usize,
    pub termination_grace_period: Option<SignedDuration>,
    pub stuck_pod_margin: SignedDuration,
    pub withdraw_delay: SignedDuration,
    pub replacement_timeout: SignedDuration,
    pub withdraw_by_label: bool,
    pub instance_provider: bool,
    pub uninstall: bool,
    pub forecast: bool,
}

impl Policy {
    pub(super) fn read(policy: &TerminationPolicy) -> Result<Self, InvalidRequest> {
        let manage_nodes = policy.manage_nodes.as_deref().map(str::parse::<Selector>).transpose();
        Ok(Self {
            manage_nodes: manage_nodes
                .map_err(|error| InvalidRequest::new("policy.manage_nodes", error.to_string()))?,
            max_draining_nodes: match policy.max_draining_nodes {
                0 => usize::MAX,
                limit => limit as usize,
            },
            termination_grace_period: duration("termination_grace_period", policy.termination_grace_period)?,
            stuck_pod_margin: duration("stuck_pod_margin", policy.stuck_pod_margin)?
                .unwrap_or(SignedDuration::from_mins(1)),
            withdraw_delay: duration("withdraw_delay", policy.withdraw_delay)?
                .unwrap_or(SignedDuration::from_secs(5)),
            replacement_timeout: duration("replacement_timeout", policy.replacement_timeout)?
                .unwrap_or(SignedDuration::from_mins(5)),
            withdraw_by_label: policy.withdraw_by_label,
            instance_provider: policy.instance_provider,
            uninstall: policy.uninstall,
            forecast: policy.forecast,
        })
    }
}

fn duration(
    field: &str,
    value: Option<sluice_proto::Duration>,
) -> Result<Option<SignedDuration>, InvalidRequest> {
    match value {
        None => Ok(None),
        Some(value) if value.seconds >= 0 && (0..1_000_000_000).contains(&value.nanos) => {
            Ok(Some(SignedDuration::new(value.seconds, value.nanos)))
        }
        Some(_) => Err(InvalidRequest::new(format!("policy.{field}"), "must be a duration of zero or more")),
    }
}
