package turns_test

import (
	"testing"
	"time"

	"github.com/zklease/zklease/internal/lock"
)

var onePermit = lock.Claim{Permits: 1}

func TestAStandbyGetsItsPodsNextPermit(t *testing.T) {
	inBubble(t, lock.Definition{Type: lock.Semaphore, Permits: 3}, func(_ *testing.T, w *world) {
		pod := w.newPod().warmUp(onePermit)
		holder, second, third := pod.ask(onePermit), pod.ask(onePermit), pod.ask(onePermit)
		second.hangUp()
		holder.release()
		w.wantHolders(third)
		pod.wantPlaces(1)
		third.release()
		w.wantFree()
	})
}

func TestAStandbySoonTakesAPermitThatIsFree(t *testing.T) {
	inBubble(t, lock.Definition{Type: lock.Semaphore, Permits: 3}, func(_ *testing.T, w *world) {
		pod := w.newPod().warmUp(onePermit)
		holder, standby, try := pod.ask(onePermit), pod.ask(onePermit), pod.ask(lock.Claim{Permits: 1, Deadline: time.Now()})
		w.wantHolders(holder, try)
		time.Sleep(32 * time.Millisecond)
		w.wantHolders(holder, standby, try)
	})
}

func TestAStandbyIsNotPassedByAnotherPodsCallerWhoCame50msLater(t *testing.T) {
	inBubble(t, lock.Definition{Type: lock.Semaphore, Permits: 2}, func(t *testing.T, w *world) {
		slow, hot := w.newPod().warmUp(onePermit), w.newPod().warmUp(onePermit)
		hot.below.deaf = make(chan struct{})
		defer close(hot.below.deaf)
		slow.ask(onePermit)
		standby, came := slow.ask(onePermit), time.Now()
		// The other pod takes its place just before the standby does.
		time.Sleep(31 * time.Millisecond)
		for standby.grant == nil {
			if next := hot.ask(onePermit); next.grant != nil {
				if time.Since(came) > 50*time.Millisecond {
					t.Fatal("the standby was passed")
				}
				next.release()
			}
			time.Sleep(time.Millisecond)
			w.settle()
		}
	})
}

func TestNoOneStandsByForPermitsOfAnotherNumber(t *testing.T) {
	inBubble(t, lock.Definition{Type: lock.Semaphore, Permits: 100}, func(_ *testing.T, w *world) {
		pod := w.newPod()
		pod.reuse(onePermit, 20)
		w.wantHolders(pod.ask(lock.Claim{Permits: 2}))
	})
}
