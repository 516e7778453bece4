package zkadmin

import (
	"context"
	"math"
	"slices"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/zklease/zklease/api/v1alpha1"
	"github.com/zklease/zklease/internal/lock"
	"github.com/zklease/zklease/internal/zookeeper/zkformat"
	"github.com/zklease/zklease/internal/zookeeper/zktree"
)

const (
	// pageSize is the most keys that a survey reads. It reads twice as many places.
	pageSize = 1000
	// unwatchedRate is how many keys a second all locks together read without watching them, beyond the few that each lists.
	unwatchedRate = 1000
)

// Survey reads who is in the lock's queues, or in a part of them if they are large. Successive
// surveys come to every key. Unless Unwatched says otherwise, it leaves watches that fire on a change.
func (l *Lock) Survey(published *zkformat.Published) (lock.Sample, error) {
	l.view.dropAll((*read).outdated)
	l.view.focus = published
	l.view.missed.Store(false)
	count, err := l.countKeys(published)
	if err != nil {
		return lock.Sample{}, err
	}
	size := pageSize
	if l.view.paging || l.tree.watchRoom() <= 0 {
		size = min(max(int(l.tree.unwatched.Tokens()), v1alpha1.MaxListed), pageSize)
	}
	var sample lock.Sample
	if count > size {
		sample, err = l.surveyPage(published, count, size)
	} else if l.untidy, err = l.allKeys(published); err == nil {
		l.pages = pages{}
		sample, err = zktree.Survey(context.Background(), &l.view, published, l.untidy, 2*size)
	}
	if l.Unwatched() {
		l.tree.unwatched.ReserveN(time.Now(), min(max(count, len(sample.Places)/2), size))
	}
	return sample, err
}

// Unwatched reports whether what the last survey read can change without a watch firing.
func (l *Lock) Unwatched() bool { return l.view.missed.Load() }

// countKeys also settles whether they are too many to watch.
func (l *Lock) countKeys(published *zkformat.Published) (int, error) {
	l.view.paging = false
	if !published.Keyed {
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

func (l *Lock) allKeys(published *zkformat.Published) ([]string, error) {
	if !published.Keyed {
		return []string{""}, nil
	}
	return zktree.Keys(&l.view, published)
}

// SurveyKeys reads all of some keys, and misses no one who stays throughout. One survey can, because a downgrade swaps a ticket's node.
func (l *Lock) SurveyKeys(published *zkformat.Published, keys []string) (places []lock.Place, err error) {
	for range 2 {
		sample, err := zktree.Survey(context.Background(), &l.view, published, keys, math.MaxInt32)
		if places = append(places, sample.Places...); err != nil || published.Type != lock.ReadWrite {
			return places, err
		}
	}
	return places, nil
}

// walk shows visit all of a lock, a page of keys at a time, until that fails.
func (l *Lock) walk(published *zkformat.Published, visit func(keys []string, places []lock.Place) error) error {
	l.view.focus = published
	if _, err := l.countKeys(published); err != nil {
		return err
	}
	all, err := l.allKeys(published)
	if err != nil {
		return err
	}
	for keys := range slices.Chunk(all, pageSize) {
		places, err := l.SurveyKeys(published, keys)
		if err == nil {
			err = visit(keys, places)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
