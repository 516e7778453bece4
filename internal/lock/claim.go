package lock

import (
	"context"
	"time"
)

// IdleGrace is how long a try waits for a place that may be idle. Its pod gives such a place up, or says that
// it is in use, within some milliseconds. So this runs out only if that pod is dead, cut off or very busy.
const IdleGrace = time.Second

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
	// Riders is the most callers that will be promised a turn on the place before it is granted.
	Riders int
	// Callers says who uses the place now. It returns the same pointer until that changes.
	Callers func() *Callers
	// Deadline is when to stop queueing; zero means never. One whole attempt is made even if it has passed.
	Deadline time.Time
	// IfFree gives up at the first sign that the lock is taken, and need not say by whom. It comes with a Deadline that has passed.
	IfFree bool
	// Charge, if set, is what the claim was admitted on.
	Charge Charge
}

// IsTry reports whether the claim would give up within IdleGrace. It then outwaits a place that may be idle before it reports the lock busy.
func (c *Claim) IsTry() bool {
	return !c.IfFree && !c.Deadline.IsZero() && time.Until(c.Deadline) < IdleGrace
}

// Charge is a share of what a sidecar can bear. It stays taken while anyone retains it.
type Charge interface {
	Retain()
	Release()
	// Scarce reports whether the sidecar has too little room left to spend any on idle places.
	Scarce() bool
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
