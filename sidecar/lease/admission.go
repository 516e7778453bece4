package lease

import (
	"cmp"
	"context"
	"slices"

	"github.com/zklease/zklease/internal/lock"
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
func (t *Table) admit(ctx context.Context, request Request) (earlier Lease, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for first := t.byKey[request.IdempotencyKey]; first != nil; first = t.byKey[request.IdempotencyKey] {
		if first.Options != request.Options || !slices.Equal(first.Locks, request.Locks) {
			return Lease{}, lock.Errorf(lock.ErrInvalid,
				"Idempotency-Key %s belongs to a request with other options: repeat that request exactly, or use a new key", request.IdempotencyKey)
		}
		if first.entry != nil {
			if t.validFor(first.entry) > 0 {
				first.entry.tethers++
				return t.promise(first.entry), nil
			}
			continue
		}
		if err := t.occupy(); err != nil {
			return Lease{}, err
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
			return Lease{}, err
		}
	}

	if err := t.occupy(); err != nil {
		return Lease{}, err
	}
	if request.IdempotencyKey != "" {
		t.byKey[request.IdempotencyKey] = &keyedRequest{Request: request, settled: make(chan struct{})}
	}
	return Lease{}, nil
}

func (t *Table) occupy() error {
	if t.open.Err() != nil {
		return errClosed
	}
	if t.occupied >= Capacity {
		return lock.Errorf(lock.ErrTooMany, "this sidecar already has %d leases and waiters: release some first. GET /v1/leases lists them", Capacity)
	}
	t.occupied++
	return nil
}

// deliver completes an admitted request. The caller holds t.mu.
func (t *Table) deliver(e *entry) Lease {
	if keyed := t.byKey[e.IdempotencyKey]; keyed != nil {
		keyed.entry = e
		close(keyed.settled)
	}
	e.tethers++
	return t.promise(e)
}

func (t *Table) withdraw(request Request) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.occupied--
	if keyed := t.byKey[request.IdempotencyKey]; keyed != nil {
		delete(t.byKey, request.IdempotencyKey)
		close(keyed.settled)
	}
}
