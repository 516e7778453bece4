// Package budget keeps a sidecar within its memory, and within what its ZooKeeper session can bear.
// Whatever lasts is charged for before it begins, and refused if it does not fit.
package budget

import (
	"sync"

	"github.com/zklease/zklease/internal/lock"
)

const (
	// DefaultMemoryLimit is the chart's limit for a sidecar's container.
	DefaultMemoryLimit = 256 << 20
	// idleMemory is what a sidecar takes before its first request.
	idleMemory = 16 << 20
	// leastMemory is given out however low the limit: enough for the largest request, or a few dozen callers.
	leastMemory = 3 << 20

	// MaxPathBytes bounds the paths of one session's nodes. ZooKeeper ends a session with one record
	// that lists them all, and a server that cannot read it drops out and cannot start again
	// (ZOOKEEPER-4306). By default that is from 2 MiB, and a server may be set to read little over 1 MiB.
	MaxPathBytes = 800 << 10
)

// Cost is what something takes, in bytes, for as long as it lasts.
type Cost struct {
	Memory int
	// Paths is its share of MaxPathBytes.
	Paths int
}

// Budget is what one sidecar has left to give.
type Budget struct {
	memoryLimit int
	total       Cost

	mu   sync.Mutex
	left Cost
}

// New returns the budget of a sidecar whose container may use memoryLimit bytes. A fifth is
// kept back for garbage, for the kernel's sockets, and for the calls that are never refused.
func New(memoryLimit int) *Budget {
	total := Cost{Memory: max((memoryLimit-idleMemory)/5*4, leastMemory), Paths: MaxPathBytes}
	return &Budget{memoryLimit: memoryLimit, total: total, left: total}
}

// Charge is a cost that stays taken until all who retain it have released it.
type Charge struct {
	budget *Budget
	cost   Cost
	users  int
}

// Take returns a charge that its caller retains, or an ErrTooMany that names the limit.
func (b *Budget) Take(cost Cost) (*Charge, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if cost.Paths > MaxPathBytes {
		return nil, lock.Errorf(lock.ErrTooMany, "this request needs %d KiB of ZooKeeper paths, and one pod may have %d KiB: ask for fewer permits",
			cost.Paths>>10, MaxPathBytes>>10)
	}
	if cost.Paths > max(b.left.Paths, 0) {
		return nil, lock.Errorf(lock.ErrTooMany, "this pod's leases and waiters fill the %d KiB of ZooKeeper paths that one pod may have: "+
			"release some, or use shorter keys, fewer permits or more pods", MaxPathBytes>>10)
	}
	if cost.Memory > b.left.Memory {
		return nil, b.outOfMemory()
	}
	b.adjust(-1, cost)
	return &Charge{budget: b, cost: cost, users: 1}, nil
}

func (b *Budget) outOfMemory() error {
	return lock.Errorf(lock.ErrTooMany, "this pod's leases, waiters and connections fill what its sidecar's memory limit of %d MiB allows: "+
		"release or close some, or raise the annotation zklease.dev/memory-limit", b.memoryLimit>>20)
}

func (b *Budget) memoryLeft() int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.left.Memory
}

// adjust gives a cost back, or takes it if sign is -1. The caller holds b.mu.
func (b *Budget) adjust(sign int, cost Cost) {
	b.left.Memory += sign * cost.Memory
	b.left.Paths += sign * cost.Paths
}

// Retain implements lock.Charge. It is for work that is already under way, so it takes the cost again if need be, and never fails.
func (c *Charge) Retain() {
	c.budget.mu.Lock()
	defer c.budget.mu.Unlock()
	if c.users == 0 {
		c.budget.adjust(-1, c.cost)
	}
	c.users++
}

// Release implements lock.Charge.
func (c *Charge) Release() {
	c.budget.mu.Lock()
	defer c.budget.mu.Unlock()
	c.users--
	if c.users == 0 {
		c.budget.adjust(+1, c.cost)
	}
}

// Scarce implements lock.Charge.
func (c *Charge) Scarce() bool {
	b := c.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.left.Memory < b.total.Memory/2 || b.left.Paths < b.total.Paths/2
}
