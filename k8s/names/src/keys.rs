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
/// Slice annotation, written by Sluice to force a new version: the resourceVersion that it replaced.
pub const RENEWED: &str = "sluice.dev/renewed";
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

/// Node annotation: "true" asks for a drain.
pub const DRAIN: &str = "sluice.dev/drain";
/// Node annotation: an RFC 3339 time by which its pods must be gone.
pub const DEADLINE: &str = "sluice.dev/deadline";
/// Node annotation: the options of `kubectl drain` for this drain, as a JSON object.
pub const DRAIN_OPTIONS: &str = "sluice.dev/drain-options";
/// NodeClaim annotation, written by Karpenter: an RFC 3339 time by which the node's pods must be gone.
pub const KARPENTER_DEADLINE: &str = "karpenter.sh/nodeclaim-termination-timestamp";
/// Node and Pod annotation, written by Sluice: what a drain did, so that it can be resumed or undone.
pub const DRAIN_STATE: &str = "sluice.dev/drain-state";
/// Node finalizer: the Node is drained before it leaves the API.
pub const FINALIZER: &str = "sluice.dev/termination";
/// Node taint, with the effect NoSchedule: the node is draining.
pub const DRAINING_TAINT: &str = "sluice.dev/draining";
/// Node taint: cluster-autoscaler is draining the node.
pub const AUTOSCALER_TAINT: &str = "ToBeDeletedByClusterAutoscaler";
/// Node taint: the machine is off, so Kubernetes may remove its pods without the kubelet's word.
pub const OUT_OF_SERVICE_TAINT: &str = "node.kubernetes.io/out-of-service";
/// The taints with which drainers close a node, besides those of [`SPOT_NOTICES`].
pub const DRAINER_TAINTS: [&str; 8] = [
    DRAINING_TAINT,
    AUTOSCALER_TAINT,
    "karpenter.sh/disrupted",
    "karpenter.sh/disruption",
    "eks.amazonaws.com/nodegroup",
    "aws-node-termination-handler/asg-lifecycle-termination",
    "aws-node-termination-handler/rebalance-recommendation",
    "aws-node-termination-handler/scheduled-maintenance",
];
/// The taints that announce a spot machine's end, each with the seconds of notice that its cloud gives.
pub const SPOT_NOTICES: [(&str, i64); 2] =
    [("cloud.google.com/impending-node-termination", 30), ("aws-node-termination-handler/spot-itn", 120)];
/// Namespace label, set by the API server: its name.
pub const NAMESPACE_NAME: &str = "kubernetes.io/metadata.name";
/// Node label: cloud load balancers leave the node out.
pub const EXCLUDE_FROM_LOAD_BALANCERS: &str = "node.kubernetes.io/exclude-from-external-load-balancers";
/// Node condition: the drain has begun, and the node is not drained yet.
pub const DRAIN_IN_PROGRESS: &str = "DrainInProgress";
/// Node condition: no pod is left to wait for.
pub const DRAINED: &str = "Drained";
/// Node condition: the volumes of the pods that left have detached.
pub const VOLUMES_DETACHED: &str = "VolumesDetached";
/// Node condition: the provider has been asked to end the instance.
pub const INSTANCE_TERMINATING: &str = "InstanceTerminating";
/// Every Node condition that Sluice writes.
pub const CONDITIONS: [&str; 4] = [DRAIN_IN_PROGRESS, DRAINED, VOLUMES_DETACHED, INSTANCE_TERMINATING];

/// Pod annotation: "true", or a duration from the pod's start, during which it is not evicted.
pub const DO_NOT_DISRUPT: &str = "sluice.dev/do-not-disrupt";
/// Pod annotation: Karpenter's name for [`DO_NOT_DISRUPT`].
pub const KARPENTER_DO_NOT_DISRUPT: &str = "karpenter.sh/do-not-disrupt";
/// Pod annotation: with "false", cluster-autoscaler leaves the pod's node alone.
pub const SAFE_TO_EVICT: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict";
/// Pod annotation: with "true", cluster-autoscaler looks for no other node for the pod.
pub const DAEMONSET_POD: &str = "cluster-autoscaler.kubernetes.io/daemonset-pod";
/// Pod annotation: of its ready pods, a ReplicaSet deletes the one with the lowest cost first.
pub const DELETION_COST: &str = "controller.kubernetes.io/pod-deletion-cost";
/// The deletion cost of a pod that goes back to its ReplicaSet.
pub const HIGHEST_COST: &str = "2147483647";
/// The deletion cost of the pod that is to be deleted in its place.
pub const LOWEST_COST: &str = "-2147483647";
/// The annotations of other programs that a departure may add to a pod for a while, with their values.
pub const ADDED_ANNOTATIONS: [(&str, &str); 4] = [
    (SAFE_TO_EVICT, "true"),
    (DAEMONSET_POD, "true"),
    (DELETION_COST, HIGHEST_COST),
    (DELETION_COST, LOWEST_COST),
];
/// Pod annotation: "true" always starts its replacement first, "false" never.
pub const REPLACE_FIRST: &str = "sluice.dev/replace-first";
/// Workload and Pod annotation: the reasons of the findings of `kubectl sluice check` that its owner accepts.
pub const ACCEPT: &str = "sluice.dev/accept";
/// Webhook configuration annotation: the `--admission-namespaces` that its webhooks were written for.
pub const ADMISSION_NAMESPACES: &str = "sluice.dev/admission-namespaces";
/// Pod annotation, written by Sluice: the labels removed to withdraw it, as a JSON object.
pub const REMOVED_LABELS: &str = "sluice.dev/removed-labels";
/// Pod label: Sluice's own pods have the value "sluice".
pub const APP_NAME: &str = "app.kubernetes.io/name";
/// Pod label, written by Sluice: with the value "true", admission keeps the pod unready.
pub const HELD_UNREADY: &str = "sluice.dev/held-unready";
/// The Pod conditions that a hold keeps False. AWS's controller reads the second from a cache of its own when the
/// slices change, so both are set in one write.
pub const HELD_CONDITIONS: [&str; 2] = ["Ready", "ContainersReady"];
/// The name of admission's two webhook configurations, its Secret and its Service.
pub const WEBHOOKS: &str = "sluice-admission";
/// Namespace and Pod label: with the value [`DISABLED`], admission leaves it alone. [`KUBE_SYSTEM`] needs [`ENABLED`].
pub const ADMISSION: &str = "sluice.dev/admission";
/// The one namespace that admission leaves alone unless it opts in.
pub const KUBE_SYSTEM: &str = "kube-system";
/// The value of [`ADMISSION`] or [`STOP_DELAY`] that opts out.
pub const DISABLED: &str = "disabled";
/// Namespace and Pod label: whether new pods get a preStop sleep. As a Pod annotation, written by Sluice: its seconds.
pub const STOP_DELAY: &str = "sluice.dev/stop-delay";
/// Pod annotation, written by Sluice: the grace that the pod had once it was given its sleep.
pub const STOP_DELAY_GRACE: &str = "sluice.dev/stop-delay-grace";
/// The value of [`ADMISSION`] or [`STOP_DELAY`] that opts in.
pub const ENABLED: &str = "enabled";
/// Pod annotation, written by Sluice: who has asked to evict it, and what they were told.
pub const REQUESTERS: &str = "sluice.dev/requesters";
/// Eviction annotation, written by Sluice: the UID of the pod. Admission lets such an eviction through.
pub const OWN_EVICTION: &str = "sluice.dev/departure";
/// Eviction label, written by the mutating webhook: what it made of the eviction, for the validating ones.
pub const DEFERRAL: &str = "sluice.dev/eviction";
/// The value of [`DEFERRAL`] on an eviction that was turned into a dry run.
pub const LATER: &str = "later";
/// Every Pod annotation that a departure writes.
pub const POD_MARKS: [&str; 4] = [DRAIN_STATE, WITHDRAWN, REMOVED_LABELS, REQUESTERS];
/// Service annotation: the fewest ready endpoints that a drain leaves it.
pub const MIN_READY_ENDPOINTS: &str = "sluice.dev/min-ready-endpoints";
/// Pod annotation: the time at which somebody asked for its Services' delay to be measured on it.
pub const MEASURE: &str = "sluice.dev/measure";
/// Service annotation: the longest wait, after the withdraw delay, for a pod's traffic to stop.
pub const QUIET_TIMEOUT: &str = "sluice.dev/quiet-timeout";
/// Service annotation: the time from a withdrawal to the eviction.
pub const WITHDRAW_DELAY: &str = "sluice.dev/withdraw-delay";

/// Ingress annotation: the older way to name its class.
pub const INGRESS_CLASS: &str = "kubernetes.io/ingress.class";
/// IngressClass annotation: with "true", it is the class of Ingresses that name none.
pub const DEFAULT_INGRESS_CLASS: &str = "ingressclass.kubernetes.io/is-default-class";
/// Ingress and Service annotation: "ip" or "instance", for an AWS ALB. The Service's wins.
pub const ALB_TARGET_TYPE: &str = "alb.ingress.kubernetes.io/target-type";
/// Service annotation: the same for an AWS NLB.
pub const NLB_TARGET_TYPE: &str = "service.beta.kubernetes.io/aws-load-balancer-nlb-target-type";
/// Service annotation: which controller makes its AWS load balancer.
pub const AWS_BALANCER_TYPE: &str = "service.beta.kubernetes.io/aws-load-balancer-type";
/// Service annotation: the GKE network endpoint groups that it asks for, as a JSON object.
pub const NEG: &str = "cloud.google.com/neg";
/// Service annotation, written by GKE: the groups that it has, as a JSON object.
pub const NEG_STATUS: &str = "cloud.google.com/neg-status";
/// Every Service annotation by which a route is recognised.
pub const ROUTE_ANNOTATIONS: [&str; 5] =
    [ALB_TARGET_TYPE, NLB_TARGET_TYPE, AWS_BALANCER_TYPE, NEG, NEG_STATUS];

/// The label by which a ReplicaSet tells its pods from those of its Deployment's other ReplicaSets.
pub const TEMPLATE_HASH: &str = "pod-template-hash";

/// Whether a release may remove this label. Other controllers of ReplicaSets name theirs after a Deployment's.
pub fn is_template_hash(key: &str) -> bool {
    key.ends_with("-hash")
}
