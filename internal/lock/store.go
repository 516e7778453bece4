package lock

import (
	"context"
	"time"
)

// TokensPerGrant is how many fencing tokens a grant owns, counting up from its
// Token: one for each caller that may use it in turn.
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
	// PathBytes is the most that a claim adds to the paths of its pod's ZooKeeper session.
	PathBytes(def *Definition, key string, permits int) int
}

// Grant is a lock that this pod holds.
type Grant interface {
	Token() int64
	// Limit is how many permits the semaphore had when this was granted.
	Limit() int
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
