package turns_test

import (
	"errors"
	"testing"
	"time"

	"github.com/zklease/zklease/internal/lock"
)

// kinds are the locks that a pod can keep, each with a claim that it keeps and one that this blocks.
var kinds = map[string]struct {
	def          lock.Definition
	claim, rival lock.Claim
}{
	"mutex":     {def: lock.Definition{Type: lock.Mutex}},
	"reader":    {lock.Definition{Type: lock.ReadWrite}, lock.Claim{Mode: lock.Read}, lock.Claim{Mode: lock.Write}},
	"writer":    {lock.Definition{Type: lock.ReadWrite}, lock.Claim{Mode: lock.Write}, lock.Claim{Mode: lock.Read}},
	"semaphore": {lock.Definition{Type: lock.Semaphore, Permits: 2}, lock.Claim{Permits: 1}, lock.Claim{Permits: 2}},
}

func forEachKind(t *testing.T, test func(t *testing.T, w *world, claim, rival lock.Claim)) {
	for name, kind := range kinds {
		t.Run(name, func(t *testing.T) {
			inBubble(t, kind.def, func(t *testing.T, w *world) { test(t, w, kind.claim, kind.rival) })
		})
	}
}

// reuse takes the lock every 5 ms, and returns just after a release.
func (p *pod) reuse(claim lock.Claim, times int) {
	for range times {
		time.Sleep(5 * time.Millisecond)
		p.ask(claim).release()
	}
}

func TestAReusedLockIsKeptUntilItsPodStops(t *testing.T) {
	forEachKind(t, func(_ *testing.T, w *world, claim, _ lock.Claim) {
		pod := w.newPod()
		pod.reuse(claim, 200)
		pod.wantPlaces(2)
		w.wantQueue(1)
		w.wantFree()
	})
}

func TestAKeptPlaceGoesAsSoonAsItIsWanted(t *testing.T) {
	forEachKind(t, func(_ *testing.T, w *world, claim, rival lock.Claim) {
		w.newPod().reuse(claim, 20)
		rival.Deadline = time.Now()
		try := w.newPod().ask(rival)
		w.wantHolders(try)
		try.release()
	})
}

func TestAPodThatHearsNothingPassesNoOneWhoCame50msBefore(t *testing.T) {
	forEachKind(t, func(t *testing.T, w *world, claim, rival lock.Claim) {
		pod := w.newPod()
		pod.below.deaf = make(chan struct{})
		defer close(pod.below.deaf)
		pod.reuse(claim, 2)
		waiter, came := w.newPod().ask(rival), time.Now()
		for waiter.grant == nil {
			next := pod.ask(claim)
			if next.grant != nil && time.Since(came) > 50*time.Millisecond {
				t.Fatal("the waiter was passed")
			}
			if next.grant != nil {
				next.release()
			}
			time.Sleep(5 * time.Millisecond)
			w.settle()
		}
	})
}

func TestATryIsBusyWithin50msOfALongHoldOnAKeptPlace(t *testing.T) {
	forEachKind(t, func(t *testing.T, w *world, claim, rival lock.Claim) {
		pod := w.newPod()
		pod.reuse(claim, 20)
		holder := pod.ask(claim)
		rival.Deadline = time.Now()
		try := w.newPod().ask(rival)
		time.Sleep(49 * time.Millisecond)
		if w.settle(); !errors.Is(try.err, lock.ErrBusy) {
			t.Fatalf("the try got %v", try.err)
		}
		// Tries no longer wait for it, so it must be gone when the release is answered.
		holder.release()
		w.wantQueue(0)
	})
}

func TestABriefLeaseIsDeletedLateOrWithTheNextWrite(t *testing.T) {
	inBubble(t, lock.Definition{Type: lock.Mutex, Keyed: true}, func(t *testing.T, w *world) {
		pod := w.newPod().warmUp(lock.Claim{Key: "first"})
		pod.ask(lock.Claim{Key: "a"}).release()
		w.wantQueue(1)
		pod.ask(lock.Claim{Key: "b"}).release()
		w.wantQueue(1)
		time.Sleep(2 * time.Millisecond)
		w.wantQueue(0)

		pod.ask(lock.Claim{Key: "c"}).release()
		pod.Flush(t.Context())
		w.wantQueue(0)
	})
}

func TestStrictAndOpenLocksAreNotKept(t *testing.T) {
	for _, def := range []lock.Definition{{Type: lock.Mutex, Strict: true}, {Type: lock.Mutex, Foreign: true}} {
		inBubble(t, def, func(_ *testing.T, w *world) {
			pod := w.newPod()
			pod.reuse(lock.Claim{}, 20)
			pod.wantPlaces(20)
			if def.Strict {
				time.Sleep(2 * time.Millisecond)
			}
			w.wantQueue(0)
		})
	}
}

type scarce struct{}

func (scarce) Retain()      {}
func (scarce) Release()     {}
func (scarce) Scarce() bool { return true }

func TestAFullSidecarLeavesNoPlaceIdle(t *testing.T) {
	inBubble(t, lock.Definition{Type: lock.Mutex}, func(_ *testing.T, w *world) {
		w.newPod().reuse(lock.Claim{Charge: scarce{}}, 20)
		w.wantQueue(0)
	})
}

func TestASurveyShowsNoIdlePlaceAsAHolder(t *testing.T) {
	forEachKind(t, func(t *testing.T, w *world, claim, _ lock.Claim) {
		pod, other := w.newPod(), w.newPod()
		pod.reuse(claim, 20)
		if sample, err := other.Survey(t.Context(), other.definition(), ""); err != nil || len(sample.Places) > 0 {
			t.Fatalf("got %+v (%v)", sample, err)
		}
	})
}
