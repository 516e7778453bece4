package lease

import (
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
