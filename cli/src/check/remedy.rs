//! Remedies that several findings share.

use sluice_names as names;

use super::{
    space::{Budget, Cover, Space},
    workload::Workload,
};

/// As in the README.
const INSTALL: &str = "helm install sluice dist/sluice-*.tgz -n sluice-system --create-namespace -f dist/values-managed.yaml --wait";

/// What would make admission look after the workload.
pub(super) fn admit(space: &Space, workload: &Workload) -> String {
    match workload.cover {
        Cover::LeftOut => format!(
            "# Admission leaves out its own namespace, what admission.namespaces does not select,\n\
             # what has the label {0}={1}, and kube-system without {0}={2}.",
            names::ADMISSION,
            names::DISABLED,
            names::ENABLED
        ),
        _ if space.settings.fault.is_some() => "# Mend the fault that is named below.".into(),
        _ if space.settings.observes => "# Set admission.mode to protect in Sluice's Helm values.".into(),
        _ => INSTALL.into(),
    }
}

/// For a finding that only more pods can mend. A second copy of a database could corrupt it, or split its data.
pub(super) fn second_replica(space: &Space, workload: &Workload, reason: &str) -> String {
    match workload.scale_field() {
        Some(_) if workload.may_hold_data(space) => format!(
            "# It may hold data, so add a replica only in the way that its own manual describes.\n{}",
            accept(reason)
        ),
        Some(field) => format!("# If two may run at once, in {field}: 2"),
        None => format!("# Run a second replica, if two may run at once.\n{}", accept(reason)),
    }
}

pub(super) fn accept(reason: &str) -> String {
    format!("# To live with it, list it in the workload's annotations:\n{}: {reason}", names::ACCEPT)
}

pub(super) fn loosen(space: &Space, budget: &Budget) -> String {
    let patch = r#"{"spec":{"minAvailable":null,"maxUnavailable":1}}"#;
    format!(
        "# Keep the budget if it is meant to stop every drain. Otherwise:\nkubectl -n {} patch pdb {} --type=merge -p '{patch}'",
        space.name,
        word(&budget.message.name)
    )
}

/// Quotes a name for a shell, unless it needs no quotes. A budget may be called almost anything.
pub(super) fn word(name: &str) -> String {
    match names::syntax::is_subdomain(name) {
        true => name.into(),
        false => format!("'{}'", name.replace('\'', r"'\''")),
    }
}
