//! What can be odd about a tenant, or slow about what it depends on.

use crate::Verdict;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fault {
    HungEvictions,
    HungSlices,
    HungProvider,
    WidePolicies,
    PolicyOnTemplateHash,
    ManyLabels,
    UnreadableAnnotations,
    ForgedSlice,
    IdleCallers,
    /// Every write to this resource in the faulty tenant's namespace fails, while its node drains.
    FailingWrites(&'static str, Outage),
}

/// A way for a write to fail without being refused.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Outage {
    Throttled,
    NotSent,
    ServerError,
}

impl Outage {
    pub(super) fn verdict(self) -> Verdict {
        match self {
            Self::Throttled => Verdict::refuse(429, "Too many requests, please try again later."),
            Self::NotSent => Verdict::LoseRequest,
            Self::ServerError => Verdict::refuse(503, "etcdserver: leader changed"),
        }
    }
}
