// Package turns makes one place in a lock's queue serve several of a pod's callers. A place costs two quorum writes,
// so callers that come close together share one, and a place that they have left stays idle for a moment:
// for the next caller, or until its delete can go with another write.
//
// The price is in order, and it is bounded: a caller can pass only those who came less than the window before it.
package turns

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/zklease/zklease/internal/lock"
)

const (
	// window is under the 50 ms of order that are promised, as a place takes time to reach the queue.
	window = 48 * time.Millisecond
	// brief is the longest that a guess about how long a lock is held may keep anyone waiting.
	brief = 20 * time.Millisecond
	// backToBack is about what a write takes, and so how long it is worth waiting for a chance to save one.
	backToBack = 2 * time.Millisecond
)

// Queue is a lock.Queue whose callers take turns.
type Queue struct {
	lock.Queue

	// mu guards every usage, turn and rider. It is never held across a call that waits.
	mu     sync.Mutex
	usages map[lockID]*usage
	// unused are the usages that were left without a turn, oldest first.
	unused []disuse
	// holds has about how long callers hold each lock, whatever its key.
	holds map[*lock.Definition]*time.Duration
	// idle has the turns that hold a lock for no one, and leaving those whose places are being given back in the background.
	idle, leaving map[*turn]struct{}
}

// New wraps a queue.
func New(queue lock.Queue) *Queue {
	return &Queue{
		Queue: queue, usages: map[lockID]*usage{}, idle: map[*turn]struct{}{}, leaving: map[*turn]struct{}{},
		holds: map[*lock.Definition]*time.Duration{},
	}
}

// Acquire implements lock.Queue.
func (q *Queue) Acquire(ctx context.Context, claim lock.Claim) (lock.Grant, error) {
	rider, standby := q.board(&claim)
	if standby != nil {
		if rider = standby.await(ctx); rider == nil {
			return nil, lock.ErrBusy
		}
	}
	if err := rider.await(ctx); err != nil {
		return nil, err
	}
	return rider, nil
}

// board puts a caller on one of the pod's turns or on a new one, or has it stand by.
func (q *Queue) board(claim *lock.Claim) (*rider, *standby) {
	q.mu.Lock()
	defer q.mu.Unlock()
	now := time.Now()
	u := q.usage(claim, now)
	defer u.noteArrival(now)
	if t := u.choose(claim, now); t != nil {
		return t.join(claim, now), nil
	}
	if claim.Lock.Type == lock.Semaphore && u.isWorthStandingBy(claim, now) {
		return nil, u.standBy(claim, now)
	}
	return u.open(claim, now), nil
}

// Flush gives the idle places back, for a sidecar that is about to exit.
func (q *Queue) Flush(ctx context.Context) {
	q.mu.Lock()
	for t := range q.idle {
		t.leave()
	}
	leaving := slices.Collect(maps.Keys(q.leaving))
	q.mu.Unlock()
	for _, t := range leaving {
		// A second release waits for the first. What fails goes with the session.
		_ = t.grant.Release(ctx)
	}
}
