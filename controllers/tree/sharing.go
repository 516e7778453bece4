package tree

import (
	"slices"

	"github.com/go-zookeeper/zk"

	"github.com/zklease/zklease/internal/zktree"
)

// correctACLs gives every node of a lock the ACL that its definition calls for,
// since ZooKeeper's are not inherited. A namespace that is no longer shared with
// keeps the right to delete for as long as it has tickets, and until then this reports false.
func (l *Lock) correctACLs(want *zktree.Published) (settled bool, err error) {
	if want.Redis != nil {
		return true, l.tree.setACL(want.Path, want.ACL)
	}
	if want.Open {
		return true, inParallel(lastingDirs(want), func(dir string) error {
			acl, stat, err := l.tree.session.ACL(dir)
			if err != nil || !l.tree.made(acl) && !Within(dir, zktree.Root) {
				return ignore(err, zk.ErrNoNode)
			}
			return l.tree.replaceACL(dir, acl, stat, want.ACL)
		})
	}

	if done, err := l.isLargeAndInOrder(want); done || err != nil {
		return done, err
	}
	var dropped []string
	set := func(nodes []string) error {
		dropped = distinct(dropped)
		acl := slices.Concat(want.ACL, l.tree.allow(permDrain, dropped...))
		return inParallel(distinct(nodes), func(node string) error { return l.tree.setACL(node, acl) })
	}
	err = l.walk(want, func(keys []string, entries []zktree.Entry) error {
		var nodes []string
		if want.Keyed {
			for _, key := range keys {
				nodes = append(nodes, want.Site(key).Dirs()...)
			}
		}
		for _, entry := range entries {
			nodes = append(nodes, entry.Paths...)
			if entry.Note != nil && !slices.Contains(users(want), entry.Note.Pod.Namespace) {
				dropped = append(dropped, entry.Note.Pod.Namespace)
			}
		}
		return set(nodes)
	})
	if err != nil {
		return false, err
	}
	// These go last, so that they are the record that the rest is done.
	return len(dropped) == 0, set(lastingDirs(want))
}

// isLargeAndInOrder spares a routine audit the nodes that come and go, where those are many.
func (l *Lock) isLargeAndInOrder(want *zktree.Published) (bool, error) {
	const many = 100
	children := 0
	for _, dir := range lastingDirs(want) {
		acl, stat, err := l.tree.session.ACL(dir)
		if err != nil || !slices.Equal(acl, want.ACL) {
			return false, ignore(err, zk.ErrNoNode)
		}
		children += int(stat.NumChildren)
	}
	return children > many, nil
}

func distinct(items []string) []string {
	slices.Sort(items)
	return slices.Compact(items)
}
