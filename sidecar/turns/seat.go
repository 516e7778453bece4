package turns

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/zklease/zklease/internal/lock"
	"github.com/zklease/zklease/internal/timing"
)

// seat is one caller's share of a turn and then, once it is served, a lock.Grant.
type seat struct {
	turn   *turn
	caller lock.Caller
	// giveUp is when to stop waiting for other riders; zero means never.
	giveUp time.Time
	// called closes when the seat is served, or the turn has failed.
	called chan struct{}

	served   time.Time
	number   int
	released bool
}

// await returns nil once the caller holds the lock. Otherwise it has left the turn.
func (s *seat) await(ctx context.Context, claim *lock.Claim) error {
	t := s.turn
	var impatient <-chan time.Time
	if !s.wasCalled() && !s.giveUp.IsZero() {
		impatient = time.After(time.Until(s.giveUp))
	}
	// settled is set for a caller whose time ran out while the store still had the word.
	var settled <-chan struct{}
	for !s.wasCalled() {
		select {
		case <-s.called:
		case <-claim.Lock.Outdated:
			if err := claim.Recheck(ctx, t.store.Store); err != nil {
				_ = s.leave()
				return err
			}
			if s.turnIsLost() {
				_ = s.leave()
				return errGoAlone
			}
		case <-impatient:
			if err := s.leaveIfBehindRiders(); err != nil {
				return err
			}
			settled = t.settled
		case <-settled:
			if err := s.leaveIfBehindRiders(); err != nil {
				return err
			}
		case <-ctx.Done():
			if errors.Is(ctx.Err(), context.DeadlineExceeded) {
				t.cancelIfOverdue()
			}
			return cmp.Or(s.leave(), t.store.Reachable(), lock.ErrBusy)
		}
	}
	if t.err != nil {
		return t.err
	}
	err := s.confirm(ctx, claim)
	if err != nil {
		_ = s.leave()
	}
	return err
}

// confirm does for a hand-over in memory what the store does for a grant.
func (s *seat) confirm(ctx context.Context, claim *lock.Claim) error {
	if err := claim.Recheck(ctx, s.turn.store.Store); err != nil {
		return err
	}
	mayHaveShrunk := claim.Lock.Type == lock.Semaphore && s.number > 0 && s.turn.claim.Lock.IsOutdated()
	if mayHaveShrunk || s.ValidFor() == 0 {
		return errGoAlone
	}
	return nil
}

func (s *seat) wasCalled() bool { return timing.Fired(s.called) }

func (s *seat) turnIsLost() bool {
	t := s.turn
	t.store.mu.Lock()
	defer t.store.mu.Unlock()
	return t.grant != nil && t.grant.Context().Err() != nil
}

// leaveIfBehindRiders leaves unless the seat has been called, or waits only for the store, which keeps the deadline itself.
func (s *seat) leaveIfBehindRiders() error {
	t := s.turn
	t.store.mu.Lock()
	defer t.store.mu.Unlock()
	semaphore := t.claim.Lock.Type == lock.Semaphore
	if s.wasCalled() || t.grant == nil && (!semaphore || t.waiting[0] == s) {
		return nil
	}
	t.unseat(s)
	if semaphore {
		return errGoAlone
	}
	holder := t.holding[0].caller
	return &lock.BusyError{Holder: lock.Occupant{Owner: holder.Owner, Since: holder.Since}}
}

// leave gives the seat up, served or not. If that ends the turn's wait, it returns the store's verdict.
func (s *seat) leave() error {
	t := s.turn
	t.store.mu.Lock()
	if !s.wasCalled() {
		t.unseat(s)
	} else if t.grant != nil && t.vacate(s) {
		go t.discard()
	}
	abandoned := t.grant == nil && t.closed
	t.store.mu.Unlock()
	if !abandoned {
		return nil
	}
	<-t.settled
	return t.err
}

// Token implements lock.Grant.
func (s *seat) Token() int64 { return s.turn.grant.Token() + int64(s.number) }

// ValidFor implements lock.Grant.
func (s *seat) ValidFor() time.Duration { return s.turn.grant.ValidFor() }

// Context implements lock.Grant.
func (s *seat) Context() context.Context { return s.turn.grant.Context() }

// Downgrade implements lock.Grant. Riders are writers at the head of the queue,
// so while any is left, the store has no reader to let in.
func (s *seat) Downgrade(ctx context.Context) error {
	t := s.turn
	t.store.mu.Lock()
	needless := s.released || len(t.waiting) > 0
	if !s.released {
		t.closed, t.downgradeOwed = true, needless
	}
	t.store.mu.Unlock()
	if needless {
		return nil
	}
	return t.grant.Downgrade(ctx)
}

// Release implements lock.Grant.
func (s *seat) Release(ctx context.Context) error {
	t := s.turn
	lost := s.ValidFor() == 0
	t.store.mu.Lock()
	release := !s.released && t.vacate(s)
	s.released = true
	t.store.mu.Unlock()
	if release {
		// The caller cannot come back before it has its answer, so the gap counts from then.
		defer t.store.noteRelease(t.id)
		return t.grant.Release(ctx)
	}
	if lost {
		return lock.Errorf(lock.ErrLost, "%v", context.Cause(s.Context()))
	}
	return nil
}
