package kube

import (
	"maps"

	corev1 "k8s.io/api/core/v1"

	plannerv1 "sluice.dev/sluice/proto/go/gen/sluice/planner/v1"
)

// FromService converts a Service.
func FromService(service *corev1.Service) *plannerv1.Service {
	spec := &service.Spec
	return &plannerv1.Service{
		Namespace:    service.Namespace,
		Name:         service.Name,
		Uid:          string(service.UID),
		Labels:       maps.Clone(service.Labels),
		Annotations:  fromAnnotations(service.Annotations),
		CreationTime: fromTime(&service.CreationTimestamp),
		Deleting:     service.DeletionTimestamp != nil,
		Type:         string(spec.Type),
		Selector:     maps.Clone(spec.Selector),
		Ports:        All(spec.Ports, fromServicePort),
		ClusterIp:    spec.ClusterIP,
		IpFamilies: All(spec.IPFamilies, func(family *corev1.IPFamily) plannerv1.AddressType {
			return addressTypes[string(*family)]
		}),
		PublishNotReadyAddresses: spec.PublishNotReadyAddresses,
		TrafficDistribution:      orZero(spec.TrafficDistribution),
		InternalTrafficPolicy:    string(orZero(spec.InternalTrafficPolicy)),
		ExternalTrafficPolicy:    string(spec.ExternalTrafficPolicy),
		LoadBalancerClass:        orZero(spec.LoadBalancerClass),
	}
}

func fromServicePort(port *corev1.ServicePort) *plannerv1.ServicePort {
	message := &plannerv1.ServicePort{
		Name:        port.Name,
		Protocol:    fromProtocol(port.Protocol),
		Port:        port.Port,
		AppProtocol: clone(port.AppProtocol),
	}
	// The API server reads 0 and "" as "the same as port".
	if name := port.TargetPort.StrVal; name != "" {
		message.Target = &plannerv1.ServicePort_TargetPortName{TargetPortName: name}
	} else if number := port.TargetPort.IntVal; number != 0 {
		message.Target = &plannerv1.ServicePort_TargetPort{TargetPort: number}
	}
	return message
}
