package lease

import (
	"context"
	"slices"
	"time"

	"github.com/zklease/zklease/internal/lock"
)

// review looks at a request after anything that bears on it has changed: a definition,
// a grant, a clock or a connection. The caller holds t.mu.
func (t *Table) review(r *request) {
	if r.State != Waiting {
		t.validFor(r)
	} else if err := r.objection(); err != nil {
		r.abort(err)
	}
}

func (t *Table) lockAndReview(r *request) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.review(r)
}

var errUnconfirmedLock = lock.Errorf(lock.ErrLost, "the lock's definition could not be confirmed in time")

// objection says why a waiting request cannot go on as it is. An ErrLost only makes it start over, unless r.failure is set.
func (r *request) objection() error {
	if r.failure != nil {
		return r.failure
	}
	if !slices.ContainsFunc(r.waiters, func(caller context.Context) bool { return caller.Err() == nil }) {
		// No one would release it.
		return context.Canceled
	}
	for i, f := range r.followed {
		if f.closed != nil {
			return f.closed
		}
		if err := checkSize(f.def, r.Locks[i].Permits); err != nil {
			return err
		}
	}
	for i, h := range r.holdings {
		switch {
		case h == nil:
		case h.grant.ValidFor() == 0:
			return lock.Errorf(lock.ErrLost, "the store lost a lock before the lease could be granted")
		case !r.followed[i].def.IsOutdated() && r.followed[i].def.Permits < h.grant.Limit():
			return lock.Errorf(lock.ErrLost, "a semaphore shrank before the lease could be granted")
		case slices.ContainsFunc(r.followed, func(f *followedLock) bool { return f.overdue }):
			// No lease can be granted until the catalog answers, so the lock would be kept from everyone for nothing.
			return errUnconfirmedLock
		}
	}
	return nil
}

// takeAway ends a request against its caller's will, in whatever state it is. The caller holds t.mu.
func (t *Table) takeAway(r *request, reason string, failure error) {
	if r.State == Waiting {
		r.failure = failure
		t.review(r)
	} else {
		t.lose(r, ByRevocation, reason)
	}
}

// Revoke takes the locks that match from holders that may be alive, and counts the requests that had one. A lease
// is lost at once, and its locks pass on when it is released or the time that it was promised runs out.
// A request that still waits for a further lock fails.
func (t *Table) Revoke(reason string, matches func(id string, held Want) bool) (count int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, r := range t.requests {
		for i, h := range r.holdings {
			if held := r.Locks[i].Want; h != nil && r.State != Lost && matches(r.ID, held) {
				t.takeAway(r, reason, lock.Errorf(lock.ErrLost, "the request lost %s before it had all of its locks: %s", describe(held.Ref, held.Key), reason))
				count++
				break
			}
		}
	}
	return count
}

// Reclaim takes back the leases whose holders the kubelet's word proves dead. A request
// that waits is never dead, since its caller's connection is open.
func (t *Table) Reclaim(containers lock.Containers) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, r := range t.requests {
		caller := r.caller()
		verdict := containers.Judge(caller)
		if r.State == Waiting || !verdict.Dead {
			continue
		}
		t.lose(r, ByRevocation, verdict.Why)
		// Whoever has asked about the lease since the crash is alive, and may count on the answer.
		if caller.Asked = r.lastCall; containers.Judge(caller).Dead {
			runInBackground(t.remove(r))
		}
	}
}

// Close fails the waiters and tells the holders that their leases are lost. It
// frees none, because they may be at work still: the locks go with the session.
func (t *Table) Close() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.closed = true
	for _, r := range t.requests {
		t.takeAway(r, "the sidecar shut down", errClosed)
	}
}

// deliveryTime allows for a holder that counts its validity from when an answer reached it.
const deliveryTime = 50 * time.Millisecond

// lose ends a lease, if it is held, and keeps its locks until the holder must know.
func (t *Table) lose(r *request, how Ending, reason string) {
	if r.State != Held {
		return
	}
	t.end(r, Lost, how)
	r.Reason, t.whyLost[r.ID] = reason, reason
	if t.lost = append(t.lost, r.ID); len(t.lost) > Capacity {
		delete(t.whyLost, t.lost[0])
		t.lost = t.lost[1:]
	}
	if t.closed {
		return
	}
	// A blocked log must not block the table.
	r.charge.Retain()
	go func() {
		defer r.charge.Release()
		t.log.Warn("lease lost", "lease", r.ID, "lock", r.Locks[0].Name, "owner", r.Owner, "reason", reason)
	}()
	time.AfterFunc(time.Until(r.promisedUntil.Add(deliveryTime)), func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		runInBackground(t.remove(r))
	})
}

func (t *Table) end(r *request, state State, how Ending) {
	t.move(r, state)
	if r.ttl != nil {
		r.ttl.Stop()
	}
	if t.Observer != nil {
		t.Observer.Ended(r.Locks, time.Since(r.Granted), how)
	}
}
