package turns

import (
	"context"
	"slices"
	"time"

	"github.com/zklease/zklease/internal/lock"
)

type lockID struct {
	lock lock.Ref
	key  string
}

// usage is what the pod is doing with one lock, and what it has lately done. It is forgotten
// a window after its last turn. What it measures serves guesses, on which only speed depends.
type usage struct {
	queue *Queue
	id    lockID
	// turns counts those that have not ended, and joinable lists those that may yet take riders.
	turns    int
	joinable []*turn
	// standbys are in order of arrival.
	standbys []*standby

	lastArrival, lastGrant, lastRelease, lastEnd time.Time
	// hold is the lock's entry in Queue.holds.
	hold *time.Duration
	// gap is about how soon after a release the next caller comes.
	gap time.Duration
	// lastContention is when a place last had to wait, or was waited for.
	lastContention time.Time

	// lastPermits is how many its newest place asked for, and so most likely its others.
	lastPermits int
	// fullness is the part of a semaphore that was last known to be in use.
	fullness float64

	// watching is set while the pod would hear of a waiter.
	watching bool
	// servedUntil is no guess: no one who queued before it is still waiting.
	servedUntil time.Time
}

// disuse is a moment at which a usage was left without a turn.
type disuse struct {
	*usage
	since time.Time
}

// usage finds or makes a lock's record. The caller holds q.mu.
func (q *Queue) usage(claim *lock.Claim, now time.Time) *usage {
	for ; len(q.unused) > 0 && now.Sub(q.unused[0].since) > window; q.unused = q.unused[1:] {
		if old := q.unused[0]; old.turns == 0 && old.lastEnd.Equal(old.since) {
			delete(q.usages, old.id)
		}
	}
	id := lockID{claim.Lock.Ref, claim.Key}
	if q.usages[id] == nil {
		q.usages[id] = &usage{queue: q, id: id, hold: q.hold(claim.Lock), gap: backToBack, fullness: 1}
	}
	return q.usages[id]
}

// hold returns a lock's entry in q.holds, which lasts as long as its definition. Until a hold has been seen, it is not taken for brief.
func (q *Queue) hold(def *lock.Definition) *time.Duration {
	if q.holds[def] == nil {
		q.holds[def] = new(brief)
		context.AfterFunc(def.Valid, func() {
			q.mu.Lock()
			defer q.mu.Unlock()
			delete(q.holds, def)
		})
	}
	return q.holds[def]
}

func (u *usage) noteArrival(now time.Time) {
	if !u.lastRelease.IsZero() && !u.lastRelease.Before(u.lastArrival) {
		u.gap = (u.gap + min(now.Sub(u.lastRelease), 2*backToBack)) / 2
	}
	u.lastArrival = now
}

// noteHold smooths, so that one stall of the machine does not change the guess.
func (u *usage) noteHold(length time.Duration) {
	*u.hold += (min(length, 2*brief) - *u.hold) / 4
}

func (u *usage) noteServed(until time.Time) {
	if until.After(u.servedUntil) {
		u.servedUntil = until
	}
}

func (u *usage) noteEnd(now time.Time) {
	if u.turns--; u.turns == 0 {
		u.lastEnd, u.joinable = now, nil
		u.queue.unused = append(u.queue.unused, disuse{u, now})
		u.dismissStandby()
	}
}

func (u *usage) noteContention(now time.Time) { u.lastContention, u.fullness = now, 1 }

func (u *usage) isContended(now time.Time) bool { return now.Sub(u.lastContention) < window }

// choose returns a turn for the claim to join, if there is one.
func (u *usage) choose(claim *lock.Claim, now time.Time) *turn {
	u.joinable = slices.DeleteFunc(u.joinable, func(t *turn) bool { return !t.takesRiders(now) && !t.canBeKept() })
	comesBackToBack := min(now.Sub(u.lastArrival), now.Sub(u.lastRelease), now.Sub(u.lastGrant)) < backToBack
	for _, t := range u.joinable {
		// Only callers who come back to back may pass anyone. And none waits on a permit here, since another may come sooner.
		if (comesBackToBack || t.isKept()) && (claim.Lock.Type != lock.Semaphore || t.servesAtOnce()) && t.admits(claim, now) {
			return t
		}
	}
	return nil
}

func (u *usage) takesRiders(now time.Time) bool {
	return slices.ContainsFunc(u.joinable, func(t *turn) bool { return t.takesRiders(now) })
}

// open asks the queue below for a new place, and returns its first rider.
func (u *usage) open(claim *lock.Claim, now time.Time) *rider {
	// The new place takes a write, which the deletes of idle ones can share.
	for idle := range u.queue.idle {
		inTheWay := idle.usage == u && (claim.Lock.Type != lock.Semaphore || !idle.isKept())
		if inTheWay || !idle.awaitsCaller(now) {
			idle.leave()
		}
	}
	t := &turn{usage: u, claim: *claim, opened: now, full: claim.Lock.Strict, mayIdle: *u.hold < brief}
	if claim.Lock.Foreign {
		// A foreign try does not outwait an idle place, so only a lock that is hardly ever free has one.
		t.mayIdle = t.mayIdle && u.gap < backToBack && !claim.Lock.Strict
	}
	if claim.Charge != nil && claim.Charge.Scarce() {
		t.mayIdle = false
	}
	for _, older := range u.joinable {
		// The pod's own callers stay in order.
		older.full = older.full || claim.Lock.Type != lock.Semaphore && older.claim.Mode == claim.Mode
	}
	u.turns, u.joinable = u.turns+1, append(u.joinable, t)
	u.lastPermits = claim.Permits
	t.queueUp()
	return t.join(claim, now)
}
