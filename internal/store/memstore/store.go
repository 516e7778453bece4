package memstore

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/zklease/zklease/internal/lock"
	"github.com/zklease/zklease/internal/timing"
)

// Store is one pod's lock.Catalog and lock.Queue.
type Store struct {
	locks *Locks
	pod   lock.Pod
}

// Store returns the locks as the given pod sees them.
func (l *Locks) Store(pod lock.Pod) *Store { return &Store{locks: l, pod: pod} }

// Reachable implements lock.Catalog.
func (s *Store) Reachable() error { return nil }

// Definition implements lock.Catalog.
func (s *Store) Definition(_ context.Context, ref lock.Ref) (*lock.Definition, error) {
	s.locks.mu.Lock()
	defer s.locks.mu.Unlock()
	d := s.locks.declared[ref]
	if d == nil || ref.Namespace != s.pod.Namespace && !slices.Contains(d.sharedWith, s.pod.Namespace) {
		return nil, lock.ErrUnknownLock
	}
	return d.current, nil
}

// Definitions implements lock.Catalog.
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

// PathBytes implements lock.Queue.
func (*Store) PathBytes(*lock.Definition, string, int) int { return 0 }

// Acquire implements lock.Queue.
func (s *Store) Acquire(ctx context.Context, claim lock.Claim) (lock.Grant, error) {
	t, isTry := s.enqueue(claim), claim.IsTry()
	if t == nil {
		return nil, lock.Errorf(lock.ErrLost, "the definition of lock %s was changing", claim.Lock.Ref)
	}
	t.await(ctx, claim.Deadline, nil)
	if isTry {
		t.outwaitIdle(ctx)
	}
	if timing.Fired(t.granted) {
		return t, nil
	}
	s.locks.mu.Lock()
	s.locks.remove(t, errReleased)
	first := slices.Clone(t.queue.holders[:min(len(t.queue.holders), 1)])
	s.locks.mu.Unlock()
	return nil, s.locks.sample(first).Busy()
}

// await returns at the grant, at the deadline if there is one, or when changed closes.
func (t *ticket) await(ctx context.Context, deadline time.Time, changed <-chan struct{}) {
	var expired <-chan time.Time
	if !deadline.IsZero() {
		expired = time.After(time.Until(deadline))
	}
	select {
	case <-t.granted:
	case <-expired:
	case <-changed:
	case <-ctx.Done():
	}
}

// outwaitIdle waits for as long as the ticket would be granted if the holders that may be idle were gone.
func (t *ticket) outwaitIdle(ctx context.Context) {
	l := t.store.locks
	for grace := time.Now().Add(lock.IdleGrace); !timing.Fired(t.granted) && time.Now().Before(grace) && ctx.Err() == nil; {
		l.mu.Lock()
		holders, changed := slices.Clone(t.queue.holders), t.queue.watch()
		l.mu.Unlock()
		idle := slices.DeleteFunc(holders, func(holder *ticket) bool { return !holder.Callers().MayIdle })
		l.mu.Lock()
		hopeful := t.queue.wouldAdmit(t, idle)
		l.mu.Unlock()
		if !hopeful && !timing.Fired(changed) {
			return
		}
		t.await(ctx, grace, changed)
	}
}

// enqueue returns nil if the claim's definition is outdated.
func (s *Store) enqueue(claim lock.Claim) *ticket {
	l := s.locks
	l.mu.Lock()
	defer l.mu.Unlock()
	if claim.Lock.IsOutdated() {
		return nil
	}
	d := l.declared[claim.Lock.Ref]
	q := d.queues[claim.Key]
	if q == nil {
		q = &queue{lock: d, key: claim.Key}
		d.queues[claim.Key] = q
	}
	t := &ticket{Claim: claim, store: s, queue: q, granted: make(chan struct{})}
	t.ctx, t.end = context.WithCancelCause(context.Background())
	q.waiters = append(q.waiters, t)
	l.admit(q)
	if !timing.Fired(t.granted) {
		t.rivals = max(len(q.holders)+len(q.waiters)-1, 1)
	}
	return t
}

// AwaitContention implements lock.Queue.
func (s *Store) AwaitContention(def *lock.Definition, key string, interval time.Duration, calm func(lock.Calm) bool) {
	for {
		var changed <-chan struct{}
		var word lock.Calm
		s.locks.mu.Lock()
		if d := s.locks.declared[def.Ref]; d != nil && d.queues[key] != nil && len(d.queues[key].waiters) == 0 {
			changed, word = d.queues[key].watch(), lock.Calm{AsOf: time.Now(), PermitsInUse: d.queues[key].permitsInUse()}
		}
		s.locks.mu.Unlock()
		if changed == nil || !calm(word) {
			return
		}
		select {
		case <-changed:
		case <-time.After(interval):
		}
	}
}

// Survey implements lock.Queue.
func (s *Store) Survey(_ context.Context, def *lock.Definition, key string) (lock.Sample, error) {
	var tickets []*ticket
	s.locks.mu.Lock()
	if d := s.locks.declared[def.Ref]; d != nil {
		for _, q := range d.queues {
			if key == "" || key == q.key {
				tickets = append(append(tickets, q.holders...), q.waiters...)
			}
		}
	}
	s.locks.mu.Unlock()
	return s.locks.sample(tickets), nil
}

// sample must be called without l.mu, since a ticket's Callers takes a lock of its own.
func (l *Locks) sample(tickets []*ticket) (sample lock.Sample) {
	for _, t := range tickets {
		note := &lock.Note{Pod: t.store.pod, Callers: *t.Callers()}
		l.mu.Lock()
		sample.Places = append(sample.Places, lock.Place{IDs: []string{fmt.Sprintf("%p", t)}, Key: t.Key, Mode: t.Mode, Permits: t.Permits, Granted: timing.Fired(t.granted), Note: note})
		l.mu.Unlock()
	}
	return sample
}
