package turns

import (
	"context"
	"slices"
	"time"

	"github.com/zklease/zklease/internal/lock"
)

// A place may be idle only if its note says so, which makes a try wait for it. It goes, or takes that warning
// back, within the time brief of its grant. A kept place has that long from when its pod hears that someone waits.

func (t *turn) canBeKept() bool { return t.mayIdle && t.state == granted && t.hasRoom() }

// isKept reports whether the turn can go on taking riders for as long as its lock stays calm.
func (t *turn) isKept() bool { return t.usage.watching && t.canBeKept() }

// awaitsCaller reports whether an idle turn is likely to get another rider.
func (t *turn) awaitsCaller(now time.Time) bool {
	return t.isKept() || t.usage.gap < backToBack && t.takesRiders(now)
}

// awaitsWrite reports whether the pod is about to queue again. That is worth keeping others waiting only where it saves a quorum write.
func (t *turn) awaitsWrite(now time.Time) bool {
	return t.usage.gap < backToBack/8 && !t.usage.takesRiders(now) && t.claim.Lock.Backend() == lock.InZooKeeper
}

// idleUntil is when an idle place is given back.
func (t *turn) idleUntil(now time.Time) time.Time {
	u := t.usage
	switch {
	case t.isKept():
		return t.idleSince.Add(window)
	case t.awaitsCaller(now), !u.isContended(now), t.awaitsWrite(now):
		return earlier(t.idleSince.Add(backToBack), t.exposed.Add(brief))
	}
	return now
}

// warnsUntil is when a place that is in use takes its warning back.
func (t *turn) warnsUntil() time.Time {
	if t.isKept() {
		// Status learns of a long hold only so.
		return t.holding[0].served.Add(brief)
	}
	return earlier(t.holding[0].served, t.exposed).Add(brief)
}

func earlier(a, b time.Time) time.Time {
	if b.Before(a) {
		return b
	}
	return a
}

// review does what is due for a granted place that may be idle, and has itself called again when more may be.
func (t *turn) review(now time.Time) {
	if !t.mayIdle || t.grant == nil || t.state == ended {
		return
	}
	if len(t.holding) == 0 {
		t.usage.queue.idle[t] = struct{}{}
		if !t.reviewAt(t.idleUntil(now), now) {
			// No one came, so the next place should not count on it.
			t.usage.gap = max(t.usage.gap, min(now.Sub(t.idleSince), backToBack))
			t.leave()
		}
	} else if !t.reviewAt(t.warnsUntil(), now) {
		t.mayIdle, t.shown = false, nil
		t.usage.noteHold(2 * now.Sub(t.holding[0].served))
		t.grant.Describe()
	}
}

// reviewAt reports false if the time has come. An earlier review is left to find that nothing is due.
func (t *turn) reviewAt(due, now time.Time) bool {
	switch {
	case !now.Before(due):
		return false
	case t.timer == nil:
		t.timer = time.AfterFunc(due.Sub(now), func() {
			t.usage.queue.mu.Lock()
			defer t.usage.queue.mu.Unlock()
			t.nextReview = time.Time{}
			t.review(time.Now())
		})
	case t.nextReview.IsZero() || due.Before(t.nextReview):
		t.timer.Reset(due.Sub(now))
	default:
		return true
	}
	t.nextReview = due
	return true
}

// leave ends a granted turn, and gives its place back in the background.
func (t *turn) leave() {
	t.end()
	t.releaseInBackground()
}

func (t *turn) releaseInBackground() {
	q := t.usage.queue
	q.leaving[t] = struct{}{}
	go func() {
		// There is no one to report to, and a queue completes a release whatever happens.
		_ = t.grant.Release(context.Background())
		q.mu.Lock()
		defer q.mu.Unlock()
		delete(q.leaving, t)
	}()
}

// watchIfReused starts to keep the lock's places, if the pod has come back to it and no one else seems to want it.
func (u *usage) watchIfReused(def *lock.Definition, interval time.Duration, now time.Time) {
	if u.watching || def.Strict || def.Foreign || now.Sub(u.lastRelease) >= window || u.isContended(now) {
		return
	}
	u.watching = true
	go func() {
		q, keeping := u.queue, true
		q.AwaitContention(def, u.id.key, interval, func(calm lock.Calm) bool {
			q.mu.Lock()
			defer q.mu.Unlock()
			u.noteServed(calm.AsOf)
			u.fullness = float64(calm.PermitsInUse) / float64(max(def.Permits, 1))
			keeping = slices.ContainsFunc(u.joinable, (*turn).isKept)
			for _, t := range u.joinable {
				t.takeStandby(time.Now())
			}
			return keeping
		})
		q.mu.Lock()
		defer q.mu.Unlock()
		now := time.Now()
		if u.watching = false; keeping {
			u.noteContention(now)
		}
		for _, t := range u.joinable {
			t.exposed = now
			t.review(now)
		}
	}()
}
