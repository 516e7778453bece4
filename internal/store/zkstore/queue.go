// Package zkstore keeps locks in ZooKeeper, in the layouts of Curator's recipes.
//
// A mutex and a read-write lock are one queue of tickets. A semaphore is that
// queue as a gate, which a ticket leaves when there is room for its permits and for all that are wanted ahead of it.
package zkstore

import (
	"container/list"
	"context"
	"log/slog"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/zklease/zklease/internal/lock"
	"github.com/zklease/zklease/internal/zookeeper/zksession"
)

// Queue is one pod's lock.Queue.
type Queue struct {
	*client
	log *slog.Logger

	arrivals arrivals
	// keyListings lets one caller at a time list a lock's keys, which can take megabytes.
	keyListings keyedMutex[struct{}]
	// holderSearches has a func() error for each queueID whose holder is being looked for.
	holderSearches sync.Map

	mu      sync.Mutex
	tickets map[*ticket]struct{}
	lines   map[lineID]*line
}

type queueID struct {
	lock lock.Ref
	key  string
}

// New returns a catalog and a queue on the keeper's sessions. They work while the queue's Run does.
func New(keeper *zksession.Keeper, pod lock.Pod, log *slog.Logger) (*Catalog, *Queue) {
	c := &client{pod: pod, keeper: keeper, reads: semaphore.NewWeighted(parallelCalls)}
	return &Catalog{client: c, definitions: map[lock.Ref]*lock.Definition{}},
		&Queue{client: c, log: log, arrivals: arrivals{byQueue: map[queueID]*list.List{}}, tickets: map[*ticket]struct{}{}, lines: map[lineID]*line{}}
}

// PathBytes implements lock.Queue.
func (*Queue) PathBytes(def *lock.Definition, key string, permits int) int {
	source := sourceOf(def)
	return source.Site(key).PathBytes(source.session.Chroot(), permits)
}

// Run keeps a session open until ctx ends. It then gives waiters a moment to
// leave their queues. Locks that are still held stay until the session expires.
func (q *Queue) Run(ctx context.Context) {
	sessionCtx, closeSession := context.WithCancel(context.WithoutCancel(ctx))
	var running sync.WaitGroup
	running.Go(func() { q.keeper.Run(sessionCtx) })
	running.Go(func() { q.tendUntil(ctx) })

	<-ctx.Done()
	for deadline := time.Now().Add(time.Second); q.unfinished.Load() > 0 && time.Now().Before(deadline); {
		time.Sleep(5 * time.Millisecond)
	}
	closeSession()
	running.Wait()
}
