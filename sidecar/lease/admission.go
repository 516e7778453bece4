package lease

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/zklease/zklease/internal/lock"
	"github.com/zklease/zklease/sidecar/budget"
)

// admit enters a request in the table. A retry gets no record of its own, but the earlier request's lease.
func (t *Table) admit(ctx, caller context.Context, asking *Request, asked time.Time) (r *request, earlier *Lease, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for first := t.byKey[asking.IdempotencyKey]; first != nil; first = t.byKey[asking.IdempotencyKey] {
		if earlier, err = t.retry(ctx, caller, first, asking, asked); earlier != nil || err != nil {
			return nil, earlier, err
		}
	}
	if err := t.occupy(caller); err != nil {
		return nil, nil, err
	}
	r = &request{
		Lease: Lease{ID: t.ids.next(), State: Waiting, Locks: make([]Locked, len(asking.Locks)), Options: asking.Options, Asked: asked},
		wants: asking.Locks, holdings: make([]*holding, len(asking.Locks)), stopWatching: make([]func() bool, len(asking.Locks)),
		answered: make(chan struct{}), ended: make(chan struct{}),
		waiters: []context.Context{caller}, abort: func(error) {},
	}
	r.show(lock.Caller{Owner: r.Owner, Container: r.Container, Hold: r.Hold, Since: asked})
	if t.requests[r.ID] = r; r.IdempotencyKey != "" {
		t.byKey[r.IdempotencyKey] = r
	}
	return r, nil, nil
}

// retry joins an earlier request with the same key. If that one runs out of time or loses its lease, it
// returns nothing, and the retry queues for itself. The caller holds t.mu, which is let go for the wait.
func (t *Table) retry(ctx, caller context.Context, first *request, asking *Request, asked time.Time) (*Lease, error) {
	options := asking.Options
	// A retry has less time left.
	if options.Wait = first.Wait; options != first.Options || !slices.Equal(asking.Locks, first.wants) {
		return nil, lock.Errorf(lock.ErrInvalid,
			"Idempotency-Key %s belongs to a request with other options: repeat that request, or use a new key", asking.IdempotencyKey)
	}
	// The retry may come from a later run of the container, whose lease must not be freed for the crash of the first.
	shown := first.caller()
	shown.Asked = asked
	first.show(shown)

	if first.State == Held {
		first.connections++
	} else if err := t.awaitAnswer(ctx, caller, first); err != nil {
		return nil, err
	}
	if t.validFor(first) == 0 {
		return nil, first.failure
	}
	return t.promise(first), nil
}

// awaitAnswer makes a retry one of a waiting request's callers. The caller holds t.mu, which is let go for the wait.
func (t *Table) awaitAnswer(ctx, caller context.Context, r *request) error {
	if err := t.occupy(caller); err != nil {
		return err
	}
	r.waiters = append(r.waiters, caller)
	t.mu.Unlock()
	select {
	case <-r.answered:
	case <-caller.Done():
	case <-ctx.Done():
	}
	t.mu.Lock()
	if t.occupied--; r.State != Waiting {
		return nil
	}
	at := slices.Index(r.waiters, caller)
	r.waiters = slices.Delete(r.waiters, at, at+1)
	t.review(r)
	return cmp.Or(t.catalog.Reachable(), lock.Errorf(lock.ErrBusy, "the first request with this Idempotency-Key is still waiting"))
}

// occupy also has the caller's connection charged for, since it may now wait.
func (t *Table) occupy(caller context.Context) error {
	if t.closed {
		return errClosed
	}
	if t.occupied >= Capacity {
		return lock.Errorf(lock.ErrTooMany, "this sidecar already has %d leases and waiters: release some first. GET /v1/leases lists them", Capacity)
	}
	if err := budget.Park(caller); err != nil {
		return err
	}
	t.occupied++
	return nil
}

// What a lease keeps in memory, measured with room for the goroutines that it has as it ends.
const (
	leaseMemory = 6 << 10
	// Each lock after the first is released by a goroutine of its own.
	furtherLockMemory = 10 << 10
	// Keys and labels are kept several times over, and escaping can make a byte six.
	textFactor = 12
)

// charge admits all of a request's locks together, before any is queued for. The caller holds t.mu.
func (t *Table) charge(r *request, pathBytes int) error {
	cost := budget.Cost{Memory: leaseMemory + (len(r.wants)-1)*furtherLockMemory + 2*pathBytes, Paths: pathBytes}
	for _, want := range r.wants {
		cost.Memory += textFactor * (len(want.Key) + len(r.Owner) + len(r.Container))
	}
	charge, err := t.budget.Take(cost)
	if err == nil {
		r.charge = charge
	}
	return err
}
