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

	entries, err := l.surveySurely(want)
	if err != nil {
		return false, err
	}
	sites, err := l.sites(want)
	if err != nil {
		return false, err
	}
	nodes := []string{want.Path}
	for _, site := range sites {
		nodes = append(nodes, site.Dirs()...)
	}
	var dropped []string
	for _, entry := range entries {
		nodes = append(nodes, entry.Paths...)
		if entry.Note != nil && !slices.Contains(users(want), entry.Note.Pod.Namespace) {
			dropped = append(dropped, entry.Note.Pod.Namespace)
		}
	}
	acl := slices.Concat(want.ACL, l.tree.allow(permDrain, distinct(dropped)...))
	return len(dropped) == 0, inParallel(distinct(nodes), func(node string) error { return l.tree.setACL(node, acl) })
}

func distinct(items []string) []string {
	slices.Sort(items)
	return slices.Compact(items)
}
