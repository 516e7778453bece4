package zkstore

import (
	"context"
	"errors"
	"time"

	"github.com/go-zookeeper/zk"
	"golang.org/x/sync/errgroup"

	"github.com/zklease/zklease/internal/timing"
	"github.com/zklease/zklease/internal/zookeeper/zksession"
)

const (
	// tendInterval is also the age from which a ticket is tended. Most are gone by then, and cost nothing more.
	tendInterval  = 250 * time.Millisecond
	parallelCalls = 16
)

// tendUntil looks after the tickets that last. It looks only at memory, and calls ZooKeeper when something has changed.
func (q *Queue) tendUntil(ctx context.Context) {
	for timing.Pause(ctx, tendInterval) {
		var calls errgroup.Group
		calls.SetLimit(parallelCalls)
		for _, t := range q.dueTickets() {
			calls.Go(t.tend)
		}
		if err := calls.Wait(); err != nil && !errors.Is(err, zksession.ErrEnded) {
			q.log.Debug("cannot tend a lock node", "error", err)
		}
	}
}

// dueTickets returns the lasting tickets that have chores.
func (q *Queue) dueTickets() (due []*ticket) {
	q.mu.Lock()
	defer q.mu.Unlock()
	lasting := time.Now().Add(-tendInterval)
	for t := range q.tickets {
		if t.created.Before(lasting) && t.mu.TryLock() {
			if note, watch := t.chores(); note || watch {
				due = append(due, t)
			}
			t.mu.Unlock()
		}
	}
	return due
}

// chores says whether the ticket's note needs writing, and whether its node needs watching. The caller holds t.mu.
func (t *ticket) chores() (note, watch bool) {
	if len(t.paths) == 0 || t.ctx.Err() != nil {
		return false, false
	}
	return t.callers() != t.noted, t.granted && (t.ownChanged == nil || timing.Fired(t.ownChanged))
}

// tend keeps status true, and lets a holder learn that someone has deleted its node.
func (t *ticket) tend() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	writeNote, watch := t.chores()
	var err error
	if writeNote {
		_, _, err = t.session.WriteSurely(zksession.Set(t.paths[0], t.note(), zksession.AnyVersion))
	}
	if watch {
		_, _, t.ownChanged, err = t.session.WatchData(t.paths[0])
	}
	if t.granted && errors.Is(err, zk.ErrNoNode) {
		t.lose(errNodeDeleted)
	}
	return err
}
