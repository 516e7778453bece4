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
	// window is how long a place takes on riders: under the 50 ms that is promised, as the place takes time to reach the store.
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

// Store is a lock.Store whose callers take turns.
type Store struct {
	lock.Store

	// mu guards every line, turn and seat. It is never held across a call that waits.
	mu       sync.Mutex
	lines    map[lineID]*line
	sweeping bool
}

type lineID struct {
	lock lock.Ref
	key  string
}

// line is what the pod has lately done with one lock.
type line struct {
	// newest is the turn that can be joined: a reader's, and anyone else's.
	newest                    map[lock.Mode]*turn
	lastActivity, lastRelease time.Time
	briefHolds                bool
}

// New wraps a store.
func New(store lock.Store) *Store {
	return &Store{Store: store, lines: map[lineID]*line{}}
}

// errGoAlone tells a rider that its turn cannot serve it.
var errGoAlone = errors.New("the caller needs a place of its own")

// Acquire implements lock.Store.
func (s *Store) Acquire(ctx context.Context, claim lock.Claim) (lock.Grant, error) {
	for mayRide := true; ; mayRide = false {
		if err := claim.Recheck(ctx, s.Store); err != nil {
			return nil, err
		}
		seat := s.board(claim, mayRide)
		err := seat.await(ctx, &claim)
		if err == nil {
			return seat, nil
		}
		if !errors.Is(err, errGoAlone) {
			return nil, err
		}
	}
}

// board seats a caller on the pod's newest turn, or on a new one.
func (s *Store) board(claim lock.Claim, mayRide bool) *seat {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := time.Now()
	id := lineID{claim.Lock.Ref, claim.Key}
	line := s.line(id)
	t := line.newest[claim.Mode]
	rides := mayRide && t != nil && now.Sub(line.lastActivity) < backToBack && t.admits(claim, line, now)
	line.lastActivity = now
	if rides {
		return t.join(claim, now)
	}

	// A lingering turn would only be in the new one's way.
	for _, other := range line.newest {
		other.endIfIdle()
	}
	claim.MayLinger = !claim.Lock.Strict && now.Sub(line.lastRelease) < backToBack
	t = &turn{store: s, id: id, claim: claim, opened: now}
	line.newest[claim.Mode] = t
	return t.open(now)
}

func (s *Store) noteRelease(id lineID) {
	s.mu.Lock()
	defer s.mu.Unlock()
	line, now := s.line(id), time.Now()
	line.lastActivity, line.lastRelease = now, now
}

// line returns a lock's line, which lasts only while it is in use.
func (s *Store) line(id lineID) *line {
	found := s.lines[id]
	if found == nil {
		found = &line{newest: map[lock.Mode]*turn{}}
		s.lines[id] = found
		if !s.sweeping {
			s.sweeping = true
			time.AfterFunc(sweepInterval, s.sweep)
		}
	}
	return found
}

func (s *Store) sweep() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for id, line := range s.lines {
		if time.Since(line.lastActivity) > window {
			delete(s.lines, id)
		}
	}
	if s.sweeping = len(s.lines) > 0; s.sweeping {
		time.AfterFunc(sweepInterval, s.sweep)
	}
}

// Flush releases the lingering locks now, for a sidecar that is about to exit.
func (s *Store) Flush(ctx context.Context) {
	var idle []lock.Grant
	s.mu.Lock()
	for _, line := range s.lines {
		for _, t := range line.newest {
			if t.closeIfIdle() {
				idle = append(idle, t.grant)
			}
		}
	}
	s.mu.Unlock()
	for _, grant := range idle {
		// What fails here goes with the session.
		_ = grant.Release(ctx)
	}
}
