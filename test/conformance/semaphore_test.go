package conformance

import (
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/zklease/zklease/test/testbed"
)

func TestPermitsInUseNeverExceedTheLimit(t *testing.T) {
	const limit = 4
	forEach(t, slices.Concat(one(semaphore(limit)), strict(semaphore(limit))), func(w *world) {
		permits := func(caller int) int64 { return int64(caller/3%3 + 1) }
		var inUse atomic.Int64
		w.contend(12, func(caller, _ int) []string { return []string{fmt.Sprint("permits=", permits(caller))} },
			func(caller, _ int, _ testbed.Reply) error {
				defer inUse.Add(-permits(caller))
				if now := inUse.Add(permits(caller)); now > limit {
					return fmt.Errorf("%d permits are in use", now)
				}
				time.Sleep(time.Millisecond)
				return nil
			})
	})
}

func TestTriesAtOnceTakeExactlyTheFreePermits(t *testing.T) {
	forEach(t, one(semaphore(3)), func(w *world) {
		for range 3 {
			for _, pods := range [][]*pod{{w.a, w.b, w.c}, {w.a, w.a, w.a}, {w.a, w.a, w.b, w.b, w.c}} {
				if granted := w.tryTogether(pods...); granted != 3 {
					w.Fatalf("%d of %d tries were granted, want 3", granted, len(pods))
				}
			}
		}
	})
}

func TestABurstOfTriesOnARoomySemaphoreIsAllGranted(t *testing.T) {
	const tries = 300
	// The other tests would use up the two seconds that a try has.
	forEachAlone(t, semaphore(10_000), func(w *world) {
		if granted := w.tryTogether(slices.Repeat(w.pods, tries/len(w.pods))...); granted != tries {
			w.Fatalf("%d of %d tries were granted", granted, tries)
		}
	})
}

func TestALargeRequestIsNotPassedAndTakesAllAtOnce(t *testing.T) {
	forEach(t, one(semaphore(3)), func(w *world) {
		lease := w.a.MustAcquire(w, it)
		large := w.queue(w.b, "permits=3")
		outlastBatching()
		w.isBusy(w.c, it)
		small := w.queue(w.c)
		w.a.MustRelease(w, lease.ID)
		lease = large.granted()
		w.awaitCount(3, 1)
		w.b.MustRelease(w, lease.ID)
		small.granted()
	})
}

func TestNoPermitIdlesOnceALargeRequestGivesUp(t *testing.T) {
	forEach(t, one(semaphore(3)), func(w *world) {
		w.a.MustAcquire(w, it)
		large, first, second := w.queue(w.b, "permits=3"), w.queue(w.c), w.queue(w.a)
		large.hangUp()
		first.granted()
		second.granted()
	})
}

func TestAThousandPermitsComeAndGoTogether(t *testing.T) {
	forEach(t, one(semaphore(1001)), func(w *world) {
		lease := w.a.MustAcquire(w, it, "permits=1000")
		w.awaitCount(1000, 0)
		next := w.queue(w.b, "permits=2")
		w.a.Release(w.Context(), lease.ID)
		next.granted()
	})
}

func TestGrowingWakesWaitersAndShrinkingDrains(t *testing.T) {
	forEach(t, one(semaphore(0)), func(w *world) {
		w.isBusy(w.a, it)
		waiters := []*pending{w.queue(w.a), w.queue(w.b), w.queue(w.c), w.queue(w.a)}

		w.declare(it, semaphore(1))
		leases := []testbed.Reply{waiters[0].granted()}
		w.awaitCount(1, 3)
		w.declare(it, semaphore(3))
		leases = append(leases, waiters[1].granted(), waiters[2].granted())
		w.declare(it, semaphore(1))
		for i, lease := range leases {
			w.awaitCount(3-i, 1)
			waiters[3].stillWaits()
			waiters[i].pod.MustRelease(w, lease.ID)
		}
		waiters[3].granted()
	})
}

func TestMorePermitsThanTheLimitWouldDeadlock(t *testing.T) {
	forEach(t, one(semaphore(3)), func(w *world) {
		w.refused(w.a.Acquire(w.Context(), it, "permits=4"), "would_deadlock")
		w.a.MustAcquire(w, it)
		large, small := w.queue(w.b, "permits=3"), w.queue(w.c)
		w.declare(it, semaphore(2))
		large.refused("would_deadlock")
		small.granted()
	})
}
