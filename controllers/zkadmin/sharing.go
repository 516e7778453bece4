package zkadmin

import (
	"slices"

	"github.com/go-zookeeper/zk"

	"github.com/zklease/zklease/internal/lock"
	"github.com/zklease/zklease/internal/zookeeper/zkformat"
)

// correctACLs gives every node of a lock the ACL that its definition calls for,
// since ZooKeeper's are not inherited. A namespace that is no longer shared with
// keeps the right to delete for as long as it has tickets, and until then this reports false.
func (l *Lock) correctACLs(want *zkformat.Published) (settled bool, err error) {
	if want.Open {
		return true, inParallel(lastingDirs(want), func(dir string) error {
			acl, stat, err := l.tree.session.ACL(dir)
			if err != nil || !l.tree.made(acl) && !Within(dir, zkformat.Root) {
				return ignore(err, zk.ErrNoNode)
			}
			return l.tree.replaceACL(dir, acl, stat, want.ACL)
		})
	}

	if waiting, err := l.isStillDraining(want); waiting || err != nil {
		return false, err
	}
	l.drain = nil
	if needed, err := l.prepareWalk(want); !needed || err != nil {
		return true, err
	}
	dropped := drain{acl: want.ACL}
	set := func(nodes []string) error {
		acl := slices.Concat(want.ACL, l.tree.allow(permDrain, dropped.namespaces...))
		return inParallel(distinct(nodes), func(node string) error { return l.tree.setACL(node, acl) })
	}
	err = l.walk(want, func(keys []string, places []lock.Place) error {
		dropped.note(want, places)
		var nodes []string
		if want.Keyed {
			for _, key := range keys {
				nodes = append(nodes, want.Site(key).Dirs()...)
			}
		}
		for _, place := range places {
			nodes = append(nodes, place.IDs...)
		}
		return set(nodes)
	})
	if err == nil {
		// These go last, so that they are the record that the rest is done.
		err = set(lastingDirs(want))
	}
	if err == nil && len(dropped.namespaces) > 0 {
		l.drain = &dropped
	}
	return l.drain == nil, err
}

// drain is the namespaces that have tickets although acl leaves them out, and the keys that those are in.
type drain struct {
	acl              []zk.ACL
	namespaces, keys []string
}

func (d *drain) note(want *zkformat.Published, places []lock.Place) {
	for _, place := range places {
		if place.Note != nil && !slices.Contains(users(want), place.Note.Pod.Namespace) {
			d.namespaces, d.keys = append(d.namespaces, place.Note.Pod.Namespace), append(d.keys, place.Key)
		}
	}
	d.namespaces, d.keys = distinct(d.namespaces), distinct(d.keys)
}

// isStillDraining reports whether the ACLs are as the last walk should leave them, by a look at the keys that were draining alone.
func (l *Lock) isStillDraining(want *zkformat.Published) (bool, error) {
	if l.drain == nil || !slices.Equal(l.drain.acl, want.ACL) {
		return false, nil
	}
	places, err := l.SurveyKeys(want, l.drain.keys)
	var now drain
	now.note(want, places)
	return slices.Equal(now.namespaces, l.drain.namespaces), err
}

// prepareWalk reports false for a large lock whose lasting nodes are in order: a routine audit spares
// the many that come and go. So a walk that changes those must first put the lasting ones out of order.
func (l *Lock) prepareWalk(want *zkformat.Published) (needed bool, err error) {
	const many = 100
	children := 0
	for _, dir := range lastingDirs(want) {
		acl, stat, err := l.tree.session.ACL(dir)
		if err != nil {
			return true, ignore(err, zk.ErrNoNode)
		}
		if slices.ContainsFunc(acl, func(entry zk.ACL) bool { return entry.Perms == permDrain }) {
			return true, nil
		}
		if !slices.Equal(acl, want.ACL) {
			// No definition calls for this entry, and it gives the operator nothing new.
			unfinished := l.tree.operator
			unfinished.Perms = permDrain
			return true, l.tree.replaceACL(dir, acl, stat, append(slices.Clone(acl), unfinished))
		}
		children += int(stat.NumChildren)
	}
	return children <= many, nil
}

func distinct(items []string) []string {
	slices.Sort(items)
	return slices.Compact(items)
}
