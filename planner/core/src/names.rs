//! The labels, annotations and other fixed names that Sluice reads and writes.

/// Slice label: the name of its Service.
pub const SERVICE_NAME: &str = "kubernetes.io/service-name";
/// Slice label: the controller that writes it.
pub const MANAGED_BY: &str = "endpointslice.kubernetes.io/managed-by";
/// Sluice's own value of [`MANAGED_BY`].
pub const MANAGED_BY_SLUICE: &str = "sluice.dev";
/// kube-controller-manager's value of [`MANAGED_BY`].
pub const MANAGED_BY_UPSTREAM: &str = "endpointslice-controller.k8s.io";
/// The value of [`MANAGED_BY`] on slices that kube-controller-manager copies from an Endpoints object.
pub const MANAGED_BY_MIRRORING: &str = "endpointslicemirroring-controller.k8s.io";
/// Slice label: its Service is headless.
pub const HEADLESS: &str = "service.kubernetes.io/headless";
/// Slice annotation: when the change that caused its last write happened.
pub const TRIGGER_TIME: &str = "endpoints.kubernetes.io/last-change-trigger-time";
/// Node label: its zone.
pub const ZONE: &str = "topology.kubernetes.io/zone";

/// Service annotation: a full label selector. The slices planned from it carry it too.
pub const SELECTOR: &str = "sluice.dev/selector";
/// Service annotation: the Multus network whose addresses are published.
pub const NETWORK: &str = "sluice.dev/network";
/// Service annotation: "Auto" asks for zone hints in proportion to the zones' CPU.
pub const TOPOLOGY_MODE: &str = "service.kubernetes.io/topology-mode";
/// Service annotation: the older name of [`TOPOLOGY_MODE`].
pub const TOPOLOGY_AWARE_HINTS: &str = "service.kubernetes.io/topology-aware-hints";
/// Pod annotation, written by Multus: the pod's networks and addresses.
pub const NETWORK_STATUS: &str = "k8s.v1.cni.cncf.io/network-status";
/// Pod annotation, written by Sluice: the slices show the pod as terminating ahead of its eviction.
pub const WITHDRAWN: &str = "sluice.dev/withdrawn";
