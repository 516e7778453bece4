package lock

import (
	"context"
	"errors"
	"time"
)

// Claim asks a store for one place in the queue of one lock.
type Claim struct {
	Lock *Definition
	// Key is set on keyed locks, Mode on ReadWrite locks and Permits on semaphores.
	Key     string
	Mode    Mode
	Permits int
	Caller  Caller
	// Deadline is when to stop queueing; zero means never. One whole attempt is made even if it has passed.
	Deadline time.Time
	// MayLinger warns others that the grant can outlast its callers by a
	// moment, so that a try waits for it before it reports the lock busy.
	MayLinger bool
	// Party, if set, says who uses the place now, for status. It returns the same pointer until that changes.
	Party func() *Party
	// Charge, if set, is what the claim was admitted on.
	Charge Charge
}

// Charge is a share of what a sidecar can bear. It stays taken while anyone retains it.
type Charge interface {
	Retain()
	Release()
}

// Retain keeps the claim's charge until done is called. It is for a store's work
// that can outlast the caller, such as a node that has yet to be deleted.
func (c *Claim) Retain() (done func()) {
	if c.Charge == nil {
		return func() {}
	}
	c.Charge.Retain()
	return c.Charge.Release
}

// Caller describes who asked. It is for display and confers nothing. The JSON form is stored.
type Caller struct {
	Owner     string `json:"owner,omitempty"`
	Container string `json:"container,omitempty"`
	// Since is when the caller began to wait or, once granted, to hold.
	Since time.Time `json:"since"`
}

// Party is the callers that share one place in a queue. The JSON form is stored.
type Party struct {
	// Front holds the lock whenever the place does.
	Front []Caller `json:"front,omitempty"`
	// Behind waits for a turn even then.
	Behind []Caller `json:"behind,omitempty"`
}

// Callers returns Party, or its like for a claim that Caller makes alone.
func (c *Claim) Callers() func() *Party {
	if c.Party != nil {
		return c.Party
	}
	alone := &Party{Front: []Caller{c.Caller}}
	return func() *Party { return alone }
}

// Recheck brings c.Lock up to date, and fails if the claim can no longer be granted on it.
func (c *Claim) Recheck(ctx context.Context, store Store) error {
	if c.Lock.IsOutdated() {
		current, err := store.Definition(ctx, c.Lock.Ref)
		if errors.Is(err, ErrUnknownLock) || err == nil && current.UID != c.Lock.UID {
			return c.deleted()
		}
		if err != nil {
			return err
		}
		c.Lock = current
	}
	return c.Check()
}

// Check fails if the claim can never be granted on c.Lock as it stands.
func (c *Claim) Check() error {
	if c.Lock.Deleting {
		return c.deleted()
	}
	if limit := c.Lock.Permits; limit > 0 && c.Permits > limit {
		return Errorf(ErrWouldDeadlock, "semaphore %s has %d permits, so a request for %d could never be granted: ask for fewer, or raise spec.permits",
			c.Lock.Ref, limit, c.Permits)
	}
	return nil
}

func (c *Claim) deleted() error {
	return Errorf(ErrDeleted, "lock %s was deleted, or is no longer shared with this namespace: apply its DistributedLock again to go on using it", c.Lock.Ref)
}
