// Command upstream prints the CPU seconds that k8s.io/endpointslice takes for one sync of a Service.
//
// The Service is the one in `make load`: settled, and then one pod goes unready. Only Reconcile is
// measured. Listing the pods, the trigger time, and encoding and sending the write are left out, all in
// upstream's favour. Garbage collection is included, since the sync causes it.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"runtime"
	"syscall"
	"time"

	corev1 "k8s.io/api/core/v1"
	discovery "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/client-go/kubernetes"
	discoveryclient "k8s.io/client-go/kubernetes/typed/discovery/v1"
	listers "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/record"
	"k8s.io/endpointslice"
	"k8s.io/endpointslice/topologycache"
	"k8s.io/endpointslice/util"
	"k8s.io/klog/v2"
)

const (
	namespace   = "load"
	podsPerNode = 15
)

func main() {
	count := flag.Int("pods", 5000, "pods in the Service")
	duration := flag.Duration("duration", 10*time.Second, "how long to measure")
	flag.Parse()

	service, pods, api := newService(), newPods(*count), &recorder{}
	reconciler := endpointslice.NewReconciler(clientset{api: api}, newNodes(*count), 100,
		util.NewEndpointSliceTracker(), topologycache.NewTopologyCache(), &record.FakeRecorder{},
		"endpointslice-controller.k8s.io", endpointslice.WithTrafficDistributionEnabled(true, true))
	sync := func() {
		if err := reconciler.Reconcile(klog.Background(), service, pods, api.created, time.Time{}); err != nil {
			log.Fatal(err)
		}
	}
	sync()
	pods[0].Status.Conditions[0].Status = corev1.ConditionFalse
	runtime.GC()

	syncs, before := 0, cpu()
	for start := time.Now(); syncs == 0 || time.Since(start) < *duration; syncs++ {
		sync()
	}
	used := cpu() - before
	if api.updates != syncs {
		log.Fatalf("%d syncs made %d updates, and each should make one", syncs, api.updates)
	}
	fmt.Println(used.Seconds() / float64(syncs))
}

func cpu() time.Duration {
	var usage syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
		log.Fatal(err)
	}
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

func newService() *corev1.Service {
	return &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "web", UID: uid(3, 0)},
		Spec: corev1.ServiceSpec{
			Selector:   map[string]string{"app": "web"},
			ClusterIP:  "10.96.0.10",
			IPFamilies: []corev1.IPFamily{corev1.IPv4Protocol},
			Ports: []corev1.ServicePort{
				{Name: "http", Protocol: corev1.ProtocolTCP, Port: 80, TargetPort: intstr.FromInt32(8080)},
			},
		},
	}
}

func newPods(count int) []*corev1.Pod {
	pods := make([]*corev1.Pod, count)
	for i := range pods {
		ip := fmt.Sprintf("10.%d.%d.%d", 1+i>>16, i>>8&255, i&255)
		pods[i] = &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: fmt.Sprintf("web-7d4b9c6f5d-%05d", i), UID: uid(0, i)},
			Spec:       corev1.PodSpec{NodeName: nodeName(i / podsPerNode)},
			Status: corev1.PodStatus{
				Phase:      corev1.PodRunning,
				PodIP:      ip,
				PodIPs:     []corev1.PodIP{{IP: ip}},
				Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}},
			},
		}
	}
	return pods
}

func newNodes(pods int) listers.NodeLister {
	nodes := cache.NewIndexer(cache.MetaNamespaceKeyFunc, nil)
	for i := 0; i*podsPerNode < pods; i++ {
		labels := map[string]string{corev1.LabelTopologyZone: fmt.Sprintf("zone-%d", i%3)}
		if err := nodes.Add(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: nodeName(i), Labels: labels}}); err != nil {
			log.Fatal(err)
		}
	}
	return listers.NewNodeLister(nodes)
}

func nodeName(i int) string { return fmt.Sprintf("node-%04d", i) }

func uid(kind, i int) types.UID {
	return types.UID(fmt.Sprintf("%08x-0000-4000-8000-%012x", kind, i))
}

// recorder stands for the API server at no cost; client-go's fake would copy every object. It drops
// updates, so that each sync finds the same change. Any other call panics.
type recorder struct {
	discoveryclient.EndpointSliceInterface
	created []*discovery.EndpointSlice
	updates int
}

func (r *recorder) Create(_ context.Context, slice *discovery.EndpointSlice, _ metav1.CreateOptions) (*discovery.EndpointSlice, error) {
	slice.Name, slice.UID = fmt.Sprint(slice.GenerateName, len(r.created)), uid(1, len(r.created))
	r.created = append(r.created, slice)
	return slice, nil
}

func (r *recorder) Update(_ context.Context, slice *discovery.EndpointSlice, _ metav1.UpdateOptions) (*discovery.EndpointSlice, error) {
	r.updates++
	return slice, nil
}

type clientset struct {
	kubernetes.Interface
	api *recorder
}

func (c clientset) DiscoveryV1() discoveryclient.DiscoveryV1Interface { return group{api: c.api} }

type group struct {
	discoveryclient.DiscoveryV1Interface
	api *recorder
}

func (g group) EndpointSlices(string) discoveryclient.EndpointSliceInterface { return g.api }
