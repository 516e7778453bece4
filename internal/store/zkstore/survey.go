package zkstore

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/zklease/zklease/internal/lock"
	"github.com/zklease/zklease/internal/zookeeper/zkformat"
	"github.com/zklease/zklease/internal/zookeeper/zksession"
	"github.com/zklease/zklease/internal/zookeeper/zktree"
)

const (
	// maxSurveyed is how many places, and maxSurveyedKeys how many keys, one look at a lock reads.
	maxSurveyed     = 2000
	maxSurveyedKeys = 1000
	// maxListedKeys is where even their names are too much: ZooKeeper gives all of a node's children or none.
	maxListedKeys = 25_000
)

// Survey implements lock.Queue.
func (q *Queue) Survey(ctx context.Context, def *lock.Definition, key string) (lock.Sample, error) {
	published := sourceOf(def).Published
	// Reading stops halfway to the deadline, which leaves time to answer with what there is.
	reading := ctx
	if deadline, limited := ctx.Deadline(); limited {
		var cancel context.CancelFunc
		reading, cancel = context.WithTimeout(ctx, time.Until(deadline)/2)
		defer cancel()
	}
	return read(ctx, q.client, func(session *zksession.Session) (_ lock.Sample, err error) {
		if err := session.Sync(); err != nil {
			return lock.Sample{}, err
		}
		if ctx.Err() != nil {
			return lock.Sample{}, errNoAnswer
		}
		keys, otherKeys := []string{key}, 0
		if def.Keyed && key == "" {
			if keys, otherKeys, err = q.someKeys(ctx, session, published); err != nil {
				return lock.Sample{}, unavailable(err)
			}
		}
		sample, err := zktree.Survey(reading, session, published, keys, maxSurveyed)
		sample.Add(otherKeys, 0)
		return sample, unavailable(err)
	})
}

func (q *Queue) someKeys(ctx context.Context, session *zksession.Session, published *zkformat.Published) (keys []string, others int, err error) {
	unlock, err := q.keyListings.lock(ctx, struct{}{})
	if err != nil {
		return nil, 0, err
	}
	defer unlock()
	_, stat, err := session.Get(published.Path)
	switch {
	case errors.Is(err, zk.ErrNoNode):
		return nil, 0, nil
	case err != nil:
		return nil, 0, err
	case stat.NumChildren > maxListedKeys:
		return nil, int(stat.NumChildren), nil
	}
	keys, err = zktree.Keys(session, published)
	some := min(len(keys), maxSurveyedKeys)
	return slices.Clone(keys[:some]), len(keys) - some, err
}

// holderMemory is how long the holder of a long queue is remembered, since finding it takes a listing.
const holderMemory = time.Second

// busy is the error for a caller whose time has run out. It names a holder if it can, and callers that give up together share the search.
func (r *request) busy(session *zksession.Session) error {
	searches, id, published := &r.queue.holderSearches, r.queueID(), r.def.Published
	search, _ := searches.LoadOrStore(id, sync.OnceValue(func() error {
		// Without a name, the lock is busy all the same.
		sample, _ := zktree.Survey(context.Background(), session, published, []string{id.key}, 1)
		if sample.MoreHeld+sample.MoreWaiting > namesPerRead {
			time.AfterFunc(holderMemory, func() { searches.Delete(id) })
		} else {
			searches.Delete(id)
		}
		return sample.Busy()
	}))
	return search.(func() error)()
}
