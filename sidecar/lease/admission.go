package lease

import (
	"cmp"
	"context"
	"slices"

	"github.com/zklease/zklease/internal/lock"
	"github.com/zklease/zklease/sidecar/budget"
)

// keyedRequest is a request with an idempotency key, from its arrival until it fails or its lease ends.
type keyedRequest struct {
	Request
	// settled closes when it has failed or has its entry.
	settled chan struct{}
	entry   *entry
}

// admit takes a place in the table for a request, which must then end in deliver
// or withdraw. If the request is a retry, it returns the earlier one's lease instead.
func (t *Table) admit(ctx context.Context, request *Request) (earlier *Lease, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for first := t.byKey[request.IdempotencyKey]; first != nil; first = t.byKey[request.IdempotencyKey] {
		if first.Options != request.Options || !slices.Equal(first.Locks, request.Locks) {
			return nil, lock.Errorf(lock.ErrInvalid,
				"Idempotency-Key %s belongs to a request with other options: repeat that request exactly, or use a new key", request.IdempotencyKey)
		}
		if first.entry != nil {
			if t.validFor(first.entry) > 0 {
				first.entry.tethers++
				return new(t.promise(first.entry)), nil
			}
			continue
		}
		if err := t.occupy(ctx); err != nil {
			return nil, err
		}
		t.mu.Unlock()
		select {
		case <-first.settled:
		case <-ctx.Done():
			err = cmp.Or(t.store.Reachable(), lock.Errorf(lock.ErrBusy, "the first request with this Idempotency-Key is still waiting"))
		}
		t.mu.Lock()
		t.occupied--
		if err != nil {
			return nil, err
		}
	}

	if err := t.occupy(ctx); err != nil {
		return nil, err
	}
	if request.IdempotencyKey != "" {
		t.byKey[request.IdempotencyKey] = &keyedRequest{Request: *request, settled: make(chan struct{})}
	}
	return nil, nil
}

// occupy also has the connection that ctx belongs to charged for, since it may now wait.
func (t *Table) occupy(ctx context.Context) error {
	if t.open.Err() != nil {
		return errClosed
	}
	if t.occupied >= Capacity {
		return lock.Errorf(lock.ErrTooMany, "this sidecar already has %d leases and waiters: release some first. GET /v1/leases lists them", Capacity)
	}
	if err := budget.Park(ctx); err != nil {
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

// charge admits the claims of a request together, before any is queued for. The caller releases the charge.
func (t *Table) charge(request *Request, claims []lock.Claim) (lock.Charge, error) {
	cost := budget.Cost{Memory: leaseMemory + (len(claims)-1)*furtherLockMemory}
	for _, claim := range claims {
		cost.Memory += textFactor * (len(claim.Key) + len(request.Owner) + len(request.Container))
		if request.Reenter == "" && claim.Lock.PathBytes != nil {
			cost.Paths += claim.Lock.PathBytes(claim.Key, claim.Permits)
		}
	}
	cost.Memory += 2 * cost.Paths
	charge, err := t.budget.Take(cost)
	if err != nil {
		return nil, err
	}
	for i := range claims {
		claims[i].Charge = charge
	}
	return charge, nil
}

// deliver completes an admitted request. The caller holds t.mu.
func (t *Table) deliver(e *entry) *Lease {
	if keyed := t.byKey[e.IdempotencyKey]; keyed != nil {
		keyed.entry = e
		close(keyed.settled)
	}
	e.tethers++
	return new(t.promise(e))
}

func (t *Table) withdraw(request *Request) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.occupied--
	if keyed := t.byKey[request.IdempotencyKey]; keyed != nil {
		delete(t.byKey, request.IdempotencyKey)
		close(keyed.settled)
	}
}
