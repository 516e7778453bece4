package zkformat

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"

	"github.com/go-zookeeper/zk"

	"github.com/zklease/zklease/internal/lock"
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
	p.Format = lock.Format
	return encode(p)
}

// DecodePublished reads the data of a definition's node.
func DecodePublished(data []byte) (*Published, error) {
	var published Published
	if err := json.Unmarshal(data, &published); err != nil {
		return nil, fmt.Errorf("the published definition is damaged: %w", err)
	}
	if published.Format != lock.Format {
		return nil, fmt.Errorf("the definition is published in format %d, and this version of zklease reads format %d", published.Format, lock.Format)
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

// encode is for this package's own types, which always have a JSON form.
func encode(value any) []byte {
	data, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return data
}
