package memstore

import (
	"context"
	"slices"
	"time"

	"github.com/zklease/zklease/internal/lock"
)

// queue is the tickets of one lock, or of one key, each list oldest first.
type queue struct {
	lock             *declaration
	key              string
	holders, waiters []*ticket
	// changed, if set, closes when a ticket comes, goes or is described anew.
	changed chan struct{}
}

// watch needs Locks.mu held, as does notify.
func (q *queue) watch() <-chan struct{} {
	if q.changed == nil {
		q.changed = make(chan struct{})
	}
	return q.changed
}

func (q *queue) notify() {
	if q.changed != nil {
		close(q.changed)
		q.changed = nil
	}
}

// ticket is a place in a queue and then, once it is granted, a lock.Grant.
type ticket struct {
	lock.Claim
	store *Store
	queue *queue

	granted chan struct{}
	token   int64
	limit   int
	rivals  int
	ctx     context.Context
	end     context.CancelCauseFunc
}

// admit grants to the head of the queue for as long as there is room for it.
func (l *Locks) admit(q *queue) {
	q.notify()
	for len(q.waiters) > 0 && !q.lock.current.Closed && q.hasRoomFor(q.waiters[0]) {
		head := q.waiters[0]
		q.waiters, q.holders = q.waiters[1:], append(q.holders, head)
		head.token, head.limit = l.nextToken(), q.lock.current.Permits
		close(head.granted)
	}
}

// wouldAdmit reports whether a waiter would be granted if those holders were gone.
func (q *queue) wouldAdmit(t *ticket, gone []*ticket) bool {
	then := queue{lock: q.lock, holders: slices.DeleteFunc(slices.Clone(q.holders), func(holder *ticket) bool { return slices.Contains(gone, holder) })}
	for _, waiter := range q.waiters {
		if room := then.hasRoomFor(waiter); !room || waiter == t {
			return room
		}
		then.holders = append(then.holders, waiter)
	}
	return false
}

func (q *queue) permitsInUse() (permits int) {
	for _, holder := range q.holders {
		permits += holder.Permits
	}
	return permits
}

func (q *queue) hasRoomFor(t *ticket) bool {
	if def := q.lock.current; def.Type == lock.Semaphore {
		return q.permitsInUse()+t.Permits <= def.Permits
	}
	return len(q.holders) == 0 || t.Mode == lock.Read && q.holders[0].Mode == lock.Read
}

// remove takes a ticket out of its queue, granted or not. The caller holds l.mu.
func (l *Locks) remove(t *ticket, cause error) {
	if t.ctx.Err() != nil {
		return
	}
	t.end(cause)
	q, isT := t.queue, func(other *ticket) bool { return other == t }
	q.holders, q.waiters = slices.DeleteFunc(q.holders, isT), slices.DeleteFunc(q.waiters, isT)
	l.admit(q)
	if len(q.holders)+len(q.waiters) == 0 {
		delete(q.lock.queues, q.key)
		l.dropIfDrained(q.lock)
	}
}

// Token implements lock.Grant.
func (t *ticket) Token() int64 { return t.token }

// Tokens implements lock.Grant.
func (*ticket) Tokens() int { return lock.TokensPerGrant }

// Limit implements lock.Grant.
func (t *ticket) Limit() int { return t.limit }

// Rivals implements lock.Grant.
func (t *ticket) Rivals() int { return t.rivals }

// Describe implements lock.Grant.
func (t *ticket) Describe() {
	t.store.locks.mu.Lock()
	defer t.store.locks.mu.Unlock()
	t.queue.notify()
}

// Connected implements lock.Grant.
func (*ticket) Connected() bool { return true }

// Context implements lock.Grant.
func (t *ticket) Context() context.Context { return t.ctx }

// ValidFor implements lock.Grant.
func (t *ticket) ValidFor() time.Duration {
	if t.ctx.Err() != nil {
		return 0
	}
	return t.store.locks.validFor
}

// Downgrade implements lock.Grant.
func (t *ticket) Downgrade(context.Context) error {
	l := t.store.locks
	l.mu.Lock()
	defer l.mu.Unlock()
	t.Mode = lock.Read
	l.admit(t.queue)
	return nil
}

// Release implements lock.Grant.
func (t *ticket) Release(context.Context) error {
	l := t.store.locks
	l.mu.Lock()
	defer l.mu.Unlock()
	lost := context.Cause(t.ctx)
	l.remove(t, errReleased)
	return lost
}

var errReleased = lock.Errorf(lock.ErrLost, "it was released already")
