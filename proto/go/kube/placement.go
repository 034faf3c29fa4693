package kube

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	plannerv1 "sluice.dev/sluice/proto/go/gen/sluice/planner/v1"
)

func podCondition(pod *corev1.Pod, kind corev1.PodConditionType, status corev1.ConditionStatus) *corev1.PodCondition {
	for i, condition := range pod.Status.Conditions {
		if condition.Type == kind && condition.Status == status {
			return &pod.Status.Conditions[i]
		}
	}
	return nil
}

// holdup says why a pod that is not ready does not start.
func holdup(pod *corev1.Pod) *plannerv1.Holdup {
	if unscheduled := podCondition(pod, corev1.PodScheduled, corev1.ConditionFalse); unscheduled != nil {
		return &plannerv1.Holdup{Reason: unscheduled.Reason, Message: unscheduled.Message}
	}
	for _, container := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		switch reason := orZero(container.State.Waiting).Reason; reason {
		case "", "ContainerCreating", "PodInitializing":
		default:
			return &plannerv1.Holdup{Reason: reason}
		}
	}
	return nil
}

// spread keeps the constraints that the scheduler may not break.
func spread(spec *corev1.PodSpec) *plannerv1.Spread {
	message := &plannerv1.Spread{
		NodeSelector:  maps.Clone(spec.NodeSelector),
		HasOtherRules: orZero(spec.Affinity).NodeAffinity != nil,
	}
	for _, constraint := range spec.TopologySpreadConstraints {
		if constraint.WhenUnsatisfiable != corev1.DoNotSchedule {
			continue
		}
		message.Constraints = append(message.Constraints, &plannerv1.SpreadConstraint{
			TopologyKey:    constraint.TopologyKey,
			MaxSkew:        constraint.MaxSkew,
			Selector:       fromSelector(constraint.LabelSelector),
			MatchLabelKeys: slices.Clone(constraint.MatchLabelKeys),
		})
		message.HasOtherRules = message.HasOtherRules || constraint.MinDomains != nil ||
			orZero(constraint.NodeAffinityPolicy) == corev1.NodeInclusionPolicyIgnore ||
			orZero(constraint.NodeTaintsPolicy) == corev1.NodeInclusionPolicyHonor
	}
	if len(message.Constraints) == 0 {
		return nil
	}
	return message
}
