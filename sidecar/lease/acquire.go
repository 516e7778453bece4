package lease

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/zklease/zklease/internal/lock"
	"github.com/zklease/zklease/internal/timing"
)

// leaveTime is what a request gets beyond its wait, to leave the queue and learn who holds the lock.
const leaveTime = 150 * time.Millisecond

// Acquire queues for a request's locks. It leaves the queues when ctx has ended, unless a retry is still waiting.
//
// Requests and leases go by pointer from here on, since a waiter's stack is most of what it costs.
func (t *Table) Acquire(ctx context.Context, request Request) (*Lease, error) {
	asked := time.Now()
	lease, err := t.acquire(ctx, &request, asked)
	if err == nil && lease.State == Lost {
		// Its time ran out in the instant since it was granted.
		lease, err = nil, lostError(lease.ID, lease.Reason)
	}
	if t.Observer != nil {
		t.Observer.Answered(request.Locks, time.Since(asked), err, ctx.Err() != nil)
	}
	return lease, err
}

func (t *Table) acquire(caller context.Context, request *Request, asked time.Time) (*Lease, error) {
	// This ends with the time for an answer, and not with the caller, who may have retried.
	ctx, cancel := context.Background(), func() {}
	if request.Wait != Forever {
		ctx, cancel = context.WithDeadline(ctx, asked.Add(max(request.Wait+leaveTime, StoreTimeout)))
	}
	defer cancel()
	r, earlier, err := t.admit(ctx, caller, request, asked)
	if r == nil {
		return earlier, err
	}
	defer context.AfterFunc(caller, func() { t.lockAndReview(r) })()

	for pause := time.Duration(0); ; pause = timing.NextPause(pause) {
		lease, err := t.attempt(ctx, r)
		if err == nil {
			return lease, nil
		}
		t.mu.Lock()
		rollback, failure := r.letGo(), r.failure
		t.mu.Unlock()
		// No caller was promised anything, so there is no one to tell how this went.
		_ = run(ctx, rollback)
		if errors.Is(err, lock.ErrLost) && failure == nil && r.Reenter == "" {
			if ctx.Err() == nil && timing.Pause(ctx, pause) {
				continue
			}
			err = cmp.Or(t.catalog.Reachable(), lock.Errorf(lock.ErrUnavailable, "%v", err))
		}
		t.mu.Lock()
		t.move(r, Refused)
		t.remove(r)
		t.mu.Unlock()
		return nil, cmp.Or(failure, err)
	}
}

// attempt gets all of a request's locks and grants the lease, unless a review finds an objection first.
func (t *Table) attempt(ctx context.Context, r *request) (*Lease, error) {
	if r.Reenter != "" {
		return t.reenter(r)
	}
	ctx, abort := context.WithCancelCause(ctx)
	defer abort(nil)
	t.mu.Lock()
	r.abort = abort
	t.review(r)
	t.mu.Unlock()

	err := t.takeAll(ctx, r)
	t.mu.Lock()
	defer t.mu.Unlock()
	if errors.Is(ctx.Err(), context.Canceled) {
		return nil, context.Cause(ctx)
	}
	if err = cmp.Or(r.objection(), err); err != nil {
		return nil, err
	}
	return t.grant(r), nil
}

// takeAll takes the locks in one order that every caller shares, so that two can never wait for each other.
func (t *Table) takeAll(ctx context.Context, r *request) error {
	if r.charge == nil {
		if err := t.lookUp(ctx, r); err != nil {
			return err
		}
	}
	order := make([]int, len(r.wants))
	for i := range order {
		order[i] = i
	}
	slices.SortFunc(order, func(i, j int) int {
		a, b := &r.wants[i], &r.wants[j]
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name), cmp.Compare(a.Key, b.Key))
	})
	if len(order) > 1 && t.catalog.Reachable() == nil {
		var err error
		if order, err = t.takeTogether(ctx, r, order); err != nil {
			return err
		}
	}
	for _, i := range order {
		if err := t.take(ctx, r, i, false); err != nil {
			return err
		}
	}
	// A lease is granted only on definitions that are known to be current.
	for _, f := range r.followed {
		if _, err := t.current(ctx, f); err != nil {
			return err
		}
	}
	return nil
}

// takeTogether queues for the first lock, and meanwhile takes those of the others that are free, which a store can do
// in the same write. It keeps them up to the first that it lacks, as if it had gone in order, and returns the rest.
func (t *Table) takeTogether(ctx context.Context, r *request, order []int) (rest []int, err error) {
	began, first := time.Now(), make(chan struct{})
	go func() {
		defer close(first)
		err = t.take(ctx, r, order[0], false)
	}()
	// Locks that are held out of order keep others waiting, so this must be quick.
	asking, stop := context.WithTimeout(ctx, StoreTimeout/8)
	defer stop()
	var others sync.WaitGroup
	for _, i := range order[1:] {
		// The reason for a failure shows again when that lock's turn comes.
		others.Go(func() { _ = t.take(asking, r, i, true) })
	}
	others.Wait()
	select {
	case <-first:
	case <-asking.Done():
	case <-time.After(time.Since(began)):
		// If it were free, it would have taken about as long as the others.
	}

	t.mu.Lock()
	missing := slices.IndexFunc(order, func(i int) bool { return r.holdings[i] == nil })
	if missing >= 0 {
		rest = order[max(missing, 1):]
	}
	var rollback []step
	for _, i := range rest {
		rollback = append(rollback, r.letGoOf(i)...)
	}
	t.mu.Unlock()
	// No caller was promised anything, so there is no one to tell how this went.
	_ = run(ctx, rollback)
	<-first
	return rest, err
}

// take queues for a request's lock number i.
func (t *Table) take(ctx context.Context, r *request, i int, ifFree bool) error {
	f, want := r.followed[i], &r.Locks[i]
	def, err := t.current(ctx, f)
	if err != nil || errors.Is(ctx.Err(), context.Canceled) {
		return cmp.Or(err, ctx.Err())
	}
	h := &holding{lock: def}
	h.oldest.Store(r)
	claim := lock.Claim{
		Lock: def, Current: func(ctx context.Context) (*lock.Definition, error) { return t.current(ctx, f) },
		Key: want.Key, Mode: want.Mode, Permits: want.Permits, Callers: h.callers, Charge: r.charge,
	}
	if ifFree {
		claim.IfFree, claim.Deadline = true, r.Asked
	} else if r.Wait != Forever {
		claim.Deadline = r.Asked.Add(r.Wait)
	}
	h.grant, err = t.queue.Acquire(ctx, claim)

	t.mu.Lock()
	defer t.mu.Unlock()
	if errors.Is(err, lock.ErrBusy) {
		return explainBusy(err, f.def, want.Key, r.Wait)
	}
	if err != nil {
		return err
	}
	t.attach(r, i, h)
	t.review(r)
	// Status shows whole seconds, so a short wait is not worth a write.
	if caller := r.caller(); time.Since(caller.Since) > time.Second {
		caller.Asked, caller.Since = cmp.Or(caller.Asked, caller.Since), time.Now()
		r.show(caller)
	}
	return nil
}

// grant makes a lease of a request that has all of its locks. The caller holds t.mu.
func (t *Table) grant(r *request) *Lease {
	r.Granted, r.lastCall, r.connections = time.Now(), r.Asked, len(r.waiters)
	t.move(r, Held)
	t.restartTTL(r)
	return t.promise(r)
}

func explainBusy(err error, def *lock.Definition, key string, wait time.Duration) error {
	why := "is busy"
	if busy, ok := errors.AsType[*lock.BusyError](err); ok {
		why = fmt.Sprintf("has been held by %s for %v", busy.Holder, max(time.Since(busy.Holder.Since), 0).Round(time.Second))
	}
	if def.Type == lock.Semaphore && def.Permits == 0 {
		why = "is paused, with spec.permits at 0"
	}
	return lock.Errorf(lock.ErrBusy, "%s %s, and wait=%v ran out: try later, or wait longer", describe(def.Ref, key), why, wait)
}

func describe(ref lock.Ref, key string) string {
	if key != "" {
		return fmt.Sprintf("key %q of lock %s", key, ref)
	}
	return "lock " + ref.String()
}
