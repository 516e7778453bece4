package zkadmin

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/go-zookeeper/zk"

	"github.com/zklease/zklease/api/v1alpha1"
	"github.com/zklease/zklease/controllers/report"
	"github.com/zklease/zklease/internal/lock"
	"github.com/zklease/zklease/internal/zookeeper/zkformat"
	"github.com/zklease/zklease/internal/zookeeper/zktree"
)

// Lock is one lock's definition and nodes. One goroutine at a time may use it.
type Lock struct {
	tree *Tree
	ref  lock.Ref
	view view

	// audited is the lock's fingerprint when all was last found in order.
	audited string
	pages   pages
	// untidy are the keys of the last survey that may need tidying.
	untidy []string
	// drain is set while namespaces that the lock is no longer shared with have tickets.
	drain *drain
}

// Lock returns the lock of that name, whether it exists or not. It stays in memory until it is retired.
func (t *Tree) Lock(ref lock.Ref) *Lock {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.locks[ref] == nil {
		t.locks[ref] = &Lock{tree: t, ref: ref, view: view{tree: t, reads: map[readKey]*read{}}}
	}
	return t.locks[ref]
}

func (l *Lock) forget() {
	l.view.dropAll(func(*read) bool { return true })
	l.tree.mu.Lock()
	defer l.tree.mu.Unlock()
	delete(l.tree.locks, l.ref)
	l.tree.drop(l.ref)
}

// stored is a definition's node.
type stored struct {
	// published is nil if the node is missing or damaged.
	published *zkformat.Published
	data      []byte
	version   int32
}

func (l *Lock) stored() (stored, error) {
	data, stat, err := l.view.Get(zkformat.DefinitionPath(l.ref))
	if err != nil {
		return stored{version: zktree.Unpublished}, ignore(err, zk.ErrNoNode)
	}
	return stored{published: decode(l.ref, data), data: data, version: stat.Version}, nil
}

func decode(ref lock.Ref, data []byte) *zkformat.Published {
	published, err := zkformat.DecodePublished(data)
	if err != nil || published.Ref != ref || !strings.HasPrefix(published.Path, "/") {
		return nil
	}
	return published
}

// Published returns the definition that sidecars see, or nil if there is none that they could use.
func (l *Lock) Published() (*zkformat.Published, error) {
	stored, err := l.stored()
	return stored.published, err
}

// Publish brings the lock's definition, nodes and ACLs in line with want, whose
// ACL it fills in. Unless something has changed, it does not call ZooKeeper.
func (l *Lock) Publish(want *zkformat.Published) error {
	want.ACL, l.view.focus = l.tree.contenders(want), want
	if err := l.tree.claim(want); err != nil {
		return err
	}
	if found, err := l.fingerprint(want); err == nil && found == l.audited {
		return l.checkLayout(want)
	}
	l.audited = ""
	settled, err := l.audit(want)
	if errors.Is(err, zk.ErrNoAuth) {
		return report.Refuse(v1alpha1.ReasonAccessMismatch, "ZooKeeper does not let the operator look after %s (%v): correct that node's ACL, or choose another path", want.Path, err)
	}
	if errors.Is(err, zk.ErrNoNode) {
		l.tree.doubtNamespaces(users(want)...)
	}
	if err != nil {
		return err
	}
	// This also leaves watches on whatever was made just now.
	found, err := l.fingerprint(want)
	if settled {
		l.audited = found
	}
	return err
}

// fingerprint sums up what the view knows of the lock's lasting nodes. It fails unless all are there, with the definition wanted.
func (l *Lock) fingerprint(want *zkformat.Published) (string, error) {
	if current, err := l.isCurrent(want); err != nil || !current {
		return "", cmp.Or(err, zk.ErrBadVersion)
	}
	var text []byte
	for _, node := range append(lastingDirs(want), zkformat.DefinitionPath(l.ref)) {
		stat, err := l.stat(want, node)
		if err != nil {
			return "", err
		}
		text = fmt.Appendln(text, stat.Czxid, stat.Aversion, stat.DataLength)
	}
	return string(text) + path.Base(zkformat.StampPath(l.ref, want.Encode())), nil
}

// stat takes a lasting node's from the listing that a sample needs anyway, unless its children are keys, which can be too many.
func (l *Lock) stat(published *zkformat.Published, node string) (*zk.Stat, error) {
	if published.Keyed && node == published.Path {
		_, stat, err := l.view.Get(node)
		return stat, err
	}
	listing, err := l.view.listing(node)
	return listing.stat, err
}

// isCurrent reports whether the definition is published, with its stamp and no other.
func (l *Lock) isCurrent(want *zkformat.Published) (bool, error) {
	stored, err := l.stored()
	if err != nil || !bytes.Equal(want.Encode(), stored.data) {
		return false, err
	}
	stamps, _, err := l.view.Children(zkformat.DefinitionPath(l.ref))
	return slices.Equal(stamps, []string{path.Base(zkformat.StampPath(l.ref, stored.data))}), err
}

// lastingDirs lists the nodes that a lock has when no one uses it, parents first.
func lastingDirs(published *zkformat.Published) []string {
	if published.Keyed {
		return []string{published.Path}
	}
	return published.Site("").Dirs()
}

// audit reports false while it has more to do at a later call.
func (l *Lock) audit(want *zkformat.Published) (settled bool, err error) {
	stored, err := l.stored()
	if err != nil {
		return false, err
	}
	adopting := stored.published == nil || stored.published.Path != want.Path
	if err := l.inspect(want, adopting); err != nil {
		return false, err
	}
	if err := inParallel(users(want), l.tree.keepNamespace); err != nil {
		return false, err
	}
	if err := l.makeDirs(want); err != nil {
		return false, err
	}
	if err := l.store(want, stored); err != nil {
		return false, err
	}
	// Only now have sidecars stopped making nodes with an earlier ACL.
	if settled, err = l.correctACLs(want); err != nil {
		return false, err
	}
	// This comes last: a namespace that is new must find the nodes ready, and one that is dropped must have seen the change.
	readers := l.tree.readers(want)
	return settled, errors.Join(
		l.tree.setACL(zkformat.StampPath(l.ref, want.Encode()), readers),
		l.tree.setACL(zkformat.DefinitionPath(l.ref), readers))
}

func (l *Lock) makeDirs(want *zkformat.Published) error {
	above := l.tree.passage()
	if want.Open && !l.tree.config.Sealed {
		// Foreign clients would have made these themselves, and may want more locks under them.
		above = want.ACL
	}
	for _, dir := range lastingDirs(want) {
		_, err := l.stat(want, dir)
		if errors.Is(err, zk.ErrNoNode) {
			err = l.tree.session.Ensure(dir, want.ACL, above, l.tree.fence)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// store writes the definition, unless it is there with its stamp.
func (l *Lock) store(want *zkformat.Published, stored stored) error {
	if current, err := l.isCurrent(want); err != nil || current {
		return err
	}
	return zktree.Publish(l.tree.session, want, stored.version, l.tree.readers(want), l.tree.fence)
}

// queues lists the parents of a site's lock nodes.
func queues(site zkformat.Site) []string {
	if site.Leases == "" {
		return []string{site.Queue}
	}
	return []string{site.Queue, site.Leases}
}
