// Package zktree has the reads and writes that the operator, the sidecar and tests share. Package zkformat says what they mean.
package zktree

import (
	"slices"

	"github.com/go-zookeeper/zk"

	"github.com/zklease/zklease/internal/lock"
	"github.com/zklease/zklease/internal/zookeeper/zkformat"
	"github.com/zklease/zklease/internal/zookeeper/zksession"
)

// Unpublished is the version to give Publish when the definition has no node yet.
const Unpublished = -2

// Publish replaces the given version of a definition, and its stamp, in one
// write, which fails if a guard does. New nodes get the ACL readers.
func Publish(session *zksession.Session, p *zkformat.Published, version int32, readers []zk.ACL, guards ...zksession.Op) error {
	node, data := zkformat.DefinitionPath(p.Ref), p.Encode()
	ops := []zksession.Op{zksession.Create(node, data, readers, 0)}
	if version != Unpublished {
		var err error
		if ops, err = deleteStamps(session, node); err != nil {
			return err
		}
		ops = append(ops, zksession.Set(node, data, version))
	}
	_, err := session.Write(slices.Concat(guards, ops, []zksession.Op{zksession.Create(zkformat.StampPath(p.Ref, data), nil, readers, 0)})...)
	return err
}

// Withdraw deletes the given version of a definition, unless a guard fails.
func Withdraw(session *zksession.Session, ref lock.Ref, version int32, guards ...zksession.Op) error {
	node := zkformat.DefinitionPath(ref)
	ops, err := deleteStamps(session, node)
	if err != nil {
		return err
	}
	_, err = session.Write(slices.Concat(guards, ops, []zksession.Op{zksession.Delete(node, version)})...)
	return err
}

func deleteStamps(session *zksession.Session, node string) ([]zksession.Op, error) {
	stamps, _, err := session.Children(node)
	var ops []zksession.Op
	for _, stamp := range stamps {
		ops = append(ops, zksession.Delete(node+"/"+stamp, zksession.AnyVersion))
	}
	return ops, err
}
