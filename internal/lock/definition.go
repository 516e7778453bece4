// Package lock is the vocabulary that the HTTP API, the lease table and the
// stores share: what a lock is, how it is asked for, and what a store offers.
package lock

// Type is a kind of lock.
type Type string

// The kinds of lock that can be declared.
const (
	Mutex          Type = "Mutex"
	ReentrantMutex Type = "ReentrantMutex"
	ReadWrite      Type = "ReadWrite"
	Semaphore      Type = "Semaphore"
)

// Mode is the side of a ReadWrite lock that a caller wants. It is empty on other types.
type Mode string

// The two sides of a ReadWrite lock.
const (
	Read  Mode = "read"
	Write Mode = "write"
)

// Ref names a DistributedLock.
type Ref struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
}

func (r Ref) String() string { return r.Namespace + "/" + r.Name }

// Definition is one revision of a declared lock. The JSON form is stored.
type Definition struct {
	Ref
	// UID tells a lock from an earlier one of the same name.
	UID     string `json:"uid"`
	Type    Type   `json:"type"`
	Permits int    `json:"permits,omitempty"`
	Keyed   bool   `json:"keyed,omitempty"`
	// Strict forbids callers to share a place in the queue.
	Strict bool `json:"strict,omitempty"`
	// Deleting means that holders keep the lock and no one else gets it.
	Deleting bool `json:"deleting,omitempty"`
	// Redis is the server that keeps the lock's queue, or nil if ZooKeeper does.
	Redis *Redis `json:"redis,omitempty"`

	// Outdated closes once this revision may no longer be the current one.
	Outdated <-chan struct{} `json:"-"`
	// PathBytes, if set, is the most that a claim adds to the paths of its pod's ZooKeeper session.
	PathBytes func(key string, permits int) int `json:"-"`
}

// IsOutdated reports whether the definition must be looked up again before it is relied on.
func (d *Definition) IsOutdated() bool {
	select {
	case <-d.Outdated:
		return true
	default:
		return false
	}
}
