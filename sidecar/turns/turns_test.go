package turns_test

import (
	"context"
	"errors"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/zklease/zklease/internal/lock"
)

func TestBackToBackCallersShareOnePlaceWithRisingTokens(t *testing.T) {
	inBubble(t, lock.Definition{Type: lock.Mutex}, func(t *testing.T, w *world) {
		pod := w.newPod()
		callers := []*caller{pod.ask(lock.Claim{}), pod.ask(lock.Claim{}), pod.ask(lock.Claim{})}
		for i, c := range callers {
			w.wantHolders(c)
			if i > 0 && c.grant.Token() <= callers[i-1].grant.Token() {
				t.Fatalf("caller %d has the token %d, after %d", i, c.grant.Token(), callers[i-1].grant.Token())
			}
			c.release()
		}
		pod.wantPlaces(1)
		w.wantFree()
	})
}

func TestStrictLockGivesEachCallerItsOwnPlace(t *testing.T) {
	inBubble(t, lock.Definition{Type: lock.Mutex, Strict: true}, func(_ *testing.T, w *world) {
		pod, other := w.newPod(), w.newPod()
		first, second, third := pod.ask(lock.Claim{}), other.ask(lock.Claim{}), pod.ask(lock.Claim{})
		for _, c := range []*caller{first, second, third} {
			w.wantHolders(c)
			c.release()
		}
		pod.ask(lock.Claim{}).release()
		pod.wantPlaces(3)
		w.wantFree()
	})
}

func TestRidersPassNoOneWhoCame50msBefore(t *testing.T) {
	for _, pause := range []time.Duration{0, time.Millisecond} {
		inBubble(t, lock.Definition{Type: lock.Mutex}, func(t *testing.T, w *world) {
			hot := w.newPod()
			hot.ask(lock.Claim{}).release()
			holder := hot.ask(lock.Claim{})
			waiter, came := w.newPod().ask(lock.Claim{}), time.Now()
			rides := 0
			for ; waiter.grant == nil; rides++ {
				if time.Since(came) > 50*time.Millisecond || rides > lock.TokensPerGrant {
					t.Fatalf("the waiter was still passed after %v and %d rides", time.Since(came), rides)
				}
				holder.release()
				time.Sleep(pause)
				holder = hot.ask(lock.Claim{})
			}
			if rides < 10 {
				t.Fatalf("only %d callers rode", rides)
			}
		})
	}
}

func TestRidersOutliveTheCallerThatOpenedTheirTurn(t *testing.T) {
	inBubble(t, lock.Definition{Type: lock.Mutex}, func(_ *testing.T, w *world) {
		holder, pod := w.newPod().ask(lock.Claim{}), w.newPod()
		opener, rider := pod.ask(lock.Claim{}), pod.ask(lock.Claim{})
		opener.hangUp()
		holder.release()
		w.wantHolders(rider)
		rider.release()
		w.wantFree()
	})
}

func TestRidersKeepTheirOwnDeadlines(t *testing.T) {
	inBubble(t, lock.Definition{Type: lock.Mutex}, func(t *testing.T, w *world) {
		holder, pod := w.newPod().ask(lock.Claim{}), w.newPod()
		within := func(wait time.Duration) lock.Claim { return lock.Claim{Deadline: time.Now().Add(wait)} }
		short, twin, long := pod.ask(within(time.Second)), pod.ask(within(time.Second)), pod.ask(within(time.Minute))
		time.Sleep(1050 * time.Millisecond)
		w.settle()
		if !errors.Is(short.err, lock.ErrBusy) || !errors.Is(twin.err, lock.ErrBusy) || long.err != nil {
			t.Fatalf("got %v, %v and %v", short.err, twin.err, long.err)
		}
		holder.release()
		w.wantHolders(long)
	})
}

func TestReadersRideTogether(t *testing.T) {
	inBubble(t, lock.Definition{Type: lock.ReadWrite}, func(_ *testing.T, w *world) {
		pod := w.newPod()
		first, second := pod.ask(lock.Claim{Mode: lock.Read}), pod.ask(lock.Claim{Mode: lock.Read})
		pod.wantPlaces(1)
		writer := pod.ask(lock.Claim{Mode: lock.Write})
		w.wantHolders(first, second)
		first.release()
		w.wantHolders(second)
		second.release()
		w.wantHolders(writer)
	})
}

func TestDowngradeLetsReadersInOnceNoWriterRidesBehind(t *testing.T) {
	inBubble(t, lock.Definition{Type: lock.ReadWrite}, func(t *testing.T, w *world) {
		pod := w.newPod()
		writer, rider := pod.ask(lock.Claim{Mode: lock.Write}), pod.ask(lock.Claim{Mode: lock.Write})
		reader := w.newPod().ask(lock.Claim{Mode: lock.Read})
		if err := writer.grant.Downgrade(context.Background()); err != nil {
			t.Fatal(err)
		}
		w.wantHolders(writer)
		rider.hangUp()
		late := pod.ask(lock.Claim{Mode: lock.Write})
		w.wantHolders(writer, reader)
		writer.release()
		w.wantHolders(reader)
		reader.release()
		w.wantHolders(late)
	})
}

func TestTryThatSharesATurnIsAnsweredAtTheGrant(t *testing.T) {
	inBubble(t, lock.Definition{Type: lock.Mutex}, func(t *testing.T, w *world) {
		pod := w.newPod()
		pod.below.delay = time.Millisecond
		opener, try := pod.ask(lock.Claim{Deadline: time.Now()}), pod.ask(lock.Claim{Deadline: time.Now()})
		time.Sleep(pod.below.delay)
		w.wantHolders(opener)
		if !errors.Is(try.err, lock.ErrBusy) {
			t.Fatalf("the try got %v", try.err)
		}
	})
}

func TestPodsThatShareAHotLockAreServedAlike(t *testing.T) {
	for _, pods := range []int{2, 5, 16} {
		inBubble(t, lock.Definition{Type: lock.Mutex}, func(t *testing.T, w *world) {
			served, began := make([]int, pods), time.Now()
			var callers sync.WaitGroup
			for i := range served {
				pod := w.newPod()
				claim := lock.Claim{Lock: pod.definition(), Callers: func() *lock.Callers { return nobody }}
				callers.Go(func() {
					// The first has a head start, which must not last.
					time.Sleep(time.Duration(i) * 7 * time.Millisecond)
					for time.Since(began) < 2*time.Second {
						grant, err := pod.Acquire(t.Context(), claim)
						if err != nil {
							t.Error(err)
							return
						}
						if time.Sleep(200 * time.Microsecond); time.Since(began) > time.Second/2 {
							served[i]++
						}
						_ = grant.Release(t.Context())
					}
				})
			}
			callers.Wait()
			if least, most := slices.Min(served), slices.Max(served); least < most*8/10 {
				t.Errorf("the pods were served %v times", served)
			}
		})
	}
}

var nobody = &lock.Callers{Front: []lock.Caller{{}}}
