package kube

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	plannerv1 "sluice.dev/sluice/proto/go/gen/sluice/planner/v1"
)

// FromNode converts a Node. PlanSlices does not read Lifecycle, so clear it to save space.
func FromNode(node *corev1.Node) *plannerv1.Node {
	return &plannerv1.Node{
		Name:   node.Name,
		Labels: maps.Clone(node.Labels),
		Ready: slices.ContainsFunc(node.Status.Conditions, func(condition corev1.NodeCondition) bool {
			return condition.Type == corev1.NodeReady && condition.Status == corev1.ConditionTrue
		}),
		AllocatableCpuMillis: node.Status.Allocatable.Cpu().MilliValue(),
		Lifecycle:            nodeLifecycle(node),
	}
}
