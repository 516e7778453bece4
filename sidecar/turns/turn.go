package turns

import (
	"context"
	"slices"
	"time"

	"github.com/zklease/zklease/internal/lock"
)

// turn is one place in a store's queue and the callers that use it: readers
// together, anyone else one after another. Its methods need store.mu held, unless they take it.
type turn struct {
	store  *Store
	id     lineID
	claim  lock.Claim
	opened time.Time

	cancel context.CancelFunc
	// settled closes when the store has answered, with grant or err.
	settled chan struct{}
	grant   lock.Grant
	err     error

	waiting, holding []*seat
	joined, served   int
	// closed means that no one else may join, and ended that the place is being given back.
	closed, ended bool
	// downgradeOwed means that the holder is a reader now, and only riders keep the place a writer's.
	downgradeOwed bool
	linger        *time.Timer
	// party is nil when it has changed since the store last asked.
	party *lock.Party
}

// open seats the first caller and asks the store for the place.
func (t *turn) open(now time.Time) *seat {
	if t.claim.Deadline.Sub(now) >= sharedDeadlineFrom && !t.claim.Lock.Strict {
		t.claim.Deadline = t.claim.Deadline.Add(window)
	}
	t.claim.Party = t.describe
	t.settled = make(chan struct{})
	// The place outlives the caller that opened it.
	ctx, cancel := context.WithCancel(context.Background())
	t.cancel = cancel
	go func() {
		defer cancel()
		t.settle(t.store.Store.Acquire(ctx, t.claim))
	}()
	return t.join(t.claim, now)
}

func (t *turn) settle(grant lock.Grant, err error) {
	t.store.mu.Lock()
	defer t.store.mu.Unlock()
	t.grant, t.err, t.cancel = grant, err, func() {}
	close(t.settled)
	if err != nil {
		t.closed = true
		for _, seat := range t.waiting {
			close(seat.called)
		}
		t.waiting = nil
		return
	}
	t.serve(time.Now())
	t.endIfIdle()
}

func (t *turn) takesRiders(now time.Time) bool {
	return !t.closed && now.Sub(t.opened) < window && t.joined < lock.TokensPerGrant
}

func (t *turn) admits(claim lock.Claim, line *line, now time.Time) bool {
	if claim.Lock.Strict || t.claim.Lock.IsOutdated() || claim.Permits != t.claim.Permits || !t.takesRiders(now) {
		return false
	}
	if claim.Lock.Type == lock.Semaphore && !t.idle() && !line.briefHolds {
		// Another permit would probably come sooner.
		return false
	}
	if t.grant != nil {
		return true
	}
	// Until the grant, the store's verdict stands for every rider, so their deadlines must agree.
	if claim.Deadline.IsZero() || t.claim.Deadline.IsZero() {
		return claim.Deadline.Equal(t.claim.Deadline)
	}
	early := t.claim.Deadline.Sub(claim.Deadline)
	return 0 <= early && early <= window
}

func (t *turn) join(claim lock.Claim, now time.Time) *seat {
	seat := &seat{turn: t, caller: claim.Caller, called: make(chan struct{}), giveUp: claim.Deadline}
	patience := now.Add(permitPatience)
	if t.grant == nil {
		seat.giveUp, patience = t.claim.Deadline, now.Add(placePatience)
	}
	if claim.Lock.Type == lock.Semaphore && t.joined > 0 && (seat.giveUp.IsZero() || patience.Before(seat.giveUp)) {
		seat.giveUp = patience
	}
	t.joined++
	t.waiting, t.party = append(t.waiting, seat), nil
	t.serve(now)
	return seat
}

// serve gives the lock to whoever can have it now.
func (t *turn) serve(now time.Time) {
	for t.grant != nil && len(t.waiting) > 0 && (len(t.holding) == 0 || t.claim.Mode == lock.Read) {
		seat := t.waiting[0]
		t.waiting, t.holding = t.waiting[1:], append(t.holding, seat)
		seat.number, seat.served = t.served, now
		t.served++
		// Status shows whole seconds, so a short wait is not worth a write.
		if now.Sub(seat.caller.Since) > time.Second {
			seat.caller.Since, t.party = now, nil
		}
		t.store.line(t.id).lastActivity = now
		close(seat.called)
	}
}

// vacate removes a holder, and reports whether the place must now be given back.
func (t *turn) vacate(holder *seat) (release bool) {
	now := time.Now()
	line := t.store.line(t.id)
	line.lastActivity, line.lastRelease, line.briefHolds = now, now, now.Sub(holder.served) < backToBack
	t.holding = slices.DeleteFunc(t.holding, func(s *seat) bool { return s == holder })
	t.party, t.downgradeOwed = nil, false
	t.serve(now)
	if !t.idle() || !t.claim.MayLinger || !t.takesRiders(now) || line.newest[t.claim.Mode] != t {
		return t.closeIfIdle()
	}
	if t.linger != nil {
		t.linger.Reset(backToBack)
		return false
	}
	t.linger = time.AfterFunc(backToBack, func() {
		t.store.mu.Lock()
		defer t.store.mu.Unlock()
		t.endIfIdle()
	})
	return false
}

// unseat removes a caller that is still waiting.
func (t *turn) unseat(waiter *seat) {
	t.waiting, t.party = slices.DeleteFunc(t.waiting, func(s *seat) bool { return s == waiter }), nil
	switch {
	case len(t.waiting) > 0:
	case t.grant == nil:
		t.closed = true
		t.cancel()
	case t.downgradeOwed:
		t.downgradeOwed = false
		go func() { _ = t.grant.Downgrade(context.Background()) }()
	}
}

func (t *turn) idle() bool {
	return t.grant != nil && !t.ended && len(t.holding) == 0 && len(t.waiting) == 0
}

// closeIfIdle reports whether the caller must release the grant.
func (t *turn) closeIfIdle() bool {
	if !t.idle() {
		return false
	}
	t.closed, t.ended = true, true
	return true
}

func (t *turn) endIfIdle() {
	if t.closeIfIdle() {
		go t.discard()
	}
}

// discard has no one to report to, and a store completes a release whatever happens.
func (t *turn) discard() { _ = t.grant.Release(context.Background()) }

// cancelIfOverdue makes a store that is late give its verdict now, for all riders. It takes store.mu.
func (t *turn) cancelIfOverdue() {
	t.store.mu.Lock()
	defer t.store.mu.Unlock()
	if deadline := t.claim.Deadline; t.grant == nil && !deadline.IsZero() && time.Now().After(deadline) {
		t.closed = true
		t.cancel()
	}
}

// describe is the claim's Party. It takes store.mu.
func (t *turn) describe() *lock.Party {
	t.store.mu.Lock()
	defer t.store.mu.Unlock()
	if t.party == nil {
		t.party = &lock.Party{}
		for i, seat := range slices.Concat(t.holding, t.waiting) {
			if i == 0 || t.claim.Mode == lock.Read {
				t.party.Front = append(t.party.Front, seat.caller)
			} else {
				t.party.Behind = append(t.party.Behind, seat.caller)
			}
		}
	}
	return t.party
}
