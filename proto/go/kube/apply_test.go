package kube_test

import (
	"context"
	"encoding/json"
	"errors"
	"testing"

	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	plannerv1 "sluice.dev/sluice/proto/go/gen/sluice/planner/v1"
	"sluice.dev/sluice/proto/go/kube"
)

const (
	create = plannerv1.SliceOperation_SLICE_OPERATION_CREATE
	update = plannerv1.SliceOperation_SLICE_OPERATION_UPDATE
	remove = plannerv1.SliceOperation_SLICE_OPERATION_DELETE
)

func TestAFailedWriteStopsThePlan(t *testing.T) {
	slices := discoveryv1.Resource("endpointslices")
	conflict := apierrors.NewConflict(slices, "b", errors.New("stale"))
	notFound := apierrors.NewNotFound(slices, "b")
	cases := map[string]struct {
		operation plannerv1.SliceOperation
		answer    error
		want      kube.Result
	}{
		"a stale update requeues":           {update, conflict, kube.Result{Applied: 1, Requeue: true}},
		"a stale delete requeues":           {remove, conflict, kube.Result{Applied: 1, Requeue: true}},
		"a vanished slice requeues":         {update, notFound, kube.Result{Applied: 1, Requeue: true}},
		"a taken name requeues and is told": {create, apierrors.NewAlreadyExists(slices, "b"), kube.Result{Applied: 1, Requeue: true, TakenName: "b"}},
		"a missing namespace is an error":   {create, notFound, kube.Result{Applied: 1}},
		"a refusal is an error":             {update, apierrors.NewForbidden(slices, "b", errors.New("no")), kube.Result{Applied: 1}},
	}
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			client := &recorder{answers: map[string]error{"b": c.answer}}
			got, err := kube.ApplySlicePlan(t.Context(), client, plan(write(create, "a"), write(c.operation, "b"), write(remove, "c")))
			if got != c.want || errors.Is(err, c.answer) == c.want.Requeue || len(client.requests) != 2 {
				t.Errorf("got %+v and error %v after %d requests", got, err, len(client.requests))
			}
		})
	}
}

func TestAnUnsafePlanWritesNothing(t *testing.T) {
	cases := map[string]func(*plannerv1.SliceWrite){
		"no UID":             func(w *plannerv1.SliceWrite) { w.Slice.Uid = "" },
		"no resourceVersion": func(w *plannerv1.SliceWrite) { w.Slice.ResourceVersion = "" },
		"omitted endpoints":  func(w *plannerv1.SliceWrite) { w.Slice.OmittedCount = 1 },
		"no address type":    func(w *plannerv1.SliceWrite) { w.Slice.AddressType = 0 },
		"no slice":           func(w *plannerv1.SliceWrite) { w.Slice = nil },
		"unknown operation":  func(w *plannerv1.SliceWrite) { w.Operation = 99 },
	}
	for name, spoil := range cases {
		t.Run(name, func(t *testing.T) {
			client, bad := &recorder{}, write(update, "b")
			spoil(bad)
			if _, err := kube.ApplySlicePlan(t.Context(), client, plan(write(create, "a"), bad)); err == nil || len(client.requests) > 0 {
				t.Errorf("got error %v after %d requests", err, len(client.requests))
			}
		})
	}
}

func plan(writes ...*plannerv1.SliceWrite) *plannerv1.SlicePlan {
	return &plannerv1.SlicePlan{Writes: writes}
}

func write(operation plannerv1.SliceOperation, name string) *plannerv1.SliceWrite {
	return &plannerv1.SliceWrite{Operation: operation, Slice: &plannerv1.EndpointSlice{
		Namespace: "shop", Name: name, Uid: "uid", ResourceVersion: "1", AddressType: plannerv1.AddressType_ADDRESS_TYPE_IPV4,
	}}
}

// recorder keeps what client-go would send. tests/e2e/api runs the package against a real API server.
type recorder struct {
	requests []request
	answers  map[string]error
}

type request struct {
	Method string `json:"method"`
	Name   string `json:"name"`
	Body   any    `json:"body"`
}

func (r *recorder) send(method, name string, body any) error {
	r.requests = append(r.requests, request{method, name, body})
	return r.answers[name]
}

func (r *recorder) Create(_ context.Context, slice *discoveryv1.EndpointSlice, _ metav1.CreateOptions) (*discoveryv1.EndpointSlice, error) {
	slice.TypeMeta = metav1.TypeMeta{APIVersion: "discovery.k8s.io/v1", Kind: "EndpointSlice"}
	return nil, r.send("POST", slice.Name, slice)
}

func (r *recorder) Patch(_ context.Context, name string, _ types.PatchType, data []byte, _ metav1.PatchOptions, _ ...string) (*discoveryv1.EndpointSlice, error) {
	return nil, r.send("PATCH", name, json.RawMessage(data))
}

func (r *recorder) Delete(_ context.Context, name string, options metav1.DeleteOptions) error {
	options.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "DeleteOptions"}
	return r.send("DELETE", name, options)
}
