package turns_test

import (
	"context"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/zklease/zklease/internal/lock"
	"github.com/zklease/zklease/internal/store/memstore"
	"github.com/zklease/zklease/sidecar/turns"
)

// world is one lock on a clock that moves only when the test sleeps.
type world struct {
	*testing.T
	locks   *memstore.Locks
	def     lock.Definition
	callers []*caller
	// outcomes carries what callers get over to the test's goroutine.
	outcomes chan func()
}

func inBubble(t *testing.T, def lock.Definition, test func(*testing.T, *world)) {
	synctest.Test(t, func(t *testing.T) {
		def.Ref = lock.Ref{Namespace: "default", Name: "it"}
		w := &world{T: t, locks: memstore.New(time.Minute), def: def, outcomes: make(chan func(), 1000)}
		w.declare()
		test(t, w)
		// Idle places and watches end by themselves.
		time.Sleep(time.Second)
	})
}

func (w *world) declare() {
	if err := w.locks.Declare(w.def); err != nil {
		w.Fatal(err)
	}
}

// settle waits until nothing can happen without the test or the clock.
func (w *world) settle() {
	synctest.Wait()
	for len(w.outcomes) > 0 {
		(<-w.outcomes)()
	}
}

// countingStore counts the places that a pod takes.
type countingStore struct {
	*memstore.Store
	places atomic.Int64
	delay  time.Duration
	// While deaf is open, the pod hears nothing of waiters, as if it were cut off.
	deaf chan struct{}
}

func (s *countingStore) Acquire(ctx context.Context, claim lock.Claim) (lock.Grant, error) {
	s.places.Add(1)
	time.Sleep(s.delay)
	return s.Store.Acquire(ctx, claim)
}

func (s *countingStore) AwaitContention(def *lock.Definition, key string, interval time.Duration, calm func(lock.Calm) bool) {
	if s.deaf != nil {
		<-s.deaf
	}
	s.Store.AwaitContention(def, key, interval, calm)
}

type pod struct {
	*turns.Queue
	world *world
	below *countingStore
}

func (w *world) newPod() *pod {
	below := &countingStore{Store: w.locks.Store(lock.Pod{Namespace: "default", Name: "pod"})}
	return &pod{Queue: turns.New(below), world: w, below: below}
}

func (p *pod) definition() *lock.Definition {
	def, err := p.below.Definition(p.world.Context(), p.world.def.Ref)
	if err != nil {
		p.world.Fatal(err)
	}
	return def
}

type caller struct {
	world    *world
	cancel   context.CancelFunc
	grant    lock.Grant
	err      error
	released bool
}

// ask returns once the caller holds, has failed or is waiting.
func (p *pod) ask(claim lock.Claim) *caller {
	ctx, cancel := context.WithCancel(p.world.Context())
	c := &caller{world: p.world, cancel: cancel}
	p.world.callers = append(p.world.callers, c)
	callers := &lock.Callers{Front: []lock.Caller{{Since: time.Now()}}}
	claim.Lock, claim.Callers = p.definition(), func() *lock.Callers { return callers }
	go func() {
		grant, err := p.Acquire(ctx, claim)
		p.world.outcomes <- func() { c.grant, c.err = grant, err }
	}()
	p.world.settle()
	return c
}

func (c *caller) hangUp() {
	c.cancel()
	c.world.settle()
}

func (c *caller) release() {
	c.world.Helper()
	if c.grant == nil {
		c.world.Fatalf("the caller holds nothing (%v)", c.err)
	}
	if err := c.grant.Release(c.world.Context()); err != nil {
		c.world.Fatal(err)
	}
	c.released = true
	c.world.settle()
}

// warmUp shows the pod that its holds of the lock are brief, and lets it forget all else.
func (p *pod) warmUp(claim lock.Claim) *pod {
	for range 20 {
		p.ask(claim).release()
	}
	time.Sleep(time.Second)
	p.below.places.Store(0)
	return p
}

// wantQueue counts the places in the store, idle or not.
func (w *world) wantQueue(want int) {
	w.Helper()
	w.settle()
	sample, err := w.locks.Store(lock.Pod{}).Survey(w.Context(), &w.def, "")
	if err != nil || len(sample.Places) != want {
		w.Fatalf("the store has %d places (%v), want %d", len(sample.Places), err, want)
	}
}

func (p *pod) wantPlaces(want int64) {
	p.world.Helper()
	if got := p.below.places.Load(); got != want {
		p.world.Fatalf("the pod took %d places, want %d", got, want)
	}
}

func (w *world) wantHolders(want ...*caller) {
	w.Helper()
	w.settle()
	for i, c := range w.callers {
		if holds := c.grant != nil && !c.released; holds != slices.Contains(want, c) {
			w.Fatalf("caller %d holds: %v (error %v)", i, holds, c.err)
		}
	}
}

func (w *world) wantFree() {
	w.Helper()
	time.Sleep(50 * time.Millisecond)
	w.wantQueue(0)
}
