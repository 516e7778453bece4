package lock

import (
	"context"
	"time"
)

// MaxLinger is the age by which a place has stopped lingering, even on a busy machine. A place lingers
// when its pod keeps it for a moment after a release, in case another caller follows at once.
const MaxLinger = 250 * time.Millisecond

// Claim asks a queue for one place, on one lock.
type Claim struct {
	// Lock was current when the claim was made.
	Lock *Definition
	// Current waits for a revision of Lock that is not outdated. It fails if the lock has closed.
	Current func(context.Context) (*Definition, error)
	// Key is set on keyed locks, Mode on ReadWrite locks and Permits on semaphores.
	Key     string
	Mode    Mode
	Permits int
	// Callers says who uses the place now. It returns the same pointer until that changes.
	Callers func() *Callers
	// Deadline is when to stop queueing; zero means never. One whole attempt is made even if it has passed.
	Deadline time.Time
	// LingersUntil is zero unless the place may linger.
	LingersUntil time.Time
	// Charge, if set, is what the claim was admitted on.
	Charge Charge
}

// MayLinger reports whether others must be warned, so that a try waits for the place to go before it reports the lock busy.
func (c *Claim) MayLinger() bool { return time.Now().Before(c.LingersUntil) }

// Charge is a share of what a sidecar can bear. It stays taken while anyone retains it.
type Charge interface {
	Retain()
	Release()
}

// Retain keeps the claim's charge until done is called. It is for a queue's work
// that can outlast the caller, such as a node that has yet to be deleted.
func (c *Claim) Retain() (done func()) {
	if c.Charge == nil {
		return func() {}
	}
	c.Charge.Retain()
	return c.Charge.Release
}
