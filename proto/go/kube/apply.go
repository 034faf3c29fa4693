package kube

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	plannerv1 "sluice.dev/sluice/proto/go/gen/sluice/planner/v1"
)

// SliceClient writes the EndpointSlices of one namespace. client-go's
// clientset.DiscoveryV1().EndpointSlices(namespace) is one.
type SliceClient interface {
	Create(ctx context.Context, slice *discoveryv1.EndpointSlice, opts metav1.CreateOptions) (*discoveryv1.EndpointSlice, error)
	Patch(ctx context.Context, name string, patchType types.PatchType, data []byte, opts metav1.PatchOptions, subresources ...string) (*discoveryv1.EndpointSlice, error)
	Delete(ctx context.Context, name string, opts metav1.DeleteOptions) error
}

// Result says how far a plan got.
type Result struct {
	// Applied is how many of the plan's writes succeeded.
	Applied int
	// Requeue is set when the snapshot was out of date. List the slices afresh and plan again.
	Requeue bool
	// TakenName is set when a create found its name in use. Send it in the next request's
	// taken_names, in case that slice is someone else's.
	TakenName string
}

// ApplySlicePlan sends a plan's writes in order, and stops at the first that fails. Every update and
// delete carries the UID and resourceVersion that it was planned against.
//
// A conflict is not an error: it sets [Result.Requeue]. Wherever the plan stops, every endpoint that
// should stay is in some slice.
//
// The plan must come from a complete snapshot. If it does not, or is malformed, nothing is written.
func ApplySlicePlan(ctx context.Context, client SliceClient, plan *plannerv1.SlicePlan) (Result, error) {
	writes := plan.GetWrites()
	calls := make([]call, len(writes))
	for i, write := range writes {
		var err error
		if calls[i], err = prepare(write); err != nil {
			return Result{}, fmt.Errorf("write %d of the plan: %w", i+1, err)
		}
	}
	for i, call := range calls {
		name := writes[i].Slice.Name
		creates := writes[i].Operation == plannerv1.SliceOperation_SLICE_OPERATION_CREATE
		switch err := call(ctx, client); {
		case err == nil:
		case apierrors.IsAlreadyExists(err):
			return Result{Applied: i, Requeue: true, TakenName: name}, nil
		// On a create, "not found" is about the namespace, and planning again would not help.
		case apierrors.IsConflict(err), apierrors.IsNotFound(err) && !creates:
			return Result{Applied: i, Requeue: true}, nil
		default:
			return Result{Applied: i}, fmt.Errorf("writing EndpointSlice %s: %w", name, err)
		}
	}
	return Result{Applied: len(calls), Requeue: plan.GetNeedsCompleteSnapshot()}, nil
}

// call sends one write.
type call func(context.Context, SliceClient) error

func prepare(write *plannerv1.SliceWrite) (call, error) {
	slice := write.GetSlice()
	if slice.GetName() == "" {
		return nil, errors.New("it names no slice")
	}
	if slice.OmittedCount > 0 {
		return nil, errors.New("it comes from a partial snapshot, and would drop the omitted endpoints")
	}
	if write.Operation == plannerv1.SliceOperation_SLICE_OPERATION_CREATE {
		return prepareCreate(slice)
	}
	// The API server takes an empty precondition as none at all.
	if slice.Uid == "" || slice.ResourceVersion == "" {
		return nil, errors.New("it lacks the slice's UID or resourceVersion")
	}
	switch write.Operation {
	case plannerv1.SliceOperation_SLICE_OPERATION_UPDATE:
		return prepareUpdate(write)
	case plannerv1.SliceOperation_SLICE_OPERATION_DELETE:
		return prepareDelete(slice), nil
	default:
		return nil, fmt.Errorf("unknown operation %v", write.Operation)
	}
}

func prepareCreate(message *plannerv1.EndpointSlice) (call, error) {
	slice, err := toEndpointSlice(message)
	if err != nil {
		return nil, err
	}
	return func(ctx context.Context, client SliceClient) error {
		_, err := client.Create(ctx, slice, metav1.CreateOptions{})
		return err
	}, nil
}

// prepareUpdate makes a merge patch, so that other people's annotations and finalizers survive.
func prepareUpdate(write *plannerv1.SliceWrite) (call, error) {
	slice, err := toEndpointSlice(write.Slice)
	if err != nil {
		return nil, err
	}
	patch, err := json.Marshal(map[string]any{
		"apiVersion": discoveryv1.SchemeGroupVersion.String(),
		"kind":       "EndpointSlice",
		"metadata": map[string]any{
			"uid":             write.Slice.Uid,
			"resourceVersion": write.Slice.ResourceVersion,
			"labels":          mapPatch(slice.Labels, write.RemoveLabels),
			"annotations":     mapPatch(slice.Annotations, write.RemoveAnnotations),
			"ownerReferences": slice.OwnerReferences,
		},
		"addressType": slice.AddressType,
		"ports":       slice.Ports,
		"endpoints":   slice.Endpoints,
	})
	if err != nil {
		return nil, err
	}
	return func(ctx context.Context, client SliceClient) error {
		_, err := client.Patch(ctx, slice.Name, types.MergePatchType, patch, metav1.PatchOptions{})
		return err
	}, nil
}

func prepareDelete(slice *plannerv1.EndpointSlice) call {
	uid := types.UID(slice.Uid)
	preconditions := &metav1.Preconditions{UID: &uid, ResourceVersion: &slice.ResourceVersion}
	return func(ctx context.Context, client SliceClient) error {
		return client.Delete(ctx, slice.Name, metav1.DeleteOptions{Preconditions: preconditions})
	}
}

// mapPatch is a merge patch of a string map, in which null removes a key.
func mapPatch(set map[string]string, remove []string) map[string]any {
	patch := map[string]any{}
	for _, key := range remove {
		patch[key] = nil
	}
	for key, value := range set {
		patch[key] = value
	}
	return patch
}
