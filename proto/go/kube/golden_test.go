package kube_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"reflect"
	"testing"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	plannerv1 "sluice.dev/sluice/proto/go/gen/sluice/planner/v1"
	"sluice.dev/sluice/proto/go/kube"
)

func TestObjectsConvertToTheGoldenMessages(t *testing.T) {
	eachCase(t, "objects", func(t *testing.T, fields map[string]json.RawMessage) {
		var got proto.Message
		switch object := fields["object"]; decode[metav1.TypeMeta](t, object).Kind {
		case "Service":
			got = convert(t, object, kube.FromService)
		case "Pod":
			got = convert(t, object, kube.FromPod)
		case "Node":
			got = convert(t, object, kube.FromNode)
		case "EndpointSlice":
			got = convert(t, object, kube.FromEndpointSlice)
		case "Deployment":
			got = convert(t, object, kube.FromDeployment)
		case "ReplicaSet":
			got = convert(t, object, kube.FromReplicaSet)
		case "StatefulSet":
			got = convert(t, object, kube.FromStatefulSet)
		case "PodDisruptionBudget":
			got = convert(t, object, kube.FromPodDisruptionBudget)
		case "Namespace":
			got = convert(t, object, kube.FromNamespace)
		case "NetworkPolicy":
			got = convert(t, object, kube.FromNetworkPolicy)
		case "PersistentVolumeClaim":
			got = convert(t, object, kube.FromPersistentVolumeClaim)
		case "VolumeAttachment":
			got = convert(t, object, kube.FromVolumeAttachment)
		default:
			source := kube.FromRouteSource(&unstructured.Unstructured{Object: decode[map[string]any](t, object)})
			if source == nil {
				t.Fatal("no converter for this kind")
			}
			got = source
		}
		want := got.ProtoReflect().New().Interface()
		must(t, protojson.Unmarshal(fields["message"], want))
		if !proto.Equal(got, want) {
			t.Errorf("got  %v\nwant %v", got, want)
		}
	})
}

func TestWritesBecomeTheGoldenRequests(t *testing.T) {
	eachCase(t, "writes", func(t *testing.T, fields map[string]json.RawMessage) {
		var write plannerv1.SliceWrite
		must(t, protojson.Unmarshal(fields["write"], &write))
		client := &recorder{}
		_, err := kube.ApplySlicePlan(t.Context(), client, plan(&write))
		must(t, err)
		sent, err := json.Marshal(client.requests[0])
		must(t, err)
		if !reflect.DeepEqual(decode[any](t, sent), decode[any](t, fields["request"])) {
			t.Errorf("got  %s\nwant %s", sent, fields["request"])
		}
	})
}

func eachCase(t *testing.T, folder string, check func(*testing.T, map[string]json.RawMessage)) {
	files, _ := filepath.Glob(filepath.Join("..", "..", "golden", folder, "*.json"))
	if len(files) == 0 {
		t.Fatalf("no golden files in %s", folder)
	}
	for _, file := range files {
		t.Run(filepath.Base(file), func(t *testing.T) {
			content, err := os.ReadFile(file)
			must(t, err)
			check(t, decode[map[string]json.RawMessage](t, content))
		})
	}
}

func convert[Object any, Message proto.Message](t *testing.T, text []byte, from func(*Object) Message) Message {
	object := decode[Object](t, text)
	return from(&object)
}

func decode[T any](t *testing.T, text []byte) (value T) {
	t.Helper()
	must(t, json.Unmarshal(text, &value))
	return value
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
