package memstore

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/zklease/zklease/internal/lock"
)

// Store is one pod's lock.Store.
type Store struct {
	locks *Locks
	pod   lock.Pod
}

// Store returns the locks as the given pod sees them.
func (l *Locks) Store(pod lock.Pod) *Store { return &Store{locks: l, pod: pod} }

// Reachable implements lock.Store.
func (s *Store) Reachable() error { return nil }

// Definition implements lock.Store.
func (s *Store) Definition(_ context.Context, ref lock.Ref) (*lock.Definition, error) {
	s.locks.mu.Lock()
	defer s.locks.mu.Unlock()
	d, err := s.locks.find(ref, s.pod.Namespace)
	if err != nil {
		return nil, err
	}
	return d.current, nil
}

// Definitions implements lock.Store.
func (s *Store) Definitions(context.Context) ([]*lock.Definition, error) {
	s.locks.mu.Lock()
	defer s.locks.mu.Unlock()
	var all []*lock.Definition
	for ref, d := range s.locks.declared {
		if ref.Namespace == s.pod.Namespace {
			all = append(all, d.current)
		}
	}
	slices.SortFunc(all, func(a, b *lock.Definition) int { return cmp.Compare(a.Name, b.Name) })
	return all, nil
}

// Acquire implements lock.Store.
func (s *Store) Acquire(ctx context.Context, claim lock.Claim) (lock.Grant, error) {
	for {
		if err := claim.Recheck(ctx, s); err != nil {
			return nil, err
		}
		if t, deadline := s.enqueue(claim); t != nil {
			return t.await(ctx, claim, deadline)
		}
	}
}

// enqueue returns nil if the claim's definition is outdated. The deadline is
// the claim's, put off if a place that is in its way may only be lingering.
func (s *Store) enqueue(claim lock.Claim) (t *ticket, deadline time.Time) {
	l := s.locks
	l.mu.Lock()
	defer l.mu.Unlock()
	if claim.Lock.IsOutdated() {
		return nil, deadline
	}
	d := l.declared[claim.Lock.Ref]
	q := d.queues[claim.Key]
	if q == nil {
		q = &queue{lock: d, key: claim.Key}
		d.queues[claim.Key] = q
	}
	deadline = claim.Deadline
	for _, holder := range q.holders {
		if !deadline.IsZero() && holder.lingersTo.After(deadline) {
			deadline = holder.lingersTo
		}
	}
	t = &ticket{store: s, queue: q, mode: claim.Mode, permits: claim.Permits, party: claim.Callers(), granted: make(chan struct{})}
	t.ctx, t.end = context.WithCancelCause(context.Background())
	if claim.MayLinger {
		t.lingersTo = time.Now().Add(lingerLimit)
	}
	q.waiters = append(q.waiters, t)
	l.admit(q)
	return t, deadline
}

func (t *ticket) await(ctx context.Context, claim lock.Claim, deadline time.Time) (lock.Grant, error) {
	if !deadline.IsZero() {
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadline(ctx, deadline)
		defer cancel()
	}
	for {
		select {
		case <-t.granted:
		case <-claim.Lock.Outdated:
		case <-ctx.Done():
		}
		err := claim.Recheck(ctx, t.store)
		select {
		case <-t.granted:
			if err == nil {
				return t, nil
			}
		default:
			if err == nil && ctx.Err() != nil {
				err = t.busy()
			}
		}
		if err != nil {
			// A ticket that no one was given cannot have been lost.
			_ = t.Release(ctx)
			return nil, err
		}
	}
}

func (t *ticket) busy() error {
	t.store.locks.mu.Lock()
	holders := t.queue.places(t.queue.holders[:min(len(t.queue.holders), 1)], true)
	t.store.locks.mu.Unlock()
	if found := occupancy(holders).Holders; len(found) > 0 {
		return &lock.BusyError{Holder: found[0]}
	}
	return lock.ErrBusy
}

// Occupancy implements lock.Store.
func (s *Store) Occupancy(_ context.Context, ref lock.Ref, key string) (lock.Occupancy, error) {
	var places []place
	s.locks.mu.Lock()
	d, err := s.locks.find(ref, s.pod.Namespace)
	if err == nil {
		for _, q := range d.queues {
			if key == "" || key == q.key {
				places = append(append(places, q.places(q.holders, true)...), q.places(q.waiters, false)...)
			}
		}
	}
	s.locks.mu.Unlock()
	return occupancy(places), err
}

// place is a copy of a ticket, whose party can be asked for without Locks.mu.
type place struct {
	lock.Occupant
	party   func() *lock.Party
	granted bool
}

func (q *queue) places(tickets []*ticket, granted bool) []place {
	places := make([]place, len(tickets))
	for i, t := range tickets {
		pod := t.store.pod
		places[i] = place{lock.Occupant{Namespace: pod.Namespace, Pod: pod.Name, PodUID: pod.UID, Key: q.key, Mode: t.mode, Permits: t.permits}, t.party, granted}
	}
	return places
}

func occupancy(places []place) lock.Occupancy {
	var all lock.Occupancy
	for _, p := range places {
		party := p.party()
		if p.granted {
			all.Holders = append(all.Holders, p.occupants(party.Front)...)
		} else {
			all.Waiters = append(all.Waiters, p.occupants(party.Front)...)
		}
		all.Waiters = append(all.Waiters, p.occupants(party.Behind)...)
	}
	for _, list := range [][]lock.Occupant{all.Holders, all.Waiters} {
		slices.SortStableFunc(list, func(a, b lock.Occupant) int { return a.Since.Compare(b.Since) })
	}
	return all
}

func (p place) occupants(callers []lock.Caller) []lock.Occupant {
	occupants := make([]lock.Occupant, len(callers))
	for i, caller := range callers {
		p.Owner, p.Container, p.Since = caller.Owner, caller.Container, caller.Since
		occupants[i] = p.Occupant
	}
	return occupants
}
