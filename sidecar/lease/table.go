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

// Table is one pod's requests.
type Table struct {
	// Observer, if any, must be set before the first request.
	Observer Observer

	catalog lock.Catalog
	queue   lock.Queue
	budget  *budget.Budget
	ids     ids
	log     *slog.Logger

	mu     sync.Mutex
	closed bool
	// requests has those that wait or hold, and the lost ones that have yet to let go of their locks.
	requests map[string]*request
	// byKey has those that wait or hold, by their idempotency keys.
	byKey    map[string]*request
	followed map[lock.Ref]*followedLock
	// whyLost has the reason for each lost lease that is remembered. Their ids are in lost, oldest first.
	whyLost map[string]string
	lost    []string
	// occupied counts the held leases, and the requests and retries that wait.
	occupied int
}

// NewTable returns an empty table. The name of the sidecar must be the same after a restart, and unlike any other's.
func NewTable(catalog lock.Catalog, queue lock.Queue, within *budget.Budget, sidecar string, log *slog.Logger) *Table {
	return &Table{
		catalog: catalog, queue: queue, budget: within, ids: newIDs(sidecar), log: log,
		requests: map[string]*request{}, byKey: map[string]*request{}, followed: map[lock.Ref]*followedLock{}, whyLost: map[string]string{},
	}
}

// Get returns a held lease, or fails with ErrLost or ErrUnknownLease.
func (t *Table) Get(id string) (Lease, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	r, err := t.held(id)
	if err != nil {
		return Lease{}, err
	}
	return *t.promise(r), nil
}

// List returns the held leases, oldest first.
func (t *Table) List() []Lease {
	t.mu.Lock()
	defer t.mu.Unlock()
	leases, now := make([]Lease, 0, len(t.requests)), time.Now()
	for _, r := range t.requests {
		if t.validFor(r) > 0 {
			r.lastCall = now
			leases = append(leases, *t.promise(r))
		}
	}
	slices.SortFunc(leases, func(a, b Lease) int { return a.Granted.Compare(b.Granted) })
	return leases
}

// Peek returns the held leases in no order, and counts the requests that wait. Unlike List, it promises no one further time.
func (t *Table) Peek() (held []Lease, waiting int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, r := range t.requests {
		if r.State == Held {
			held = append(held, r.Lease)
		}
	}
	return held, t.occupied - len(held)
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
	r, err := t.held(id)
	if err != nil {
		return Watch{}, err
	}
	return Watch{Ended: r.ended, Now: func() *Lease {
		t.mu.Lock()
		defer t.mu.Unlock()
		return t.promise(r)
	}}, nil
}

// Renew restarts a lease's TTL, if it has one.
func (t *Table) Renew(id string) (Lease, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	r, err := t.held(id)
	if err != nil {
		return Lease{}, err
	}
	t.restartTTL(r)
	return *t.promise(r), nil
}

// Release ends a lease. It fails with ErrLost if the lease had been lost, and
// with ErrUnavailable if the store has yet to confirm what will complete later.
func (t *Table) Release(id string) error {
	t.mu.Lock()
	r, err := t.held(id)
	if err == nil {
		t.end(r, Released, ByRelease)
	}
	var steps []step
	if r != nil {
		// The holder of a lost lease has stopped too, so what was kept for it can go.
		steps = t.remove(r)
	}
	t.mu.Unlock()

	storeErr := run(context.Background(), steps)
	if err != nil {
		return err
	}
	if errors.Is(storeErr, lock.ErrLost) {
		return lostError(id, storeErr.Error())
	}
	return storeErr
}

// HangUp says that a connection on which Acquire returned a Hold lease has
// closed. Retries can share a lease, so it is released when the last has.
func (t *Table) HangUp(id string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if r := t.requests[id]; r != nil && r.State == Held {
		if r.connections--; r.connections == 0 {
			t.end(r, Released, ByRelease)
			runInBackground(t.remove(r))
		}
	}
}

// held finds a lease for a caller. It returns a lost one too, with its error, until that has let go. The caller holds t.mu.
func (t *Table) held(id string) (*request, error) {
	r := t.requests[id]
	reason, lost := t.whyLost[id]
	switch {
	case lost:
		return r, lostError(id, reason)
	case r == nil && t.ids.fromEarlierRun(id):
		return nil, lostError(id, "the sidecar restarted")
	case r == nil && !idShape.MatchString(id):
		return nil, lock.Errorf(lock.ErrUnknownLease, "%.80q is not a lease's id: give the one that the acquire returned. GET /v1/leases lists this pod's", id)
	case r == nil || r.State == Waiting:
		return nil, lock.Errorf(lock.ErrUnknownLease, "this sidecar has no lease %.80q: it was released already, or another pod took it", id)
	case t.validFor(r) == 0:
		return r, lostError(id, r.Reason)
	}
	r.lastCall = time.Now()
	return r, nil
}

func lostError(id, reason string) error {
	return lock.Errorf(lock.ErrLost, "lease %s was lost: %s. Work done since may have been unprotected; acquire again", id, reason)
}
