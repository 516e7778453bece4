package main

import (
	"fmt"
	"time"
)

// shape is a load: pods, each with callers that take a lock, hold it, release it and pause, over and over.
type shape struct {
	name          string
	pods, callers int
	hold, pause   time.Duration

	// rotation is how many locks a caller goes round, and freshKeys gives every grant a key of
	// its own. With neither, all use one lock.
	rotation  int
	freshKeys bool
	// permits makes the lock a semaphore, and readPercent a read-write lock.
	permits, readPercent int
	// strict sets zklease's fairness to Strict.
	strict bool

	// target is the least that zklease's rate should be over the fastest consistent peer's, and
	// redsyncTarget over redsync's. redisTarget is for zklease on Redis over zklease on ZooKeeper.
	target, redsyncTarget, redisTarget float64
	// distantTarget, if set, replaces target in a run with latency.
	distantTarget float64
	// feltTarget is the most that a caller's time in acquire and release should be, over the least of a consistent peer's.
	feltTarget float64
}

var (
	fleet = shape{name: "fleet", pods: 4, callers: 8, target: 10, redsyncTarget: 0.7}
	keys  = shape{name: "keys", pods: 4, callers: 16, freshKeys: true, target: 2, redisTarget: 1.5}

	shapes = []shape{
		{name: "roomy", pods: 8, callers: 8, permits: 100, hold: 5 * time.Millisecond, pause: 5 * time.Millisecond, target: 10},
		{name: "tight", pods: 8, callers: 8, permits: 20, hold: 5 * time.Millisecond, pause: 5 * time.Millisecond, target: 4},
		{name: "readers", pods: 16, callers: 1, readPercent: 100, hold: 3 * time.Millisecond, pause: 5 * time.Millisecond, feltTarget: 0.1},
		{name: "sticky", pods: 1, callers: 1, pause: 5 * time.Millisecond, feltTarget: 0.2},
		{name: "orders", pods: 16, callers: 2, freshKeys: true, hold: 3 * time.Millisecond, target: 1},
		{name: "strict", pods: 4, callers: 8, strict: true, target: 1},
		{name: "repeat", pods: 1, callers: 1, target: 8},
		{name: "threads", pods: 1, callers: 30, target: 10, redsyncTarget: 0.7},
		fleet,
		{name: "spread", pods: 16, callers: 1, target: 3},
		keys,
		{name: "semaphore", pods: 4, callers: 8, permits: 5, target: 3},
		{name: "read-mostly", pods: 4, callers: 8, readPercent: 90, target: 3},
		{name: "cold", pods: 1, callers: 1, rotation: 200, target: 1.3, distantTarget: 1.8, redisTarget: 4},
		{name: "paced", pods: 16, callers: 1, hold: time.Millisecond, pause: 5 * time.Millisecond, target: 1},
		// These have no target, and nothing was tuned to them.
		{name: "untuned", pods: 7, callers: 3, hold: 3 * time.Millisecond},
		{name: "pool", pods: 12, callers: 3, permits: 25, hold: 30 * time.Millisecond, pause: 10 * time.Millisecond},
		{name: "lookups", pods: 5, callers: 4, readPercent: 98, hold: time.Millisecond, pause: 15 * time.Millisecond},
		{name: "visits", pods: 3, callers: 1, pause: 70 * time.Millisecond},
	}
)

func (s shape) String() string { return s.name }

func (s shape) isMutex() bool { return s.permits == 0 && s.readPercent == 0 }

func (s shape) isOneLock() bool { return s.rotation == 0 && !s.freshKeys }

func (s shape) isContended() bool { return s.isOneLock() && s.pods*s.callers > 1 }

// lingering is the shape with callers that stay inside for long enough to meet. With no hold they
// are out again within nanoseconds, and a lock that excluded no one could pass.
func (s shape) lingering() shape {
	s.hold = max(s.hold, time.Millisecond)
	return s
}

// leadIn lets a caller go once round its locks. ZooKeeper deletes Curator's between cells, and to make them again is not the shape's work.
func (s shape) leadIn() time.Duration {
	return max(leadIn, time.Duration(s.rotation)*5*time.Millisecond)
}

// label is the name with what it stands for.
func (s shape) label() string {
	label := fmt.Sprintf("%s %d×%d", s.name, s.pods, s.callers)
	switch {
	case s.rotation > 0:
		label += fmt.Sprintf(", %d locks", s.rotation)
	case s.freshKeys:
		label += ", a new key each time"
	case s.permits > 0:
		label += fmt.Sprintf(", %d permits", s.permits)
	case s.readPercent > 0:
		label += fmt.Sprintf(", %d%% reads", s.readPercent)
	}
	if s.hold > 0 {
		label += fmt.Sprintf(", %d ms hold", s.hold.Milliseconds())
	}
	if s.pause > 0 {
		label += fmt.Sprintf(", %d ms between", s.pause.Milliseconds())
	}
	return label
}

// lockName names the shape's nth lock or key.
func (s shape) lockName(n int) string { return fmt.Sprintf("%s-%d", s.name, n) }
