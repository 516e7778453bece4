// Package turns lets a pod's back-to-back callers share one place in a lock's
// queue and pass the lock on in memory. A grant through ZooKeeper costs two
// quorum writes, and this is what makes a hot lock cost fewer.
//
// The price is in order, and it is bounded: a caller can pass only those who
// came less than the window before it.
package turns

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/zklease/zklease/internal/lock"
)

const (
	// backToBack is the longest gap between callers that share a place, and how long an idle place lingers for the next.
	backToBack = 2 * time.Millisecond
	// window is how long a place takes on riders: under the 50 ms that is promised, as the place takes time to reach the queue.
	window = 48 * time.Millisecond
	// A semaphore's rider takes a place of its own if it is not served soon. It waits permitPatience
	// for a permit that its pod has, since another might be idle, and placePatience for one that
	// its pod is queueing for, so that it can be passed by less than the promised 50 ms.
	permitPatience = 20 * time.Millisecond
	placePatience  = 45 * time.Millisecond
	// sharedDeadlineFrom is the shortest wait that can be stretched by a window, so that riders time out together.
	sharedDeadlineFrom = 500 * time.Millisecond
	sweepInterval      = 100 * time.Millisecond
)

// Queue is a lock.Queue whose callers take turns.
type Queue struct {
	lock.Queue

	// mu guards every recentUse, turn and rider. It is never held across a call that waits.
	mu       sync.Mutex
	recent   map[lockID]*recentUse
	sweeping bool
}

type lockID struct {
	lock lock.Ref
	key  string
}

// recentUse is what the pod has lately done with one lock.
type recentUse struct {
	// newest is the turn that can be joined: a reader's, and anyone else's.
	newest                    map[lock.Mode]*turn
	lastActivity, lastRelease time.Time
	briefHolds                bool
}

// New wraps a queue.
func New(queue lock.Queue) *Queue {
	return &Queue{Queue: queue, recent: map[lockID]*recentUse{}}
}

// errGoAlone tells a rider that its turn cannot serve it.
var errGoAlone = errors.New("the caller needs a place of its own")

// Acquire implements lock.Queue.
func (q *Queue) Acquire(ctx context.Context, claim lock.Claim) (lock.Grant, error) {
	for mayRide := true; ; mayRide = false {
		rider := q.board(&claim, mayRide)
		err := rider.await(ctx)
		if err == nil {
			return rider, nil
		}
		if !errors.Is(err, errGoAlone) {
			return nil, err
		}
	}
}

// board puts a caller on the pod's newest turn, or on a new one.
func (q *Queue) board(claim *lock.Claim, mayRide bool) *rider {
	q.mu.Lock()
	defer q.mu.Unlock()
	now := time.Now()
	id := lockID{claim.Lock.Ref, claim.Key}
	recent := q.recentUse(id)
	t := recent.newest[claim.Mode]
	rides := mayRide && t != nil && now.Sub(recent.lastActivity) < backToBack && t.admits(claim, recent, now)
	recent.lastActivity = now
	if rides {
		return t.join(claim, now)
	}

	// A lingering turn would only be in the new one's way.
	for _, other := range recent.newest {
		other.endIfIdle()
	}
	t = &turn{queue: q, id: id, claim: *claim, opened: now}
	if !claim.Lock.Strict && now.Sub(recent.lastRelease) < backToBack {
		t.claim.LingersUntil = now.Add(lock.MaxLinger)
	}
	recent.newest[claim.Mode] = t
	return t.open(now)
}

func (q *Queue) noteRelease(id lockID) {
	q.mu.Lock()
	defer q.mu.Unlock()
	recent, now := q.recentUse(id), time.Now()
	recent.lastActivity, recent.lastRelease = now, now
}

// recentUse finds or makes a lock's record, which is dropped soon after its last use.
func (q *Queue) recentUse(id lockID) *recentUse {
	found := q.recent[id]
	if found == nil {
		found = &recentUse{newest: map[lock.Mode]*turn{}}
		q.recent[id] = found
		if !q.sweeping {
			q.sweeping = true
			time.AfterFunc(sweepInterval, q.sweep)
		}
	}
	return found
}

func (q *Queue) sweep() {
	q.mu.Lock()
	defer q.mu.Unlock()
	for id, recent := range q.recent {
		if time.Since(recent.lastActivity) > window {
			delete(q.recent, id)
		}
	}
	if q.sweeping = len(q.recent) > 0; q.sweeping {
		time.AfterFunc(sweepInterval, q.sweep)
	}
}

// Flush releases the lingering locks now, for a sidecar that is about to exit.
func (q *Queue) Flush(ctx context.Context) {
	var idle []lock.Grant
	q.mu.Lock()
	for _, recent := range q.recent {
		for _, t := range recent.newest {
			if t.closeIfIdle() {
				idle = append(idle, t.grant)
			}
		}
	}
	q.mu.Unlock()
	for _, grant := range idle {
		// What fails here goes with the session.
		_ = grant.Release(ctx)
	}
}
