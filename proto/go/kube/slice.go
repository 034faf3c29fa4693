package kube

import (
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	plannerv1 "sluice.dev/sluice/proto/go/gen/sluice/planner/v1"
)

// FromEndpointSlice converts an EndpointSlice, with all its endpoints.
func FromEndpointSlice(slice *discoveryv1.EndpointSlice) *plannerv1.EndpointSlice {
	return &plannerv1.EndpointSlice{
		Namespace:       slice.Namespace,
		Name:            slice.Name,
		Uid:             string(slice.UID),
		ResourceVersion: slice.ResourceVersion,
		Labels:          maps.Clone(slice.Labels),
		Annotations:     fromAnnotations(slice.Annotations),
		Owners:          All(slice.OwnerReferences, FromOwnerReference),
		Deleting:        slice.DeletionTimestamp != nil,
		AddressType:     addressTypes[string(slice.AddressType)],
		Ports:           All(slice.Ports, FromEndpointPort),
		Endpoints:       All(slice.Endpoints, FromEndpoint),
	}
}

// FromEndpointPort converts a port, for a group of a PlanEndpoints request.
func FromEndpointPort(port *discoveryv1.EndpointPort) *plannerv1.EndpointPort {
	return &plannerv1.EndpointPort{
		Name:        orZero(port.Name),
		Protocol:    fromProtocol(orZero(port.Protocol)),
		Port:        clone(port.Port),
		AppProtocol: clone(port.AppProtocol),
	}
}

// FromEndpoint converts an endpoint, for a group of a PlanEndpoints request.
func FromEndpoint(endpoint *discoveryv1.Endpoint) *plannerv1.Endpoint {
	hints := orZero(endpoint.Hints)
	message := &plannerv1.Endpoint{
		Addresses:   slices.Clone(endpoint.Addresses),
		Ready:       clone(endpoint.Conditions.Ready),
		Serving:     clone(endpoint.Conditions.Serving),
		Terminating: clone(endpoint.Conditions.Terminating),
		Hostname:    clone(endpoint.Hostname),
		NodeName:    clone(endpoint.NodeName),
		Zone:        clone(endpoint.Zone),
		ZoneHints:   All(hints.ForZones, func(hint *discoveryv1.ForZone) string { return hint.Name }),
		NodeHints:   All(hints.ForNodes, func(hint *discoveryv1.ForNode) string { return hint.Name }),
	}
	if target := endpoint.TargetRef; target != nil {
		message.TargetRef = &plannerv1.ObjectRef{
			ApiVersion: target.APIVersion,
			Kind:       target.Kind,
			Namespace:  target.Namespace,
			Name:       target.Name,
			Uid:        string(target.UID),
		}
	}
	return message
}

func toEndpointSlice(message *plannerv1.EndpointSlice) (*discoveryv1.EndpointSlice, error) {
	slice := &discoveryv1.EndpointSlice{
		ObjectMeta: metav1.ObjectMeta{
			Namespace:       message.Namespace,
			Name:            message.Name,
			Labels:          message.Labels,
			Annotations:     message.Annotations,
			OwnerReferences: each(message.Owners, toOwnerReference),
		},
		Ports:     each(message.Ports, toEndpointPort),
		Endpoints: each(message.Endpoints, toEndpoint),
	}
	for spelling, addressType := range addressTypes {
		if addressType == message.AddressType {
			slice.AddressType = discoveryv1.AddressType(spelling)
			return slice, nil
		}
	}
	return nil, fmt.Errorf("unknown address type %v", message.AddressType)
}

func toOwnerReference(owner *plannerv1.OwnerRef) metav1.OwnerReference {
	return metav1.OwnerReference{
		APIVersion:         owner.ApiVersion,
		Kind:               owner.Kind,
		Name:               owner.Name,
		UID:                types.UID(owner.Uid),
		Controller:         owner.Controller,
		BlockOwnerDeletion: owner.BlockOwnerDeletion,
	}
}

func toEndpointPort(port *plannerv1.EndpointPort) discoveryv1.EndpointPort {
	protocol := corev1.ProtocolTCP
	switch port.Protocol {
	case plannerv1.Protocol_PROTOCOL_UDP:
		protocol = corev1.ProtocolUDP
	case plannerv1.Protocol_PROTOCOL_SCTP:
		protocol = corev1.ProtocolSCTP
	}
	return discoveryv1.EndpointPort{
		Name:        &port.Name,
		Protocol:    &protocol,
		Port:        port.Port,
		AppProtocol: port.AppProtocol,
	}
}

func toEndpoint(message *plannerv1.Endpoint) discoveryv1.Endpoint {
	endpoint := discoveryv1.Endpoint{
		Addresses: message.Addresses,
		Conditions: discoveryv1.EndpointConditions{
			Ready:       message.Ready,
			Serving:     message.Serving,
			Terminating: message.Terminating,
		},
		Hostname: message.Hostname,
		NodeName: message.NodeName,
		Zone:     message.Zone,
	}
	if target := message.TargetRef; target != nil {
		endpoint.TargetRef = &corev1.ObjectReference{
			APIVersion: target.ApiVersion,
			Kind:       target.Kind,
			Namespace:  target.Namespace,
			Name:       target.Name,
			UID:        types.UID(target.Uid),
		}
	}
	if len(message.ZoneHints)+len(message.NodeHints) > 0 {
		endpoint.Hints = &discoveryv1.EndpointHints{
			ForZones: each(message.ZoneHints, func(name string) discoveryv1.ForZone { return discoveryv1.ForZone{Name: name} }),
			ForNodes: each(message.NodeHints, func(name string) discoveryv1.ForNode { return discoveryv1.ForNode{Name: name} }),
		}
	}
	return endpoint
}

func each[From, To any](items []From, convert func(From) To) []To {
	return All(items, func(item *From) To { return convert(*item) })
}
