package zkadmin

import (
	"errors"
	"slices"
	"strings"

	"github.com/go-zookeeper/zk"

	"github.com/zklease/zklease/internal/lock"
	"github.com/zklease/zklease/internal/zookeeper/zkformat"
	"github.com/zklease/zklease/internal/zookeeper/zksession"
	"github.com/zklease/zklease/internal/zookeeper/zktree"
)

// Tidy sweeps up the keys that no one uses, which a crash leaves behind, and makes empty
// queues anew when they have used half of their suffixes. It covers what the last survey did.
func (l *Lock) Tidy(published *zkformat.Published) error { return l.tidy(published, l.untidy) }

func (l *Lock) tidy(published *zkformat.Published, keys []string) error {
	return inParallel(keys, func(key string) error {
		site := published.Site(key)
		unused := true
		var worn []string
		for _, queue := range queues(site) {
			listing, err := l.view.listing(queue)
			switch {
			case errors.Is(err, zk.ErrNoNode):
			case err != nil:
				return err
			case len(listing.names) > 0:
				unused = false
			case zkformat.NextSuffix(listing.stat) >= zkformat.RecycleFrom:
				worn = append(worn, queue)
			}
		}
		err := inParallel(worn, l.recycle)
		if err == nil && unused && published.Keyed {
			err = l.sweep(site)
		}
		return ignore(err, zk.ErrNoNode, zk.ErrNotEmpty, zk.ErrNoAuth)
	})
}

func (l *Lock) sweep(site zkformat.Site) error {
	for _, dir := range site.Dirs() {
		switch made, err := l.made(dir); {
		case err != nil:
			return err
		case made && dir == site.Base:
			return zktree.Prune(l.tree.session, site, l.tree.fence)
		case made:
			// A sidecar made it in a foreign client's key, which cannot vanish until it has gone.
			if err := l.tree.remove(dir); err != nil {
				return err
			}
		}
	}
	return nil
}

// made reports whether a node exists and is zklease's. It remembers those that are not, since they stay.
func (l *Lock) made(dir string) (bool, error) {
	listing, err := l.view.listing(dir)
	if err != nil || listing.foreign {
		return false, ignore(err, zk.ErrNoNode)
	}
	acl, _, err := l.tree.session.ACL(dir)
	if err != nil {
		return false, ignore(err, zk.ErrNoNode)
	}
	listing.foreign = !l.tree.made(acl)
	return !listing.foreign, nil
}

// recycle restarts a queue's suffixes. The write fails whole if someone has queued meanwhile.
func (l *Lock) recycle(queue string) error {
	acl, stat, err := l.tree.session.ACL(queue)
	// ZooKeeper hides digests from those who may not change them, and such a node cannot be copied.
	hidden := slices.ContainsFunc(acl, func(entry zk.ACL) bool { return entry.Scheme == "digest" && strings.HasSuffix(entry.ID, ":x") })
	if err != nil || hidden || stat.DataLength > 0 {
		return err
	}
	return l.tree.write(zksession.Delete(queue, stat.Version), zksession.Create(queue, nil, acl, 0))
}

// Evict deletes the nodes of places whose holders are known to be dead.
func (l *Lock) Evict(places []lock.Place) error {
	var nodes []string
	for _, place := range places {
		nodes = append(nodes, place.IDs...)
	}
	return inParallel(nodes, l.tree.remove)
}
