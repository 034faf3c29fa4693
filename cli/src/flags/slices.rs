use sluice_files::Objects;
use sluice_names::{MANAGED_BY, MANAGED_BY_SLUICE, MANAGED_BY_UPSTREAM};
use sluice_proto::planner::v1;

#[derive(clap::Args)]
#[command(next_help_heading = "In place of the actuator's own settings (slices)")]
pub(crate) struct SliceFlags {
    /// Whose slices to plan [default: sluice.dev, or kube-controller-manager's where only it has published
    /// the Service]
    #[arg(long, value_name = "VALUE")]
    managed_by: Option<String>,
    /// The most endpoints in one slice [default: 100]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=1000))]
    max_endpoints_per_slice: Option<u32>,
    /// What to do with a pod whose Node is unknown [default: publish]
    #[arg(long, value_name = "RULE")]
    missing_node: Option<MissingNode>,
    /// A Multus network that Services may publish. Repeatable
    #[arg(long = "network", value_name = "NAME=CIDR", value_parser = network)]
    networks: Vec<v1::Network>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum MissingNode {
    Publish,
    Skip,
}

fn network(text: &str) -> Result<v1::Network, String> {
    let (name, cidr) = text.split_once('=').ok_or("expected NAME=CIDR")?;
    Ok(v1::Network { name: name.into(), cidr: cidr.into() })
}

impl SliceFlags {
    /// A snapshot of each Service. `own` is the actuator's policy, where that is known.
    pub(crate) fn requests(
        &self,
        objects: &Objects,
        own: Option<v1::SlicePolicy>,
        explain: bool,
    ) -> Vec<v1::PlanSlicesRequest> {
        let usual = || v1::SlicePolicy {
            max_endpoints_per_slice: 100,
            missing_node: v1::MissingNode::Publish.into(),
            ..Default::default()
        };
        let own = own.unwrap_or_else(usual);
        let missing_node = match self.missing_node {
            Some(MissingNode::Publish) => v1::MissingNode::Publish,
            Some(MissingNode::Skip) => v1::MissingNode::Skip,
            None => own.missing_node(),
        };
        let policy = v1::SlicePolicy {
            max_endpoints_per_slice: self.max_endpoints_per_slice.unwrap_or(own.max_endpoints_per_slice),
            missing_node: missing_node.into(),
            networks: if self.networks.is_empty() { own.networks } else { self.networks.clone() },
            explain,
            ..Default::default()
        };
        let with_manager = |mut request: v1::PlanSlicesRequest| {
            let has_own =
                request.slices.iter().any(|slice| slice.labels.get(MANAGED_BY) == Some(&own.managed_by));
            let is_custom = has_own && own.managed_by != MANAGED_BY_UPSTREAM;
            let usual = if is_custom { &own.managed_by } else { present_manager(&request) };
            let managed_by = self.managed_by.clone().unwrap_or_else(|| usual.into());
            request.policy.get_or_insert_default().managed_by = managed_by;
            request
        };
        objects.slice_requests(&policy).map(with_manager).collect()
    }
}

/// Whose slices to plan. Where only upstream has published the Service, the user wants to know what a takeover
/// of those slices would change, and not what a second set beside them would hold.
fn present_manager(request: &v1::PlanSlicesRequest) -> &'static str {
    let publishes = |manager: &str| {
        request.slices.iter().any(|slice| slice.labels.get(MANAGED_BY).is_some_and(|by| by == manager))
    };
    let has_selector = request.service.as_ref().is_some_and(|service| !service.selector.is_empty());
    if has_selector && publishes(MANAGED_BY_UPSTREAM) && !publishes(MANAGED_BY_SLUICE) {
        MANAGED_BY_UPSTREAM
    } else {
        MANAGED_BY_SLUICE
    }
}
