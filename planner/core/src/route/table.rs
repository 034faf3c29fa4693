//! One entry for each route. To add a cloud, add its entry here, and a row to `tests`.
//!
//! Every route stops sending to a pod that is really terminating, so the stop delay needs no column.

use jiff::SignedDuration;

use self::Reaction::{Ignores, Stops, Suffers};
use super::{aws, azure, gke, sources::Evidence};

pub(super) struct Route {
    /// For people.
    pub name: &'static str,
    pub recognises: fn(&Evidence) -> bool,
    hold: Reaction,
    annotation: Reaction,
    label: Reaction,
    /// For how long it goes on sending, if that is longer than `--withdraw-delay`. `None` if it sends no requests.
    pub lag: Option<SignedDuration>,
    pub joins: Joins,
}

/// What Sluice can do to a pod that still runs, so that traffic leaves it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Withdrawal {
    /// Its Ready and ContainersReady conditions are held False.
    Hold,
    /// The slices that Sluice publishes show it as terminating.
    Annotation,
    /// It loses a label that the Service selects on.
    Label,
}

/// What a route does about a withdrawal.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Reaction {
    Stops,
    Ignores,
    /// It loses something that it would have kept until the pod's eviction.
    Suffers,
}

/// When a route begins to send to a pod that has turned ready.
#[derive(Clone, Copy)]
pub(super) enum Joins {
    AtOnce,
    /// After its lag.
    Late,
    /// The same, unless a readiness gate with this prefix has kept the pod unready until then.
    LateWithoutGate(&'static str),
}

const fn seconds(count: i64) -> Option<SignedDuration> {
    Some(SignedDuration::from_secs(count))
}

/// A Service has every route that recognises it.
pub(super) static TABLE: [Route; 7] = [
    // kube-proxy, meshes and ingress controllers.
    Route {
        name: "",
        recognises: |_| true,
        hold: Stops,
        annotation: Stops,
        label: Stops,
        lag: seconds(0),
        joins: Joins::AtOnce,
    },
    // kube-proxy drops a node's traffic once the node's last pod is unready or unlisted, but falls back to one that
    // is terminating. Any other pod of the node may be leaving too, so each is taken for the last.
    Route {
        name: "internalTrafficPolicy: Local",
        recognises: |it| it.service.internal_traffic_policy == "Local",
        hold: Suffers,
        annotation: Stops,
        label: Suffers,
        lag: seconds(0),
        joins: Joins::AtOnce,
    },
    // The same, and the balancer finds out only by its health check of the node.
    Route {
        name: "externalTrafficPolicy: Local",
        recognises: |it| it.service.external_traffic_policy == "Local" && !aws::has_own_ip_nlb(it.service),
        hold: Suffers,
        annotation: Stops,
        label: Suffers,
        lag: seconds(30),
        joins: Joins::Late,
    },
    // Its controller keeps an unready target until ContainersReady is False too, which a hold sees to.
    Route {
        name: "an AWS ALB with IP targets",
        recognises: aws::has_ip_alb,
        hold: Stops,
        annotation: Stops,
        label: Stops,
        lag: seconds(30),
        joins: Joins::LateWithoutGate(aws::READINESS_GATE),
    },
    Route {
        name: "an AWS NLB with IP targets",
        recognises: aws::has_ip_nlb,
        hold: Stops,
        annotation: Stops,
        label: Stops,
        lag: seconds(120),
        joins: Joins::LateWithoutGate(aws::READINESS_GATE),
    },
    // Its controller attaches every endpoint that is not terminating.
    Route {
        name: "a GKE network endpoint group",
        recognises: gke::has_neg,
        hold: Ignores,
        annotation: Stops,
        label: Stops,
        lag: seconds(60),
        joins: Joins::LateWithoutGate(gke::READINESS_GATE),
    },
    // Its controller reads v1 Endpoints and no slices, and takes the unready addresses too.
    Route {
        name: "an Azure Application Gateway",
        recognises: azure::has_application_gateway,
        hold: Ignores,
        annotation: Ignores,
        label: Stops,
        lag: seconds(90),
        joins: Joins::Late,
    },
];

/// In place of the first entry, for a headless Service that names the pod or lists unready pods. Its peers need
/// to find the pod to the end.
pub(super) static PEERS: Route = Route {
    name: "a DNS name for its peers",
    recognises: |_| false,
    hold: Suffers,
    annotation: Suffers,
    label: Suffers,
    lag: None,
    joins: Joins::AtOnce,
};

impl Route {
    pub(super) fn reaction(&self, withdrawal: Withdrawal) -> Reaction {
        match withdrawal {
            Withdrawal::Hold => self.hold,
            Withdrawal::Annotation => self.annotation,
            Withdrawal::Label => self.label,
        }
    }
}
