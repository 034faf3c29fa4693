package kube

import (
	"maps"
	"strings"

	"google.golang.org/protobuf/types/known/timestamppb"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	plannerv1 "sluice.dev/sluice/proto/go/gen/sluice/planner/v1"
)

// FromOwnerReference converts an owner, such as the result of [metav1.NewControllerRef].
func FromOwnerReference(owner *metav1.OwnerReference) *plannerv1.OwnerRef {
	return &plannerv1.OwnerRef{
		ApiVersion:         owner.APIVersion,
		Kind:               owner.Kind,
		Name:               owner.Name,
		Uid:                string(owner.UID),
		Controller:         clone(owner.Controller),
		BlockOwnerDeletion: clone(owner.BlockOwnerDeletion),
	}
}

// fromAnnotations keeps the annotations that a rule reads. Others may be large, or hold secrets.
func fromAnnotations(annotations map[string]string) map[string]string {
	kept := maps.Clone(annotations)
	maps.DeleteFunc(kept, func(key, _ string) bool {
		switch key {
		case corev1.EndpointsLastChangeTriggerTime,
			corev1.AnnotationTopologyMode,
			corev1.DeprecatedAnnotationTopologyAwareHints,
			"k8s.v1.cni.cncf.io/network-status",
			"cluster-autoscaler.kubernetes.io/safe-to-evict",
			"cluster-autoscaler.kubernetes.io/daemonset-pod",
			"controller.kubernetes.io/pod-deletion-cost",
			"karpenter.sh/do-not-disrupt",
			"alb.ingress.kubernetes.io/target-type",
			"service.beta.kubernetes.io/aws-load-balancer-nlb-target-type",
			"service.beta.kubernetes.io/aws-load-balancer-type",
			"cloud.google.com/neg",
			"cloud.google.com/neg-status":
			return false
		}
		return !strings.HasPrefix(key, "sluice.dev/")
	})
	return kept
}

func fromTime(time *metav1.Time) *timestamppb.Timestamp {
	if time.IsZero() {
		return nil
	}
	return timestamppb.New(time.Time)
}

func fromProtocol(protocol corev1.Protocol) plannerv1.Protocol {
	switch protocol {
	case corev1.ProtocolUDP:
		return plannerv1.Protocol_PROTOCOL_UDP
	case corev1.ProtocolSCTP:
		return plannerv1.Protocol_PROTOCOL_SCTP
	default:
		return plannerv1.Protocol_PROTOCOL_TCP
	}
}

// addressTypes is keyed by Kubernetes' spelling, which IP families and slices' address types share.
var addressTypes = map[string]plannerv1.AddressType{
	"IPv4": plannerv1.AddressType_ADDRESS_TYPE_IPV4,
	"IPv6": plannerv1.AddressType_ADDRESS_TYPE_IPV6,
	"FQDN": plannerv1.AddressType_ADDRESS_TYPE_FQDN,
}

// All converts every item of a list: All(list.Items, FromPod).
func All[From, To any](items []From, convert func(*From) To) []To {
	converted := make([]To, len(items))
	for i := range items {
		converted[i] = convert(&items[i])
	}
	return converted
}

// clone keeps a message from sharing memory with an object in an informer's cache.
func clone[T any](pointer *T) *T {
	if pointer == nil {
		return nil
	}
	value := *pointer
	return &value
}

func orZero[T any](pointer *T) (value T) {
	if pointer != nil {
		value = *pointer
	}
	return value
}
