package turns

import (
	"context"
	"slices"
	"time"

	"github.com/zklease/zklease/internal/lock"
)

// turn is one place in a lock's queue and the riders that use it: readers together, anyone
// else one after another. Its methods need Queue.mu held, unless they take it.
//
// Invariants: no rider holds before the queue below has granted the place. After the grant, waiting is
// empty whenever holding is. The place is given back only when holding is empty.
type turn struct {
	queue  *Queue
	id     lockID
	claim  lock.Claim
	opened time.Time
	state  state

	cancel context.CancelFunc
	// answered closes when the queue below has set grant or err.
	answered chan struct{}
	grant    lock.Grant
	err      error

	waiting, holding []*rider
	joined, served   int
	linger           *time.Timer
	// shown is nil when riders have come or gone since the queue below last asked.
	shown *lock.Callers
}

// state says what a turn's place is doing. Riders can join only a queued or a granted one.
type state int

const (
	// queued waits for the queue below, and givingUp has asked it to answer at once.
	queued state = iota
	givingUp
	// granted holds the lock. With no rider, it lingers.
	granted
	// downgradeOwed has a holder that only reads now, but stays a writer's place for the riders behind.
	downgradeOwed
	downgraded
	// ended was refused, or is being given back.
	ended
)

// open asks the queue below for the place, and returns the first rider.
func (t *turn) open(now time.Time) *rider {
	first := t.claim
	if t.claim.Deadline.Sub(now) >= sharedDeadlineFrom && !t.claim.Lock.Strict {
		t.claim.Deadline = t.claim.Deadline.Add(window)
	}
	// The place outlives the caller that opened it.
	ctx, cancel := context.WithCancel(context.Background())
	t.claim.Callers, t.answered, t.cancel = t.describe, make(chan struct{}), cancel
	go func() {
		defer cancel()
		t.answer(t.queue.Queue.Acquire(ctx, t.claim))
	}()
	return t.join(&first, now)
}

// answer takes Queue.mu.
func (t *turn) answer(grant lock.Grant, err error) {
	t.queue.mu.Lock()
	defer t.queue.mu.Unlock()
	t.grant, t.err, t.cancel = grant, err, nil
	close(t.answered)
	if err != nil {
		for _, r := range t.waiting {
			close(r.called)
		}
		t.state, t.waiting = ended, nil
		return
	}
	t.state = granted
	t.serve(time.Now())
	t.endIfIdle()
}

func (t *turn) giveUp() {
	t.state = givingUp
	t.cancel()
}

func (t *turn) takesRiders(now time.Time) bool {
	open := t.state == queued || t.state == granted && t.grant.Context().Err() == nil
	return open && now.Sub(t.opened) < window && t.joined < lock.TokensPerGrant
}

func (t *turn) admits(claim *lock.Claim, recent *recentUse, now time.Time) bool {
	if claim.Lock.Strict || claim.Lock != t.claim.Lock || claim.Permits != t.claim.Permits || !t.takesRiders(now) {
		return false
	}
	if claim.Lock.Type == lock.Semaphore && !t.idle() && !recent.briefHolds {
		// Another permit would probably come sooner.
		return false
	}
	if t.state == granted {
		return true
	}
	// Until the grant, one answer stands for every rider, so their deadlines must agree.
	if claim.Deadline.IsZero() || t.claim.Deadline.IsZero() {
		return claim.Deadline.Equal(t.claim.Deadline)
	}
	early := t.claim.Deadline.Sub(claim.Deadline)
	return 0 <= early && early <= window
}

func (t *turn) join(claim *lock.Claim, now time.Time) *rider {
	r := &rider{turn: t, callers: claim.Callers, called: make(chan struct{}), giveUp: claim.Deadline}
	patience := now.Add(permitPatience)
	if t.state == queued {
		r.giveUp, patience = t.claim.Deadline, now.Add(placePatience)
	}
	if claim.Lock.Type == lock.Semaphore && t.joined > 0 && (r.giveUp.IsZero() || patience.Before(r.giveUp)) {
		r.giveUp = patience
	}
	t.joined++
	t.waiting, t.shown = append(t.waiting, r), nil
	t.serve(now)
	return r
}

// serve gives the lock to whoever can have it now.
func (t *turn) serve(now time.Time) {
	for t.state == granted && len(t.waiting) > 0 && (len(t.holding) == 0 || t.claim.Mode == lock.Read) {
		r := t.waiting[0]
		t.waiting, t.holding = t.waiting[1:], append(t.holding, r)
		r.Grant, r.number, r.served = t.grant, t.served, now
		t.served++
		t.queue.recentUse(t.id).lastActivity = now
		close(r.called)
	}
}

// removeHolder reports whether the caller must now release the grant.
func (t *turn) removeHolder(holder *rider) (release bool) {
	now, recent := time.Now(), t.queue.recentUse(t.id)
	recent.lastActivity, recent.lastRelease, recent.briefHolds = now, now, now.Sub(holder.served) < backToBack
	t.holding, t.shown = slices.DeleteFunc(t.holding, func(r *rider) bool { return r == holder }), nil
	if t.state == downgradeOwed {
		t.state = granted
	}
	t.serve(now)
	if !t.idle() || t.claim.LingersUntil.IsZero() || !t.takesRiders(now) || recent.newest[t.claim.Mode] != t {
		return t.closeIfIdle()
	}
	if t.linger != nil {
		t.linger.Reset(backToBack)
		return false
	}
	t.linger = time.AfterFunc(backToBack, func() {
		t.queue.mu.Lock()
		defer t.queue.mu.Unlock()
		t.endIfIdle()
	})
	return false
}

func (t *turn) removeWaiter(waiter *rider) {
	t.waiting, t.shown = slices.DeleteFunc(t.waiting, func(r *rider) bool { return r == waiter }), nil
	switch {
	case len(t.waiting) > 0:
	case t.state == queued:
		t.giveUp()
	case t.state == downgradeOwed:
		t.state = downgraded
		go func() { _ = t.grant.Downgrade(context.Background()) }()
	}
}

func (t *turn) idle() bool { return t.grant != nil && t.state != ended && len(t.holding) == 0 }

// closeIfIdle reports whether the caller must release the grant.
func (t *turn) closeIfIdle() bool {
	if !t.idle() {
		return false
	}
	t.state = ended
	return true
}

func (t *turn) endIfIdle() {
	if t.closeIfIdle() {
		go t.discard()
	}
}

// discard has no one to report to, and a queue completes a release whatever happens.
func (t *turn) discard() { _ = t.grant.Release(context.Background()) }

// describe is the claim's Callers. It takes Queue.mu.
func (t *turn) describe() *lock.Callers {
	t.queue.mu.Lock()
	defer t.queue.mu.Unlock()
	changed := func(r *rider) bool { return r.shown != r.callers() }
	if t.shown == nil || slices.ContainsFunc(t.holding, changed) || slices.ContainsFunc(t.waiting, changed) {
		t.shown = &lock.Callers{}
		for i, r := range slices.Concat(t.holding, t.waiting) {
			if r.shown = r.callers(); i == 0 || t.claim.Mode == lock.Read {
				t.shown.Front = append(t.shown.Front, r.shown.Front...)
			} else {
				t.shown.Behind = append(t.shown.Behind, r.shown.Front...)
			}
		}
	}
	return t.shown
}
