package zktree

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/go-zookeeper/zk"

	"github.com/zklease/zklease/internal/lock"
	"github.com/zklease/zklease/internal/zksession"
)

// Published is all that a sidecar needs to serve a lock without asking Kubernetes.
type Published struct {
	Format int `json:"format"`
	lock.Definition
	Path string `json:"path"`
	// Open means that foreign clients may contend on Path.
	Open       bool     `json:"open,omitempty"`
	SharedWith []string `json:"sharedWith,omitempty"`
	// ACL goes on every node that a sidecar makes under Path.
	ACL []zk.ACL `json:"acl"`
	// TokenOffset is added to the epoch in fencing tokens, so that they still rise after ZooKeeper has lost its data.
	TokenOffset int64 `json:"tokenOffset,omitempty"`
}

// Encode returns the data of the definition's node.
func (p Published) Encode() []byte {
	p.Format = Format
	return encode(p)
}

// DecodePublished reads the data of a definition's node.
func DecodePublished(data []byte) (*Published, error) {
	var published Published
	if err := json.Unmarshal(data, &published); err != nil {
		return nil, fmt.Errorf("the published definition is damaged: %w", err)
	}
	if published.Format != Format {
		return nil, fmt.Errorf("the definition is published in format %d, and this version of zklease reads format %d", published.Format, Format)
	}
	return &published, nil
}

// StampPath is the node that exists for as long as the definition has this data.
// A sidecar checks it in each write that joins a queue. The definition's own
// version would not do: it starts again when a lock is deleted and made anew.
func StampPath(ref lock.Ref, data []byte) string {
	sum := sha256.Sum256(data)
	return DefinitionPath(ref) + "/" + hex.EncodeToString(sum[:12])
}

// Unpublished is the version to give Publish when the definition has no node yet.
const Unpublished = -2

// Publish replaces the given version of a definition, and its stamp, in one
// write, which fails if a guard does. New nodes get the ACL readers.
func (p Published) Publish(session *zksession.Session, version int32, readers []zk.ACL, guards ...zksession.Op) error {
	node, data := DefinitionPath(p.Ref), p.Encode()
	ops := []zksession.Op{zksession.Create(node, data, readers, 0)}
	if version != Unpublished {
		var err error
		if ops, err = deleteStamps(session, node); err != nil {
			return err
		}
		ops = append(ops, zksession.Set(node, data, version))
	}
	_, err := session.Write(slices.Concat(guards, ops, []zksession.Op{zksession.Create(StampPath(p.Ref, data), nil, readers, 0)})...)
	return err
}

// Withdraw deletes the given version of a definition, unless a guard fails.
func Withdraw(session *zksession.Session, ref lock.Ref, version int32, guards ...zksession.Op) error {
	node := DefinitionPath(ref)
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

// encode is for this package's own types, which always have a JSON form.
func encode(value any) []byte {
	data, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return data
}
