package zkadmin

import (
	"context"
	"math/rand/v2"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/zklease/zklease/api/v1alpha1"
	"github.com/zklease/zklease/internal/lock"
	"github.com/zklease/zklease/internal/zookeeper/zkformat"
	"github.com/zklease/zklease/internal/zookeeper/zktree"
)

// pages is how far the surveys of a large lock have got. A pass goes once through a listing of its keys.
type pages struct {
	unread []string
	// oldest are the keys of the holders and waiters that status lists, which every survey reads again.
	oldest []string
	// thisPass is what has been counted so far. The counts of lastPass, if any, do not change with the page.
	thisPass tally
	lastPass *tally
}

// tally is what some keys have beyond one holder each.
type tally struct{ held, waiting int }

// surveyPage reads the next size of a lock's count keys.
func (l *Lock) surveyPage(published *zkformat.Published, count, size int) (lock.Sample, error) {
	// Whatever happens to this page, there are others to come back for.
	l.view.missed.Store(true)
	p := &l.pages
	if len(p.unread) == 0 {
		keys, err := l.allKeys(published)
		if err != nil {
			return lock.Sample{}, err
		}
		// A takeover starts the pass again, and may come before its end, so each starts somewhere else.
		start := rand.IntN(len(keys) + 1)
		p.unread, p.thisPass = slices.Concat(keys[start:], keys[:start]), tally{}
	}
	keys := sets.New(p.unread[:min(size, len(p.unread))]...)
	sample, err := zktree.Survey(context.Background(), &l.view, published, sets.List(keys), 2*size)
	if err != nil {
		return sample, err
	}
	again, err := zktree.Survey(context.Background(), &l.view, published, sets.List(sets.New(p.oldest...).Difference(keys)), 2*size)
	if err != nil {
		return sample, err
	}

	inUse := sets.New[string]()
	for _, place := range sample.Places {
		inUse.Insert(place.Key)
	}
	l.untidy = sets.List(keys.Difference(inUse))
	total := p.advance(len(keys), sample.Occupancy(), len(inUse))

	sample = lock.Sample{Places: append(sample.Places, again.Places...)}
	listed := sample.Occupancy()
	p.oldest = slices.Concat(oldestKeys(listed.Holders), oldestKeys(listed.Waiters))
	sample.Add(max(count+total.held-listed.Held(), 0), max(total.waiting-listed.Waiting(), 0))
	sample.Approximate = true
	return sample, nil
}

// advance counts a page, and returns the best tally of the whole lock.
func (p *pages) advance(keys int, found lock.Occupancy, keysInUse int) tally {
	p.unread = p.unread[keys:]
	p.thisPass.held += found.Held() - keysInUse
	p.thisPass.waiting += found.Waiting()
	if len(p.unread) == 0 {
		p.lastPass = new(p.thisPass)
	}
	if p.lastPass == nil {
		return p.thisPass
	}
	return *p.lastPass
}

func oldestKeys(occupants []lock.Occupant) (keys []string) {
	for _, occupant := range occupants[:min(len(occupants), v1alpha1.MaxListed)] {
		keys = append(keys, occupant.Key)
	}
	return keys
}
