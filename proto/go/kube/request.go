package kube

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"
	"k8s.io/apimachinery/pkg/types"

	plannerv1 "sluice.dev/sluice/proto/go/gen/sluice/planner/v1"
)

type object = map[string]any

const (
	plainJSON      = "application/json"
	mergePatch     = string(types.MergePatchType)
	strategicPatch = string(types.StrategicMergePatchType)
)

// terminationRequest turns a write into a request with its preconditions. It is nil for a call to the provider.
func terminationRequest(write *plannerv1.TerminationWrite) (*request, error) {
	target := write.GetTarget()
	path, err := objectPath(target)
	if err != nil {
		return nil, err
	}
	// The API server takes an empty precondition as none at all.
	if target.Uid == "" || (write.ResourceVersion == "" && write.GetEvict() == nil && write.GetTerminateInstance() == nil) {
		return nil, errors.New("it lacks its target's UID or resourceVersion")
	}
	preconditions := object{"uid": target.Uid, "resourceVersion": write.ResourceVersion}
	status := func(contentType string, status object) (*request, error) {
		return &request{http.MethodPatch, path + "/status", contentType, object{"metadata": preconditions, "status": status}}, nil
	}
	switch action := write.Action.(type) {
	case *plannerv1.TerminationWrite_Patch:
		return &request{http.MethodPatch, path, mergePatch, patchBody(action.Patch, preconditions)}, nil
	case *plannerv1.TerminationWrite_NodeConditions:
		removal := func(name string) object { return object{"type": name, "$patch": "delete"} }
		changes := append(each(action.NodeConditions.Set, conditionBody), each(action.NodeConditions.Remove, removal)...)
		return status(strategicPatch, object{"conditions": changes})
	case *plannerv1.TerminationWrite_ClaimConditions:
		return status(mergePatch, object{"conditions": each(action.ClaimConditions.Items, conditionBody)})
	case *plannerv1.TerminationWrite_SetUnready:
		withdrawn := func(kind string) object {
			return conditionBody(&plannerv1.Condition{
				Type: kind, Status: "False", Reason: "Withdrawn", TransitionTime: action.SetUnready.Time,
				Message: "Sluice has taken the pod out of service ahead of its eviction",
			})
		}
		return status(strategicPatch, object{"conditions": []object{withdrawn("Ready"), withdrawn("ContainersReady")}})
	case *plannerv1.TerminationWrite_Reserve:
		entries := object{}
		for _, pod := range podsOf(write) {
			entries[pod.GetName()] = timeBody(action.Reserve.Time)
		}
		return status(mergePatch, object{"disruptionsAllowed": action.Reserve.DisruptionsAllowed, "disruptedPods": entries})
	case *plannerv1.TerminationWrite_Evict:
		if !action.Evict.ChecksVersion {
			delete(preconditions, "resourceVersion")
		}
		return evictionRequest(target, path, preconditions, action.Evict)
	case *plannerv1.TerminationWrite_Delete:
		options, err := deleteOptions(preconditions, action.Delete.GraceSeconds)
		return &request{http.MethodDelete, path, plainJSON, options}, err
	case *plannerv1.TerminationWrite_TerminateInstance:
		return nil, nil
	default:
		return nil, errors.New("its action is unknown to this version of the package")
	}
}

func objectPath(target *plannerv1.ObjectRef) (string, error) {
	namespace, name := url.PathEscape(target.GetNamespace()), url.PathEscape(target.GetName())
	if name == "" {
		return "", errors.New("it names no target")
	}
	switch target.Kind {
	case "Node":
		return "/api/v1/nodes/" + name, nil
	case "Pod":
		return "/api/v1/namespaces/" + namespace + "/pods/" + name, nil
	case "PodDisruptionBudget":
		return "/apis/policy/v1/namespaces/" + namespace + "/poddisruptionbudgets/" + name, nil
	case "NodeClaim":
		return "/apis/karpenter.sh/v1/nodeclaims/" + name, nil
	default:
		return "", fmt.Errorf("its target is of the unknown kind %q", target.Kind)
	}
}

// evictionRequest names no resourceVersion, since a failed precondition still spends the budget.
func evictionRequest(pod *plannerv1.ObjectRef, path string, preconditions object, eviction *plannerv1.Eviction) (*request, error) {
	options, err := deleteOptions(preconditions, eviction.GraceSeconds)
	if err != nil {
		return nil, err
	}
	path += "/eviction"
	if eviction.DryRun {
		// Webhooks learn of a dry run only from the query.
		options["dryRun"], path = []string{"All"}, path+"?dryRun=All"
	}
	// The annotation tells Sluice's webhook, if there is one, that the pod has been withdrawn already.
	metadata := object{"namespace": pod.Namespace, "name": pod.Name, "annotations": object{"sluice.dev/departure": pod.Uid}}
	body := object{"apiVersion": "policy/v1", "kind": "Eviction", "metadata": metadata, "deleteOptions": options}
	return &request{http.MethodPost, path, plainJSON, body}, nil
}

func deleteOptions(preconditions object, graceSeconds *int64) (object, error) {
	options := object{"apiVersion": "v1", "kind": "DeleteOptions", "preconditions": preconditions}
	if graceSeconds != nil {
		// Grace 0 frees the pod's name while a partitioned kubelet may still be running it.
		if *graceSeconds <= 0 {
			return nil, errors.New("it gives a pod no grace")
		}
		options["gracePeriodSeconds"] = *graceSeconds
	}
	return options, nil
}

func patchBody(patch *plannerv1.Patch, metadata object) object {
	if labels := mapPatch(patch.SetLabels, patch.RemoveLabels); len(labels) > 0 {
		metadata["labels"] = labels
	}
	if annotations := mapPatch(patch.SetAnnotations, patch.RemoveAnnotations); len(annotations) > 0 {
		metadata["annotations"] = annotations
	}
	if patch.Owners != nil {
		metadata["ownerReferences"] = each(patch.Owners.Items, toOwnerReference)
	}
	if patch.Finalizers != nil {
		metadata["finalizers"] = append([]string{}, patch.Finalizers.Items...)
	}
	spec := object{}
	if patch.Taints != nil {
		spec["taints"] = each(patch.Taints.Items, taintBody)
	}
	if patch.Unschedulable != nil {
		spec["unschedulable"] = *patch.Unschedulable
	}
	if len(spec) == 0 {
		return object{"metadata": metadata}
	}
	return object{"metadata": metadata, "spec": spec}
}

func taintBody(taint *plannerv1.Taint) object {
	body := object{"key": taint.Key, "value": taint.Value, "effect": taint.Effect}
	if taint.AddedTime != nil {
		body["timeAdded"] = timeBody(taint.AddedTime)
	}
	return body
}

func conditionBody(condition *plannerv1.Condition) object {
	body := object{"type": condition.Type, "status": condition.Status, "reason": condition.Reason, "message": condition.Message}
	if condition.TransitionTime != nil {
		body["lastTransitionTime"] = timeBody(condition.TransitionTime)
	}
	if condition.ObservedGeneration != nil {
		body["observedGeneration"] = *condition.ObservedGeneration
	}
	return body
}

// timeBody has whole seconds, as Kubernetes does. No time is null.
func timeBody(at *timestamppb.Timestamp) any {
	if at == nil {
		return nil
	}
	return at.AsTime().Format(time.RFC3339)
}
