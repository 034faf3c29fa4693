//! What a review is given, and what it returns.

use std::{fmt, str::FromStr};

use jiff::Timestamp;
use sluice_names as names;
use sluice_proto::planner::v1::{self, Waiver};

use crate::departure::facts::requests::Requests;

/// One eviction, and what is known around it.
pub struct Review<'a> {
    /// The pod, its Node, what selects and owns it, its siblings that are leaving, and enough of those that serve.
    pub snapshot: &'a v1::PlanDeparturesRequest,
    /// What the caller asks for.
    pub eviction: Eviction<'a>,
    /// What this review has looked up or done so far.
    pub found: &'a Found,
    /// The request as this replica last refused it. It outlives the pod's annotation, and so a drainer's attempt.
    pub remembered: Option<&'a Requests>,
}

/// A caller's request.
#[derive(Clone, Copy, Default)]
pub struct Eviction<'a> {
    /// The pod's name.
    pub name: &'a str,
    /// The UID that the caller expects.
    pub uid: Option<&'a str>,
    /// The resourceVersion that the caller expects.
    pub resource_version: Option<&'a str>,
    /// The caller's user name.
    pub user: &'a str,
    /// The grace that it gives in place of the pod's own.
    pub grace_seconds: Option<i64>,
    /// What the mutating phase made of it. `None` if that has not run.
    pub deferral: Option<Deferral>,
}

/// What the mutating phase makes of an eviction. It reaches the validating phase as a label.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Deferral {
    /// It stays as it is, and is to be refused if the pod cannot go safely.
    Now,
    /// It becomes a dry run, and Sluice evicts the pod later.
    Later,
    /// It stays as it is although the pod cannot go safely, since Sluice cannot take it over.
    Waived(Waiver),
}

/// A fact that only the API server itself has.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Lookup {
    /// The pod's Node, to go into the snapshot. A drainer evicts the moment after it has closed one.
    Node,
    /// The answer to a dry run of the pod's eviction in Sluice's name.
    DryRun,
    /// The same, whether a dry run of a patch of the pod is accepted, and whether another validating webhook covers
    /// the namespace's evictions.
    Promise,
}

/// The results of a review's lookups and writes. Each is `None` or false until it is made.
#[derive(Debug, Clone, Default)]
pub struct Found {
    /// Of [`Lookup::Node`].
    pub has_read_node: bool,
    /// Of [`Lookup::DryRun`].
    pub dry_run: Option<v1::Answer>,
    /// Of [`Lookup::Promise`]: the answer to the dry run of a patch.
    pub patch: Option<v1::Answer>,
    /// Of the same. It stays `None` if the list got no answer, and is true if Sluice may not make that list.
    pub has_other_webhook: Option<bool>,
    /// The `now` of the review whose [`Record`] the snapshot shows, along with every write to a pod before it.
    pub recorded: Option<Timestamp>,
}

/// What a review needs next.
#[derive(Debug, Clone, PartialEq)]
pub enum Next {
    /// Nothing: this is the answer.
    Answer(Verdict),
    /// The same, with a request that the replica is to remember.
    Refuse(Verdict, Box<Requests>),
    /// This, in [`Found`].
    Find(Lookup),
    /// A write.
    Record(Box<Record>),
}

/// A patch of the pod, which names its resourceVersion. After a conflict, the review is run again.
#[derive(Debug, Clone, PartialEq)]
pub struct Record {
    /// The patch.
    pub write: v1::TerminationWrite,
    /// The answer once it has landed. `None` asks for another run, once the replica's own watch has shown it.
    pub landed: Option<Verdict>,
    /// The answer if somebody refuses it.
    pub refused: Verdict,
    /// The answer if it fails with no effect, or the watch is too late.
    pub failed: Verdict,
    /// The answer if it may yet land.
    pub unanswered: Verdict,
    /// The request that the replica is to remember, whatever becomes of the write.
    pub remember: Option<Requests>,
}

/// The answer to an eviction.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Verdict {
    /// The API server goes on with it, under these waivers.
    Allow(Vec<Waiver>),
    /// The API server goes on with its dry run, and Sluice evicts the pod later.
    Promised,
    /// The caller gets a 429 with this message.
    Wait(String),
    /// The same, with the cause `DisruptionBudget`.
    NoRoom(String),
    /// The caller gets a 500. As after any such answer, the pod may go or stay.
    Unknown(String),
}

/// The value of the label [`names::DEFERRAL`].
impl fmt::Display for Deferral {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Now => "now",
            Self::Later => names::LATER,
            Self::Waived(waiver) => waiver.as_str_name(),
        })
    }
}

impl FromStr for Deferral {
    type Err = ();

    fn from_str(text: &str) -> Result<Self, ()> {
        match text {
            "now" => Ok(Self::Now),
            names::LATER => Ok(Self::Later),
            text => Waiver::from_str_name(text).map(Self::Waived).ok_or(()),
        }
    }
}
