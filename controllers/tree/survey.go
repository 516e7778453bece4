package tree

import (
	"context"
	"math"
	"slices"
	"time"

	"github.com/go-zookeeper/zk"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/zklease/zklease/api/v1alpha1"
	"github.com/zklease/zklease/internal/lock"
	"github.com/zklease/zklease/internal/zktree"
)

const (
	// pageSize is the most keys that a survey reads. It reads twice as many entries.
	pageSize = 1000
	// unwatchedRate is how many keys a second all locks together read without watching them, beyond the few that each lists.
	unwatchedRate = 1000
)

// keyPages is how far the surveys of a lock have got through its keys.
type keyPages struct {
	// unread is what is left of the last listing.
	unread []string
	// oldest are the keys of the holders and waiters that status lists, which every survey reads again.
	oldest []string
	// untidy are those of the last survey that may need tidying.
	untidy []string
}

// Survey reads who is in the lock's queues, or in a part of them if they are large. Successive
// surveys come to every key. Unless Unwatched says otherwise, it leaves watches that fire on a change.
func (l *Lock) Survey(published *zktree.Published) (zktree.Sample, error) {
	l.view.compact()
	l.view.focus = published
	l.view.missed.Store(false)
	if published.Redis != nil {
		return l.tree.config.Redis.Survey(&published.Definition, "")
	}
	count, err := l.countKeys(published)
	if err != nil {
		return zktree.Sample{}, err
	}
	size := pageSize
	if l.view.paging || l.tree.watchRoom() <= 0 {
		size = min(max(int(l.tree.unwatched.Tokens()), v1alpha1.MaxListed), pageSize)
	}
	keys, whole, err := l.nextKeys(published, count, size)
	if err != nil {
		return zktree.Sample{}, err
	}
	sample, err := zktree.Survey(context.Background(), &l.view, published, keys, 2*size+len(l.keys.oldest))
	if l.Unwatched() {
		l.tree.unwatched.ReserveN(time.Now(), min(max(len(keys), len(sample.Entries)/2), pageSize))
	}
	l.keys.untidy = keys
	if !whole {
		l.notePage(&sample, count)
	}
	return sample, err
}

// Unwatched reports whether what the last survey read can change without a watch firing.
func (l *Lock) Unwatched() bool { return l.view.missed.Load() }

// countKeys also settles whether they are read in pages.
func (l *Lock) countKeys(published *zktree.Published) (int, error) {
	if l.view.paging = false; !published.Keyed {
		return 1, nil
	}
	_, stat, err := l.tree.session.Get(published.Path)
	if err != nil {
		return 0, ignore(err, zk.ErrNoNode, zk.ErrNoAuth)
	}
	count := int(stat.NumChildren)
	// A key in use takes two watches at the least.
	l.view.paging = count > pageSize || count > v1alpha1.MaxListed && 2*count > l.tree.watchRoom()+len(l.view.reads)
	return count, nil
}

func (l *Lock) allKeys(published *zktree.Published) ([]string, error) {
	if !published.Keyed {
		return []string{""}, nil
	}
	return zktree.Keys(&l.view, published)
}

// nextKeys lists the keys only when it has got through the last listing, which can run to megabytes.
func (l *Lock) nextKeys(published *zktree.Published, count, size int) (keys []string, whole bool, err error) {
	if count <= size || len(l.keys.unread) == 0 {
		if l.keys.unread, err = l.allKeys(published); err != nil || len(l.keys.unread) <= size {
			keys, l.keys = l.keys.unread, keyPages{}
			return keys, true, err
		}
	}
	size = min(size, len(l.keys.unread))
	keys, l.keys.unread = distinct(slices.Concat(l.keys.unread[:size], l.keys.oldest)), l.keys.unread[size:]
	// Even if all of these have gone, there are others to come back for.
	l.view.missed.Store(true)
	return keys, false, nil
}

// notePage counts the keys that a sample left out, and picks those that it is worth reading again.
func (l *Lock) notePage(sample *zktree.Sample, count int) {
	inUse := sets.New[string]()
	for _, entry := range sample.Entries {
		inUse.Insert(entry.Key)
	}
	sample.Add(max(count-len(inUse), 0), 0)
	sample.Approximate = true
	l.keys.untidy, l.keys.oldest = slices.DeleteFunc(l.keys.untidy, inUse.Has), nil
	occupancy := sample.Occupancy()
	for _, listed := range [][]lock.Occupant{occupancy.Holders, occupancy.Waiters} {
		for _, occupant := range listed[:min(len(listed), v1alpha1.MaxListed)] {
			l.keys.oldest = append(l.keys.oldest, occupant.Key)
		}
	}
}

// SurveyKey reads all that hold one key, however large the lock is.
func (l *Lock) SurveyKey(published *zktree.Published, key string) ([]zktree.Entry, error) {
	if published.Keyed != (key != "") {
		return nil, nil
	}
	if published.Redis != nil {
		sample, err := l.tree.config.Redis.Survey(&published.Definition, key)
		return sample.Entries, err
	}
	return l.surveyWhole(published, []string{key})
}

// surveyWhole misses no one who stays throughout. One survey can, because a downgrade swaps a ticket's node.
func (l *Lock) surveyWhole(published *zktree.Published, keys []string) (entries []zktree.Entry, err error) {
	for range 2 {
		sample, err := zktree.Survey(context.Background(), &l.view, published, keys, math.MaxInt32)
		if entries = append(entries, sample.Entries...); err != nil || published.Type != lock.ReadWrite {
			return entries, err
		}
	}
	return entries, nil
}

// walk shows visit all of a lock in ZooKeeper, a page of keys at a time, until that fails.
func (l *Lock) walk(published *zktree.Published, visit func(keys []string, entries []zktree.Entry) error) error {
	l.view.focus = published
	if _, err := l.countKeys(published); err != nil {
		return err
	}
	all, err := l.allKeys(published)
	if err != nil {
		return err
	}
	for keys := range slices.Chunk(all, pageSize) {
		entries, err := l.surveyWhole(published, keys)
		if err == nil {
			err = visit(keys, entries)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
