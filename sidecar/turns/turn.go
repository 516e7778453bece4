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
	usage *usage
	claim lock.Claim
	state state
	// It takes riders from opened until closes, and longer if it is kept or a semaphore's, unless it is full.
	opened, closes time.Time
	full           bool

	cancel context.CancelFunc
	// answered closes when the queue below has set grant or err.
	answered chan struct{}
	grant    lock.Grant
	err      error

	waiting, holding []*rider
	joined, served   int
	// mostRiders is how many it takes in all, once it is granted.
	mostRiders int
	// shown is nil when riders have come or gone since the queue below last asked.
	shown *lock.Callers

	// mayIdle is what its note says. Others may have been waiting for its place since exposed.
	mayIdle            bool
	exposed, idleSince time.Time
	timer              *time.Timer
	nextReview         time.Time
}

// state says what a turn's place is doing. Riders can join only a queued or a granted one.
type state int

const (
	// queued waits for the queue below, and givingUp has asked it to answer at once.
	queued state = iota
	givingUp
	// granted holds the lock. With no rider, it is idle.
	granted
	// downgradeOwed has a holder that only reads now, but stays a writer's place for the riders behind.
	downgradeOwed
	downgraded
	// ended was refused, or is being given back.
	ended
)

// queueUp asks the queue below for the place.
func (t *turn) queueUp() {
	t.closes = t.opened.Add(t.reach())
	if t.claim.Riders = lock.TokensPerGrant; t.claim.Lock.Strict || t.claim.Lock.Type == lock.Semaphore {
		t.claim.Riders = 1
	}
	if deadline := t.claim.Deadline; !deadline.IsZero() && t.claim.Riders > 1 {
		// Later riders with the same wait can then give up together with the first.
		t.claim.Deadline = deadline.Add(min(window, max(deadline.Sub(t.opened), 0)/10))
	}
	// The place outlives the caller that opened it.
	ctx, cancel := context.WithCancel(context.Background())
	t.claim.Callers, t.answered, t.cancel = t.describe, make(chan struct{}), cancel
	go func() {
		defer cancel()
		grant, err := t.usage.queue.Queue.Acquire(ctx, t.claim)
		if !t.answer(grant, err) {
			// There is no one to report to, and a queue completes a release whatever happens.
			_ = grant.Release(context.Background())
			t.answer(nil, lock.ErrBusy)
		}
	}()
}

// reach is how long after a rival has queued a rider may come. A semaphore's rival may have stood by before that.
func (t *turn) reach() time.Duration {
	if t.claim.Lock.Type == lock.Semaphore {
		return window - patience
	}
	return window
}

// answer reports false for a grant that no one is left to use. It takes Queue.mu.
func (t *turn) answer(grant lock.Grant, err error) bool {
	u := t.usage
	u.queue.mu.Lock()
	defer u.queue.mu.Unlock()
	if err == nil && len(t.waiting) == 0 {
		return false
	}
	t.grant, t.err, t.cancel = grant, err, nil
	close(t.answered)
	if err != nil {
		for _, r := range t.waiting {
			close(r.called)
		}
		t.waiting = nil
		t.end()
		return true
	}
	now := time.Now()
	u.noteServed(t.opened)
	if grant.Rivals() > 0 {
		u.noteContention(now)
	}
	t.state, t.exposed, u.lastGrant = granted, now, now
	t.takeShare(now)
	if t.canBeKept() && !slices.Contains(u.joinable, t) {
		u.joinable = append(u.joinable, t)
	}
	t.serve(now)
	return true
}

// takeShare evens the pods' turns out, since what one uses of its window the others lose of theirs.
func (t *turn) takeShare(now time.Time) {
	// If each uses half of the time that it has left, the differences halve with every round.
	if left := t.closes.Sub(now); left > 0 {
		t.closes = now.Add(left / 2)
	}
	// The quickest callers would still get whatever the machine happens to allow them, so their share is counted out.
	const quickest = backToBack / 20
	if t.mostRiders = t.grant.Tokens(); t.grant.Rivals() > 0 && t.claim.Lock.Type != lock.Semaphore {
		share := window/time.Duration(t.grant.Rivals()+1) - backToBack
		t.mostRiders = min(t.mostRiders, t.joined+int(share/quickest))
	}
}

func (t *turn) giveUp() {
	t.state = givingUp
	t.cancel()
}

func (t *turn) end() {
	t.state = ended
	if t.timer != nil {
		t.timer.Stop()
	}
	delete(t.usage.queue.idle, t)
	t.usage.noteEnd(time.Now())
}

// hasRoom reports whether only time could keep a rider out.
func (t *turn) hasRoom() bool {
	if t.state == queued {
		return !t.full && t.joined < t.claim.Riders
	}
	return !t.full && t.state == granted && t.joined < t.mostRiders && t.grant.Context().Err() == nil
}

// takesRiders keeps the promise of order: whoever waits behind the place queued after it was opened, and after servedUntil.
func (t *turn) takesRiders(arrived time.Time) bool {
	if t.isKept() || t.claim.Lock.Type == lock.Semaphore && t.hasRoom() {
		return arrived.Sub(t.opened) < t.reach() || arrived.Sub(t.usage.servedUntil) < t.reach()
	}
	return t.hasRoom() && arrived.Before(t.closes)
}

func (t *turn) fits(claim *lock.Claim) bool {
	return claim.Lock == t.claim.Lock && claim.Mode == t.claim.Mode && claim.Permits == t.claim.Permits
}

func (t *turn) admits(claim *lock.Claim, arrived time.Time) bool {
	if !t.fits(claim) || !t.takesRiders(arrived) {
		return false
	}
	// Until the grant, one answer stands for every rider, so their deadlines must agree.
	switch early := t.claim.Deadline.Sub(claim.Deadline); {
	case t.state == granted:
		return true
	case claim.IfFree || t.claim.IfFree:
		return false
	default:
		return 0 <= early && early <= window
	}
}

// servesAtOnce reports whether a newcomer would not have to wait.
func (t *turn) servesAtOnce() bool {
	return t.state == granted && (len(t.holding) == 0 || t.claim.Mode == lock.Read)
}

func (t *turn) join(claim *lock.Claim, now time.Time) *rider {
	r := &rider{turn: t, callers: claim.Callers, called: make(chan struct{}), giveUp: claim.Deadline}
	if t.state == queued {
		r.giveUp = t.claim.Deadline
	}
	t.joined++
	t.waiting, t.shown = append(t.waiting, r), nil
	delete(t.usage.queue.idle, t)
	t.serve(now)
	return r
}

// serve gives the lock to whoever can have it now.
func (t *turn) serve(now time.Time) {
	for len(t.waiting) > 0 && t.servesAtOnce() {
		r := t.waiting[0]
		t.waiting, t.holding = t.waiting[1:], append(t.holding, r)
		r.Grant, r.number, r.served = t.grant, t.served, now
		t.served++
		close(r.called)
		if t.mayIdle {
			t.usage.watchIfReused(t.claim.Lock, t.reach()/2, now)
		}
	}
	t.review(now)
}

// removeHolder reports whether the turn has ended, and the caller must release its grant.
func (t *turn) removeHolder(holder *rider) (release bool) {
	now := time.Now()
	t.usage.noteHold(now.Sub(holder.served))
	t.usage.lastRelease, t.idleSince = now, now
	t.holding, t.shown = slices.DeleteFunc(t.holding, func(r *rider) bool { return r == holder }), nil
	if t.state == downgradeOwed {
		t.state = granted
	}
	t.takeStandby(now)
	if len(t.holding)+len(t.waiting) == 0 && (!t.mayIdle || !now.Before(t.idleUntil(now))) {
		t.end()
		return true
	}
	t.serve(now)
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

// describe is the claim's Callers. It takes Queue.mu.
func (t *turn) describe() *lock.Callers {
	t.usage.queue.mu.Lock()
	defer t.usage.queue.mu.Unlock()
	changed := func(r *rider) bool { return r.shown != r.callers() }
	if t.shown == nil || slices.ContainsFunc(t.holding, changed) || slices.ContainsFunc(t.waiting, changed) {
		t.shown = &lock.Callers{MayIdle: t.mayIdle}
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
