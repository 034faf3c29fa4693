package kube

import (
	"errors"
	"slices"

	"google.golang.org/protobuf/proto"

	plannerv1 "sluice.dev/sluice/proto/go/gen/sluice/planner/v1"
)

// job is one write of a plan, with the earlier ones that it follows.
type job struct {
	write   *plannerv1.TerminationWrite
	follows []*job
	// The one of them that has the same target.
	versionFrom *job
	// Once done is closed, problem is nil if the write was accepted, and version is what it left its target at.
	done    chan struct{}
	problem error
	version string
}

// inOrder takes a plan's writes and then its follow-ups. Each follows the last one before it for its target, and for
// each of its pods.
func inOrder(writes []*plannerv1.TerminationWrite) (jobs []*job) {
	byPod, byTarget := map[string]*job{}, map[string]*job{}
	for _, write := range writes {
		next := &job{write: write, versionFrom: byTarget[write.Target.Uid], done: make(chan struct{})}
		byTarget[write.Target.Uid] = next
		next.follows = []*job{next.versionFrom}
		for _, pod := range podsOf(write) {
			next.follows = append(next.follows, byPod[pod.GetUid()])
			byPod[pod.GetUid()] = next
		}
		next.follows = slices.DeleteFunc(next.follows, func(it *job) bool { return it == nil || it == next })
		jobs = append(jobs, next)
	}
	return jobs
}

func (j *job) run(send func(*plannerv1.TerminationWrite) (string, error)) {
	defer close(j.done)
	for _, earlier := range j.follows {
		if <-earlier.done; earlier.problem != nil {
			j.problem = errors.New("a write that it follows was not accepted")
			return
		}
	}
	write := proto.CloneOf(j.write)
	if j.versionFrom != nil {
		write.ResourceVersion = j.versionFrom.version
	}
	j.version, j.problem = send(write)
}
