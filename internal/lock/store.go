package lock

import (
	"context"
	"fmt"
	"time"
)

// TokensPerGrant is how many fencing tokens a grant owns, counting up from its
// Token: one for each caller that may use it in turn.
const TokensPerGrant = 256

// Store keeps the queues of all pods. Its methods wait through an outage until
// their context ends, and then fail with ErrUnavailable.
type Store interface {
	// Definition looks a lock up, and fails with ErrUnknownLock if this pod may use no such lock.
	Definition(ctx context.Context, ref Ref) (*Definition, error)
	// Definitions lists the locks of this pod's namespace, by name.
	Definitions(ctx context.Context) ([]*Definition, error)
	// Acquire queues until the claim is granted. It fails with ErrBusy (a
	// *BusyError if it can) at the claim's deadline, and as Claim.Recheck does when
	// the lock changes. Whatever the failure, the claim's place is given up.
	Acquire(ctx context.Context, claim Claim) (Grant, error)
	// Occupancy says who holds a lock and who waits. On a keyed lock, the empty key means every key.
	// Of a large lock it reads only a part, so as to answer before ctx ends.
	Occupancy(ctx context.Context, ref Ref, key string) (Occupancy, error)
	// Reachable returns nil, or an ErrUnavailable with the cause. It does not block.
	Reachable() error
}

// Grant is a lock that this pod holds.
type Grant interface {
	Token() int64
	// ValidFor is how long the grant is certain to last if nothing more is heard. Once zero, it stays zero.
	ValidFor() time.Duration
	// Context ends when the grant is lost, with the reason as its cause. It may also end at release.
	Context() context.Context
	// Downgrade turns a write grant into a read grant without letting a writer in between.
	Downgrade(ctx context.Context) error
	// Release frees the lock, and fails with ErrLost if it was not held to the end.
	// If ctx ends first, it and Downgrade fail with ErrUnavailable and complete later.
	Release(ctx context.Context) error
}

// Occupancy lists a lock's holders and waiters, each oldest first.
type Occupancy struct {
	Holders []Occupant
	Waiters []Occupant
	Unlisted
}

// Unlisted is the part of a lock that was too large to read.
type Unlisted struct {
	MoreHeld, MoreWaiting int
	// Approximate is set if there is such a part. Its counts take each place in a queue for one caller, and each key for one holder.
	Approximate bool
}

// Add counts more of it.
func (u *Unlisted) Add(held, waiting int) {
	u.MoreHeld, u.MoreWaiting, u.Approximate = u.MoreHeld+held, u.MoreWaiting+waiting, u.Approximate || held+waiting > 0
}

// Occupant is one holder or waiter.
type Occupant struct {
	// Namespace and Pod are empty for a foreign client, such as Curator.
	Namespace string    `json:"namespace,omitempty"`
	Pod       string    `json:"pod,omitempty"`
	PodUID    string    `json:"-"`
	Container string    `json:"container,omitempty"`
	Owner     string    `json:"owner,omitempty"`
	Foreign   bool      `json:"foreign,omitempty"`
	Key       string    `json:"key,omitempty"`
	Mode      Mode      `json:"mode,omitempty"`
	Permits   int       `json:"permits,omitempty"`
	Since     time.Time `json:"since"`
}

// String names the occupant in a sentence.
func (o Occupant) String() string {
	who := "pod " + o.Pod
	if o.Foreign {
		who = "a foreign client"
	} else if o.Pod == "" {
		who = "this pod"
	}
	if o.Owner != "" {
		who += fmt.Sprintf(" (%q)", o.Owner)
	}
	return who
}

// Held counts the permits in use on a semaphore, and the holders of any other lock.
func (o Occupancy) Held() int {
	held := o.MoreHeld
	for _, holder := range o.Holders {
		held += max(holder.Permits, 1)
	}
	return held
}

// Waiting counts the waiters.
func (o Occupancy) Waiting() int { return len(o.Waiters) + o.MoreWaiting }

// Pod identifies the pod that a store acts for.
type Pod struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	UID       string `json:"uid,omitempty"`
}
