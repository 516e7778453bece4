package lease

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/zklease/zklease/internal/lock"
)

// leaveTime is what a request gets beyond its wait, to leave the queue and learn who holds the lock.
const leaveTime = 150 * time.Millisecond

// Acquire queues for a request's locks, and leaves the queue if ctx ends.
//
// Requests and leases go by pointer from here on, since a waiter's stack is most of what it costs.
func (t *Table) Acquire(ctx context.Context, request Request) (*Lease, error) {
	asked := time.Now()
	lease, err := t.acquire(ctx, &request, asked)
	if t.Observer != nil {
		t.Observer.Answered(request.Locks, time.Since(asked), err, ctx.Err() != nil)
	}
	return lease, err
}

func (t *Table) acquire(ctx context.Context, request *Request, asked time.Time) (*Lease, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(t.open, cancel)()
	if request.Wait != Forever {
		ctx, cancel = context.WithDeadline(ctx, asked.Add(max(request.Wait+leaveTime, StoreTimeout)))
		defer cancel()
	}

	earlier, err := t.admit(ctx, request)
	if err != nil || earlier != nil {
		return earlier, err
	}
	var lease *Lease
	if request.Reenter != "" {
		lease, err = t.reenter(request, asked)
	} else {
		lease, err = t.take(ctx, request, asked)
	}
	if err != nil {
		t.withdraw(request)
		if t.open.Err() != nil {
			return nil, errClosed
		}
		return nil, err
	}
	if lease.State == Lost {
		// Its time ran out in the instant since it was granted.
		return nil, lostError(lease.ID, lease.Reason)
	}
	return lease, nil
}

// take gets the locks from the store, and starts again if one slips away before it has them all.
func (t *Table) take(ctx context.Context, request *Request, asked time.Time) (*Lease, error) {
	claims, err := t.claims(ctx, request, asked)
	if err != nil {
		return nil, err
	}
	charge, err := t.charge(request, claims)
	if err != nil {
		return nil, err
	}
	defer charge.Release()
	for {
		holdings, err := t.takeInOrder(ctx, claims, request.Wait)
		if err == nil {
			var lease *Lease
			if lease, err = t.grant(ctx, request, claims, holdings, asked); err == nil {
				return lease, nil
			}
		}
		var rollback []step
		for _, h := range holdings {
			if h != nil {
				rollback = append(rollback, h.grant.Release)
			}
		}
		// No caller was promised anything, so there is no one to tell how this went.
		_ = run(ctx, rollback)
		if !errors.Is(err, errSlippedAway) || ctx.Err() != nil {
			return nil, err
		}
	}
}

var errSlippedAway = lock.Errorf(lock.ErrUnavailable, "the store lost a lock before the lease could be granted")

// takeInOrder takes the locks in one order that every caller shares, so that two
// can never wait for each other. On an error it returns those that it got.
func (t *Table) takeInOrder(ctx context.Context, claims []lock.Claim, wait time.Duration) ([]*holding, error) {
	order := make([]int, len(claims))
	for i := range order {
		order[i] = i
	}
	slices.SortFunc(order, func(i, j int) int {
		a, b := &claims[i], &claims[j]
		return cmp.Or(cmp.Compare(a.Lock.Namespace, b.Lock.Namespace), cmp.Compare(a.Lock.Name, b.Lock.Name), cmp.Compare(a.Key, b.Key))
	})
	holdings := make([]*holding, len(claims))
	for _, i := range order {
		grant, err := t.store.Acquire(ctx, claims[i])
		if errors.Is(err, lock.ErrBusy) {
			err = explainBusy(err, &claims[i], wait)
		}
		if err != nil {
			return holdings, err
		}
		holdings[i] = &holding{lock: claims[i].Lock, grant: grant}
	}
	// An early lock may have been deleted or shrunk while a later one was waited for.
	for _, i := range order[:len(order)-1] {
		if err := claims[i].Recheck(ctx, t.store); err != nil {
			return holdings, err
		}
		if claims[i].Lock.Permits < holdings[i].lock.Permits {
			return holdings, errSlippedAway
		}
	}
	return holdings, nil
}

func (t *Table) grant(ctx context.Context, request *Request, claims []lock.Claim, holdings []*holding, asked time.Time) (*Lease, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.open.Err() != nil {
		return nil, errClosed
	}
	if errors.Is(ctx.Err(), context.Canceled) {
		// The caller has hung up, and would never release it.
		return nil, ctx.Err()
	}
	if slices.ContainsFunc(holdings, func(h *holding) bool { return h.grant.ValidFor() == 0 }) {
		return nil, errSlippedAway
	}
	return t.deliver(t.add(request, claims, holdings, asked)), nil
}

func explainBusy(err error, claim *lock.Claim, wait time.Duration) error {
	why := "is busy"
	if busy, ok := errors.AsType[*lock.BusyError](err); ok {
		why = fmt.Sprintf("has been held by %s for %v", busy.Holder, max(time.Since(busy.Holder.Since), 0).Round(time.Second))
	}
	if claim.Lock.Type == lock.Semaphore && claim.Lock.Permits == 0 {
		why = "is paused, with spec.permits at 0"
	}
	return lock.Errorf(lock.ErrBusy, "%s %s, and wait=%v ran out: try later, or wait longer", describe(claim.Lock.Ref, claim.Key), why, wait)
}

func describe(ref lock.Ref, key string) string {
	if key != "" {
		return fmt.Sprintf("key %q of lock %s", key, ref)
	}
	return "lock " + ref.String()
}
