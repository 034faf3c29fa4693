package kube

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	plannerv1 "sluice.dev/sluice/proto/go/gen/sluice/planner/v1"
)

// FromPodDisruptionBudget converts a PodDisruptionBudget.
func FromPodDisruptionBudget(budget *policyv1.PodDisruptionBudget) *plannerv1.Budget {
	minimum := budget.Spec.MinAvailable
	message := &plannerv1.Budget{
		HasFixedMinimum:            minimum != nil && minimum.Type == intstr.Int,
		Namespace:                  budget.Namespace,
		Name:                       budget.Name,
		Uid:                        string(budget.UID),
		ResourceVersion:            budget.ResourceVersion,
		Selector:                   fromSelector(budget.Spec.Selector),
		UnhealthyPodEvictionPolicy: string(orZero(budget.Spec.UnhealthyPodEvictionPolicy)),
		Generation:                 budget.Generation,
		ObservedGeneration:         budget.Status.ObservedGeneration,
		DisruptionsAllowed:         budget.Status.DisruptionsAllowed,
		CurrentHealthy:             budget.Status.CurrentHealthy,
		DesiredHealthy:             budget.Status.DesiredHealthy,
		ExpectedPods:               budget.Status.ExpectedPods,
		DisruptedPods:              slices.Sorted(maps.Keys(budget.Status.DisruptedPods)),
	}
	for _, condition := range budget.Status.Conditions {
		if condition.Type == policyv1.DisruptionAllowedCondition && condition.Reason == policyv1.SyncFailedReason {
			message.SyncFailure = &condition.Message
		}
	}
	return message
}

// FromNetworkPolicy converts a NetworkPolicy.
func FromNetworkPolicy(policy *networkingv1.NetworkPolicy) *plannerv1.NetworkPolicy {
	message := &plannerv1.NetworkPolicy{
		Namespace:      policy.Namespace,
		Name:           policy.Name,
		LocalSelectors: []*plannerv1.LabelSelector{fromSelector(&policy.Spec.PodSelector)},
	}
	var peers []networkingv1.NetworkPolicyPeer
	for _, rule := range policy.Spec.Ingress {
		peers = append(peers, rule.From...)
	}
	for _, rule := range policy.Spec.Egress {
		peers = append(peers, rule.To...)
	}
	for _, peer := range peers {
		switch {
		case peer.PodSelector == nil:
		case peer.NamespaceSelector == nil:
			message.LocalSelectors = append(message.LocalSelectors, fromSelector(peer.PodSelector))
		default:
			message.RemoteSelectors = append(message.RemoteSelectors, fromSelector(peer.PodSelector))
			message.RemoteNamespaceSelectors = append(message.RemoteNamespaceSelectors, fromSelector(peer.NamespaceSelector))
		}
	}
	// A peer with no entry reaches every namespace, as an empty selector does.
	if !slices.ContainsFunc(message.RemoteNamespaceSelectors, func(it *plannerv1.LabelSelector) bool {
		return len(it.MatchLabels)+len(it.MatchExpressions) > 0
	}) {
		message.RemoteNamespaceSelectors = nil
	}
	return message
}

// FromNamespace converts a Namespace.
func FromNamespace(namespace *corev1.Namespace) *plannerv1.Namespace {
	return &plannerv1.Namespace{Name: namespace.Name, Labels: maps.Clone(namespace.Labels)}
}

// fromSelector keeps nil, which selects nothing, apart from empty, which selects everything.
func fromSelector(selector *metav1.LabelSelector) *plannerv1.LabelSelector {
	if selector == nil {
		return nil
	}
	return &plannerv1.LabelSelector{
		MatchLabels: maps.Clone(selector.MatchLabels),
		MatchExpressions: All(selector.MatchExpressions, func(it *metav1.LabelSelectorRequirement) *plannerv1.LabelRequirement {
			return &plannerv1.LabelRequirement{Key: it.Key, Operator: string(it.Operator), Values: slices.Clone(it.Values)}
		}),
	}
}
