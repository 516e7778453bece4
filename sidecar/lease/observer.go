package lease

import (
	"slices"
	"time"
)

// Observer is told what a table does, for metrics. It must be quick, and must not call the table.
type Observer interface {
	// Answered is called once for each request. Abandoned means that its caller had left by then.
	Answered(locks []Want, waited time.Duration, err error, abandoned bool)
	Ended(locks []Locked, held time.Duration, how Ending)
}

// Ending is the way in which a lease ended.
type Ending string

// Every ending but the first is a loss.
const (
	ByRelease Ending = "release"
	ByTTL     Ending = "ttl"
	// ByStore means that the store could no longer vouch for the lease.
	ByStore Ending = "store"
	// ByRevocation is a forced release, the death of the holder's container, or the sidecar's shutdown.
	ByRevocation Ending = "revocation"
)

// ending is called as the entry ends.
func (e *entry) ending() Ending {
	switch {
	case e.State == Released:
		return ByRelease
	case e.TTL != 0 && time.Until(e.expires) <= 0:
		return ByTTL
	case slices.ContainsFunc(e.holdings, func(h *holding) bool { return h.grant.ValidFor() == 0 }):
		return ByStore
	}
	return ByRevocation
}

// Occupied counts the held leases and the waiting requests, which together may reach Capacity.
func (t *Table) Occupied() int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.occupied
}
