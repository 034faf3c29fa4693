// Command maintenance is an operator that empties the nodes labelled example.com/maintenance, and opens them
// again when the label goes. Sluice's planner says what to write. No Sluice actuator may run in the cluster.
//
// It has no webhook and publishes no slices. So it loses no request where a pod has a preStop sleep, or where its
// Service selects on a label that its budget does not. For any other pod it logs RequestsMayBeLost.
package main

import (
	"context"
	"flag"
	"log/slog"
	"os"
	"slices"
	"time"

	"github.com/go-logr/logr"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/protobuf/types/known/timestamppb"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	policyv1 "k8s.io/api/policy/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	metrics "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	plannerv1 "sluice.dev/sluice/proto/go/gen/sluice/planner/v1"
	"sluice.dev/sluice/proto/go/kube"
)

const maintenanceLabel = "example.com/maintenance"

type reconciler struct {
	cache   client.Client
	planner plannerv1.PlannerServiceClient
	applier *kube.Applier
	// routeKinds are the kinds of Ingresses, routes and the like that the cluster had at the start.
	routeKinds []schema.GroupVersionKind
	// said holds what the last plan had to say, so that each message is logged once.
	said map[string]bool
}

// Reconcile plans the whole cluster at once, since one budget or Service can span every node.
func (r *reconciler) Reconcile(ctx context.Context, _ ctrl.Request) (ctrl.Result, error) {
	request, err := r.snapshot(ctx)
	if err != nil {
		return ctrl.Result{}, err
	}
	request.Histories = r.applier.Histories(request.Pods, request.Budgets)
	answer, err := r.planner.PlanTermination(ctx, request)
	if err != nil {
		return ctrl.Result{}, err
	}
	r.report(answer.GetPlan())
	outcome, err := r.applier.ApplyTerminationPlan(ctx, request, answer.GetPlan())
	for _, problem := range outcome.Problems {
		slog.Info("a write has to wait", "problem", problem)
	}
	return ctrl.Result{RequeueAfter: outcome.AskAgainAfter}, err
}

// snapshot sends everything, and the planner passes over what has no bearing on a drain. In a large cluster,
// call PlanDrains for each node and PlanDepartures for each namespace instead.
func (r *reconciler) snapshot(ctx context.Context) (*plannerv1.PlanTerminationRequest, error) {
	var (
		nodes        corev1.NodeList
		namespaces   corev1.NamespaceList
		pods         corev1.PodList
		services     corev1.ServiceList
		claims       corev1.PersistentVolumeClaimList
		deployments  appsv1.DeploymentList
		replicaSets  appsv1.ReplicaSetList
		statefulSets appsv1.StatefulSetList
		budgets      policyv1.PodDisruptionBudgetList
		policies     networkingv1.NetworkPolicyList
		attachments  storagev1.VolumeAttachmentList
	)
	now := timestamppb.Now()
	for _, list := range []client.ObjectList{
		&nodes, &namespaces, &pods, &services, &claims, &deployments, &replicaSets, &statefulSets, &budgets, &policies, &attachments,
	} {
		if err := r.cache.List(ctx, list); err != nil {
			return nil, err
		}
	}
	var routeSources []*plannerv1.RouteSource
	for _, kind := range r.routeKinds {
		var list unstructured.UnstructuredList
		list.SetGroupVersionKind(kind.GroupVersion().WithKind(kind.Kind + "List"))
		if err := r.cache.List(ctx, &list); err != nil {
			return nil, err
		}
		routeSources = append(routeSources, kube.All(list.Items, kube.FromRouteSource)...)
	}
	return &plannerv1.PlanTerminationRequest{
		Now:          now,
		Policy:       &plannerv1.TerminationPolicy{WithdrawByLabel: true},
		Nodes:        kube.All(nodes.Items, fromNode),
		Namespaces:   kube.All(namespaces.Items, kube.FromNamespace),
		Pods:         kube.All(pods.Items, kube.FromPod),
		Services:     kube.All(services.Items, kube.FromService),
		VolumeClaims: kube.All(claims.Items, kube.FromPersistentVolumeClaim),
		Workloads: slices.Concat(
			kube.All(deployments.Items, kube.FromDeployment),
			kube.All(replicaSets.Items, kube.FromReplicaSet),
			kube.All(statefulSets.Items, kube.FromStatefulSet),
		),
		Budgets:           kube.All(budgets.Items, kube.FromPodDisruptionBudget),
		NetworkPolicies:   kube.All(policies.Items, kube.FromNetworkPolicy),
		VolumeAttachments: kube.All(attachments.Items, kube.FromVolumeAttachment),
		RouteSources:      routeSources,
	}, nil
}

// fromNode shows our label to the planner as the annotation that asks for a drain.
func fromNode(node *corev1.Node) *plannerv1.Node {
	message := kube.FromNode(node)
	if _, asked := node.Labels[maintenanceLabel]; asked {
		if message.Lifecycle.Annotations == nil {
			message.Lifecycle.Annotations = map[string]string{}
		}
		message.Lifecycle.Annotations["sluice.dev/drain"] = "true"
	}
	return message
}

// report logs where each drain stands, and what holds it.
func (r *reconciler) report(plan *plannerv1.TerminationPlan) {
	said := map[string]bool{}
	say := func(node, reason, message string) {
		key := node + reason + message
		if said[key] = true; !r.said[key] {
			slog.Info(reason, "node", node, "message", message)
		}
	}
	for _, progress := range plan.GetNodes() {
		node := progress.GetNode().GetName()
		say(node, progress.Stage.String(), "")
		for _, blocker := range progress.Blockers {
			say(node, blocker.Reason, blocker.Message+". "+blocker.Remedy)
		}
		for _, note := range progress.Notes {
			say(node, note.Reason, note.Message)
		}
	}
	r.said = said
}

func run(plannerAddress string) error {
	connection, err := grpc.NewClient(plannerAddress, grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		return err
	}
	defer connection.Close()
	config := ctrl.GetConfigOrDie()
	httpClient, err := rest.HTTPClientFor(config)
	if err != nil {
		return err
	}
	// Run one replica, or turn leader election on: two would spend the same floors.
	options := ctrl.Options{Metrics: metrics.Options{BindAddress: "0"}}
	options.Client.Cache = &client.CacheOptions{Unstructured: true}
	options.Controller.ReconciliationTimeout = time.Minute
	manager, err := ctrl.NewManager(config, options)
	if err != nil {
		return err
	}

	// Every change leads to the same key, so changes that come together share one plan.
	theCluster := handler.EnqueueRequestsFromMapFunc(func(context.Context, client.Object) []ctrl.Request {
		return []ctrl.Request{{}}
	})
	controller := ctrl.NewControllerManagedBy(manager).Named("maintenance")
	for _, kind := range []client.Object{
		&corev1.Node{}, &corev1.Namespace{}, &corev1.Pod{}, &corev1.Service{}, &corev1.PersistentVolumeClaim{},
		&appsv1.Deployment{}, &appsv1.ReplicaSet{}, &appsv1.StatefulSet{},
		&policyv1.PodDisruptionBudget{}, &networkingv1.NetworkPolicy{}, &storagev1.VolumeAttachment{},
	} {
		controller = controller.Watches(kind, theCluster)
	}
	var routeKinds []schema.GroupVersionKind
	for _, kind := range kube.RouteKinds() {
		mapping, err := manager.GetRESTMapper().RESTMapping(kind)
		if meta.IsNoMatchError(err) {
			continue
		} else if err != nil {
			return err
		}
		routeKinds = append(routeKinds, mapping.GroupVersionKind)
	}
	err = controller.Complete(&reconciler{
		routeKinds: routeKinds,
		cache:      manager.GetClient(),
		planner:    plannerv1.NewPlannerServiceClient(connection),
		applier:    kube.NewApplier(httpClient, config.Host),
	})
	if err != nil {
		return err
	}
	return manager.Start(ctrl.SetupSignalHandler())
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
