package lease

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"github.com/zklease/zklease/internal/lock"
)

// request is the table's record of one acquire, from its admission until it has let go of its locks:
//
//	Waiting ─┬─ Held ─┬─ Released
//	         │        └─ Lost, and keeps its locks until the holder must know
//	         └─ Refused
//
// All of it but shown is guarded by Table.mu.
type request struct {
	Lease
	// wants are the locks as they were asked for, which a retry must repeat.
	wants []Want
	// holdings and stopWatching match Lease.Locks. One is nil until the request has that lock, and after it has let go.
	holdings     []*holding
	stopWatching []func() bool
	charge       lock.Charge
	// shown is who the notes in the store name.
	shown atomic.Pointer[lock.Callers]
	// answered closes when the request stops waiting, and ended when it is no longer held either.
	answered, ended chan struct{}

	// While it waits, waiters are the contexts of the first call and of its retries. It goes on for as long as any is there.
	waiters []context.Context
	// followed match Lease.Locks.
	followed []*followedLock
	// abort ends the current attempt, and failure is why there will be no other.
	abort   context.CancelCauseFunc
	failure error

	// Once it is held, connections counts those that a Hold lease is tied to.
	connections int
	// promisedUntil is the furthest that any ValidFor given out has reached, and lastCall when one was last asked for.
	promisedUntil, lastCall time.Time
	expires                 time.Time
	ttl                     *time.Timer
}

func (r *request) caller() lock.Caller { return r.shown.Load().Front[0] }

func (r *request) show(caller lock.Caller) {
	r.shown.Store(&lock.Callers{Front: []lock.Caller{caller}})
}

// holding is a grant, and the requests that share it through re-entry.
type holding struct {
	lock    *lock.Definition
	grant   lock.Grant
	users   []*request
	writers int
	// oldest is users[0], for the queue to read without Table.mu.
	oldest atomic.Pointer[request]
}

func (h *holding) callers() *lock.Callers { return h.oldest.Load().shown.Load() }

// attach gives a request its lock number i. The caller holds t.mu.
func (t *Table) attach(r *request, i int, h *holding) {
	r.holdings[i], r.Locks[i].Token, h.users = h, h.grant.Token(), append(h.users, r)
	if r.Locks[i].Mode == lock.Write {
		h.writers++
	}
	r.stopWatching[i] = context.AfterFunc(h.grant.Context(), func() { t.lockAndReview(r) })
}

// letGo gives up the request's share of its holdings, and returns what their queues must then be told.
func (r *request) letGo() (steps []step) {
	for i := range r.holdings {
		steps = append(steps, r.letGoOf(i)...)
	}
	return steps
}

func (r *request) letGoOf(i int) []step {
	h := r.holdings[i]
	if h == nil {
		return nil
	}
	r.stopWatching[i]()
	r.holdings[i], r.stopWatching[i] = nil, nil
	if h.users = slices.DeleteFunc(h.users, func(user *request) bool { return user == r }); len(h.users) == 0 {
		return []step{h.grant.Release}
	}
	h.oldest.Store(h.users[0])
	if r.Locks[i].Mode == lock.Write {
		if h.writers--; h.writers == 0 {
			return []step{h.grant.Downgrade}
		}
	}
	return nil
}

// remove is the last that happens to a request, and may happen twice. The caller holds t.mu, and runs the steps without it.
func (t *Table) remove(r *request) []step {
	if t.requests[r.ID] != nil && r.charge != nil {
		r.charge.Release()
	}
	delete(t.requests, r.ID)
	return r.letGo()
}

// move takes a request to its next state. The caller holds t.mu.
func (t *Table) move(r *request, to State) {
	if r.State == Waiting {
		t.unfollow(r)
		r.waiters, r.abort = nil, nil
		close(r.answered)
	}
	if r.State = to; to != Held {
		t.occupied--
		delete(t.byKey, r.IdempotencyKey)
		close(r.ended)
	}
}
