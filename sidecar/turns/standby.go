package turns

import (
	"context"
	"slices"
	"time"

	"github.com/zklease/zklease/internal/lock"
)

// patience is how long a caller may stand by. No other pod knows of it meanwhile, so that comes out of the window.
const patience = window * 2 / 3

// standby is a caller of a semaphore who has no place, and waits for the next of its pod's permits to come free.
type standby struct {
	usage   *usage
	claim   *lock.Claim
	arrived time.Time
	// called closes when it stands by no longer. It has a rider if it was served.
	called chan struct{}
	rider  *rider
}

// isWorthStandingBy guesses whether to do that or to queue. The fuller the semaphore, the longer a wait is put up with.
// So pods take what they can use while there is room, and otherwise settle on shares that make their waits equal.
func (u *usage) isWorthStandingBy(claim *lock.Claim, now time.Time) bool {
	if claim.Lock.Strict || u.turns == 0 || claim.Permits != u.lastPermits || *u.hold >= brief || !claim.Deadline.IsZero() && claim.Deadline.Sub(now) < patience {
		return false
	}
	if slices.ContainsFunc(u.joinable, func(t *turn) bool { return t.isKept() && t.servesAtOnce() && t.fits(claim) }) {
		// It only lacks word that the lock is still calm, which will come sooner than a new place.
		return true
	}
	wait := time.Duration(len(u.standbys)+1) * *u.hold / time.Duration(u.turns)
	return wait < max(time.Duration(u.fullness*u.fullness*u.fullness*float64(patience)), backToBack/2)
}

func (u *usage) standBy(claim *lock.Claim, now time.Time) *standby {
	s := &standby{usage: u, claim: claim, arrived: now, called: make(chan struct{})}
	u.standbys = append(u.standbys, s)
	return s
}

// takeStandby gives an idle turn the caller who has stood by longest, of those that it may serve.
func (t *turn) takeStandby(now time.Time) {
	if !t.servesAtOnce() {
		return
	}
	u := t.usage
	if at := slices.IndexFunc(u.standbys, func(s *standby) bool { return t.admits(s.claim, s.arrived) }); at >= 0 {
		s := u.standbys[at]
		u.standbys, s.rider = slices.Delete(u.standbys, at, at+1), t.join(s.claim, now)
		close(s.called)
	}
}

// dismissStandby has the first queue for itself, once the pod has no place left for it to wait on.
func (u *usage) dismissStandby() {
	if len(u.standbys) > 0 {
		close(u.standbys[0].called)
		u.standbys = u.standbys[1:]
	}
}

// await returns the caller as a rider, on a new turn if none has served it in time. It returns nil if ctx has ended. It takes Queue.mu.
func (s *standby) await(ctx context.Context) *rider {
	select {
	case <-s.called:
	case <-time.After(time.Until(s.arrived.Add(patience))):
	case <-ctx.Done():
	}
	u := s.usage
	u.queue.mu.Lock()
	defer u.queue.mu.Unlock()
	u.standbys = slices.DeleteFunc(u.standbys, func(other *standby) bool { return other == s })
	if s.rider != nil || ctx.Err() != nil {
		return s.rider
	}
	now := time.Now()
	return u.queue.usage(s.claim, now).open(s.claim, now)
}
