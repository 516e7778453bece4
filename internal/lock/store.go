package lock

import (
	"context"
	"time"
)

// TokensPerGrant is the most fencing tokens that a grant owns.
const TokensPerGrant = 256

// Catalog says which locks are declared. Its methods, and a Queue's, wait through
// an outage until their context ends, and then fail with ErrUnavailable.
type Catalog interface {
	// Definition looks a lock up, and fails with ErrUnknownLock if this pod may use no such lock.
	Definition(ctx context.Context, ref Ref) (*Definition, error)
	// Definitions lists the locks of this pod's namespace, by name.
	Definitions(ctx context.Context) ([]*Definition, error)
	// Reachable returns nil, or an ErrUnavailable with the cause. It does not block.
	Reachable() error
}

// Queue keeps the holders and waiters of all pods. It leaves deletions, forced releases and second attempts to its caller.
type Queue interface {
	// Acquire waits until the claim is granted. It fails with ErrBusy (a *BusyError if it can) at the
	// claim's deadline, and with ErrLost if it loses its place. Whatever the failure, the place is given up.
	Acquire(ctx context.Context, claim Claim) (Grant, error)
	// Survey reads who holds a lock and who waits. On a keyed lock, the empty key means every key.
	// Of a large lock it reads only a part, so as to answer before ctx ends.
	Survey(ctx context.Context, def *Definition, key string) (Sample, error)
	// AwaitContention returns when someone waits for the lock, or it cannot tell. Until then it calls calm about once an
	// interval. It also returns when calm reports false.
	AwaitContention(def *Definition, key string, interval time.Duration, calm func(Calm) bool)
	// PathBytes is the most that a claim adds to the paths of its pod's ZooKeeper session.
	PathBytes(def *Definition, key string, permits int) int
}

// Calm is word that no one was waiting for a lock.
type Calm struct {
	AsOf time.Time
	// PermitsInUse is about how many of a semaphore's were taken.
	PermitsInUse int
}

// Grant is a lock that this pod holds.
type Grant interface {
	// Token is the first of its fencing tokens. It owns one for each caller that may use it in turn, and at least the claim's Riders.
	Token() int64
	Tokens() int
	// Limit is how many permits the semaphore had when this was granted.
	Limit() int
	// Rivals is about how many places it queued behind, and zero if none was in its way.
	Rivals() int
	// Describe has the place's note brought up to date now, and not just in time. It does not block.
	Describe()
	// Connected is false if a release is known not to get through now.
	Connected() bool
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
