package conformance

import (
	"cmp"
	"fmt"
	"net/http"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/zklease/zklease/internal/lock"
	"github.com/zklease/zklease/test/testbed"
)

// contend has callers of every pod take a lock over and over, and run section while they hold it.
func (w *world) contend(rounds int, options func(caller, round int) []string, section func(caller, round int, lease testbed.Reply) error) {
	w.Helper()
	const callers = 12
	group, ctx := errgroup.WithContext(w.Context())
	for caller := range callers {
		p := w.pods[caller%len(w.pods)]
		group.Go(func() error {
			for round := range rounds {
				lease := p.Acquire(ctx, it, append(options(caller, round), "wait=60s")...)
				if err := lease.Want(http.StatusOK); err != nil {
					return err
				}
				if err := cmp.Or(section(caller, round, lease), p.Release(ctx, lease.ID).Want(http.StatusNoContent)); err != nil {
					return err
				}
			}
			return nil
		})
	}
	w.must(group.Wait())
}

func TestOneHolderAtATimeWithRisingTokens(t *testing.T) {
	forEach(t, slices.Concat(exclusive, strict(exclusive...)), func(w *world) {
		var inside, lastToken atomic.Int64
		w.contend(15, func(int, int) []string { return nil }, func(_, _ int, lease testbed.Reply) error {
			defer inside.Add(-1)
			if inside.Add(1) > 1 {
				return fmt.Errorf("a second holder was granted %v", lease)
			}
			runtime.Gosched()
			if last := lastToken.Swap(lease.Token); w.def.Type != lock.Semaphore && lease.Token <= last || lease.Token >= 1<<53 {
				return fmt.Errorf("token %d follows %d", lease.Token, last)
			}
			return nil
		})
	})
}

func TestATryIsBusyInEveryPodAndNamesTheHolder(t *testing.T) {
	forEach(t, exclusive, func(w *world) {
		w.a.MustAcquire(w, it, "owner=nightly")
		for _, p := range w.pods {
			reply := w.try(p, it)
			if w.refused(reply, "busy"); !strings.Contains(reply.Body, "nightly") {
				w.Errorf("pod %s is not told who holds the lock: %v", p.name, reply)
			}
		}
	})
}

func TestReleasedMeansFree(t *testing.T) {
	forEach(t, exclusive, func(w *world) {
		for round := range 12 {
			// Back-to-back grants leave the pod's place idle.
			for range round % 4 {
				w.isFree(w.pods[round%3], it)
			}
			w.isFree(w.pods[(round+1)%3], it)
		}
	})
}

func TestOneOfSeveralTriesAtOnceIsGranted(t *testing.T) {
	forEach(t, exclusive, func(w *world) {
		for range 3 {
			if granted := w.tryTogether(w.a, w.a, w.b, w.c); granted != 1 {
				w.Fatalf("%d tries were granted, want 1", granted)
			}
		}
	})
}

// tryTogether counts the grants, and releases them once every try has its answer.
func (w *world) tryTogether(pods ...*pod) (granted int) {
	w.Helper()
	replies := make([]testbed.Reply, len(pods))
	var tries sync.WaitGroup
	for i, p := range pods {
		tries.Go(func() { replies[i] = w.try(p, it) })
	}
	tries.Wait()
	for i, reply := range replies {
		if reply.Status != http.StatusOK {
			w.refused(reply, "busy")
			continue
		}
		granted++
		pods[i].MustRelease(w, reply.ID)
	}
	return granted
}

func TestALeaseBelongsToItsPodAndEndsOnce(t *testing.T) {
	forEach(t, exclusive, func(w *world) {
		first := w.a.MustAcquire(w, it)
		if first.State != "held" || first.ValidForMs <= 0 {
			w.Fatalf("the grant is %v", first)
		}
		w.refused(w.b.Release(w.Context(), first.ID), "unknown_lease")
		w.a.MustRelease(w, first.ID)
		w.refused(w.a.Look(w.Context(), first.ID), "unknown_lease")

		second := w.a.MustAcquire(w, it)
		w.refused(w.a.Release(w.Context(), first.ID), "unknown_lease")
		w.must(w.a.Look(w.Context(), second.ID).Want(http.StatusOK))
		w.isBusy(w.b, it)
	})
}

func TestKeysAreSeparateLocks(t *testing.T) {
	forEach(t, keyed(exclusive...), func(w *world) {
		// As sent in a form. Several would be the same if escaped or folded carelessly.
		keys := []string{"a", "A", "a%2Fb", "a%252Fb", "..", ".", "a%20", "%00", "%F0%9F%94%92", "locks", strings.Repeat("%2F", 256)}
		for _, key := range keys {
			w.must(w.try(w.a, it, "key="+key).Want(http.StatusOK))
		}
		for _, key := range keys {
			w.isBusy(w.b, it, "key="+key)
		}
		w.awaitCount(len(keys), 0)
		if holders := w.status(it + "?key=a%2Fb").Holders; len(holders) != 1 || holders[0].Key != "a/b" {
			w.Errorf("key a/b is held by %+v", holders)
		}
		w.refused(w.try(w.a, it), "invalid")
	})
}

func TestChurningKeysKeepExclusionAndRisingTokens(t *testing.T) {
	forEach(t, keyed(exclusive...), func(w *world) {
		const keys = 7
		var inside, lastToken [keys]atomic.Int64
		w.contend(12, func(caller, round int) []string { return []string{fmt.Sprint("key=", (caller+round)%keys)} },
			func(caller, round int, lease testbed.Reply) error {
				key := (caller + round) % keys
				defer inside[key].Add(-1)
				holders, last := inside[key].Add(1), lastToken[key].Swap(lease.Token)
				runtime.Gosched()
				if holders > 1 || w.def.Type != lock.Semaphore && lease.Token <= last {
					return fmt.Errorf("key %d has %d holders, and token %d follows %d", key, holders, lease.Token, last)
				}
				return nil
			})
	})
}
