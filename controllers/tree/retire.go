package tree

import (
	"path"
	"slices"

	"github.com/go-zookeeper/zk"

	"github.com/zklease/zklease/internal/zktree"
)

// Retire stops new grants, and removes the lock once zklease's own holders and
// waiters have gone. Until then it returns the definition that they are under.
func (l *Lock) Retire() (draining *zktree.Published, err error) {
	stored, err := l.stored()
	if err != nil {
		return nil, err
	}
	if published := stored.published; published != nil {
		published.Deleting = true
		if err := l.store(published, stored); err != nil {
			return nil, err
		}
		entries, err := l.surveySurely(published)
		if err != nil {
			return nil, err
		}
		// Deletion does not bind foreign clients, who might never stop.
		if slices.ContainsFunc(entries, func(entry zktree.Entry) bool { return entry.Note != nil || !published.Open }) {
			return published, nil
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

func (l *Lock) removeDirs(published *zktree.Published) error {
	if err := l.Tidy(published); err != nil {
		return err
	}
	dirs := lastingDirs(published)
	slices.Reverse(dirs)
	for dir := path.Dir(published.Path); dir != "/" && !Within(dir, zktree.Root); dir = path.Dir(dir) {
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
