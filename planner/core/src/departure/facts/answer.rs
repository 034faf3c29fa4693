//! Reads the API server's answers, and says when to ask again.

use jiff::Timestamp;
use sluice_proto::planner::v1;

use crate::view::clock;

const MAX_BACK_OFF_SECONDS: i64 = 30;
/// A webhook's own Retry-After is honoured up to this.
const MAX_RETRY_AFTER_SECONDS: i64 = 300;

/// What became of a write. Only a refusal may make a plan give up on a replacement or a withdrawal.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Answer {
    /// It was carried out.
    Accepted,
    /// Nobody judged it: it never left, or its credentials had expired.
    NotSent,
    /// The API server was too busy to look at it.
    Throttled,
    /// There was no answer, or a server error. It may have been carried out.
    Unknown,
    /// The object has changed or gone since the snapshot.
    Conflict,
    /// Somebody looked at it and said no.
    Refused(Refuser),
}

/// Who refused a write.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Refuser {
    /// A disruption budget.
    Budget,
    /// An admission webhook.
    Webhook,
    /// The namespace is being deleted, which will remove the pod.
    NamespaceTerminating,
    /// RBAC, validation or an admission policy.
    ApiServer,
}

impl Answer {
    /// The kind of an answer.
    pub fn of(answer: &v1::Answer) -> Self {
        let has_cause = |wanted: &str| answer.causes.iter().any(|cause| cause == wanted);
        match answer.code {
            _ if answer.not_sent => Self::NotSent,
            200..300 => Self::Accepted,
            // A webhook picks its own code, so only the API server's prefix tells it apart.
            _ if answer.message.starts_with("admission webhook ") => Self::Refused(Refuser::Webhook),
            _ if has_cause("DisruptionBudget") => Self::Refused(Refuser::Budget),
            _ if has_cause("NamespaceTerminating") => Self::Refused(Refuser::NamespaceTerminating),
            401 => Self::NotSent,
            404 | 409 => Self::Conflict,
            429 => Self::Throttled,
            408 => Self::Unknown,
            400..500 => Self::Refused(Refuser::ApiServer),
            _ => Self::Unknown,
        }
    }

    /// Whether somebody said no.
    pub fn is_refusal(self) -> bool {
        matches!(self, Self::Refused(_))
    }
}

impl Refuser {
    /// Whether the same write will be refused until a person changes something.
    pub fn is_for_good(self) -> bool {
        self == Self::ApiServer
    }
}

/// Whether a webhook refused with a code that says "not yet". Any other says "no".
pub(crate) fn says_not_yet(answer: &v1::Answer) -> bool {
    Answer::of(answer) == Answer::Refused(Refuser::Webhook) && (answer.code == 429 || answer.code >= 500)
}

/// Whether somebody other than a budget refused for good.
pub(crate) fn says_no(answer: &v1::Answer) -> bool {
    matches!(Answer::of(answer), Answer::Refused(Refuser::Webhook | Refuser::ApiServer))
        && !says_not_yet(answer)
}

/// The pause doubles from one second with each failure.
pub(crate) fn retry_time(answer: &v1::Answer) -> Option<Timestamp> {
    let back_off = (1 << answer.refusals.saturating_sub(1).min(8)).min(MAX_BACK_OFF_SECONDS);
    let asked = i64::from(answer.retry_after_seconds).min(MAX_RETRY_AFTER_SECONDS);
    Some(clock::after_seconds(clock::read(answer.time)?, back_off.max(asked)))
}
