package turns

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/zklease/zklease/internal/lock"
	"github.com/zklease/zklease/internal/timing"
)

// rider is one caller of a turn and then, once it is served, a lock.Grant.
type rider struct {
	// Grant is the turn's, from when the rider is served.
	lock.Grant
	turn    *turn
	callers func() *lock.Callers
	// shown is what callers gave when the turn last described itself.
	shown *lock.Callers
	// giveUp is when to stop waiting for other riders; zero means never.
	giveUp time.Time
	// called closes when the rider is served, or the turn has failed.
	called chan struct{}

	served   time.Time
	number   int
	released bool
}

// await returns nil once the caller holds the lock. Otherwise it has left the turn.
func (r *rider) await(ctx context.Context) error {
	t := r.turn
	var impatient <-chan time.Time
	if !timing.Fired(r.called) && !r.giveUp.IsZero() {
		impatient = time.After(time.Until(r.giveUp))
	}
	// answered is set for a caller whose time ran out before the queue had answered.
	var answered <-chan struct{}
	for !timing.Fired(r.called) {
		select {
		case <-r.called:
			continue
		case <-impatient:
		case <-answered:
		case <-ctx.Done():
			return cmp.Or(r.leave(errors.Is(ctx.Err(), context.DeadlineExceeded)), lock.ErrBusy)
		}
		if err := r.leaveIfBehindRiders(); err != nil {
			return err
		}
		answered = t.answered
	}
	return t.err
}

// leaveIfBehindRiders leaves unless the rider has been called, or waits only for the queue, which keeps the deadline itself.
func (r *rider) leaveIfBehindRiders() error {
	t := r.turn
	t.usage.queue.mu.Lock()
	defer t.usage.queue.mu.Unlock()
	if timing.Fired(r.called) || t.grant == nil {
		return nil
	}
	t.removeWaiter(r)
	return &lock.BusyError{Holder: lock.Occupant{Caller: t.holding[0].callers().Front[0]}}
}

// leave takes the rider off its turn, served or not. If that ends the turn's wait, it returns the queue's answer.
func (r *rider) leave(outOfTime bool) error {
	t := r.turn
	t.usage.queue.mu.Lock()
	if deadline := t.claim.Deadline; outOfTime && t.state == queued && !deadline.IsZero() && time.Now().After(deadline) {
		// The queue is late, and must answer now for all riders.
		t.giveUp()
	}
	if !timing.Fired(r.called) {
		t.removeWaiter(r)
	} else if t.grant != nil && t.removeHolder(r) {
		t.releaseInBackground()
	}
	ended := t.grant == nil && t.state != queued
	t.usage.queue.mu.Unlock()
	if !ended {
		return nil
	}
	<-t.answered
	return t.err
}

// Token implements lock.Grant.
func (r *rider) Token() int64 { return r.Grant.Token() + int64(r.number) }

// Downgrade implements lock.Grant. Riders are writers at the head of the queue,
// so while any is left, there is no reader to let in.
func (r *rider) Downgrade(ctx context.Context) error {
	t := r.turn
	t.usage.queue.mu.Lock()
	now := !r.released && len(t.waiting) == 0
	if now {
		t.state = downgraded
	} else if !r.released {
		t.state = downgradeOwed
	}
	t.usage.queue.mu.Unlock()
	if !now {
		return nil
	}
	return r.Grant.Downgrade(ctx)
}

// Release implements lock.Grant.
func (r *rider) Release(ctx context.Context) error {
	t := r.turn
	lost, connected := r.ValidFor() == 0, r.Connected()
	t.usage.queue.mu.Lock()
	if !connected && !r.released {
		// The caller is to hear that its release has not got through.
		t.mayIdle, t.shown = false, nil
	}
	last := !r.released && t.removeHolder(r)
	r.released = true
	t.usage.queue.mu.Unlock()
	if last {
		err := r.Grant.Release(ctx)
		t.usage.queue.mu.Lock()
		defer t.usage.queue.mu.Unlock()
		// The caller cannot come back before it has its answer, so the gap counts from now.
		t.usage.lastRelease = time.Now()
		return err
	}
	if lost {
		return lock.Errorf(lock.ErrLost, "%v", context.Cause(r.Context()))
	}
	return nil
}
