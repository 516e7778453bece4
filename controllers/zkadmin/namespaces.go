package zkadmin

import (
	"errors"
	"slices"

	"github.com/go-zookeeper/zk"

	"github.com/zklease/zklease/internal/zookeeper/zkformat"
	"github.com/zklease/zklease/internal/zookeeper/zksession"
)

// keepNamespace makes or corrects a namespace's nodes, unless one of its other locks has done so.
func (t *Tree) keepNamespace(namespace string) error {
	if _, kept := t.namespacesKept.Load(namespace); kept {
		return nil
	}
	if err := t.keep(zkformat.NamespaceDir(namespace), t.private()); err != nil {
		return err
	}
	err := errors.Join(
		t.keep(zkformat.DefinitionsDir(namespace), t.privateBut(zk.PermRead, namespace)),
		t.keep(zkformat.LocksDir(namespace), t.private()),
		t.keepMailboxes(namespace),
	)
	if err == nil {
		t.namespacesKept.Store(namespace, true)
	}
	return err
}

func (t *Tree) doubtNamespaces(namespaces ...string) {
	for _, namespace := range namespaces {
		t.namespacesKept.Delete(namespace)
	}
}

// PruneNamespaces deletes the nodes of namespaces that have no lock to use and no sidecar.
func (t *Tree) PruneNamespaces() error {
	namespaces, _, err := t.session.Children(zkformat.Namespaces)
	if err != nil {
		return err
	}
	inUse := map[string]bool{}
	t.mu.Lock()
	for _, claim := range t.byRef {
		for _, namespace := range claim.users {
			inUse[namespace] = true
		}
	}
	t.mu.Unlock()
	return inParallel(slices.DeleteFunc(namespaces, func(name string) bool { return inUse[name] }), func(namespace string) error {
		defer t.doubtNamespaces(namespace)
		dir := zkformat.NamespaceDir(namespace)
		names, _, err := t.session.Children(dir)
		if err != nil {
			return ignore(err, zk.ErrNoNode)
		}
		var ops []zksession.Op
		for _, name := range names {
			ops = append(ops, zksession.Delete(dir+"/"+name, zksession.AnyVersion))
		}
		return ignore(t.write(append(ops, zksession.Delete(dir, zksession.AnyVersion))...), zk.ErrNotEmpty, zk.ErrNoNode)
	})
}
