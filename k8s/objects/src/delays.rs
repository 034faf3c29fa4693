//! The measured delays, which the leading actuator keeps in a ConfigMap in its own namespace.

use std::{collections::BTreeMap, time::Duration};

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use sluice_proto::planner::v1::{self, Activity};

/// The ConfigMap's name.
pub const NAME: &str = "sluice-delays";
/// The key in its `data` that holds [`Delays`] as JSON.
pub const KEY: &str = "delays.json";

const LIFETIME: SignedDuration = SignedDuration::from_hours(7 * 24);
/// Of a wait that was in vain, and of a pod that had no traffic at all. Neither says much about tomorrow.
const SHORT_LIFETIME: SignedDuration = SignedDuration::from_hours(1);
const MOST_SERVICES: usize = 1000;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Delays {
    /// By the Service's UID.
    pub services: BTreeMap<String, Measured>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Measured {
    pub last: Measurement,
    /// Of those that ended quiet.
    #[serde(skip_serializing_if = "Option::is_none")]
    longest: Option<Measurement>,
}

/// How the watch over one withdrawn pod ended.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Measurement {
    pub time: Timestamp,
    pub pod: String,
    pub activity: Activity,
    /// For how long after its withdrawal it was busy, rounded up.
    pub busy_seconds: u64,
}

impl Measurement {
    fn is_current(&self, now: Timestamp) -> bool {
        let has_taught = self.activity == Activity::Quiet && self.busy_seconds > 0;
        now.duration_since(self.time) < if has_taught { LIFETIME } else { SHORT_LIFETIME }
    }
}

impl Delays {
    /// Reads the value of [`KEY`].
    pub fn parse(text: &str) -> serde_json::Result<Self> {
        serde_json::from_str(text)
    }

    pub fn add(&mut self, service_uid: &str, new: Measurement) {
        let (now, known) = (new.time, self.services.entry(service_uid.into()).or_default());
        known.longest.take_if(|it| !it.is_current(now));
        if new.activity == Activity::Quiet
            && known.longest.as_ref().is_none_or(|it| it.busy_seconds <= new.busy_seconds)
        {
            known.longest = Some(new.clone());
        }
        known.last = new;
        self.prune(now);
    }

    /// Takes each Service's later entry.
    pub fn merge(&mut self, other: Self, now: Timestamp) {
        let is_later = |(uid, it): &(String, Measured)| {
            self.services.get(uid).is_none_or(|own| own.last.time < it.last.time)
        };
        let later: Vec<_> = other.services.into_iter().filter(is_later).collect();
        self.services.extend(later);
        self.prune(now);
    }

    fn prune(&mut self, now: Timestamp) {
        self.services.retain(|_, it| it.longest.iter().chain([&it.last]).any(|it| it.is_current(now)));
        while self.services.len() > MOST_SERVICES {
            let oldest = self.services.iter().min_by_key(|(_, it)| it.last.time).map(|(uid, _)| uid.clone());
            self.services.remove(&oldest.unwrap_or_default());
        }
    }

    /// The Service's measured delay, unless it has none that is recent.
    pub fn delay(&self, service_uid: &str, now: Timestamp) -> Option<Duration> {
        let longest = self.services.get(service_uid)?.longest.as_ref().filter(|it| it.is_current(now));
        longest.map(|it| Duration::from_secs(it.busy_seconds))
    }

    /// What a snapshot says of the Service.
    pub fn message(&self, service_uid: &str, now: Timestamp) -> Option<v1::MeasuredDelay> {
        let last = &self.services.get(service_uid)?.last;
        Some(v1::MeasuredDelay {
            service_uid: service_uid.into(),
            delay: self.delay(service_uid, now).map(Into::into),
            in_vain: last.activity != Activity::Quiet && last.is_current(now),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_longest_quiet_measurement_counts_until_it_has_aged_and_a_wait_in_vain_teaches_nothing() {
        let at = |hours| Timestamp::UNIX_EPOCH + SignedDuration::from_hours(hours);
        let mut delays = Delays::default();
        for (hours, activity, busy_seconds) in
            [(0, Activity::Quiet, 17), (1, Activity::Quiet, 3), (2, Activity::Busy, 40)]
        {
            delays.add("web", Measurement { time: at(hours), pod: "web-1".into(), activity, busy_seconds });
        }
        let mut delays = Delays::parse(&serde_json::json!(delays).to_string()).unwrap();
        let known = |delays: &Delays, hours| {
            delays.message("web", at(hours)).map(|it| (it.delay.map(|it| it.seconds), it.in_vain))
        };
        assert_eq!(
            [2, 3, 168].map(|it| known(&delays, it)),
            [Some((Some(17), true)), Some((Some(17), false)), Some((None, false))]
        );
        for number in 0..=MOST_SERVICES {
            delays.add(&number.to_string(), Measurement { time: at(3), ..Measurement::default() });
        }
        assert_eq!((delays.services.len(), known(&delays, 3)), (MOST_SERVICES, None));
    }
}
