package kube

import (
	"cmp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	plannerv1 "sluice.dev/sluice/proto/go/gen/sluice/planner/v1"
)

const gatewayAPI = "gateway.networking.k8s.io"

var routeKinds = map[string][]string{
	"networking.k8s.io": {"Ingress", "IngressClass"},
	gatewayAPI:          {"HTTPRoute", "GRPCRoute", "TLSRoute", "TCPRoute", "UDPRoute", "Gateway", "GatewayClass"},
	"elbv2.k8s.aws":     {"TargetGroupBinding"},
	"eks.amazonaws.com": {"TargetGroupBinding"},
}

var routeAnnotations = []string{
	"kubernetes.io/ingress.class",
	"ingressclass.kubernetes.io/is-default-class",
	"alb.ingress.kubernetes.io/target-type",
}

// RouteKinds returns the kinds that [FromRouteSource] converts. A cluster has only some of them.
func RouteKinds() (kinds []schema.GroupKind) {
	for group, names := range routeKinds {
		for _, name := range names {
			kinds = append(kinds, schema.GroupKind{Group: group, Kind: name})
		}
	}
	return kinds
}

// FromRouteSource converts an Ingress, a Gateway API route, a TargetGroupBinding, or a Gateway or class that one of
// them names, as a dynamic client returns it. It returns nil for any other kind. A field of the wrong type counts as
// absent.
func FromRouteSource(source *unstructured.Unstructured) *plannerv1.RouteSource {
	kind, namespace := source.GroupVersionKind(), source.GetNamespace()
	if !slices.Contains(routeKinds[kind.Group], kind.Kind) {
		return nil
	}
	message := &plannerv1.RouteSource{
		Group:       kind.Group,
		Kind:        kind.Kind,
		Namespace:   namespace,
		Name:        source.GetName(),
		Labels:      only(source.GetLabels(), func(key string) bool { return strings.Contains(key, "/stack") }),
		Annotations: only(source.GetAnnotations(), func(key string) bool { return slices.Contains(routeAnnotations, key) }),
	}
	spec := source.Object["spec"]
	switch kind.Kind {
	case "Ingress":
		backends := append(valuesAt(spec, "rules", "http", "paths", "backend"), valuesAt(spec, "defaultBackend")...)
		message.Services = references(valuesAt(backends, "service"), "", "Service", namespace)
		message.ClassName = textAt(spec, "ingressClassName", "")
	case "IngressClass":
		message.Controllers = distinct(valuesAt(spec, "controller"))
	case "Gateway":
		message.ClassName = textAt(spec, "gatewayClassName", "")
	case "GatewayClass":
		message.Controllers = distinct(valuesAt(spec, "controllerName"))
	case "TargetGroupBinding":
		message.Services = references(valuesAt(spec, "serviceRef"), "", "Service", namespace)
		message.TargetType = textAt(spec, "targetType", "")
		message.TargetProtocol = textAt(spec, "targetGroupProtocol", "")
	default:
		message.Services = references(valuesAt(spec, "rules", "backendRefs"), "", "Service", namespace)
		message.Gateways = references(valuesAt(spec, "parentRefs"), gatewayAPI, "Gateway", namespace)
		parents := valuesAt(source.Object, "status", "parents")
		message.Controllers = distinct(valuesAt(parents, "controllerName"))
		message.ResolvedRefs = slices.ContainsFunc(valuesAt(parents, "conditions"), func(it any) bool {
			return textAt(it, "type", "") == "ResolvedRefs" && textAt(it, "status", "") == "True"
		})
	}
	return message
}

// valuesAt follows a path of keys, through every item of each list on the way.
func valuesAt(value any, path ...string) (found []any) {
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			found = append(found, valuesAt(item, path...)...)
		}
		return found
	case map[string]any:
		if len(path) > 0 {
			return valuesAt(value[path[0]], path[1:]...)
		}
	}
	if len(path) == 0 && value != nil {
		return []any{value}
	}
	return nil
}

func textAt(value any, key, unset string) string {
	fields, _ := value.(map[string]any)
	if text, ok := fields[key].(string); ok {
		return text
	}
	return unset
}

// references keeps those that are to the usual kind, sorted and each once.
func references(values []any, group, kind, namespace string) (found []*plannerv1.ObjectRef) {
	for _, it := range values {
		if name := textAt(it, "name", ""); name != "" && textAt(it, "group", group) == group && textAt(it, "kind", kind) == kind {
			found = append(found, &plannerv1.ObjectRef{Namespace: textAt(it, "namespace", namespace), Name: name})
		}
	}
	compare := func(a, b *plannerv1.ObjectRef) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	}
	slices.SortFunc(found, compare)
	return slices.CompactFunc(found, func(a, b *plannerv1.ObjectRef) bool { return compare(a, b) == 0 })
}

func distinct(values []any) (texts []string) {
	for _, value := range values {
		if text, _ := value.(string); text != "" {
			texts = append(texts, text)
		}
	}
	slices.Sort(texts)
	return slices.Compact(texts)
}

func only(all map[string]string, isRead func(string) bool) map[string]string {
	read := map[string]string{}
	for key, value := range all {
		if isRead(key) {
			read[key] = value
		}
	}
	return read
}
