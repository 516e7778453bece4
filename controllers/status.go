package controllers

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/zklease/zklease/api/v1alpha1"
	"github.com/zklease/zklease/internal/lock"
	"github.com/zklease/zklease/internal/store/redisstore"
)

// report writes the lock's status if it has changed, and its turn has come.
func (r *lockReconciler) report(ctx context.Context, resource *v1alpha1.DistributedLock, found standing) error {
	ref, before := refOf(resource), *resource.Status.DeepCopy()
	ready := r.describe(ctx, resource, found)
	if isAboutPath(ready.Reason) || ready.Reason == v1alpha1.ReasonRedisUnavailable || ready.Reason == v1alpha1.ReasonRedisUnsuitable {
		// No watch fires when an ACL is corrected, a rival lets go, or Redis is mended.
		r.queue.after(ref, recheckDelay(ready))
	}
	if equality.Semantic.DeepEqual(before, resource.Status) {
		return nil
	}
	if wait := time.Until(r.queue.pace(ref).written.Add(statusGap)); wait > 0 && len(before.Conditions) > 0 {
		r.queue.after(ref, wait)
		return nil
	}
	if err := r.client.Status().Update(ctx, resource); err != nil {
		return err
	}
	r.queue.adjust(ref, func(pace *pace) { pace.written = time.Now() })

	was := meta.FindStatusCondition(before.Conditions, v1alpha1.ConditionReady)
	if isOwnFault(ready.Reason) && (was == nil || was.Reason != ready.Reason) {
		r.log.Warn("refused a lock", "lock", ref, "reason", ready.Reason, "cause", ready.Message)
		warn(r.events, resource, nil, ready.Reason, "Publish", ready.Message)
	}
	return nil
}

// isOwnFault reports whether a reason is particular to one lock. An Event on every lock for an outage would be a flood.
func isOwnFault(reason string) bool {
	return isAboutPath(reason) || reason == v1alpha1.ReasonPathNotAllowed || reason == v1alpha1.ReasonAccessRequired
}

// recheckDelay grows while nobody mends the cause. A conflict is settled from memory, so it is cheap to recheck.
func recheckDelay(ready metav1.Condition) time.Duration {
	if ready.Reason == v1alpha1.ReasonPathConflict {
		return time.Second
	}
	return min(max(time.Since(ready.LastTransitionTime.Time)/10, time.Second), 30*time.Second)
}

// describe fills in the resource's status, and returns its Ready condition.
func (r *lockReconciler) describe(ctx context.Context, resource *v1alpha1.DistributedLock, found standing) metav1.Condition {
	status := &resource.Status
	ready := metav1.Condition{
		Type: v1alpha1.ConditionReady, ObservedGeneration: resource.Generation,
		Status: metav1.ConditionTrue, Reason: v1alpha1.ReasonPublished, Message: "pods can take this lock",
	}
	if found.refusal != nil {
		ready.Status, ready.Reason, ready.Message = metav1.ConditionFalse, found.refusal.Reason, found.refusal.Message
	}
	meta.SetStatusCondition(&status.Conditions, ready)
	if examined := r.steward.safety.Load(); examined != nil {
		safety := *examined
		safety.ObservedGeneration = resource.Generation
		meta.SetStatusCondition(&status.Conditions, safety)
	}
	status.ObservedGeneration, status.Ensemble, status.OperatorLease = resource.Generation, r.config.ZooKeeper.Connect, r.config.Namespace+"/"+Name
	if inRedis(resource) {
		status.Ensemble = r.config.Redis.Addresses
	}

	switch ready.Reason {
	case v1alpha1.ReasonZooKeeperUnavailable, v1alpha1.ReasonForeignRoot, v1alpha1.ReasonACLsSkipped, v1alpha1.ReasonRedisUnavailable:
		// The last sample is the best that there is.
	case v1alpha1.ReasonRecovering:
		// The path stays, as the record of the lock's claim to it.
		r.describeQueue(ctx, resource, lock.Occupancy{})
	default:
		status.Path = ""
		if found.published != nil {
			status.Path = r.config.ZooKeeper.Chroot() + found.published.Path
			if found.published.Redis != nil {
				status.Path = redisstore.Prefix(found.published.Ref)
			}
		}
		r.describeQueue(ctx, resource, found.Occupancy())
	}
	return *meta.FindStatusCondition(status.Conditions, v1alpha1.ConditionReady)
}

func (r *lockReconciler) describeQueue(ctx context.Context, resource *v1alpha1.DistributedLock, occupancy lock.Occupancy) {
	status := &resource.Status
	status.Held, status.Waiting, status.Approximate = int32(occupancy.Held()), int32(occupancy.Waiting()), occupancy.Approximate
	status.Holders, status.Waiters = contenders(occupancy.Holders, resource.Namespace), contenders(occupancy.Waiters, resource.Namespace)
	for i := range status.Holders {
		status.Holders[i].Suspect = r.pods.suspicion(ctx, occupancy.Holders[i])
	}

	status.Holder = ""
	if len(status.Holders) > 0 {
		status.Holder = status.Holders[0].Who()
		if status.Holders[0].Suspect != "" {
			status.Holder += " (suspect)"
		}
	}
	if more := len(occupancy.Holders) - 1; occupancy.MoreHeld > 0 {
		status.Holder = strings.TrimSpace(fmt.Sprintf("%s +~%d", status.Holder, more+occupancy.MoreHeld))
	} else if more > 0 {
		status.Holder += fmt.Sprintf(" +%d", more)
	}
}

func contenders(occupants []lock.Occupant, namespace string) (listed []v1alpha1.Contender) {
	// Any client of an open lock can write a note, and a status must stay small enough to store.
	short := func(text string) string { return fmt.Sprintf("%.256s", text) }
	for _, occupant := range occupants[:min(len(occupants), v1alpha1.MaxListed)] {
		contender := v1alpha1.Contender{
			Pod:     short(occupant.Pod),
			Owner:   short(occupant.Owner),
			Key:     short(strings.ToValidUTF8(occupant.Key, "\uFFFD")),
			Mode:    string(occupant.Mode),
			Permits: int32(occupant.Permits),
			Since:   metav1.NewTime(cmp.Or(occupant.Since.Truncate(time.Second), time.Unix(0, 0))),
			Foreign: occupant.Foreign,
		}
		if occupant.Namespace != namespace {
			contender.Namespace = short(occupant.Namespace)
		}
		listed = append(listed, contender)
	}
	return listed
}
