package kube_test

import (
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/types/known/timestamppb"

	plannerv1 "sluice.dev/sluice/proto/go/gen/sluice/planner/v1"
	"sluice.dev/sluice/proto/go/kube"
)

// server answers reads from a table, and every write in one way. tests/nodes runs the Applier on real kubelets.
type server struct {
	*httptest.Server
	*kube.Applier
	lock   sync.Mutex
	reads  map[string]string
	code   int
	answer string
	// A write to a path with this end gets 403.
	refused string
	writes  []map[string]any
}

func serve(t *testing.T) *server {
	s := &server{code: 200, answer: `{"metadata": {"resourceVersion": "2"}}`, reads: map[string]string{}}
	s.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.lock.Lock()
		defer s.lock.Unlock()
		if r.Method == http.MethodGet {
			answer, found := s.reads[r.URL.Path[strings.LastIndex(r.URL.Path, "/")+1:]]
			if !found {
				answer = "{}"
			}
			io.WriteString(w, answer)
			return
		}
		var body any
		json.NewDecoder(r.Body).Decode(&body)
		s.writes = append(s.writes, map[string]any{"method": r.Method, "path": r.URL.RequestURI(), "contentType": r.Header.Get("Content-Type"), "body": body})
		if s.refused != "" && strings.HasSuffix(r.URL.Path, s.refused) {
			w.WriteHeader(http.StatusForbidden)
			return
		}
		w.WriteHeader(s.code)
		io.WriteString(w, s.answer)
	}))
	t.Cleanup(s.Close)
	s.Applier = kube.NewApplier(s.Client(), s.URL)
	return s
}

func snapshot(version string) *plannerv1.PlanDeparturesRequest {
	pod := func(name string) *plannerv1.Pod {
		return &plannerv1.Pod{Namespace: "shop", Name: name, Uid: name, Lifecycle: &plannerv1.PodLifecycle{ResourceVersion: version}}
	}
	return &plannerv1.PlanDeparturesRequest{Now: timestamppb.Now(), Pods: []*plannerv1.Pod{pod("old"), pod("new"), pod("other")}}
}

const (
	old      = `{"kind": "Pod", "namespace": "shop", "name": "old", "uid": "old"}`
	evict    = `{"target": ` + old + `, "evict": {}}`
	withdraw = `{"target": ` + old + `, "resourceVersion": "1", "patch": {"setAnnotations": {"sluice.dev/withdrawn": "now"}}, "effect": "EFFECT_TAKES_OUT_OF_SERVICE"}`
)

func (s *server) apply(t *testing.T, plan string) (kube.Outcome, *plannerv1.PodHistory) {
	t.Helper()
	outcome, err := s.ApplyDeparturePlan(t.Context(), snapshot("1"), departurePlan(t, plan))
	must(t, err)
	for _, history := range s.Histories(snapshot("1").Pods, nil) {
		if history.Uid == "old" {
			return outcome, history
		}
	}
	return outcome, nil
}

func departurePlan(t *testing.T, text string) *plannerv1.DeparturePlan {
	var plan plannerv1.DeparturePlan
	must(t, protojson.Unmarshal([]byte(text), &plan))
	return &plan
}

func TestTerminationWritesBecomeTheGoldenRequests(t *testing.T) {
	eachCase(t, "termination-writes", func(t *testing.T, fields map[string]json.RawMessage) {
		s := serve(t)
		s.reads["web-0"] = `{"metadata": {"resourceVersion": "7"}}`
		s.apply(t, `{"writes": [`+string(fields["write"])+`]}`)
		if want := []map[string]any{decode[map[string]any](t, fields["request"])}; !reflect.DeepEqual(s.writes, want) {
			t.Errorf("got  %v\nwant %v", s.writes, want)
		}
	})
}

func TestFollowUpsAreSentInTheGoldenOrder(t *testing.T) {
	text, err := os.ReadFile("../../golden/order.json")
	must(t, err)
	golden := decode[struct {
		Plan  json.RawMessage
		Cases []struct {
			Refused string
			Sent    []string
		}
	}](t, text)
	for _, want := range golden.Cases {
		s := serve(t)
		s.refused = want.Refused
		_, history := s.apply(t, string(golden.Plan))
		var sent []string
		for _, write := range s.writes {
			version := write["body"].(map[string]any)["metadata"].(map[string]any)["resourceVersion"]
			_, path, _ := strings.Cut(write["path"].(string), "/shop/")
			sent = append(sent, path+" "+version.(string))
		}
		if slices.Sort(sent); !slices.Equal(sent, want.Sent) {
			t.Errorf("with %q refused: got %v", want.Refused, sent)
		}
		if history.PendingWrite.GetPatch() == nil {
			t.Errorf("the snapshot does not show the patch yet, but the history is %v", history)
		}
	}
}

func TestAMalformedPlanWritesNothing(t *testing.T) {
	for name, write := range map[string]string{
		"no action":          `{"target": ` + old + `, "resourceVersion": "1"}`,
		"no resourceVersion": `{"target": ` + old + `, "patch": {}}`,
		"no UID":             `{"target": {"kind": "Pod", "name": "a"}, "evict": {}}`,
		"no grace":           `{"target": ` + old + `, "resourceVersion": "1", "delete": {"graceSeconds": 0}}`,
		"another kind":       `{"target": {"kind": "Secret", "name": "a", "uid": "a"}, "resourceVersion": "1", "delete": {}}`,
	} {
		s := serve(t)
		_, err := s.ApplyDeparturePlan(t.Context(), snapshot("1"), departurePlan(t, `{"writes": [`+evict+`, `+write+`]}`))
		if err == nil || len(s.writes) > 0 {
			t.Errorf("%s: got error %v after %d writes", name, err, len(s.writes))
		}
	}
}

func TestRefusalsAndOtherFailuresAreCountedApart(t *testing.T) {
	s, budget := serve(t), `{"details": {"causes": [{"reason": "DisruptionBudget"}], "retryAfterSeconds": 10}}`
	for i, step := range []struct {
		code   int
		answer string
		count  uint32
	}{{429, budget, 1}, {429, budget, 2}, {429, "{}", 1}, {500, "<html>", 2}, {429, budget, 1}, {201, "{}", 0}} {
		s.code, s.answer = step.code, step.answer
		outcome, history := s.apply(t, `{"writes": [`+evict+`]}`)
		answer := history.Eviction
		if answer.Refusals != step.count || int(answer.Code) != step.code || history.UnansweredTime != nil || outcome.AskAgainAfter == 0 {
			t.Errorf("step %d: got %v and %+v", i, history, outcome)
		}
		if step.answer == budget && (answer.RetryAfterSeconds != 10 || answer.Causes[0] != "DisruptionBudget") {
			t.Errorf("step %d: got %v", i, answer)
		}
	}
}

func TestOnlyAWriteThatMayStillLandIsUnanswered(t *testing.T) {
	s := serve(t)
	s.code = 504
	if _, history := s.apply(t, `{"writes": [`+withdraw+`]}`); history.UnansweredTime == nil {
		t.Errorf("after a timeout: %v", history)
	}
	s = serve(t)
	s.code = 504
	if _, history := s.apply(t, `{"writes": [`+strings.Replace(withdraw, "TAKES_OUT_OF_SERVICE", "UNSPECIFIED", 1)+`]}`); history.UnansweredTime != nil {
		t.Errorf("after a timeout of a write that costs no endpoint: %v", history)
	}
	s = serve(t)
	s.Close()
	if _, history := s.apply(t, `{"writes": [`+withdraw+`]}`); history.UnansweredTime != nil || !history.RefusedWrite.NotSent {
		t.Errorf("after a refused connection: %v", history)
	}
}

func TestAWriteIsPendingUntilTheSnapshotShowsIt(t *testing.T) {
	s := serve(t)
	if _, history := s.apply(t, `{"writes": [`+withdraw+`]}`); history.PendingWrite == nil {
		t.Errorf("before: %v", history)
	}
	if history := s.Histories(snapshot("2").Pods, nil)[0]; history.PendingWrite != nil {
		t.Errorf("after: %v", history)
	}
}

func TestAPodThatIsReadAfreshStopsTheGoldenWritesAndNoOthers(t *testing.T) {
	content, err := os.ReadFile("../../golden/reads/pods.json")
	must(t, err)
	type golden struct {
		Name                       string
		Planned, Fresh             json.RawMessage
		StillServes, ServesAsKnown bool
	}
	other := strings.ReplaceAll(evict, "old", "other")
	onWitness := `{"floors": [{"leavingUids": ["old"], "witnessUids": ["web-1"]}], "writes": [` + evict + `, ` + other + `]}`
	onSiblings := `{"writes": [{"target": ` + old + `, "evict": {}, "restsOn": [{"serveAsKnown": {"selector": "app=web"}}]}, ` + other + `]}`
	for _, c := range decode[[]golden](t, content) {
		for text, isSent := range map[string]bool{onWitness: c.StillServes, onSiblings: c.ServesAsKnown} {
			s := serve(t)
			s.reads["web-1"], s.reads["pods"] = string(c.Fresh), `{"items": [`+string(c.Fresh)+`]}`
			var plan plannerv1.TerminationPlan
			must(t, protojson.Unmarshal([]byte(text), &plan))
			request := &plannerv1.PlanTerminationRequest{Now: timestamppb.Now(), Pods: []*plannerv1.Pod{convert(t, c.Planned, kube.FromPod)}}
			outcome, err := s.ApplyTerminationPlan(t.Context(), request, &plan)
			must(t, err)
			if want := map[bool]int{true: 2, false: 1}[isSent]; len(s.writes) != want {
				t.Errorf("%s: got %+v for %s", c.Name, outcome, text)
			}
		}
	}
}

func TestAWithdrawalCountsFromWhenTheSlicesShowIt(t *testing.T) {
	s, plan := serve(t), `{"withdrawals": [{"pod": `+old+`, "services": ["web"]}]}`
	slices := `{"items": [{"endpoints": [{"targetRef": {"name": "old"}, "conditions": {"ready": READY}}]}]}`
	s.reads["endpointslices"] = strings.ReplaceAll(slices, "READY", "null")
	if outcome, history := s.apply(t, plan); history.WithdrawalShownTime != nil || outcome.AskAgainAfter == 0 {
		t.Errorf("while it is ready: %v, %+v", history, outcome)
	}
	s.reads["endpointslices"] = strings.ReplaceAll(slices, "READY", "false")
	_, first := s.apply(t, plan)
	outcome, second := s.apply(t, plan)
	if first.WithdrawalShownTime == nil || first.WithdrawalShownTime.AsTime() != second.WithdrawalShownTime.AsTime() || outcome.AskAgainAfter != 0 {
		t.Errorf("once it is not: %v, then %v and %+v", first, second, outcome)
	}
	if _, history := s.apply(t, "{}"); history.WithdrawalShownTime != nil {
		t.Errorf("once no plan names it: %v", history)
	}
}

func TestANodeIsNotCalledDrainedWhileTheSnapshotLacksOneOfItsPods(t *testing.T) {
	s := serve(t)
	s.reads["pods"] = `{"items": [{"metadata": {"uid": "unseen"}}]}`
	drained := `{"target": {"kind": "Node", "name": "n1", "uid": "n1"}, "resourceVersion": "1", "nodeConditions": {"set": [{"type": "Drained", "status": "True"}]},
		"restsOn": [{"hasNothingMore": {"kind": "Node", "name": "n1", "uid": "n1"}}]}`
	if outcome, _ := s.apply(t, `{"writes": [`+drained+`]}`); len(s.writes) > 0 || len(outcome.Problems) != 1 {
		t.Errorf("got %+v", outcome)
	}
}

func TestAWriteIsSentOnlyIfWhatItRestsOnIsTrue(t *testing.T) {
	const (
		unchanged   = `{"unchanged": ` + old + `}`
		wantsNoPods = `{"wantsNoPods": {"kind": "Deployment", "namespace": "shop", "name": "web", "uid": "web"}}`
	)
	for _, c := range []struct {
		fact, resource, answer string
		sent                   int
	}{
		{unchanged, "old", `{"metadata": {"resourceVersion": "1"}}`, 1},
		{unchanged, "old", `{"metadata": {"resourceVersion": "2"}}`, 0},
		{wantsNoPods, "deployments", `{"items": []}`, 1},
		{wantsNoPods, "deployments", `{"items": [{"metadata": {"uid": "web"}, "spec": {"replicas": 0}}]}`, 1},
		{wantsNoPods, "deployments", `{"items": [{"metadata": {"uid": "successor"}, "spec": {"replicas": 1}}]}`, 1},
		{wantsNoPods, "deployments", `{"items": [{"metadata": {"uid": "web", "deletionTimestamp": "2030-01-01T00:00:00Z"}}]}`, 1},
		{wantsNoPods, "deployments", `{"items": [{"metadata": {"uid": "web"}, "spec": {"replicas": 1}}]}`, 0},
		{wantsNoPods, "deployments", `<html>`, 0},
		// A later planner's kind of fact reads as none.
		{`{}`, "", "", 0},
	} {
		s := serve(t)
		s.reads[c.resource] = c.answer
		outcome, _ := s.apply(t, `{"writes": [{"target": `+old+`, "resourceVersion": "1", "evict": {}, "restsOn": [`+c.fact+`]}]}`)
		if len(s.writes) != c.sent || len(outcome.Problems) != 1-c.sent {
			t.Errorf("%s with %s: got %+v", c.fact, c.answer, outcome)
		}
	}
}

func TestMarksAreLostOnlyIfSomebodyElseRemovesThem(t *testing.T) {
	s := serve(t)
	if _, history := s.apply(t, `{"writes": [`+withdraw+`]}`); history.FirstMarksLostTime != nil {
		t.Errorf("before the snapshot shows the patch: %v", history)
	}
	if history := s.Histories(snapshot("3").Pods, nil)[0]; history.FirstMarksLostTime == nil || history.LastMarksLostTime == nil {
		t.Errorf("after somebody has removed them: %v", history)
	}
	s = serve(t)
	s.apply(t, `{"writes": [`+withdraw+`]}`)
	s.apply(t, `{"writes": [{"target": `+old+`, "resourceVersion": "1", "patch": {"removeAnnotations": ["sluice.dev/withdrawn"]}}]}`)
	if history := s.Histories(snapshot("3").Pods, nil)[0]; history.FirstMarksLostTime != nil {
		t.Errorf("after a plan has removed them: %v", history)
	}
}

func TestAnOldSnapshotsWritesAreDropped(t *testing.T) {
	s, request := serve(t), snapshot("1")
	request.Now = timestamppb.New(time.Now().Add(-time.Minute))
	outcome, err := s.ApplyDeparturePlan(t.Context(), request, departurePlan(t, `{"writes": [`+evict+`]}`))
	if err != nil || len(s.writes) > 0 || outcome.AskAgainAfter == 0 {
		t.Errorf("got %+v and error %v", outcome, err)
	}
}
