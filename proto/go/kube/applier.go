package kube

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	plannerv1 "sluice.dev/sluice/proto/go/gen/sluice/planner/v1"
)

const (
	// A plan's facts grow stale, so a write that has not begun this long after its snapshot is dropped.
	planLifetime = 5 * time.Second
	writesAtOnce = 16
	// Long enough for a cache to show a write, or for a slice controller to react.
	shortPause = 200 * time.Millisecond
	retryPause = time.Second
)

// Applier carries out the plans of drains and departures, and remembers between them what the planner
// cannot see in a snapshot.
//
// For each round: set the request's Histories from [Applier.Histories], call the planner, and pass the request
// and its plan to an Apply method. Rounds for one namespace must not overlap. Losing an Applier, as in a
// restart, only costs time.
type Applier struct {
	// TerminateInstance ends a Node's machine. It is needed only with the policy's instance_provider.
	TerminateInstance func(ctx context.Context, providerID string) error

	api  apiServer
	lock sync.Mutex
	// By the pod's UID.
	pods map[string]*remembered
}

// NewApplier takes a client that authenticates to the API server, and that server's URL. With client-go, they
// are rest.HTTPClientFor(config) and config.Host. A clientset would not do: it retries a refused eviction by itself.
func NewApplier(client *http.Client, host string) *Applier {
	return &Applier{api: apiServer{client, strings.TrimSuffix(host, "/")}, pods: map[string]*remembered{}}
}

// Outcome says how a round went.
type Outcome struct {
	// Applied is how many of the plan's writes were accepted.
	Applied int
	// Problems are the writes that failed or had to wait. They are for the log: a later plan tries again, and
	// its blockers say what a person should do.
	Problems []error
	// AskAgainAfter is when to plan again even if nothing changes. Zero means that only a change can bring progress.
	AskAgainAfter time.Duration
}

// ApplyTerminationPlan carries out a plan of PlanTermination. It returns an error only for a malformed plan, or
// one with a kind of write that this version does not know, and then writes nothing.
func (a *Applier) ApplyTerminationPlan(ctx context.Context, request *plannerv1.PlanTerminationRequest, plan *plannerv1.TerminationPlan) (Outcome, error) {
	var floors []*plannerv1.Floor
	for _, floor := range plan.GetFloors() {
		floors = append(floors, &plannerv1.Floor{LeavingUids: floor.LeavingUids, WitnessUids: floor.WitnessUids})
	}
	return a.apply(ctx, &round{
		taken: request.GetNow(), pods: request.GetPods(), attachments: request.GetVolumeAttachments(),
		writes: plan.GetWrites(), followUps: plan.GetFollowUps(),
		floors: floors, withdrawals: plan.GetWithdrawals(), recheck: plan.GetRecheckTime(),
	})
}

// ApplyDeparturePlan does the same for a plan of PlanDepartures.
func (a *Applier) ApplyDeparturePlan(ctx context.Context, request *plannerv1.PlanDeparturesRequest, plan *plannerv1.DeparturePlan) (Outcome, error) {
	return a.apply(ctx, &round{
		taken: request.GetNow(), pods: request.GetPods(),
		writes: plan.GetWrites(), followUps: plan.GetFollowUps(),
		floors: plan.GetFloors(), withdrawals: plan.GetWithdrawals(), recheck: plan.GetRecheckTime(),
	})
}

// ApplyDrainPlan does the same for a plan of PlanDrains, which writes to no pod.
func (a *Applier) ApplyDrainPlan(ctx context.Context, request *plannerv1.PlanDrainsRequest, plan *plannerv1.DrainPlan) (Outcome, error) {
	return a.send(ctx, &round{
		taken: request.GetNow(), pods: request.GetPods(), attachments: request.GetVolumeAttachments(),
		writes: plan.GetWrites(), recheck: plan.GetRecheckTime(),
	})
}

// round is what the three kinds of request and plan have in common.
type round struct {
	taken, recheck *timestamppb.Timestamp
	pods           []*plannerv1.Pod
	attachments    []*plannerv1.VolumeAttachment
	writes         []*plannerv1.TerminationWrite
	followUps      []*plannerv1.TerminationWrite
	floors         []*plannerv1.Floor
	withdrawals    []*plannerv1.Withdrawal
}

func (a *Applier) apply(ctx context.Context, round *round) (Outcome, error) {
	outcome, err := a.send(ctx, round)
	if err == nil {
		a.lookForWithdrawals(ctx, round, &outcome)
	}
	return outcome, err
}

func (a *Applier) send(ctx context.Context, round *round) (outcome Outcome, err error) {
	writes := slices.Concat(round.writes, round.followUps)
	for i, write := range writes {
		if _, err = terminationRequest(write); err != nil {
			return Outcome{}, fmt.Errorf("write %d of the plan: %w", i+1, err)
		}
	}
	waiting := a.checkFloors(ctx, round)
	slots := make(chan struct{}, writesAtOnce)
	jobs := inOrder(writes)
	for _, job := range jobs {
		go job.run(func(write *plannerv1.TerminationWrite) (string, error) {
			if problem := waiting[write.GetTarget().GetUid()]; problem != nil {
				return "", problem
			}
			slots <- struct{}{}
			defer func() { <-slots }()
			return a.write(ctx, round, write)
		})
	}
	for _, job := range jobs {
		<-job.done
		if write := job.write; job.problem == nil {
			outcome.Applied++
			outcome.askWithin(shortPause)
		} else {
			outcome.fail(fmt.Errorf("%s of %s %s: %w", write.Reason, write.Target.Kind, write.Target.Name, job.problem))
		}
	}
	if round.recheck != nil {
		outcome.askWithin(time.Until(round.recheck.AsTime()))
	}
	return outcome, nil
}

// write returns the resourceVersion that the target is left at.
func (a *Applier) write(ctx context.Context, round *round, write *plannerv1.TerminationWrite) (string, error) {
	request, err := terminationRequest(write)
	if err != nil {
		return "", err
	}
	for _, assumption := range write.RestsOn {
		if err := a.checkAssumption(ctx, round, write, assumption); err != nil {
			return "", err
		}
	}
	if time.Since(round.taken.AsTime()) > planLifetime {
		return "", errors.New("its snapshot is too old")
	}
	if request == nil {
		if a.TerminateInstance == nil {
			return "", errors.New("the Applier has no TerminateInstance")
		}
		return "", a.TerminateInstance(ctx, write.GetTerminateInstance().ProviderId)
	}
	answer, version := a.api.write(ctx, request)
	answer.DryRun = write.GetEvict().GetDryRun()
	for _, pod := range podsOf(write) {
		a.record(pod.GetUid(), write, proto.CloneOf(answer), version)
	}
	if classify(answer) != accepted {
		return "", fmt.Errorf("status %d: %s", answer.Code, answer.Message)
	}
	return version, nil
}

// podsOf is the pods in whose histories a write belongs.
func podsOf(write *plannerv1.TerminationWrite) []*plannerv1.ObjectRef {
	if reservation := write.GetReserve(); reservation != nil {
		return append([]*plannerv1.ObjectRef{reservation.Pod}, reservation.OtherPods...)
	}
	if write.GetTarget().GetKind() == "Pod" {
		return []*plannerv1.ObjectRef{write.Target}
	}
	return nil
}

func (o *Outcome) fail(problem error) {
	o.Problems = append(o.Problems, problem)
	o.askWithin(retryPause)
}

func (o *Outcome) askWithin(wait time.Duration) {
	if wait = max(wait, time.Millisecond); o.AskAgainAfter == 0 || wait < o.AskAgainAfter {
		o.AskAgainAfter = wait
	}
}
