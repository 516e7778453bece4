package zkadmin

import (
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/go-zookeeper/zk"

	"github.com/zklease/zklease/api/v1alpha1"
	"github.com/zklease/zklease/controllers/report"
	"github.com/zklease/zklease/internal/lock"
	"github.com/zklease/zklease/internal/zookeeper/zkformat"
)

// claims mirrors the published definitions, which are the record of who has
// which path: a lock's resource can be gone while it still has holders.
type claims struct {
	byRef map[lock.Ref]claim
	// declared holds the paths outside zklease's own tree, the only ones that can conflict.
	declared map[string]lock.Ref
}

type claim struct {
	path  string
	users []string
}

// Within reports whether a node is dir or lies under it.
func Within(node, dir string) bool {
	rest, found := strings.CutPrefix(node, dir)
	return found && (rest == "" || rest[0] == '/' || dir == "/")
}

// Conflict is the refusal of a path that overlaps another lock's.
func Conflict(path string, rival lock.Ref, rivalPath string) *report.Refusal {
	return report.Refuse(v1alpha1.ReasonPathConflict,
		"path %s overlaps %s, which lock %s claimed first and keeps until it is deleted and its holders have gone: choose another path, or have that lock shared with this namespace",
		path, rivalPath, rival)
}

func (t *Tree) loadClaims() error {
	namespaces, _, err := t.session.Children(zkformat.Namespaces)
	if err != nil {
		return err
	}
	return inParallel(namespaces, func(namespace string) error {
		names, _, err := t.session.Children(zkformat.DefinitionsDir(namespace))
		if err != nil {
			return ignore(err, zk.ErrNoNode)
		}
		return inParallel(names, func(name string) error {
			ref := lock.Ref{Namespace: namespace, Name: name}
			data, _, err := t.session.Get(zkformat.DefinitionPath(ref))
			if err != nil {
				return ignore(err, zk.ErrNoNode, zk.ErrNoAuth)
			}
			published := decode(ref, data)
			if published == nil {
				published = &zkformat.Published{Definition: lock.Definition{Ref: ref}, Path: zkformat.DefaultPath(ref)}
			}
			t.mu.Lock()
			defer t.mu.Unlock()
			t.record(published)
			t.PublishedOffset = max(t.PublishedOffset, published.TokenOffset)
			return nil
		})
	})
}

// claim reserves a lock's path.
func (t *Tree) claim(want *zkformat.Published) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.byRef[want.Ref].path != want.Path && !Within(want.Path, zkformat.Root) {
		for taken, rival := range t.declared {
			if rival != want.Ref && (Within(taken, want.Path) || Within(want.Path, taken)) {
				return Conflict(want.Path, rival, taken)
			}
		}
	}
	t.record(want)
	return nil
}

func (c *claims) record(published *zkformat.Published) {
	c.drop(published.Ref)
	c.byRef[published.Ref] = claim{path: published.Path, users: users(published)}
	if !Within(published.Path, zkformat.Root) {
		c.declared[published.Path] = published.Ref
	}
}

func (c *claims) drop(ref lock.Ref) {
	if old := c.byRef[ref].path; c.declared[old] == ref {
		delete(c.declared, old)
	}
	delete(c.byRef, ref)
}

// Claimants lists the locks that have a definition.
func (t *Tree) Claimants() []lock.Ref {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Collect(maps.Keys(t.byRef))
}

// LockAt names the lock that a node belongs to.
func (t *Tree) LockAt(node string) (lock.Ref, bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if rest, own := strings.CutPrefix(node, zkformat.Namespaces+"/"); own {
		parts := strings.SplitN(rest, "/", 4)
		if len(parts) < 3 {
			return lock.Ref{}, false
		}
		ref := lock.Ref{Namespace: parts[0], Name: parts[2]}
		_, claimed := t.byRef[ref]
		return ref, claimed
	}
	for ; node != "/" && node != "."; node = path.Dir(node) {
		if ref, claimed := t.declared[node]; claimed {
			return ref, true
		}
	}
	return lock.Ref{}, false
}
