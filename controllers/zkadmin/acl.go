package zkadmin

import (
	"errors"
	"slices"

	"github.com/go-zookeeper/zk"

	"github.com/zklease/zklease/internal/zookeeper/zkformat"
	"github.com/zklease/zklease/internal/zookeeper/zksession"
)

// permDrain lets a namespace look after and delete the tickets that it has, and make no more.
const permDrain = zk.PermRead | zk.PermWrite | zk.PermDelete

func (t *Tree) private() []zk.ACL { return []zk.ACL{t.operator} }

// passage is for nodes that anyone may look at.
func (t *Tree) passage() []zk.ACL { return append(t.private(), zk.WorldACL(zk.PermRead)...) }

func (t *Tree) allow(permissions int32, namespaces ...string) []zk.ACL {
	var acl []zk.ACL
	for _, namespace := range namespaces {
		acl = append(acl, zkformat.Allow(zkformat.NamespaceCredentials(t.config.Key, namespace), permissions))
	}
	return acl
}

func (t *Tree) privateBut(permissions int32, namespaces ...string) []zk.ACL {
	return append(t.private(), t.allow(permissions, namespaces...)...)
}

// contenders is the ACL of a lock's nodes.
func (t *Tree) contenders(published *zkformat.Published) []zk.ACL {
	if published.Open {
		return append(t.private(), zk.WorldACL(zkformat.PermContend)...)
	}
	return t.privateBut(zkformat.PermContend, users(published)...)
}

// readers is the ACL of a lock's definition.
func (t *Tree) readers(published *zkformat.Published) []zk.ACL {
	return t.privateBut(zk.PermRead, users(published)...)
}

// users lists the namespaces that may use a lock.
func users(published *zkformat.Published) []string {
	return append([]string{published.Namespace}, published.SharedWith...)
}

// made reports whether a node is zklease's. Operator and sidecars put the operator in every ACL that they write.
func (t *Tree) made(acl []zk.ACL) bool { return slices.Contains(acl, t.operator) }

// keep makes an empty node, or corrects the ACL of the one that is there.
func (t *Tree) keep(node string, acl []zk.ACL) error {
	have, stat, err := t.session.ACL(node)
	if errors.Is(err, zk.ErrNoNode) {
		return ignore(t.write(zksession.Create(node, nil, acl, 0)), zk.ErrNodeExists)
	}
	if err != nil {
		return err
	}
	return t.replaceACL(node, have, stat, acl)
}

// setACL corrects the ACL of a node, if it exists.
func (t *Tree) setACL(node string, acl []zk.ACL) error {
	have, stat, err := t.session.ACL(node)
	if err == nil {
		err = t.replaceACL(node, have, stat, acl)
	}
	return ignore(err, zk.ErrNoNode)
}

func (t *Tree) replaceACL(node string, have []zk.ACL, stat *zk.Stat, want []zk.ACL) error {
	if slices.Equal(have, want) {
		return nil
	}
	// A multi cannot change an ACL. A successor that comes after this check changes the version, or writes last.
	if _, err := t.session.Write(t.fence); err != nil {
		return err
	}
	return t.session.SetACL(node, want, stat.Aversion)
}
