package zkadmin

import (
	"cmp"
	"errors"
	"path"
	"slices"

	"github.com/go-zookeeper/zk"

	"github.com/zklease/zklease/api/v1alpha1"
	"github.com/zklease/zklease/controllers/report"
	"github.com/zklease/zklease/internal/zookeeper/zkformat"
)

// inspect refuses nodes that the lock cannot safely use. It is strictest when
// adopting, because then whatever it finds was there first.
func (l *Lock) inspect(want *zkformat.Published, adopting bool) error {
	if !Within(want.Path, zkformat.Root) {
		if err := l.inspectParent(want); err != nil {
			return err
		}
		for _, dir := range lastingDirs(want) {
			if err := l.inspectDir(want, dir, adopting); err != nil {
				return err
			}
		}
	}
	if !want.Keyed || !adopting {
		return l.checkLayout(want)
	}
	names, _, err := l.view.Children(want.Path)
	if err != nil {
		return ignore(err, zk.ErrNoNode)
	}
	return inParallel(names, func(name string) error {
		key := zkformat.Published{Definition: want.Definition, Path: want.Path + "/" + name}
		key.Keyed = false
		listing, err := l.view.listing(key.Path)
		if err != nil {
			return ignore(err, zk.ErrNoNode)
		}
		return cmp.Or(checkEmpty(key.Path, listing.stat), l.checkLayout(&key))
	})
}

// inspectParent matters because the right to delete a node lies in its parent's ACL, and a deleted
// lock can leave a node that its users still control. On a shared ensemble the parents are the installer's to guard.
func (l *Lock) inspectParent(want *zkformat.Published) error {
	if want.Open || !l.tree.config.Sealed {
		return nil
	}
	parent := path.Dir(want.Path)
	acl, _, err := l.tree.session.ACL(parent)
	if letsOthersWrite(acl, l.tree.private()) {
		return report.Refuse(v1alpha1.ReasonAccessMismatch,
			"others can delete the nodes under %s, but access is Namespace: choose a path elsewhere, or leave path out", parent)
	}
	return ignore(err, zk.ErrNoNode)
}

func letsOthersWrite(acl, trusted []zk.ACL) bool {
	return slices.ContainsFunc(acl, func(entry zk.ACL) bool { return entry.Perms != zk.PermRead && !slices.Contains(trusted, entry) })
}

func (l *Lock) inspectDir(want *zkformat.Published, dir string, adopting bool) error {
	acl, stat, err := l.tree.session.ACL(dir)
	if err != nil {
		return ignore(err, zk.ErrNoNode)
	}
	if l.tree.made(acl) && !adopting {
		return nil
	}
	// What a node holds says more about a mistaken path than its ACL does.
	return cmp.Or(checkEmpty(dir, stat), l.checkLayout(want), l.checkAccess(want, dir, acl))
}

func checkEmpty(dir string, stat *zk.Stat) error {
	if stat.DataLength > 0 || stat.EphemeralOwner != 0 {
		return report.Refuse(v1alpha1.ReasonForeignData, "the ZooKeeper node %s holds data or is ephemeral, so it is not a lock's: choose another path", dir)
	}
	return nil
}

func (l *Lock) checkAccess(want *zkformat.Published, dir string, acl []zk.ACL) error {
	if want.Open {
		admitsAll := func(entry zk.ACL) bool {
			return entry.Scheme == "world" && entry.Perms&zkformat.PermContend == zkformat.PermContend
		}
		if slices.ContainsFunc(acl, admitsAll) {
			return nil
		}
		return report.Refuse(v1alpha1.ReasonAccessMismatch, "access is Open, but the ACL of %s keeps sidecars out: give it world:anyone:cdrw, or choose another path", dir)
	}
	if !l.tree.made(acl) || letsOthersWrite(acl, want.ACL) {
		return report.Refuse(v1alpha1.ReasonAccessMismatch,
			"others can write to %s, but access is Namespace: create the lock with access: Open to share it with them, or choose a path that does not exist yet", dir)
	}
	return nil
}

// checkLayout refuses children that are not those of this type of lock. A keyed lock's can have any name.
func (l *Lock) checkLayout(want *zkformat.Published) error {
	if want.Keyed {
		return nil
	}
	site := want.Site("")
	for _, dir := range site.Dirs() {
		listing, err := l.view.listing(dir)
		if errors.Is(err, zk.ErrNoNode) {
			continue
		}
		if err != nil {
			return err
		}
		for _, name := range listing.names {
			_, belongs := zkformat.ParseNode(name)
			if !slices.Contains(queues(site), dir) {
				belongs = name == zkformat.GateName || name == zkformat.LeasesName
			}
			if !belongs {
				return report.Refuse(v1alpha1.ReasonForeignData,
					"the ZooKeeper node %s has a child %.80q, which is no part of a %s: remove it, or check path, type and keyed", dir, name, want.Type)
			}
		}
	}
	return nil
}
