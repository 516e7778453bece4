package lease_test

import (
	"slices"
	"time"

	"github.com/zklease/zklease/internal/lock"
	"github.com/zklease/zklease/sidecar/lease"
)

// model says what pods' tables should answer, from a flat list of every lease ever given.
type model struct {
	records []*record
	// revoked has the tokens of the grants that the store took away.
	revoked map[int64]bool
}

type record struct {
	lease.Lease
	pod     int
	request lease.Request
	// expires is when its ttl runs out, and promised the furthest that its holder was told to count on.
	expires, promised time.Time
	// asked is when it was last asked for, and lastCall when it was last asked about.
	asked, lastCall time.Time
	// keepsLocks outlasts a loss.
	keepsLocks  bool
	connections int
}

// tell returns the validity that the holder hears now.
func (r *record) tell() time.Duration {
	validFor := validity
	if r.TTL != 0 {
		validFor = min(validFor, time.Until(r.expires))
	}
	r.promised, r.lastCall = time.Now().Add(validFor), time.Now()
	return validFor
}

func (r *record) lose() {
	if r.State == lease.Held {
		r.State = lease.Lost
	}
}

// errorFor is what a call on the lease fails with.
func (r *record) errorFor(pod int) error {
	switch {
	case pod != r.pod || r.State == lease.Released:
		return lock.ErrUnknownLease
	case r.State == lease.Lost:
		return lock.ErrLost
	}
	return nil
}

// crash takes what a container had asked for by then. The locks pass on at once unless someone has been told of them since.
func (m *model) crash(pod int, container string, at time.Time) {
	for _, r := range m.records {
		if r.pod == pod && r.Container == container && !r.Hold && r.asked.Before(at) {
			r.lose()
			r.keepsLocks = r.keepsLocks && !r.lastCall.Before(at)
		}
	}
}

func (m *model) catchUp() {
	for _, r := range m.records {
		if r.TTL != 0 && time.Until(r.expires) <= 0 || slices.ContainsFunc(r.Locks, func(l lease.Locked) bool { return m.revoked[l.Token] }) {
			r.lose()
		}
		if r.State == lease.Released || r.State == lease.Lost && time.Since(r.promised) >= deliveryTime {
			r.keepsLocks = false
		}
	}
}

func samePlace(a, b lease.Want) bool { return a.Ref == b.Ref && a.Key == b.Key }

// usage counts the grants or permits in use at a place. Leases that re-entered share a token, and count once.
func (m *model) usage(place lease.Want) (used int, written bool) {
	counted := map[int64]bool{}
	for _, r := range m.records {
		for _, l := range r.Locks {
			if !r.keepsLocks || !samePlace(l.Want, place) || m.revoked[l.Token] {
				continue
			}
			if !counted[l.Token] {
				used += max(l.Permits, 1)
			}
			counted[l.Token], written = true, written || l.Mode == lock.Write
		}
	}
	return used, written
}

// try is what a request that does not wait fails with.
func (m *model) try(wants []lease.Want) error {
	if slices.ContainsFunc(wants, func(want lease.Want) bool { return want.Permits > permits }) {
		return lock.ErrWouldDeadlock
	}
	for _, want := range wants {
		used, written := m.usage(want)
		shares := want.Mode == lock.Read && !written || want.Permits > 0 && used+want.Permits <= permits
		if used > 0 && !shares {
			return lock.ErrBusy
		}
	}
	return nil
}

// reenter returns the token of a re-entry, or what it fails with.
func (r *record) reenter(want lease.Want) (int64, error) {
	at := slices.IndexFunc(r.Locks, func(l lease.Locked) bool { return samePlace(l.Want, want) })
	switch {
	case at < 0 || want.Name == "semaphore":
		return 0, lock.ErrInvalid
	case want.Name == "mutex" || want.Mode == lock.Write && r.Locks[at].Mode == lock.Read:
		return 0, lock.ErrWouldDeadlock
	}
	return r.Locks[at].Token, nil
}

func (m *model) heldUnderKey(pod int, key string) *record {
	for _, r := range m.records {
		if key != "" && r.pod == pod && r.IdempotencyKey == key && r.State == lease.Held {
			return r
		}
	}
	return nil
}
