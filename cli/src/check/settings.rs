//! What the actuator does, or is assumed to. The flags win over what was found.

use std::{collections::BTreeMap, time::Duration};

use clap::ArgAction;
use jiff::Timestamp;
use sluice_objects::{delays::Delays, history::History, status::Status};
use sluice_proto::planner::v1;
use sluice_runtime::duration;

const USUAL_WITHDRAW_DELAY: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
#[group(id = "check_settings")]
pub(super) struct Args {
    /// Judge as if Sluice protected the whole cluster, or nothing [default: as the cluster or the files have it]
    #[arg(long, value_name = "BOOL", action = ArgAction::Set, num_args = 0..=1)]
    #[arg(require_equals = true, default_missing_value = "true")]
    admission: Option<bool>,
    /// How long proxies take to follow, for a Service that does not say [default: the actuator's, or 5s]
    #[arg(long, value_name = "DURATION", value_parser = duration::parse)]
    withdraw_delay: Option<Duration>,
    /// Judge as if admission gave these new pods a preStop sleep [default: the actuator's, or all]
    #[arg(long, value_name = "MODE", value_parser = ["all", "labelled"], num_args = 0..=1, default_missing_value = "all")]
    stop_delay: Option<String>,
    /// Whether admission may hold a pod unready [default: the actuator's, or true]
    #[arg(long, value_name = "BOOL", action = ArgAction::Set, num_args = 0..=1)]
    #[arg(require_equals = true, default_missing_value = "true")]
    hold_unready: Option<bool>,
}

pub(super) struct Settings {
    /// `None` if it is off.
    pub admission: Option<Admission>,
    pub observes: bool,
    /// Why admission counts as off, although it is registered.
    pub fault: Option<String>,
    pub withdraw_delay: Duration,
    pub stop_delay_for_all: bool,
    pub holds: bool,
    /// By the Service's UID, what gauges have measured.
    pub measured: BTreeMap<String, Duration>,
    /// The namespace and the `Kind/name` of each workload whose last pod to be gauged cut requests, and how many.
    pub cuts: BTreeMap<(String, String), u32>,
}

/// Which namespaces Sluice's webhooks see.
pub(super) enum Admission {
    Registered(Vec<v1::LabelSelector>),
    /// Those that they see by default.
    Assumed,
}

impl Args {
    pub(super) fn says_whether_admission_is_on(&self) -> bool {
        self.admission.is_some() || self.stop_delay.is_some()
    }

    pub(super) fn applied_to(
        &self,
        found: Option<Admission>,
        status: Option<Status>,
        now: Timestamp,
    ) -> Settings {
        let fault = status.as_ref().and_then(|it| it.fault(now)).filter(|_| self.admission.is_none());
        let (policy, stop_delay) = status.map(|it| (it.settings.drains, it.settings.stop_delay)).unzip();
        let delay = policy.as_ref().and_then(|it| it.withdraw_delay?.try_into().ok());
        let admission = match self.admission {
            Some(is_on) => is_on.then_some(Admission::Assumed),
            None if fault.is_some() => None,
            None => found.or(self.stop_delay.as_ref().map(|_| Admission::Assumed)),
        };
        Settings {
            observes: admission.is_none() && policy.as_ref().is_some_and(|it| it.observe),
            admission,
            fault,
            measured: BTreeMap::new(),
            cuts: BTreeMap::new(),
            withdraw_delay: self.withdraw_delay.or(delay).unwrap_or(USUAL_WITHDRAW_DELAY),
            stop_delay_for_all: self.stop_delay.clone().or(stop_delay).is_none_or(|mode| mode == "all"),
            holds: self.hold_unready.unwrap_or(policy.is_none_or(|it| !it.no_holds)),
        }
    }
}

impl Settings {
    pub(super) fn add_evidence(&mut self, delays: &Delays, history: History, now: Timestamp) {
        self.measured
            .extend(delays.services.keys().filter_map(|uid| Some((uid.clone(), delays.delay(uid, now)?))));
        let counted = history
            .records
            .into_iter()
            .filter_map(|it| Some(((it.namespace, it.workload), it.evidence?.cut_requests?)));
        self.cuts.extend(counted);
        self.cuts.retain(|_, count| *count > 0);
    }
}
