package kube

import (
	"maps"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	plannerv1 "sluice.dev/sluice/proto/go/gen/sluice/planner/v1"
)

// FromDeployment converts a Deployment.
func FromDeployment(deployment *appsv1.Deployment) *plannerv1.Workload {
	message := workload("Deployment", &deployment.ObjectMeta, deployment.Spec.Replicas, deployment.Spec.Selector)
	message.MinReadySeconds = deployment.Spec.MinReadySeconds
	message.Strategy = string(deployment.Spec.Strategy.Type)
	if surge := orZero(deployment.Spec.Strategy.RollingUpdate).MaxSurge; surge != nil {
		message.MaxSurge = surge.String()
	}
	for _, condition := range deployment.Status.Conditions {
		if condition.Type == appsv1.DeploymentReplicaFailure && condition.Status == corev1.ConditionTrue {
			message.ReplicaFailure = &condition.Message
		}
	}
	return message
}

// FromReplicaSet converts a ReplicaSet.
func FromReplicaSet(set *appsv1.ReplicaSet) *plannerv1.Workload {
	message := workload("ReplicaSet", &set.ObjectMeta, set.Spec.Replicas, set.Spec.Selector)
	message.MinReadySeconds = set.Spec.MinReadySeconds
	message.TemplateLabels = maps.Clone(set.Spec.Template.Labels)
	for _, condition := range set.Status.Conditions {
		if condition.Type == appsv1.ReplicaSetReplicaFailure && condition.Status == corev1.ConditionTrue {
			message.ReplicaFailure = &condition.Message
		}
	}
	return message
}

// FromStatefulSet converts a StatefulSet.
func FromStatefulSet(set *appsv1.StatefulSet) *plannerv1.Workload {
	message := workload("StatefulSet", &set.ObjectMeta, set.Spec.Replicas, set.Spec.Selector)
	message.MinReadySeconds = set.Spec.MinReadySeconds
	return message
}

func workload(kind string, meta *metav1.ObjectMeta, replicas *int32, selector *metav1.LabelSelector) *plannerv1.Workload {
	message := &plannerv1.Workload{
		Kind:      kind,
		Namespace: meta.Namespace,
		Name:      meta.Name,
		Uid:       string(meta.UID),
		Deleting:  meta.DeletionTimestamp != nil,
		Replicas:  clone(replicas),
		Selector:  fromSelector(selector),
		Revision:  meta.Annotations["deployment.kubernetes.io/revision"],
	}
	if controller := metav1.GetControllerOf(meta); controller != nil {
		message.Controller = FromOwnerReference(controller)
	}
	return message
}
