package kube

import (
	"cmp"
	"net/http"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	plannerv1 "sluice.dev/sluice/proto/go/gen/sluice/planner/v1"
)

// A pod that no snapshot has shown for this long has gone.
const forgetAfter = 10 * time.Minute

type remembered struct {
	history *plannerv1.PodHistory
	// The accepted writes that no snapshot has shown yet, oldest first.
	pending []*plannerv1.TerminationWrite
	seen    time.Time
	// Whether our last patch left marks on the pod. If a later snapshot has none, somebody else removed them.
	marked bool
}

// Histories returns what the next request must say of its pods: the answers to their writes, the writes that
// the snapshot does not show yet, when the slices showed a withdrawal, and when somebody removed a pod's marks.
func (a *Applier) Histories(pods []*plannerv1.Pod, budgets []*plannerv1.Budget) (histories []*plannerv1.PodHistory) {
	a.lock.Lock()
	defer a.lock.Unlock()
	versions := map[string]string{}
	for _, budget := range budgets {
		versions[budget.Uid] = budget.ResourceVersion
	}
	for _, pod := range pods {
		known := a.pods[pod.Uid]
		if known == nil {
			continue
		}
		versions[pod.Uid] = pod.GetLifecycle().GetResourceVersion()
		// In order, since a snapshot cannot be past a follow-up before it is past the write that it followed.
		for len(known.pending) > 0 && versions[known.pending[0].Target.Uid] != known.pending[0].ResourceVersion {
			known.pending = known.pending[1:]
		}
		known.history.PendingWrite = nil
		if len(known.pending) > 0 {
			known.history.PendingWrite = known.pending[0]
		}
		if known.marked && known.history.PendingWrite == nil && !hasMark(pod.Annotations) {
			known.marked, known.history.LastMarksLostTime = false, timestamppb.Now()
			known.history.FirstMarksLostTime = cmp.Or(known.history.FirstMarksLostTime, known.history.LastMarksLostTime)
		}
		known.seen = time.Now()
		histories = append(histories, proto.CloneOf(known.history))
	}
	for uid, known := range a.pods {
		if time.Since(known.seen) > forgetAfter {
			delete(a.pods, uid)
		}
	}
	return histories
}

// history needs the lock.
func (a *Applier) history(uid string) *plannerv1.PodHistory {
	if a.pods[uid] == nil {
		a.pods[uid] = &remembered{history: &plannerv1.PodHistory{Uid: uid}, seen: time.Now()}
	}
	return a.pods[uid].history
}

// record files an answer. version is that of the object that the write left.
func (a *Applier) record(uid string, write *plannerv1.TerminationWrite, answer *plannerv1.Answer, version string) {
	a.lock.Lock()
	defer a.lock.Unlock()
	history, verdict := a.history(uid), classify(answer)
	answer.Time = timestamppb.Now()
	mayLandLate := verdict == failed && !answer.NotSent && (answer.Code == 0 || answer.Code == http.StatusGatewayTimeout)
	if mayLandLate && write.Effect == plannerv1.Effect_EFFECT_TAKES_OUT_OF_SERVICE {
		history.UnansweredTime = answer.Time
	}
	if write.GetEvict() != nil {
		history.Eviction = countOn(history.Eviction, answer)
		return
	}
	failure := &history.RefusedWrite
	if write.GetReserve() != nil || write.GetSetUnready() != nil {
		failure = &history.UnreadyWrite
	}
	switch {
	case verdict == conflict:
	case verdict != accepted:
		*failure = countOn(*failure, answer)
	case write.GetReserve() != nil:
		// The status write that follows may be the one that is refused, so its count must go on.
		history.ReservedTime = write.GetReserve().Time
	case write.GetSetUnready() != nil:
		*failure, history.ReservedTime = nil, nil
	default:
		*failure = nil
	}
	if patch := write.GetPatch(); verdict == accepted && patch != nil {
		known := a.pods[uid]
		known.marked = hasMark(patch.SetAnnotations) || (known.marked && len(patch.RemoveAnnotations) == 0)
	}
	if verdict == accepted && version != write.ResourceVersion {
		a.pods[uid].pending = append(a.pods[uid].pending, write)
	}
}

// countOn numbers a failure after the last one, if that was of the same sort.
func countOn(last, answer *plannerv1.Answer) *plannerv1.Answer {
	if classify(answer) == accepted {
		// A dry run that is accepted proves little, so it must not reset the real eviction's back-off.
		if answer.DryRun {
			answer.Refusals, answer.FirstRefusalTime = last.GetRefusals(), last.GetFirstRefusalTime()
		}
		return answer
	}
	answer.Refusals, answer.FirstRefusalTime = 1, answer.Time
	if last.GetRefusals() > 0 && (classify(last) == accepted || (classify(last) == refused) == (classify(answer) == refused)) {
		answer.Refusals, answer.FirstRefusalTime = last.Refusals+1, last.FirstRefusalTime
	}
	return answer
}

func hasMark(annotations map[string]string) bool {
	return slices.ContainsFunc(marks, func(key string) bool { return annotations[key] != "" })
}
