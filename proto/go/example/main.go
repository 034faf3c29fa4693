// Command example is a controller that publishes EndpointSlices for virtual machines.
//
// A ConfigMap with the label example.com/machines lists the machines behind the Service of the same
// name, as "NAME: ADDRESS". The controller says what should be published. Sluice's planner works out
// the writes.
package main

import (
	"context"
	"flag"
	"log/slog"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/go-logr/logr"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	discovery "k8s.io/client-go/kubernetes/typed/discovery/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	metrics "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/predicate"

	plannerv1 "sluice.dev/sluice/proto/go/gen/sluice/planner/v1"
	"sluice.dev/sluice/proto/go/kube"
)

const machinesLabel = "example.com/machines"

type reconciler struct {
	cache   client.Client
	slices  discovery.EndpointSlicesGetter
	planner plannerv1.PlannerServiceClient
	// taken holds, for each Service, the names that a create found in use.
	taken sync.Map
}

func (r *reconciler) Reconcile(ctx context.Context, key ctrl.Request) (ctrl.Result, error) {
	request := &plannerv1.PlanEndpointsRequest{Namespace: key.Namespace, ServiceName: key.Name, ManagedBy: "machines.example.com"}

	// Without its ConfigMap or its Service the request has no group, and the plan deletes the slices.
	var machines corev1.ConfigMap
	var service corev1.Service
	for _, object := range []client.Object{&machines, &service} {
		if err := r.cache.Get(ctx, key.NamespacedName, object); client.IgnoreNotFound(err) != nil {
			return ctrl.Result{}, err
		}
	}
	if metav1.HasLabel(machines.ObjectMeta, machinesLabel) && service.UID != "" {
		request.Owner = kube.FromOwnerReference(metav1.NewControllerRef(&machines, corev1.SchemeGroupVersion.WithKind("ConfigMap")))
		request.Groups = groups(&service, &machines)
	}

	// The slices come from the API server: a cache may not hold our own last write yet.
	slices := r.slices.EndpointSlices(key.Namespace)
	existing, err := slices.List(ctx, metav1.ListOptions{LabelSelector: discoveryv1.LabelServiceName + "=" + key.Name})
	if err != nil {
		return ctrl.Result{}, err
	}
	request.Slices = kube.All(existing.Items, kube.FromEndpointSlice)
	if taken, found := r.taken.LoadAndDelete(key); found {
		request.TakenNames = taken.([]string)
	}

	answer, err := r.planner.PlanEndpoints(ctx, request)
	if err != nil {
		return ctrl.Result{}, err
	}
	for _, note := range answer.GetPlan().GetNotes() {
		slog.Warn(note.Message, "service", key.String(), "reason", note.Reason)
	}
	result, err := kube.ApplySlicePlan(ctx, slices, answer.GetPlan())
	if result.TakenName != "" {
		r.taken.Store(key, append(request.TakenNames, result.TakenName))
	}
	if result.Requeue {
		slog.Info("the slices changed under the plan; planning again", "service", key.String())
		return ctrl.Result{RequeueAfter: 100 * time.Millisecond}, nil
	}
	return ctrl.Result{}, err
}

// groups lists the machines by address family. The planner leaves out a bad address, with a note.
func groups(service *corev1.Service, machines *corev1.ConfigMap) (groups []*plannerv1.EndpointGroup) {
	var ports []*plannerv1.EndpointPort
	for _, port := range kube.FromService(service).Ports {
		number := port.GetTargetPort()
		if number == 0 {
			number = port.Port
		}
		ports = append(ports, &plannerv1.EndpointPort{Name: port.Name, Protocol: port.Protocol, Port: &number})
	}
	for _, family := range kube.FromService(service).IpFamilies {
		group := &plannerv1.EndpointGroup{AddressType: family, Ports: ports}
		for name, address := range machines.Data {
			if strings.Contains(address, ":") == (family == plannerv1.AddressType_ADDRESS_TYPE_IPV6) {
				group.Endpoints = append(group.Endpoints, &plannerv1.Endpoint{
					Addresses: []string{address},
					TargetRef: &plannerv1.ObjectRef{Kind: "VirtualMachine", Name: name},
				})
			}
		}
		groups = append(groups, group)
	}
	return groups
}

func run(plannerAddress string) error {
	connection, err := grpc.NewClient(plannerAddress, grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		return err
	}
	defer connection.Close()
	config := ctrl.GetConfigOrDie()
	options := ctrl.Options{Metrics: metrics.Options{BindAddress: "0"}}
	options.Controller.ReconciliationTimeout = 30 * time.Second
	manager, err := ctrl.NewManager(config, options)
	if err != nil {
		return err
	}
	err = ctrl.NewControllerManagedBy(manager).
		For(&corev1.ConfigMap{}, builder.WithPredicates(predicate.NewPredicateFuncs(couldNameService))).
		Owns(&discoveryv1.EndpointSlice{}).
		Watches(&corev1.Service{}, &handler.EnqueueRequestForObject{}).
		Complete(&reconciler{
			cache:   manager.GetClient(),
			slices:  discovery.NewForConfigOrDie(config),
			planner: plannerv1.NewPlannerServiceClient(connection),
		})
	if err != nil {
		return err
	}
	return manager.Start(ctrl.SetupSignalHandler())
}

// couldNameService passes over ConfigMaps such as kube-root-ca.crt.
func couldNameService(machines client.Object) bool {
	return len(validation.IsDNS1123Label(machines.GetName())) == 0
}

func main() {
	planner := flag.String("planner", "127.0.0.1:50051", "the planner's host and port")
	flag.Parse()
	ctrl.SetLogger(logr.FromSlogHandler(slog.Default().Handler()))
	if err := run(*planner); err != nil {
		slog.Error(err.Error())
		os.Exit(1)
	}
}
