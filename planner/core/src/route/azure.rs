//! Recognises the Ingresses of Azure's Application Gateway Ingress Controller.

use super::sources::Evidence;

/// Both the controller's name and what it looks for in an Ingress's class annotation.
const CONTROLLER: &str = "azure/application-gateway";

pub(super) fn has_application_gateway(evidence: &Evidence) -> bool {
    evidence.fronts.iter().any(|front| {
        front.has_controller(CONTROLLER)
            || front.has_class(|it| it == CONTROLLER || it == "azure-application-gateway")
    })
}
