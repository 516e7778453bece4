// Package lock is the vocabulary that the HTTP API, the lease table and the
// stores share: what a lock is, how it is asked for, and what a store offers.
package lock

import "context"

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
	// Closed means that holders keep the lock and no one else gets it.
	Closed bool `json:"deleting,omitempty"`
	// NotReady is the reason in the resource's Ready condition, if that is why it is closed. Otherwise it was deleted.
	NotReady string `json:"notReady,omitempty"`
	// Redis is the server that keeps the lock's queue, or nil if ZooKeeper does.
	Redis *Redis `json:"redis,omitempty"`

	// Foreign means that other clients, such as Curator, may take the lock too.
	Foreign bool `json:"-"`
	// Valid ends once this revision may no longer be the current one.
	Valid context.Context `json:"-"`
	// Source is the catalog's own record, for a queue in the same store.
	Source any `json:"-"`
}

// IsOutdated reports whether the definition must be looked up again before it is relied on.
func (d *Definition) IsOutdated() bool { return d.Valid.Err() != nil }

// WhyClosed is the error for whoever asks for the lock, or nil if it is open.
func (d *Definition) WhyClosed() error {
	switch {
	case !d.Closed:
		return nil
	case d.NotReady != "":
		return Errorf(ErrUnknownLock, "lock %s is not Ready (%s): see kubectl -n %s describe dlock %s", d.Ref, d.NotReady, d.Namespace, d.Name)
	}
	return Errorf(ErrDeleted, "lock %s was deleted: apply its DistributedLock again to go on using it", d.Ref)
}

// Backend names a store of queues, as the resource does.
type Backend string

// The backends.
const (
	InZooKeeper Backend = "ZooKeeper"
	InRedis     Backend = "Redis"
)

// Backend says where the lock's queue is.
func (d *Definition) Backend() Backend {
	if d.Redis != nil {
		return InRedis
	}
	return InZooKeeper
}
