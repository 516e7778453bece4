package locks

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
	"github.com/zklease/zklease/controllers/report"
	"github.com/zklease/zklease/internal/lock"
)

// writeStatus does so if it has changed, and the last write is long enough ago.
func (p *pass) writeStatus(ctx context.Context) error {
	ref, resource, before := p.ref, p.resource, *p.resource.Status.DeepCopy()
	ready := p.describe(ctx)
	if report.IsAboutPath(ready.Reason) || p.term != nil && p.sample == nil {
		// No watch fires when an ACL is corrected, a rival lets go, or a backend is mended.
		p.Queue.After(ref, recheckDelay(ready))
	}
	if equality.Semantic.DeepEqual(before, resource.Status) {
		return nil
	}
	if wait := p.Queue.UntilWritable(ref); wait > 0 && len(before.Conditions) > 0 {
		p.Queue.After(ref, wait)
		return nil
	}
	if err := p.Client.Status().Update(ctx, resource); err != nil {
		return err
	}
	p.Queue.NoteWritten(ref)

	was := meta.FindStatusCondition(before.Conditions, v1alpha1.ConditionReady)
	if isOwnFault(ready.Reason) && (was == nil || was.Reason != ready.Reason) {
		p.Log.Warn("refused a lock", "lock", ref, "reason", ready.Reason, "cause", ready.Message)
		report.Warn(p.Events, resource, nil, ready.Reason, "Publish", ready.Message)
	}
	return nil
}

// isOwnFault reports whether a reason is particular to one lock. An Event on every lock for an outage would be a flood.
func isOwnFault(reason string) bool {
	return report.IsAboutPath(reason) || reason == v1alpha1.ReasonPathNotAllowed || reason == v1alpha1.ReasonAccessRequired
}

// recheckDelay grows while nobody mends the cause. A conflict is settled from memory, so it is cheap to recheck.
func recheckDelay(ready metav1.Condition) time.Duration {
	if ready.Reason == v1alpha1.ReasonPathConflict {
		return time.Second
	}
	return min(max(time.Since(ready.LastTransitionTime.Time)/10, time.Second), 30*time.Second)
}

// describe fills in the resource's status, and returns its Ready condition.
func (p *pass) describe(ctx context.Context) metav1.Condition {
	resource, status := p.resource, &p.resource.Status
	ready := metav1.Condition{
		Type: v1alpha1.ConditionReady, ObservedGeneration: resource.Generation,
		Status: metav1.ConditionTrue, Reason: v1alpha1.ReasonPublished, Message: "pods can take this lock",
	}
	if p.refusal != nil {
		ready.Status, ready.Reason, ready.Message = metav1.ConditionFalse, p.refusal.Reason, p.refusal.Message
	}
	meta.SetStatusCondition(&status.Conditions, ready)
	if examined := p.Takeover.Safety.Load(); examined != nil {
		safety := *examined
		safety.ObservedGeneration = resource.Generation
		meta.SetStatusCondition(&status.Conditions, safety)
	}
	status.ObservedGeneration, status.OperatorLease = resource.Generation, p.OperatorLease
	status.Ensemble = p.Backends[lock.Backend(resource.Spec.Backend)].Address()

	// Without a new sample, the last is the best that there is.
	if p.sample != nil {
		if status.Path = ""; p.Published != nil {
			status.Path = p.Backends[p.Backend()].Path(p.Published)
		}
		p.describeQueue(ctx, p.sample.WithoutIdle().Occupancy())
	} else if ready.Reason == v1alpha1.ReasonRecovering {
		// The holders went with ZooKeeper's data. The path stays, as the record of the lock's claim to it.
		p.describeQueue(ctx, lock.Occupancy{})
	}
	return *meta.FindStatusCondition(status.Conditions, v1alpha1.ConditionReady)
}

func (p *pass) describeQueue(ctx context.Context, occupancy lock.Occupancy) {
	resource, status := p.resource, &p.resource.Status
	status.Held, status.Waiting, status.Approximate = int32(occupancy.Held()), int32(occupancy.Waiting()), occupancy.Approximate
	status.Holders, status.Waiters = contenders(occupancy.Holders, resource.Namespace), contenders(occupancy.Waiters, resource.Namespace)
	for i := range status.Holders {
		status.Holders[i].Suspect = p.Pods.Suspicion(ctx, occupancy.Holders[i])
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
