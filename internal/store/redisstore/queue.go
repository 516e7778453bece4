// Package redisstore keeps mutexes in Redis.
//
// The lock is the classic one: a key that is set if absent, with an expiry and
// a value of the holder's own. Beside it is a queue, whose head is given the lock
// by the release before it, and is woken through a channel. queue.lua has the rules.
//
// Redis copies to its replicas after it has answered, so a failover can forget a holder.
package redisstore

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/zklease/zklease/internal/lock"
)

// Queue is one pod's lock.Queue for the locks whose definitions name a Redis.
type Queue struct {
	pod lock.Pod
	ttl time.Duration
	log *slog.Logger

	// mu guards every link and ticket. It is never held across a call that waits, or one to a claim's Callers.
	mu sync.Mutex
	// links has one for each server in use: two, for a while, when a password changes.
	links   map[lock.Redis]*link
	running sync.WaitGroup
}

// New connects to nothing yet. Redis keeps a silent pod's locks for ttl, which is at most a minute.
func New(pod lock.Pod, ttl time.Duration, log *slog.Logger) *Queue {
	return &Queue{pod: pod, ttl: ttl, log: log, links: map[lock.Redis]*link{}}
}

// link returns the link to a server, and starts it if need be. The caller holds q.mu.
func (q *Queue) link(server lock.Redis) *link {
	if q.links[server] == nil {
		q.links[server] = startLink(q, server)
	}
	q.links[server].used = time.Now()
	return q.links[server]
}

// Close gives waiters a moment to leave their queues, and disconnects. Locks that are still held stay until they expire.
func (q *Queue) Close() {
	var left []*ticket
	q.mu.Lock()
	for _, l := range q.links {
		for _, t := range l.tickets {
			if t.state == leaving {
				left = append(left, t)
			}
		}
	}
	q.mu.Unlock()
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	for _, t := range left {
		_ = t.leave(ctx)
	}
	q.mu.Lock()
	for _, l := range q.links {
		l.stop()
	}
	q.mu.Unlock()
	q.running.Wait()
}

// Survey implements lock.Queue.
func (q *Queue) Survey(ctx context.Context, def *lock.Definition, key string) (lock.Sample, error) {
	q.mu.Lock()
	l := q.link(*def.Redis)
	q.mu.Unlock()
	return l.Survey(ctx, def, key)
}

// AwaitContention implements lock.Queue. Redis tells a holder nothing of its waiters.
func (*Queue) AwaitContention(*lock.Definition, string, time.Duration, func(lock.Calm) bool) {}

// PathBytes implements lock.Queue.
func (*Queue) PathBytes(*lock.Definition, string, int) int { return 0 }

// Acquire implements lock.Queue.
func (q *Queue) Acquire(ctx context.Context, claim lock.Claim) (lock.Grant, error) {
	t := q.newTicket(claim)
	err := t.await(ctx)
	if err == nil {
		return t, nil
	}
	if errors.Is(err, lock.ErrBusy) {
		return nil, t.giveUp(ctx)
	}
	t.discard()
	return nil, err
}

// pollInterval is how often a try asks whether a holder that may be idle has said otherwise, which wakes no one.
const pollInterval = 5 * time.Millisecond

// await returns nil once the ticket holds the lock.
func (t *ticket) await(ctx context.Context) error {
	// awaited is the token of the holder that a try outwaits. A later one was granted after the try came, so the lock was taken.
	isTry, awaited := t.claim.IsTry(), int64(0)
	for {
		var expired <-chan time.Time
		switch state, holder := t.progress(); {
		case state == holding && t.ValidFor() > 0:
			return nil
		case state == waiting && !t.claim.Deadline.IsZero():
			// The deadline counts only once the server has answered.
			wait := time.Until(t.claim.Deadline)
			awaited = cmp.Or(awaited, holder.token)
			mayIdle := holder.Note != nil && holder.Note.MayIdle && holder.token == awaited
			if wait <= 0 && isTry && mayIdle && time.Since(t.created) < lock.IdleGrace {
				t.renew()
				wait = pollInterval
			}
			if wait <= 0 {
				return lock.ErrBusy
			}
			expired = time.After(wait)
		}
		select {
		case <-t.moved:
		case <-expired:
		case <-t.ctx.Done():
			return context.Cause(t.ctx)
		case <-ctx.Done():
			return lock.ErrBusy
		}
	}
}

// giveUp takes a waiter out of the queue, and says why it had to wait.
func (t *ticket) giveUp(ctx context.Context) error {
	if err := t.leave(ctx); errors.Is(err, lock.ErrUnavailable) && t.isUnanswered() {
		return err
	}
	if _, holder := t.progress(); holder.Note != nil {
		holder.Granted = true
		return lock.Sample{Places: []lock.Place{holder.Place}}.Busy()
	}
	return lock.ErrBusy
}
