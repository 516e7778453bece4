// Package history records what clients were told about their locks, and judges it.
//
// It knows nothing of how zklease works. Every time in it errs towards the lock service, so a slow
// machine can hide a violation but never invent one.
package history

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"
)

// Hold is one grant of one lock, from the client's side. Times count from the start of the run.
type Hold struct {
	// Lock names the lock, with its key if it has one.
	Lock   string
	Client int
	// Lease identifies the grant. Root is the lease that it re-entered, or else Lease again.
	Lease, Root string
	// Shared is set for a reader. Permits is set on a semaphore.
	Shared  bool
	Permits int
	// Token is zero for a foreign client, which gets none.
	Token int64
	// The grant happened between Asked and Granted.
	Asked, Granted time.Duration
	// Until is the last moment at which the client was entitled to the lock and had not let go.
	// It precedes Granted if the validity may have run out before the grant arrived.
	Until time.Duration
}

func (h Hold) String() string {
	return fmt.Sprintf("client %d, lease %s (shared %t, permits %d, token %d): asked at %v, held from %v until %v",
		h.Client, h.Lease, h.Shared, h.Permits, h.Token, h.Asked, h.Granted, h.Until)
}

// Resize is a change of a semaphore's limit, which took effect between From and To.
type Resize struct {
	Permits  int
	From, To time.Duration
}

// window is how many holds Porcupine is given at once; its memory grows with the square of this.
// Any part of a legal history is legal, and the windows overlap by half.
const window = 400

// History collects holds. Its methods are safe for concurrent use.
type History struct {
	mu    sync.Mutex
	locks map[string]*record
}

type record struct {
	permits int
	resizes []Resize
	holds   []Hold
}

func (h *History) record(lock string) *record {
	if h.locks == nil {
		h.locks = map[string]*record{}
	}
	if h.locks[lock] == nil {
		h.locks[lock] = &record{}
	}
	return h.locks[lock]
}

// Semaphore declares a semaphore and its first limit. Other locks need no declaration.
func (h *History) Semaphore(lock string, permits int) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.record(lock).permits = permits
}

// Resized records a change of a semaphore's limit.
func (h *History) Resized(lock string, resize Resize) {
	h.mu.Lock()
	defer h.mu.Unlock()
	r := h.record(lock)
	r.resizes = append(r.resizes, resize)
}

// Add records a hold that has ended.
func (h *History) Add(hold Hold) {
	h.mu.Lock()
	defer h.mu.Unlock()
	r := h.record(hold.Lock)
	r.holds = append(r.holds, hold)
}

// Check judges the history, at a moment when no lock is held. For each lock whose history has no
// legal order, it draws Porcupine's picture in the directory pictures. It then forgets all but the
// newest holds, which link this check to the next.
func (h *History) Check(pictures string) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	var errs []error
	for _, lock := range slices.Sorted(maps.Keys(h.locks)) {
		r := h.locks[lock]
		slices.SortFunc(r.holds, func(a, b Hold) int { return cmp.Compare(a.Granted, b.Granted) })
		if err := errors.Join(r.checkSpans(), r.checkOrder(pictures, lock)); err != nil {
			errs = append(errs, fmt.Errorf("lock %s: %w", lock, err))
		}
		r.holds = slices.Clone(r.holds[max(0, len(r.holds)-window/2):])
	}
	return errors.Join(errs...)
}

// admits reports whether a lock with the given holders and limit has room for one more.
func admits(holders []Hold, limit int, next Hold) bool {
	used := next.Permits
	for _, other := range holders {
		used += other.Permits
		if next.Permits == 0 && other.Root != next.Root && (!other.Shared || !next.Shared) {
			return false
		}
	}
	return used <= limit
}
