package kube

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	plannerv1 "sluice.dev/sluice/proto/go/gen/sluice/planner/v1"
)

func podLifecycle(pod *corev1.Pod) *plannerv1.PodLifecycle {
	_, mirror := pod.Annotations[corev1.MirrorPodAnnotationKey]
	lifecycle := &plannerv1.PodLifecycle{
		ResourceVersion:      pod.ResourceVersion,
		CreationTime:         fromTime(&pod.CreationTimestamp),
		StartTime:            fromTime(pod.Status.StartTime),
		Owners:               All(pod.OwnerReferences, FromOwnerReference),
		Finalizers:           slices.Clone(pod.Finalizers),
		GraceSeconds:         clone(pod.Spec.TerminationGracePeriodSeconds),
		DeletionGraceSeconds: clone(pod.DeletionGracePeriodSeconds),
		PriorityClass:        pod.Spec.PriorityClassName,
		Mirror:               mirror,
		StopDelaySeconds:     stopDelaySeconds(&pod.Spec),
		Spread:               spread(&pod.Spec),
		ReadinessGates: All(pod.Spec.ReadinessGates, func(gate *corev1.PodReadinessGate) string {
			return string(gate.ConditionType)
		}),
	}
	if ready := podCondition(pod, corev1.PodReady, corev1.ConditionTrue); ready != nil {
		lifecycle.ReadyTime = fromTime(&ready.LastTransitionTime)
	} else {
		lifecycle.Holdup = holdup(pod)
		lifecycle.OnlyContainersReady = podCondition(pod, corev1.ContainersReady, corev1.ConditionTrue) != nil
	}
	if unready := podCondition(pod, corev1.PodReady, corev1.ConditionFalse); unready != nil {
		lifecycle.UnreadyTime = fromTime(&unready.LastTransitionTime)
	}
	if target := podCondition(pod, corev1.DisruptionTarget, corev1.ConditionTrue); target != nil {
		lifecycle.DisruptionReason = target.Reason
	}
	for _, container := range slices.Concat(pod.Spec.Containers, pod.Spec.InitContainers) {
		for _, probe := range []*corev1.Probe{container.LivenessProbe, container.ReadinessProbe} {
			if probe != nil {
				lifecycle.ProbePeriods = append(lifecycle.ProbePeriods, probe.PeriodSeconds)
			}
		}
	}
	for _, toleration := range pod.Spec.Tolerations {
		if toleration.Key == "" || toleration.Key == "sluice.dev/draining" {
			lifecycle.Tolerations = append(lifecycle.Tolerations, &plannerv1.Toleration{
				Key:      toleration.Key,
				Operator: string(toleration.Operator),
				Value:    toleration.Value,
				Effect:   string(toleration.Effect),
			})
		}
	}
	for _, volume := range pod.Spec.Volumes {
		switch {
		case volume.PersistentVolumeClaim != nil:
			lifecycle.Claims = append(lifecycle.Claims, volume.PersistentVolumeClaim.ClaimName)
		case volume.Ephemeral != nil:
			lifecycle.EphemeralVolumes = append(lifecycle.EphemeralVolumes, volume.Name)
		case volume.EmptyDir != nil:
			lifecycle.EmptyDir = true
		case isDisk(&volume.VolumeSource):
			lifecycle.InlineDisk = true
		}
	}
	return lifecycle
}

func isDisk(source *corev1.VolumeSource) bool {
	return source.ISCSI != nil || source.FC != nil || source.RBD != nil || source.Cinder != nil ||
		source.AzureDisk != nil || source.AWSElasticBlockStore != nil || source.GCEPersistentDisk != nil ||
		source.VsphereVolume != nil || source.PortworxVolume != nil
}

func nodeLifecycle(node *corev1.Node) *plannerv1.NodeLifecycle {
	lifecycle := &plannerv1.NodeLifecycle{
		ResourceVersion: node.ResourceVersion,
		Uid:             string(node.UID),
		Annotations:     fromAnnotations(node.Annotations),
		Finalizers:      slices.Clone(node.Finalizers),
		DeletionTime:    fromTime(node.DeletionTimestamp),
		Unschedulable:   node.Spec.Unschedulable,
		ProviderId:      node.Spec.ProviderID,
		Taints: All(node.Spec.Taints, func(taint *corev1.Taint) *plannerv1.Taint {
			return &plannerv1.Taint{
				Key:       taint.Key,
				Value:     taint.Value,
				Effect:    string(taint.Effect),
				AddedTime: fromTime(taint.TimeAdded),
			}
		}),
	}
	for _, condition := range node.Status.Conditions {
		switch condition.Type {
		case corev1.NodeReady:
			lifecycle.Unreachable = condition.Status == corev1.ConditionUnknown
		case "DrainInProgress", "Drained", "VolumesDetached", "InstanceTerminating":
			lifecycle.Conditions = append(lifecycle.Conditions, &plannerv1.Condition{
				Type:           string(condition.Type),
				Status:         string(condition.Status),
				Reason:         condition.Reason,
				Message:        condition.Message,
				TransitionTime: fromTime(&condition.LastTransitionTime),
			})
		}
	}
	return lifecycle
}
