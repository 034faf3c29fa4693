//! Recognises the load balancers of the AWS Load Balancer Controller and of EKS Auto Mode that send straight to pods.
//!
//! A TargetGroupBinding is the proof. It comes well after a new workload's first pods and is in no chart, so the
//! objects that will lead to one count too.

use sluice_names as names;
use sluice_proto::planner::v1;

use super::sources::{Evidence, Front, annotation};

/// Each controller follows it with its own API group.
pub(super) const READINESS_GATE: &str = "target-health.";

pub(super) fn has_ip_alb(evidence: &Evidence) -> bool {
    let on_service = annotation(&evidence.service.annotations, names::ALB_TARGET_TYPE);
    let is_one = |front: &&Front| {
        let is_auto_mode = front.has_controller("eks.amazonaws.com/alb");
        let is_alb = ["ingress.k8s.aws/alb", "gateway.k8s.aws/alb"].iter().any(|it| front.has_controller(it));
        match (on_service, annotation(&front.source.annotations, names::ALB_TARGET_TYPE)) {
            _ if is_ip_binding(front) => is_for_alb(front.source) == Some(true),
            ("", "ip") => true,
            ("", "") if is_auto_mode => true,
            // The default can be set where Sluice does not look, but without a node port only IP targets work.
            _ => (is_alb || front.has_class(|it| it == "alb")) && lacks_node_ports(evidence.service),
        }
    };
    on_service == "ip" || evidence.fronts.iter().any(is_one)
}

pub(super) fn has_ip_nlb(evidence: &Evidence) -> bool {
    let bindings = || evidence.fronts.iter().filter(|it| is_ip_binding(it)).map(|it| is_for_alb(it.source));
    has_own_ip_nlb(evidence.service)
        || bindings().any(|it| it == Some(false))
        // A binding that does not say gets the longer delay, unless an ALB accounts for it.
        || (bindings().any(|it| it.is_none()) && !has_ip_alb(evidence))
        || (lacks_node_ports(evidence.service)
            && evidence.fronts.iter().any(|it| it.has_controller("gateway.k8s.aws/nlb")))
}

/// Whether the Service itself asks for an NLB with IP targets. That one sends to no node port.
pub(super) fn has_own_ip_nlb(service: &v1::Service) -> bool {
    let [balancer, targets] =
        [names::AWS_BALANCER_TYPE, names::NLB_TARGET_TYPE].map(|key| annotation(&service.annotations, key));
    match (service.load_balancer_class.as_str(), balancer, targets) {
        (_, "nlb-ip", _) | ("eks.amazonaws.com/nlb", _, "") => true,
        // This one is the cloud controller manager's, which knows only instance targets.
        ("", "nlb", _) => false,
        _ => targets == "ip",
    }
}

/// A webhook fills in a binding's target type, so one without is still a manifest.
fn is_ip_binding(front: &Front) -> bool {
    front.source.kind == "TargetGroupBinding" && front.source.target_type != "instance"
}

/// By the binding's protocol, or else by the label that says what kind of object it was made for.
fn is_for_alb(binding: &v1::RouteSource) -> Option<bool> {
    let was_made_for = |kind| binding.labels.keys().any(|key| key.starts_with(kind));
    match binding.target_protocol.as_str() {
        "" if was_made_for("ingress.") => Some(true),
        "" if was_made_for("service.") => Some(false),
        "" => None,
        protocol => Some(matches!(protocol, "HTTP" | "HTTPS")),
    }
}

fn lacks_node_ports(service: &v1::Service) -> bool {
    matches!(service.r#type.as_str(), "" | "ClusterIP")
}
