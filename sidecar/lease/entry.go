package lease

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"sync"
	"time"

	"github.com/zklease/zklease/internal/lock"
)

// entry is the table's record of a lease. All of it is guarded by Table.mu.
type entry struct {
	Lease
	// holdings match Lease.Locks, and are nil once the entry has let go of them.
	holdings []*holding
	// charge is retained for as long as there are holdings.
	charge lock.Charge
	// promisedUntil is the furthest that any ValidFor given out has reached.
	promisedUntil time.Time
	expires       time.Time
	ttl           *time.Timer
	tethers       int
	ended         chan struct{}
	stopWatching  []func() bool
}

// holding is a grant, and the leases that share it through re-entry.
type holding struct {
	lock           *lock.Definition
	grant          lock.Grant
	users, writers int
}

// add records a lease on the holdings. The caller holds t.mu, and a place in t.occupied that passes to the lease.
func (t *Table) add(request *Request, claims []lock.Claim, holdings []*holding, asked time.Time) *entry {
	e := &entry{
		Lease:    Lease{ID: t.ids.next(), State: Held, Options: request.Options, Asked: asked, Granted: time.Now()},
		holdings: holdings, charge: claims[0].Charge, ended: make(chan struct{}),
	}
	e.charge.Retain()
	for i, h := range holdings {
		claim := claims[i]
		e.Locks = append(e.Locks, Locked{Want{claim.Lock.Ref, claim.Key, claim.Mode, claim.Permits}, h.grant.Token()})
		h.users++
		if claim.Mode == lock.Write {
			h.writers++
		}
		e.stopWatching = append(e.stopWatching, context.AfterFunc(h.grant.Context(), func() { t.check(e) }))
	}
	t.entries[e.ID] = e
	t.restartTTL(e)
	return e
}

func (t *Table) restartTTL(e *entry) {
	if e.TTL == 0 {
		return
	}
	e.expires = time.Now().Add(e.TTL)
	if e.ttl == nil {
		e.ttl = time.AfterFunc(e.TTL, func() { t.check(e) })
	} else {
		e.ttl.Reset(e.TTL)
	}
}

// check notices a loss that no one is asking about.
func (t *Table) check(e *entry) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.validFor(e)
}

// validFor reads the clocks, and marks the lease lost if one has run out.
func (t *Table) validFor(e *entry) time.Duration {
	if e.State != Held {
		return 0
	}
	least := time.Duration(math.MaxInt64)
	if e.TTL != 0 {
		if least = time.Until(e.expires); least <= 0 {
			t.lose(e, fmt.Sprintf("its ttl of %v ran out before it was renewed", e.TTL))
			return 0
		}
	}
	for _, h := range e.holdings {
		if least = min(least, h.grant.ValidFor()); least == 0 {
			t.lose(e, cmp.Or(context.Cause(h.grant.Context()), errUnconfirmed).Error())
			return 0
		}
	}
	return least
}

var errUnconfirmed = errors.New("the store did not confirm it in time")

// promise returns the lease as it stands, and remembers what that commits the table to.
func (t *Table) promise(e *entry) Lease {
	validFor := t.validFor(e)
	if until := time.Now().Add(validFor); validFor > 0 && until.After(e.promisedUntil) {
		e.promisedUntil = until
	}
	lease := e.Lease
	lease.ValidFor = validFor
	return lease
}

// deliveryTime allows for a holder that counts its validity from when an answer reached it.
const deliveryTime = 50 * time.Millisecond

// lose ends a lease against its holder's will, and keeps its locks until the holder must know.
func (t *Table) lose(e *entry, reason string) {
	if e.State != Held {
		return
	}
	t.end(e, Lost, reason)
	// A blocked log must not block the table.
	e.charge.Retain()
	go func() {
		defer e.charge.Release()
		t.log.Warn("lease lost", "lease", e.ID, "lock", e.Locks[0].Name, "owner", e.Owner, "reason", reason)
	}()
	time.AfterFunc(time.Until(e.promisedUntil.Add(deliveryTime)), func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		runInBackground(t.letGo(e))
	})
}

func (t *Table) end(e *entry, state State, reason string) {
	e.State, e.Reason = state, reason
	close(e.ended)
	if t.Observer != nil {
		t.Observer.Ended(e.Locks, time.Since(e.Granted), e.ending())
	}
	for _, stop := range e.stopWatching {
		stop()
	}
	e.stopWatching = nil
	if e.ttl != nil {
		e.ttl.Stop()
	}
	t.occupied--
	delete(t.byKey, e.IdempotencyKey)
	if state == Released {
		return
	}
	t.whyLost[e.ID] = reason
	if t.lost = append(t.lost, e.ID); len(t.lost) > Capacity {
		delete(t.whyLost, t.lost[0])
		t.lost = t.lost[1:]
	}
}

// step is a call on the store that must be made without Table.mu.
type step func(context.Context) error

// letGo gives up the entry's share of its holdings, once, and returns what the store must then be told.
func (t *Table) letGo(e *entry) []step {
	if e.holdings == nil {
		return nil
	}
	delete(t.entries, e.ID)
	e.charge.Release()
	var steps []step
	for i, h := range e.holdings {
		h.users--
		wasWriter := e.Locks[i].Mode == lock.Write
		if wasWriter {
			h.writers--
		}
		if h.users == 0 {
			steps = append(steps, h.grant.Release)
		} else if wasWriter && h.writers == 0 {
			steps = append(steps, h.grant.Downgrade)
		}
	}
	e.holdings = nil
	return steps
}

// run takes the steps together, and returns the worst outcome.
func run(ctx context.Context, steps []step) error {
	if len(steps) == 1 {
		return steps[0](ctx)
	}
	errs := make([]error, len(steps))
	var running sync.WaitGroup
	for i, step := range steps {
		running.Go(func() { errs[i] = step(ctx) })
	}
	running.Wait()
	for _, err := range errs {
		if errors.Is(err, lock.ErrLost) {
			return err
		}
	}
	return cmp.Or(errs...)
}

// runInBackground has no one to report to, and a store completes a release whatever happens.
func runInBackground(steps []step) {
	if len(steps) > 0 {
		go func() { _ = run(context.Background(), steps) }()
	}
}
