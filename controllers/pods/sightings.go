package pods

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/zklease/zklease/controllers/metrics"
	"github.com/zklease/zklease/controllers/report"
	"github.com/zklease/zklease/controllers/takeover"
	"github.com/zklease/zklease/controllers/zkadmin"
	"github.com/zklease/zklease/internal/lock"
)

// sighting is the little that is kept of a pod's places in one lock, as there can be very many.
type sighting struct {
	pod lock.Pod
	// holders have no Owner. The key is their Since in nanoseconds, which tells one from another.
	holders map[int64]lock.Caller
}

func sightingsOf(sample *lock.Sample) map[string]sighting {
	pods := map[string]sighting{}
	for _, place := range sample.Places {
		if place.Note == nil {
			continue
		}
		pod := place.Note.Pod
		if _, known := pods[pod.UID]; !known {
			pods[pod.UID] = sighting{pod: pod, holders: map[int64]lock.Caller{}}
		}
		for _, caller := range place.Note.Front {
			if caller.Owner = ""; place.Granted {
				pods[pod.UID].holders[caller.Since.UnixNano()] = caller
			}
		}
	}
	return pods
}

// Observe takes in a lock's sample. Only a sidecar frees a crashed container's lease, so that is reported
// when the lease has gone. Until then the sidecar is told again: the news may have gone with an old session.
func (c *Controller) Observe(ctx context.Context, term *takeover.Term, def *lock.Definition, sample *lock.Sample) error {
	now := sightingsOf(sample)
	c.mu.Lock()
	before := c.seen[def.Ref]
	if c.seen[def.Ref] = now; len(now) == 0 {
		delete(c.seen, def.Ref)
	}
	c.mu.Unlock()

	for uid, was := range before {
		containers, _ := c.containers(ctx, was.pod)
		for id, holder := range was.holders {
			_, stays := now[uid].holders[id]
			if verdict := containers.Judge(holder); verdict.Dead && !stays {
				c.noteFreed(def, was.pod, "container", verdict.Why)
			}
		}
	}
	for _, is := range now {
		containers, _ := c.containers(ctx, is.pod)
		if slices.ContainsFunc(slices.Collect(maps.Values(is.holders)), func(holder lock.Caller) bool { return containers.Judge(holder).Dead }) {
			if err := term.TellContainers(is.pod, containers); err != nil && !errors.Is(err, zkadmin.ErrNoMailbox) {
				return err
			}
		}
	}
	return nil
}

// wakeLocks can pass over a lock that the pod joined since its last sample, because that one is due already.
func (c *Controller) wakeLocks(podUID string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for ref, pods := range c.seen {
		if _, seen := pods[podUID]; seen {
			c.queue.Now(ref)
		}
	}
}

// OfEndedPods picks the places that no sidecar is left to give up.
func (c *Controller) OfEndedPods(places []lock.Place) (dead []lock.Place) {
	for _, place := range places {
		if place.Note == nil {
			continue
		}
		if _, ended := c.ended.Get(place.Note.Pod.UID); ended {
			dead = append(dead, place)
		}
	}
	return dead
}

// NoteEvicted reports that the operator has removed such places.
func (c *Controller) NoteEvicted(def *lock.Definition, places []lock.Place) {
	for _, place := range places {
		c.mu.Lock()
		delete(c.seen[def.Ref], place.Note.Pod.UID)
		c.mu.Unlock()
		if place.Granted {
			c.noteFreed(def, place.Note.Pod, "pod", "the pod has ended")
		}
	}
}

func (c *Controller) noteFreed(def *lock.Definition, pod lock.Pod, ended, why string) {
	c.log.Info("freed a dead holder's lease", "lock", def.Ref, "pod", pod.Namespace+"/"+pod.Name, "cause", why)
	report.Warn(c.events, report.LockReference(def), report.PodReference(pod), "LeaseFreed", "Release",
		fmt.Sprintf("Freed a lease of pod %s/%s: %s", pod.Namespace, pod.Name, why))
	metrics.FreedLeases.WithLabelValues(ended).Inc()
}
