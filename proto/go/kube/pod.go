package kube

import (
	"maps"

	corev1 "k8s.io/api/core/v1"

	plannerv1 "sluice.dev/sluice/proto/go/gen/sluice/planner/v1"
)

var podPhases = map[corev1.PodPhase]plannerv1.PodPhase{
	corev1.PodPending:   plannerv1.PodPhase_POD_PHASE_PENDING,
	corev1.PodRunning:   plannerv1.PodPhase_POD_PHASE_RUNNING,
	corev1.PodSucceeded: plannerv1.PodPhase_POD_PHASE_SUCCEEDED,
	corev1.PodFailed:    plannerv1.PodPhase_POD_PHASE_FAILED,
}

// FromPod converts a Pod. PlanSlices does not read Lifecycle, so clear it to save space.
func FromPod(pod *corev1.Pod) *plannerv1.Pod {
	message := &plannerv1.Pod{
		Namespace:    pod.Namespace,
		Name:         pod.Name,
		Uid:          string(pod.UID),
		Labels:       maps.Clone(pod.Labels),
		Annotations:  fromAnnotations(pod.Annotations),
		DeletionTime: fromTime(pod.DeletionTimestamp),
		NodeName:     pod.Spec.NodeName,
		Hostname:     pod.Spec.Hostname,
		Subdomain:    pod.Spec.Subdomain,
		Ports:        namedPorts(&pod.Spec),
		Phase:        podPhases[pod.Status.Phase],
		Ready:        podCondition(pod, corev1.PodReady, corev1.ConditionTrue) != nil,
		Ips:          All(pod.Status.PodIPs, func(entry *corev1.PodIP) string { return entry.IP }),
		Lifecycle:    podLifecycle(pod),
	}
	if len(message.Ips) == 0 {
		message.Ip = pod.Status.PodIP
	}
	return message
}

// namedPorts lists the containers' ports, then the sidecars'.
func namedPorts(spec *corev1.PodSpec) (ports []*plannerv1.ContainerPort) {
	add := func(container *corev1.Container) {
		for _, port := range container.Ports {
			if port.Name != "" {
				ports = append(ports, &plannerv1.ContainerPort{
					Name:     port.Name,
					Protocol: fromProtocol(port.Protocol),
					Port:     port.ContainerPort,
				})
			}
		}
	}
	for i := range spec.Containers {
		add(&spec.Containers[i])
	}
	for i := range spec.InitContainers {
		if orZero(spec.InitContainers[i].RestartPolicy) == corev1.ContainerRestartPolicyAlways {
			add(&spec.InitContainers[i])
		}
	}
	return ports
}
