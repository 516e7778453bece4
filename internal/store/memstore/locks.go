// Package memstore keeps locks in memory, for `zklease dev` and for tests.
// Several pods' stores can share one set of locks.
package memstore

import (
	"context"
	"fmt"
	"strconv"
	"sync"
	"time"

	"github.com/zklease/zklease/internal/lock"
)

// Locks stands for ZooKeeper and the operator together: the declared locks and their queues.
type Locks struct {
	validFor time.Duration

	// mu guards every declaration, queue and ticket.
	mu        sync.Mutex
	declared  map[lock.Ref]*declaration
	lastUID   int
	lastToken int64
}

type declaration struct {
	current    *lock.Definition
	outdate    context.CancelFunc
	sharedWith []string
	// queues has the keys in use. A lock that is not keyed uses the empty one.
	queues map[string]*queue
}

// New returns an empty set of locks, whose grants always report the given validity.
func New(validFor time.Duration) *Locks {
	return &Locks{validFor: validFor, declared: map[lock.Ref]*declaration{}}
}

// Declare adds a lock or changes one. It ignores the definition's UID, Closed and Valid.
func (l *Locks) Declare(def lock.Definition, sharedWith ...string) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	d := l.declared[def.Ref]
	switch {
	case d == nil:
		l.lastUID++
		d, def.UID = &declaration{queues: map[string]*queue{}}, strconv.Itoa(l.lastUID)
		l.declared[def.Ref] = d
	case d.current.Closed:
		return fmt.Errorf("lock %s is being deleted, and still has holders", def.Ref)
	case d.current.Type != def.Type || d.current.Keyed != def.Keyed:
		return fmt.Errorf("lock %s: type and keyed cannot change", def.Ref)
	default:
		def.UID = d.current.UID
	}
	def.Closed, d.sharedWith = false, sharedWith
	d.revise(def)
	for _, q := range d.queues {
		l.admit(q)
	}
	return nil
}

// Close stops a lock's grants, for the reason notReady or else as deleted. The lock goes when its holders have released it.
func (l *Locks) Close(ref lock.Ref, notReady string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if d := l.declared[ref]; d != nil {
		def := *d.current
		def.Closed, def.NotReady = true, notReady
		d.revise(def)
		l.dropIfDrained(d)
	}
}

func (l *Locks) dropIfDrained(d *declaration) {
	if d.current.Closed && len(d.queues) == 0 {
		d.outdate()
		delete(l.declared, d.current.Ref)
	}
}

func (d *declaration) revise(def lock.Definition) {
	if d.outdate != nil {
		d.outdate()
	}
	def.Valid, d.outdate = context.WithCancel(context.Background())
	d.current = &def
}

// nextToken follows the clock, so that a database that outlives this process still sees tokens rise.
func (l *Locks) nextToken() int64 {
	l.lastToken = max(l.lastToken+lock.TokensPerGrant, time.Now().UnixMicro())
	return l.lastToken
}
