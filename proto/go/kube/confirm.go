package kube

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"

	"google.golang.org/protobuf/types/known/timestamppb"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"

	plannerv1 "sluice.dev/sluice/proto/go/gen/sluice/planner/v1"
)

// A snapshot may come from a cache, which can be behind by any amount. What a write relies on is read here from
// the API server itself.

// marks are the annotations that a departure stores on a pod.
var marks = []string{"sluice.dev/drain-state", "sluice.dev/withdrawn", "sluice.dev/removed-labels", "sluice.dev/requesters"}

// checkAssumption returns why a write must wait, unless this one of the facts that it rests on is true.
func (a *Applier) checkAssumption(ctx context.Context, round *round, write *plannerv1.TerminationWrite, assumption *plannerv1.Assumption) error {
	switch fact := assumption.GetFact().(type) {
	case *plannerv1.Assumption_Unchanged:
		return a.checkUnchanged(ctx, fact.Unchanged, write.ResourceVersion)
	case *plannerv1.Assumption_WantsNoPods:
		return a.checkWantsNoPods(ctx, fact.WantsNoPods)
	case *plannerv1.Assumption_HasNothingMore:
		return a.checkNothingElseOn(ctx, fact.HasNothingMore.GetName(), round)
	case *plannerv1.Assumption_ServeAsKnown:
		return a.checkSiblings(ctx, write.GetTarget().GetNamespace(), fact.ServeAsKnown, round)
	default:
		return errors.New("it rests on a kind of fact that this version does not know")
	}
}

func (a *Applier) checkUnchanged(ctx context.Context, object *plannerv1.ObjectRef, version string) error {
	path, err := objectPath(object)
	if err != nil {
		return err
	}
	var fresh metav1.PartialObjectMetadata
	if err := a.api.get(ctx, path, &fresh); err != nil {
		return err
	}
	if fresh.ResourceVersion != version {
		return fmt.Errorf("%s %s has changed since the snapshot", object.Kind, object.Name)
	}
	return nil
}

// checkWantsNoPods lists, so that it needs no right beyond those of an informer.
func (a *Applier) checkWantsNoPods(ctx context.Context, owner *plannerv1.ObjectRef) error {
	resource, isKnown := map[string]string{"ReplicaSet": "replicasets", "Deployment": "deployments"}[owner.GetKind()]
	if !isKnown {
		return fmt.Errorf("it rests on a %q, which this version cannot read", owner.GetKind())
	}
	var list struct {
		Items []struct {
			Metadata metav1.ObjectMeta
			Spec     struct{ Replicas *int32 }
		}
	}
	byName := fields.OneTermEqualSelector("metadata.name", owner.Name).String()
	path := fmt.Sprintf("/apis/apps/v1/namespaces/%s/%s?fieldSelector=%s", url.PathEscape(owner.Namespace), resource, url.QueryEscape(byName))
	if err := a.api.get(ctx, path, &list); err != nil {
		return err
	}
	for _, item := range list.Items {
		wantsPods := item.Metadata.DeletionTimestamp == nil && (item.Spec.Replicas == nil || *item.Spec.Replicas > 0)
		if wantsPods && string(item.Metadata.UID) == owner.Uid {
			return fmt.Errorf("%s %s wants pods after all", owner.Kind, owner.Name)
		}
	}
	return nil
}

func (a *Applier) checkSiblings(ctx context.Context, namespace string, siblings *plannerv1.Siblings, round *round) error {
	var list corev1.PodList
	path := fmt.Sprintf("/api/v1/namespaces/%s/pods?labelSelector=%s", url.PathEscape(namespace), url.QueryEscape(siblings.GetSelector()))
	if err := a.api.get(ctx, path, &list); err != nil {
		return err
	}
	known := map[string]string{}
	for _, pod := range round.pods {
		known[pod.Uid] = serving(pod, siblings.GetOwnerUid())
	}
	for _, pod := range All(list.Items, FromPod) {
		if state := serving(pod, siblings.GetOwnerUid()); state != "" && state != known[pod.Uid] {
			return fmt.Errorf("the snapshot does not show that pod %s %s", pod.Name, state)
		}
	}
	return nil
}

// serving is empty for a pod that has never served, is terminating, or lacks the owner.
func serving(pod *plannerv1.Pod, ownerUID string) string {
	lifecycle := pod.GetLifecycle()
	hasOwner := slices.ContainsFunc(lifecycle.GetOwners(), func(owner *plannerv1.OwnerRef) bool { return owner.Uid == ownerUID })
	_, isWithdrawn := pod.Annotations["sluice.dev/withdrawn"]
	start, unready := lifecycle.GetStartTime(), lifecycle.GetUnreadyTime()
	switch {
	case pod.DeletionTime != nil || (ownerUID != "" && !hasOwner):
		return ""
	case pod.Ready && isWithdrawn:
		return "is withdrawn"
	case pod.Ready:
		return "serves"
	case start != nil && unready != nil && start.AsTime().Before(unready.AsTime()):
		return "served until " + unready.AsTime().String()
	default:
		return ""
	}
}

// checkFloors returns, by UID, why a pod's write must wait.
func (a *Applier) checkFloors(ctx context.Context, round *round) map[string]error {
	pods, waiting := map[string]*plannerv1.Pod{}, map[string]error{}
	for _, pod := range round.pods {
		pods[pod.Uid] = pod
	}
	for _, floor := range round.floors {
		if len(floor.LeavingUids) == 0 {
			continue
		}
		for _, uid := range floor.WitnessUids {
			if err := a.checkServes(ctx, pods[uid]); err != nil {
				for _, leaving := range floor.LeavingUids {
					waiting[leaving] = err
				}
				break
			}
		}
	}
	return waiting
}

func (a *Applier) checkServes(ctx context.Context, witness *plannerv1.Pod) error {
	if witness == nil {
		return errors.New("it relies on a pod that is not in the snapshot")
	}
	var fresh corev1.Pod
	path := fmt.Sprintf("/api/v1/namespaces/%s/pods/%s", url.PathEscape(witness.Namespace), url.PathEscape(witness.Name))
	if err := a.api.get(ctx, path, &fresh); err != nil {
		return fmt.Errorf("it relies on pod %s: %w", witness.Name, err)
	}
	// A mark that the plan has not seen may say that the pod is withdrawn, or that its eviction was let through.
	hasNewMark := slices.ContainsFunc(marks, func(key string) bool {
		value, isThere := fresh.Annotations[key]
		planned, wasThere := witness.Annotations[key]
		return isThere && (!wasThere || value != planned)
	})
	isFinished := fresh.Status.Phase == corev1.PodSucceeded || fresh.Status.Phase == corev1.PodFailed
	// One that has been unready in between may be too new to count, for its balancer or its minReadySeconds.
	ready, since := podCondition(&fresh, corev1.PodReady, corev1.ConditionTrue), witness.GetLifecycle().GetReadyTime()
	isReady := ready != nil && (since == nil || ready.LastTransitionTime.Time.Equal(since.AsTime()))
	isSame := string(fresh.UID) == witness.Uid && maps.Equal(fresh.Labels, witness.Labels)
	if !isSame || !isReady || hasNewMark || isFinished || fresh.DeletionTimestamp != nil {
		return fmt.Errorf("it relies on pod %s, which no longer serves", witness.Name)
	}
	return nil
}

func (a *Applier) checkNothingElseOn(ctx context.Context, node string, round *round) error {
	var pods corev1.PodList
	var attachments storagev1.VolumeAttachmentList
	if err := errors.Join(
		a.api.get(ctx, "/api/v1/pods?fieldSelector="+url.QueryEscape("spec.nodeName="+node), &pods),
		a.api.get(ctx, "/apis/storage.k8s.io/v1/volumeattachments", &attachments),
	); err != nil {
		return err
	}
	known := map[string]bool{}
	for _, pod := range round.pods {
		known[pod.Uid] = pod.NodeName == node
	}
	for _, attachment := range round.attachments {
		known[attachment.Name] = attachment.NodeName == node
	}
	for _, pod := range pods.Items {
		if !known[string(pod.UID)] {
			return fmt.Errorf("the snapshot lacks its pod %s/%s", pod.Namespace, pod.Name)
		}
	}
	for _, attachment := range attachments.Items {
		if attachment.Spec.NodeName == node && !known[attachment.Name] {
			return fmt.Errorf("the snapshot lacks its VolumeAttachment %s", attachment.Name)
		}
	}
	return nil
}

// lookForWithdrawals notes when the slices first show each withdrawal. The pod's delay counts from then.
func (a *Applier) lookForWithdrawals(ctx context.Context, round *round, outcome *Outcome) {
	shown, ready := map[string]bool{}, map[[2]string]map[string]bool{}
	for _, withdrawal := range round.withdrawals {
		pod := withdrawal.GetPod()
		shown[pod.GetUid()] = true
		for _, service := range withdrawal.Services {
			key := [2]string{pod.GetNamespace(), service}
			if _, listed := ready[key]; !listed {
				var err error
				if ready[key], err = a.readyPods(ctx, pod.GetNamespace(), service); err != nil {
					outcome.fail(err)
				}
			}
			if ready[key] == nil || ready[key][pod.GetName()] {
				shown[pod.GetUid()] = false
			}
		}
	}
	a.lock.Lock()
	defer a.lock.Unlock()
	for _, pod := range round.pods {
		isShown, isNamed := shown[pod.Uid]
		if !isNamed && a.pods[pod.Uid] == nil {
			continue
		}
		history := a.history(pod.Uid)
		if isNamed && (!isShown || history.WithdrawalShownTime == nil) {
			outcome.askWithin(shortPause)
		}
		if !isShown {
			history.WithdrawalShownTime = nil
		} else if history.WithdrawalShownTime == nil {
			history.WithdrawalShownTime = timestamppb.Now()
		}
	}
}

// readyPods is the set of the pods' names that a Service's slices list as ready.
func (a *Applier) readyPods(ctx context.Context, namespace, service string) (map[string]bool, error) {
	var list discoveryv1.EndpointSliceList
	path := fmt.Sprintf("/apis/discovery.k8s.io/v1/namespaces/%s/endpointslices?labelSelector=%s",
		url.PathEscape(namespace), url.QueryEscape(discoveryv1.LabelServiceName+"="+service))
	if err := a.api.get(ctx, path, &list); err != nil {
		return nil, err
	}
	ready := map[string]bool{}
	for _, slice := range list.Items {
		for _, endpoint := range slice.Endpoints {
			if endpoint.Conditions.Ready == nil || *endpoint.Conditions.Ready {
				ready[orZero(endpoint.TargetRef).Name] = true
			}
		}
	}
	return ready, nil
}
