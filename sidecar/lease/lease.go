// Package lease owns each of this pod's requests, from its admission to its end: the wait, retries, multi-locks,
// re-entry and time limits. It knows no particular store, and no HTTP.
package lease

import (
	"time"

	"github.com/zklease/zklease/internal/lock"
)

// Forever is the Wait of a request that queues until it is granted or its caller leaves.
const Forever time.Duration = -1

// Want is one lock of a request. Mode and Permits are zero unless the caller gave them.
type Want struct {
	lock.Ref
	Key     string
	Mode    lock.Mode
	Permits int
}

// Options are the parts of a request that apply to all of its locks.
type Options struct {
	Wait time.Duration
	// TTL, unless zero, ends the lease that long after its grant or last renewal.
	TTL time.Duration
	// Hold ties the lease to its caller's connection: see Table.HangUp.
	Hold             bool
	Owner, Container string
	// Reenter is the id of a lease that already holds the locks.
	Reenter        string
	IdempotencyKey string
	// Multi means that the locks came as a list, even of one, and are shown as one.
	Multi bool
}

// Request asks for locks, all or none.
type Request struct {
	Locks []Want
	Options
}

// State is how a request stands. Callers see only Held, Released and Lost.
type State string

// The states of a request. The last three never change.
const (
	Waiting  State = "waiting"
	Held     State = "held"
	Refused  State = "refused"
	Released State = "released"
	Lost     State = "lost"
)

// Lease is a lease as it stood at one moment.
type Lease struct {
	ID    string
	State State
	// Reason says why it was lost.
	Reason string
	// ValidFor is how long it is certain to stay the caller's if nothing more is heard.
	ValidFor time.Duration
	// Locks are in the order of the request, with their defaults filled in.
	Locks []Locked
	Options
	Asked, Granted time.Time
}

// Locked is one lock of a lease.
type Locked struct {
	Want
	Token int64
}
