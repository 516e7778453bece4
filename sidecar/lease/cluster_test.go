package lease_test

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/zklease/zklease/internal/lock"
	"github.com/zklease/zklease/internal/store/memstore"
	"github.com/zklease/zklease/sidecar/budget"
	"github.com/zklease/zklease/sidecar/lease"
)

const (
	validity = 10 * time.Second
	permits  = 3
	// deliveryTime is how long a lost lease's locks outlast what its holder was promised.
	deliveryTime = 50 * time.Millisecond
)

func ref(name string) lock.Ref { return lock.Ref{Namespace: "default", Name: name} }

// cluster is a lock of each type in memory. It remembers its grants, so that a test can take them away.
type cluster struct {
	locks *memstore.Locks

	mu     sync.Mutex
	grants []placedGrant
}

type placedGrant struct {
	lock.Grant
	place lease.Want
}

func newCluster() *cluster {
	c := &cluster{locks: memstore.New(validity)}
	for _, def := range []lock.Definition{
		{Ref: ref("mutex"), Type: lock.Mutex},
		{Ref: ref("reentrant"), Type: lock.ReentrantMutex},
		{Ref: ref("rw"), Type: lock.ReadWrite, Keyed: true},
		{Ref: ref("semaphore"), Type: lock.Semaphore, Permits: permits},
	} {
		if err := c.locks.Declare(def); err != nil {
			panic(err)
		}
	}
	return c
}

func (c *cluster) newTable(pod string) *lease.Table {
	store := c.locks.Store(lock.Pod{Namespace: "default", Name: pod})
	return newTable(store, recordingStore{store, c}, pod)
}

func newTable(catalog lock.Catalog, queue lock.Queue, pod string) *lease.Table {
	return lease.NewTable(catalog, queue, budget.New(budget.DefaultMemoryLimit), pod, slog.New(slog.DiscardHandler))
}

func revoke(table *lease.Table, id, reason string) {
	table.Revoke(reason, func(held string, _ lease.Want) bool { return held == id })
}

func (c *cluster) occupancy(place lease.Want) lock.Occupancy {
	sample, err := c.locks.Store(lock.Pod{Namespace: "default"}).Survey(context.Background(), &lock.Definition{Ref: place.Ref}, place.Key)
	if err != nil {
		panic(err)
	}
	return sample.Occupancy()
}

func (c *cluster) newestGrant(place lease.Want) lock.Grant {
	return c.findGrant(func(g placedGrant) bool { return samePlace(g.place, place) })
}

// revokeGrant does to a grant what the end of its session would.
func (c *cluster) revokeGrant(token int64) {
	_ = c.findGrant(func(g placedGrant) bool { return g.Token() == token }).Release(context.Background())
}

func (c *cluster) findGrant(matches func(placedGrant) bool) lock.Grant {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, grant := range slices.Backward(c.grants) {
		if matches(grant) {
			return grant
		}
	}
	panic("the store made no such grant")
}

type recordingStore struct {
	lock.Queue
	cluster *cluster
}

func (s recordingStore) Acquire(ctx context.Context, claim lock.Claim) (lock.Grant, error) {
	grant, err := s.Queue.Acquire(ctx, claim)
	if err == nil {
		s.cluster.mu.Lock()
		defer s.cluster.mu.Unlock()
		s.cluster.grants = append(s.cluster.grants, placedGrant{grant, lease.Want{Ref: claim.Lock.Ref, Key: claim.Key}})
	}
	return grant, err
}
