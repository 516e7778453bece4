package lease

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"time"
)

// promise returns the lease as it stands, and remembers what that commits the table to.
func (t *Table) promise(r *request) *Lease {
	validFor := t.validFor(r)
	if until := time.Now().Add(validFor); validFor > 0 && until.After(r.promisedUntil) {
		r.promisedUntil = until
	}
	lease := r.Lease
	lease.ValidFor = validFor
	return &lease
}

var errUnconfirmed = errors.New("the store did not confirm it in time")

// validFor reads the clocks, and marks the lease lost if one has run out.
func (t *Table) validFor(r *request) time.Duration {
	if r.State != Held {
		return 0
	}
	least := time.Duration(math.MaxInt64)
	if r.TTL != 0 {
		if least = time.Until(r.expires); least <= 0 {
			t.lose(r, ByTTL, fmt.Sprintf("its ttl of %v ran out before it was renewed", r.TTL))
			return 0
		}
	}
	for _, h := range r.holdings {
		if least = min(least, h.grant.ValidFor()); least == 0 {
			t.lose(r, ByStore, cmp.Or(context.Cause(h.grant.Context()), errUnconfirmed).Error())
			return 0
		}
	}
	return least
}

func (t *Table) restartTTL(r *request) {
	if r.TTL == 0 {
		return
	}
	r.expires = time.Now().Add(r.TTL)
	if r.ttl == nil {
		r.ttl = time.AfterFunc(r.TTL, func() { t.lockAndReview(r) })
	} else {
		r.ttl.Reset(r.TTL)
	}
}
