package zkadmin

import (
	"errors"
	"path"
	"slices"

	"github.com/go-zookeeper/zk"

	"github.com/zklease/zklease/internal/lock"
	"github.com/zklease/zklease/internal/zookeeper/zkformat"
	"github.com/zklease/zklease/internal/zookeeper/zktree"
)

// Close stops new grants, for the reason notReady or else because the lock was deleted. It returns the definition, if there is one.
func (l *Lock) Close(notReady string) (*zkformat.Published, error) {
	stored, err := l.stored()
	if stored.published == nil {
		return nil, err
	}
	stored.published.Closed, stored.published.NotReady = true, notReady
	return stored.published, l.store(stored.published, stored)
}

// Remove deletes what is left of a lock that has drained.
func (l *Lock) Remove() error {
	stored, err := l.stored()
	if stored.published != nil {
		err = l.removeDirs(stored.published)
	}
	// The definition goes last, as it is the only record of what is left to remove.
	if err == nil && stored.version != zktree.Unpublished {
		err = zktree.Withdraw(l.tree.session, l.ref, stored.version, l.tree.fence)
	}
	if err == nil {
		l.forget()
	}
	return err
}

var errOccupied = errors.New("the lock still has holders or waiters")

// Drained removes the keys of a closed lock, and reports whether zklease's own holders and waiters have all gone.
func (l *Lock) Drained(published *zkformat.Published) (bool, error) {
	// Deletion does not bind foreign clients, who might never stop.
	bound := func(place lock.Place) bool { return place.Note != nil || !published.Open }
	// A sample mostly settles it, at a fraction of the cost.
	if sample, err := l.Survey(published); err != nil || slices.ContainsFunc(sample.Places, bound) {
		return false, err
	}
	err := l.walk(published, func(keys []string, places []lock.Place) error {
		if slices.ContainsFunc(places, bound) {
			return errOccupied
		}
		return l.tidy(published, keys)
	})
	return err == nil, ignore(err, errOccupied)
}

func (l *Lock) removeDirs(published *zkformat.Published) error {
	dirs := lastingDirs(published)
	slices.Reverse(dirs)
	for dir := path.Dir(published.Path); dir != "/" && !Within(dir, zkformat.Root); dir = path.Dir(dir) {
		dirs = append(dirs, dir)
	}
	for _, dir := range dirs {
		acl, stat, err := l.tree.session.ACL(dir)
		if err == nil && l.tree.made(acl) && stat.NumChildren == 0 && stat.DataLength == 0 {
			err = l.tree.remove(dir)
		}
		if err := ignore(err, zk.ErrNoNode, zk.ErrNotEmpty, zk.ErrNoAuth); err != nil {
			return err
		}
	}
	return nil
}
