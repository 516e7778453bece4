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

// Retire stops new grants, and removes the lock once zklease's own holders and
// waiters have gone. Until then it returns the definition that they are under.
func (l *Lock) Retire() (draining *zkformat.Published, err error) {
	stored, err := l.stored()
	if err != nil {
		return nil, err
	}
	if published := stored.published; published != nil {
		published.Deleting = true
		if err := l.store(published, stored); err != nil {
			return nil, err
		}
		if err := l.sweepOut(published); errors.Is(err, errOccupied) {
			return published, nil
		} else if err != nil {
			return nil, err
		}
		if err := l.removeDirs(published); err != nil {
			return nil, err
		}
		if stored, err = l.stored(); err != nil {
			return nil, err
		}
	}
	// The definition goes last, as it is the only record of what is left to remove.
	if stored.version != zktree.Unpublished {
		if err := zktree.Withdraw(l.tree.session, l.ref, stored.version, l.tree.fence); err != nil {
			return nil, err
		}
	}
	l.forget()
	return nil, nil
}

var errOccupied = errors.New("the lock still has holders or waiters")

// sweepOut removes the keys of a lock that grants nothing more, or fails with errOccupied.
func (l *Lock) sweepOut(published *zkformat.Published) error {
	// Deletion does not bind foreign clients, who might never stop.
	bound := func(place lock.Place) bool { return place.Note != nil || !published.Open }
	// A sample mostly settles it, at a fraction of the cost.
	sample, err := l.Survey(published)
	switch {
	case err != nil:
		return err
	case slices.ContainsFunc(sample.Places, bound), published.Redis != nil && sample.Approximate:
		return errOccupied
	case published.Redis != nil:
		return nil
	}
	return l.walk(published, func(keys []string, places []lock.Place) error {
		if slices.ContainsFunc(places, bound) {
			return errOccupied
		}
		return l.tidy(published, keys)
	})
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
