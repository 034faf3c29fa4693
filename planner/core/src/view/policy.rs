//! The caller's policy, with its defaults filled in.

use jiff::SignedDuration;
use sluice_names::Selector;
use sluice_proto::planner::v1::TerminationPolicy;

use crate::InvalidRequest;

/// The longest duration that protobuf allows, about 10,000 years. As a `replacement_timeout` it means never.
pub(crate) const NEVER: sluice_proto::Duration =
    sluice_proto::Duration { seconds: 315_576_000_000, nanos: 0 };
const DEFAULT_REPLACEMENT_TIMEOUT: SignedDuration = SignedDuration::from_mins(5);

pub(crate) struct Policy {
    pub manage_nodes: Option<Selector>,
    pub max_draining_nodes: usize,
    pub termination_grace_period: Option<SignedDuration>,
    pub stuck_pod_margin: SignedDuration,
    pub withdraw_delay: SignedDuration,
    pub replacement_timeout: SignedDuration,
    pub withdraw_by_label: bool,
    pub instance_provider: bool,
    /// Whether Sluice is being uninstalled or only observes, so that all it began is undone.
    pub undoes_all: bool,
    pub observe: bool,
    pub admission: bool,
    pub admission_namespaces: Option<Selector>,
    pub honor_safe_to_evict: bool,
    pub no_holds: bool,
}

impl Policy {
    pub(crate) fn read(policy: Option<&TerminationPolicy>) -> Result<Self, InvalidRequest> {
        let default = TerminationPolicy::default();
        let policy = policy.unwrap_or(&default);
        let undoes_all = undoes_all(policy);
        Ok(Self {
            manage_nodes: selector("manage_nodes", policy.manage_nodes.as_deref())?,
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
                .unwrap_or(DEFAULT_REPLACEMENT_TIMEOUT),
            withdraw_by_label: policy.withdraw_by_label,
            instance_provider: policy.instance_provider,
            undoes_all,
            observe: policy.observe,
            admission: policy.admission && !undoes_all,
            admission_namespaces: selector("admission_namespaces", policy.admission_namespaces.as_deref())?,
            honor_safe_to_evict: policy.honor_safe_to_evict,
            no_holds: policy.no_holds,
        })
    }

    pub(crate) fn floor_always_holds(&self) -> bool {
        self.replacement_timeout.as_secs() >= NEVER.seconds
    }

    /// How long a fault is waited out. It is the replacement timeout, unless that is never.
    pub(crate) fn patience(&self) -> SignedDuration {
        if self.floor_always_holds() { DEFAULT_REPLACEMENT_TIMEOUT } else { self.replacement_timeout }
    }
}

/// Whether Sluice begins nothing, and undoes what it finds begun.
pub fn undoes_all(policy: &TerminationPolicy) -> bool {
    policy.uninstall || policy.observe
}

fn selector(field: &str, text: Option<&str>) -> Result<Option<Selector>, InvalidRequest> {
    let parsed = text.map(str::parse::<Selector>).transpose();
    parsed.map_err(|error| InvalidRequest::new(format!("policy.{field}"), error.to_string()))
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
