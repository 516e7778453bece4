// Package redisstore keeps mutexes in Redis.
//
// The lock is the classic one: a key that is set if absent, with an expiry and
// a value of the holder's own. Beside it is a queue, whose head is given the lock
// by the release before it, and is woken through a channel. queue.lua has the rules.
//
// Redis copies to its replicas after it has answered, so a failover can forget a holder.
package redisstore

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/zklease/zklease/internal/lock"
	"github.com/zklease/zklease/internal/timing"
)

// Store is one pod's lock.Store for the locks whose definitions name a Redis. It
// leaves other locks, and all definitions, to the store that it wraps.
type Store struct {
	lock.Store
	pod lock.Pod
	ttl time.Duration
	log *slog.Logger

	// mu guards every link and ticket. It is never held across a call that waits, or one to a claim's Party.
	mu sync.Mutex
	// links has one for each server in use: two, for a while, when a password changes.
	links   map[lock.Redis]*link
	running sync.WaitGroup
}

// New wraps a store. Redis keeps a silent pod's locks for ttl, which is at most a minute.
func New(store lock.Store, pod lock.Pod, ttl time.Duration, log *slog.Logger) *Store {
	return &Store{Store: store, pod: pod, ttl: ttl, log: log, links: map[lock.Redis]*link{}}
}

// link returns the link to a server, and starts it if need be. The caller holds s.mu.
func (s *Store) link(server lock.Redis) *link {
	if s.links[server] == nil {
		s.links[server] = startLink(s, server)
	}
	s.links[server].used = time.Now()
	return s.links[server]
}

// Close gives waiters a moment to leave their queues, and disconnects. Locks that are still held stay until they expire.
func (s *Store) Close() {
	var leaving []*ticket
	s.mu.Lock()
	for _, l := range s.links {
		for _, t := range l.tickets {
			if !t.left.IsZero() {
				leaving = append(leaving, t)
			}
		}
	}
	s.mu.Unlock()
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	for _, t := range leaving {
		_ = t.leave(ctx)
	}
	s.mu.Lock()
	for _, l := range s.links {
		l.stop()
	}
	s.mu.Unlock()
	s.running.Wait()
}

// Occupancy implements lock.Store.
func (s *Store) Occupancy(ctx context.Context, ref lock.Ref, key string) (lock.Occupancy, error) {
	def, err := s.Definition(ctx, ref)
	if err != nil {
		return lock.Occupancy{}, err
	}
	if def.Redis == nil {
		return s.Store.Occupancy(ctx, ref, key)
	}
	s.mu.Lock()
	l := s.link(*def.Redis)
	s.mu.Unlock()
	sample, err := l.Survey(ctx, def, key)
	return sample.Occupancy(), err
}

// Acquire implements lock.Store.
func (s *Store) Acquire(ctx context.Context, claim lock.Claim) (lock.Grant, error) {
	if claim.Lock.Redis == nil {
		return s.Store.Acquire(ctx, claim)
	}
	for began := time.Now(); ; {
		if err := claim.Recheck(ctx, s.Store); err != nil {
			return nil, err
		}
		t := s.newTicket(claim)
		err := t.await(ctx, &claim, began)
		if err == nil {
			return t, nil
		}
		if errors.Is(err, lock.ErrBusy) {
			return nil, t.giveUp(ctx)
		}
		t.discard()
		// A waiter that loses its ticket, to a long outage or a failover, queues again.
		if !errors.Is(err, lock.ErrLost) {
			return nil, err
		}
	}
}

// lingerGrace is how long after it began a request may outstay its deadline, when the holder is about to go.
const lingerGrace = 2 * tendInterval

// await returns nil once the ticket holds the lock.
func (t *ticket) await(ctx context.Context, claim *lock.Claim, began time.Time) error {
	// The deadline counts only once there has been an answer.
	answered := t.answered
	var expired <-chan time.Time
	for {
		select {
		case <-t.granted:
			if err := claim.Recheck(ctx, t.link.store.Store); err != nil || t.ValidFor() > 0 {
				return err
			}
			return context.Cause(t.ctx)
		case <-answered:
			answered = nil
			if !claim.Deadline.IsZero() {
				expired = time.After(time.Until(claim.Deadline))
			}
		case <-expired:
			if timing.Fired(t.granted) {
				continue
			}
			grace := time.Until(began.Add(lingerGrace))
			if holder, known := t.lastHolder(); grace <= 0 || !known || !holder.Note.MayLinger {
				return lock.ErrBusy
			}
			expired = time.After(grace)
		case <-claim.Lock.Outdated:
			if err := claim.Recheck(ctx, t.link.store.Store); err != nil {
				return err
			}
		case <-t.ctx.Done():
			return context.Cause(t.ctx)
		case <-ctx.Done():
			return lock.ErrBusy
		}
	}
}

// giveUp takes a waiter out of the queue, and says why it had to wait.
func (t *ticket) giveUp(ctx context.Context) error {
	if err := t.leave(ctx); errors.Is(err, lock.ErrUnavailable) && t.isInTrouble() {
		return err
	}
	if holder, known := t.lastHolder(); known {
		holder.Granted = true
		if holders := (lock.Sample{Places: []lock.Place{holder.Place}}).Occupancy().Holders; len(holders) > 0 {
			return &lock.BusyError{Holder: holders[0]}
		}
	}
	return lock.ErrBusy
}
