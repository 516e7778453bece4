package lease

import (
	"context"
	"errors"
	"time"

	"github.com/zklease/zklease/internal/lock"
)

// followedLock keeps a lock's definition up to date for the requests that wait for it. It is guarded by Table.mu.
type followedLock struct {
	def      *lock.Definition
	requests map[*request]struct{}
	// closed is why no more can be granted on it. It never clears.
	closed error
	// overdue is set once def has been outdated for StoreTimeout.
	overdue bool
	// stop ends the watch on def, or the look-up of its successor.
	stop func()
}

// follow shares the work among the requests that start from the same revision. The caller holds t.mu.
func (t *Table) follow(r *request, def *lock.Definition) {
	f := t.followed[def.Ref]
	if f == nil || f.def != def || f.closed != nil {
		f = &followedLock{requests: map[*request]struct{}{}}
		t.followed[def.Ref] = f
		t.watch(f, def)
	}
	f.requests[r], r.followed = struct{}{}, append(r.followed, f)
}

func (t *Table) unfollow(r *request) {
	for _, f := range r.followed {
		if delete(f.requests, r); len(f.requests) > 0 {
			continue
		}
		if f.stop(); t.followed[f.def.Ref] == f {
			delete(t.followed, f.def.Ref)
		}
	}
	r.followed = nil
}

// watch has the definition looked up again as soon as it is outdated. The caller holds t.mu.
func (t *Table) watch(f *followedLock, def *lock.Definition) {
	ctx, cancel := context.WithCancel(context.Background())
	stop := context.AfterFunc(def.Valid, func() {
		defer time.AfterFunc(StoreTimeout, func() {
			t.mu.Lock()
			defer t.mu.Unlock()
			f.overdue = f.overdue || f.def == def
			t.reviewAll(f)
		}).Stop()
		// The requests hear of a failure through f.
		_, _ = t.current(ctx, f)
	})
	f.def, f.overdue, f.stop = def, false, func() { stop(); cancel() }
}

// current returns a revision that is not outdated, and waits for the catalog if it must.
func (t *Table) current(ctx context.Context, f *followedLock) (*lock.Definition, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for f.closed == nil && f.def.IsOutdated() {
		old := f.def
		t.mu.Unlock()
		def, err := t.catalog.Definition(ctx, old.Ref)
		t.mu.Lock()
		if err != nil && ctx.Err() != nil {
			return nil, err
		}
		if f.def == old && f.closed == nil {
			t.revise(f, def, err)
		}
	}
	return f.def, f.closed
}

// revise takes in the outcome of a look-up. The caller holds t.mu.
func (t *Table) revise(f *followedLock, def *lock.Definition, err error) {
	f.stop()
	switch {
	case errors.Is(err, lock.ErrUnknownLock), err == nil && def.UID != f.def.UID:
		f.closed = lock.Errorf(lock.ErrDeleted, "lock %s was deleted, or is no longer shared with this namespace: apply its DistributedLock again to go on using it", f.def.Ref)
	case err != nil:
		f.closed = err
	case def.Closed:
		f.closed = def.WhyClosed()
	case len(f.requests) > 0:
		t.watch(f, def)
	default:
		// A place can outlast the request that it was taken for.
		f.def = def
	}
	t.reviewAll(f)
}

func (t *Table) reviewAll(f *followedLock) {
	for r := range f.requests {
		t.review(r)
	}
}
