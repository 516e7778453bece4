package lease

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/zklease/zklease/internal/lock"
	"github.com/zklease/zklease/sidecar/budget"
)

const (
	// Capacity is how many leases and waiting requests a table takes, and how many lost leases it remembers.
	Capacity = 20_000
	// StoreTimeout is how long a call waits for the store, unless it asked to wait longer.
	StoreTimeout = 2 * time.Second
)

var errClosed = lock.Errorf(lock.ErrUnavailable, "the sidecar is shutting down")

// Table is one pod's leases.
type Table struct {
	// Observer, if any, must be set before the first request.
	Observer Observer

	store  lock.Store
	budget *budget.Budget
	ids    ids
	log    *slog.Logger
	// open ends at Close.
	open  context.Context
	close context.CancelFunc

	mu sync.Mutex
	// entries has the held leases, and the lost ones that have yet to let go of their locks.
	entries map[string]*entry
	// whyLost has the reason for each lost lease that is remembered. Their ids are in lost, oldest first.
	whyLost map[string]string
	lost    []string
	// occupied counts the held leases and the requests in progress.
	occupied int
	byKey    map[string]*keyedRequest
}

// NewTable returns an empty table. The name of the sidecar must be the same after a restart, and unlike any other's.
func NewTable(store lock.Store, within *budget.Budget, sidecar string, log *slog.Logger) *Table {
	t := &Table{
		store: store, budget: within, ids: newIDs(sidecar), log: log,
		entries: map[string]*entry{}, whyLost: map[string]string{}, byKey: map[string]*keyedRequest{},
	}
	t.open, t.close = context.WithCancel(context.Background())
	return t
}

// Get returns a held lease, or fails with ErrLost or ErrUnknownLease.
func (t *Table) Get(id string) (Lease, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	e, err := t.held(id)
	if err != nil {
		return Lease{}, err
	}
	return t.promise(e), nil
}

// List returns the held leases, oldest first.
func (t *Table) List() []Lease {
	t.mu.Lock()
	defer t.mu.Unlock()
	leases := make([]Lease, 0, len(t.entries))
	for _, e := range t.entries {
		if lease := t.promise(e); lease.State == Held {
			leases = append(leases, lease)
		}
	}
	slices.SortFunc(leases, func(a, b Lease) int { return a.Granted.Compare(b.Granted) })
	return leases
}

// Watch follows a lease to its end, which may be past.
type Watch struct {
	// Ended closes when the lease is released or lost.
	Ended <-chan struct{}
	// Now returns the lease as it stands.
	Now func() *Lease
}

// Watch fails as Get does.
func (t *Table) Watch(id string) (Watch, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	e, err := t.held(id)
	if err != nil {
		return Watch{}, err
	}
	return Watch{Ended: e.ended, Now: func() *Lease {
		t.mu.Lock()
		defer t.mu.Unlock()
		return new(t.promise(e))
	}}, nil
}

// Renew restarts a lease's TTL, if it has one.
func (t *Table) Renew(id string) (Lease, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	e, err := t.held(id)
	if err != nil {
		return Lease{}, err
	}
	t.restartTTL(e)
	return t.promise(e), nil
}

// Release ends a lease. It fails with ErrLost if the lease had been lost, and
// with ErrUnavailable if the store has yet to confirm what will complete later.
func (t *Table) Release(id string) error {
	t.mu.Lock()
	e, err := t.held(id)
	if err == nil {
		t.end(e, Released, "")
	}
	var steps []step
	if e != nil {
		// The holder of a lost lease has stopped too, so what was kept for it can go.
		steps = t.letGo(e)
	}
	t.mu.Unlock()

	ctx, cancel := context.WithTimeout(context.Background(), StoreTimeout)
	defer cancel()
	storeErr := run(ctx, steps)
	if err != nil {
		return err
	}
	if errors.Is(storeErr, lock.ErrLost) {
		return lostError(id, storeErr.Error())
	}
	return storeErr
}

// Untether says that a connection on which Acquire returned a Hold lease has
// closed. Retries can share a lease, so it is released when the last has.
func (t *Table) Untether(id string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if e := t.entries[id]; e != nil && e.State == Held {
		if e.tethers--; e.tethers == 0 {
			t.end(e, Released, "")
			runInBackground(t.letGo(e))
		}
	}
}

// Revoke takes a lease from a holder that may be alive. It is lost at once, and
// its locks pass on when it is released or the time that it was promised runs out.
func (t *Table) Revoke(id, reason string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if e := t.entries[id]; e != nil {
		t.lose(e, reason)
	}
}

// Reclaim takes a lease from a holder that is known to be dead, and frees its locks now.
func (t *Table) Reclaim(id, reason string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if e := t.entries[id]; e != nil {
		t.lose(e, reason)
		runInBackground(t.letGo(e))
	}
}

// Close fails the waiters and tells the holders that their leases are lost. It
// frees nothing, because they may be at work still: the locks go with the session.
func (t *Table) Close() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.close()
	for _, e := range t.entries {
		if e.State == Held {
			t.end(e, Lost, "the sidecar shut down")
		}
	}
}

// held finds a lease. It returns a lost one too, with its error, until that has let go. The caller holds t.mu.
func (t *Table) held(id string) (*entry, error) {
	e := t.entries[id]
	reason, lost := t.whyLost[id]
	switch {
	case lost:
		return e, lostError(id, reason)
	case e == nil && t.ids.fromEarlierRun(id):
		return nil, lostError(id, "the sidecar restarted")
	case e == nil && !idShape.MatchString(id):
		return nil, lock.Errorf(lock.ErrUnknownLease, "%.80q is not a lease's id: give the one that the acquire returned. GET /v1/leases lists this pod's", id)
	case e == nil:
		return nil, lock.Errorf(lock.ErrUnknownLease, "this sidecar has no lease %.80q: it was released already, or another pod took it", id)
	case t.validFor(e) == 0:
		return e, lostError(id, e.Reason)
	}
	return e, nil
}

func lostError(id, reason string) error {
	return lock.Errorf(lock.ErrLost, "lease %s was lost: %s. Work done since may have been unprotected; acquire again", id, reason)
}
