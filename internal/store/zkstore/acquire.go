package zkstore

import (
	"cmp"
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/zklease/zklease/internal/lock"
	"github.com/zklease/zklease/internal/timing"
	"github.com/zklease/zklease/internal/zookeeper/zkformat"
	"github.com/zklease/zklease/internal/zookeeper/zksession"
)

// request is one call of Acquire.
type request struct {
	queue *Queue
	claim lock.Claim
	def   *definition
	// isTry means that it outwaits an obstacle that is about to go, even past its deadline.
	isTry bool
	// graceEnds is when the obstacle with the blocker outwaited stops counting as transient.
	outwaited zkformat.Node
	graceEnds time.Time
	// newestPermit is the last that a try saw at its first look. Later ones were granted after it came, so it does not outwait them.
	newestPermit *zkformat.Node
	arrival
	// verdict is the error to give if the caller's time ends while ZooKeeper is still being waited for.
	verdict atomic.Pointer[error]
}

// Acquire implements lock.Queue.
func (q *Queue) Acquire(ctx context.Context, claim lock.Claim) (lock.Grant, error) {
	r := &request{queue: q, claim: claim, isTry: claim.IsTry(), def: sourceOf(claim.Lock)}
	done := claim.Retain()
	granted, err := detached(ctx, q.client, (*ticket).discard, func() (*ticket, error) {
		defer done()
		t, err := r.run(ctx)
		return t, r.explain(err)
	})
	if verdict := r.verdict.Load(); verdict != nil && errors.Is(err, errNoAnswer) {
		return nil, *verdict
	}
	if err != nil {
		return nil, err
	}
	return granted, nil
}

func (r *request) queueID() queueID { return queueID{r.claim.Lock.Ref, r.claim.Key} }

// arrived lets the pod's next caller go on.
func (r *request) arrived() { r.queue.arrivals.leave(r) }

func (r *request) run(ctx context.Context) (t *ticket, err error) {
	if err := r.queue.arrivals.await(ctx, r); err != nil {
		return nil, r.gaveUp(err)
	}
	defer r.arrived()
	t = r.made
	// Without a ticket there is no place to lose, and to try again from here keeps the pod's later callers behind this one.
	for pause := time.Duration(0); t == nil; pause = timing.NextPause(pause) {
		if t, err = r.enqueue(ctx); err != nil {
			err = r.explain(err)
			if r.verdict.Store(new(err)); !errors.Is(err, lock.ErrLost) || !timing.Pause(ctx, pause) {
				return nil, err
			}
		}
	}
	r.verdict.Store(nil)
	if t.node.WornOut() {
		r.arrived()
		t.discard()
		return nil, r.awaitRecycling(ctx, t.site)
	}
	if err := r.advance(ctx, t); err != nil {
		r.verdict.Store(new(r.explain(err)))
		t.discard()
		if errors.Is(err, lock.ErrBusy) && ctx.Err() == nil && !r.claim.IfFree {
			return nil, r.busy(t.session)
		}
		return nil, err
	}
	return t, nil
}

// explain keeps the errors that callers know, and reports any other as ZooKeeper's failure.
func (r *request) explain(err error) error {
	if errors.Is(err, zksession.ErrEnded) {
		return placeLost("%v", err)
	}
	for _, kind := range []error{lock.ErrBusy, lock.ErrLost, lock.ErrDeleted, lock.ErrUnknownLock} {
		if errors.Is(err, kind) {
			return err
		}
	}
	return r.queue.explain(err)
}

// advance takes a ticket from the back of its queue to a grant.
func (r *request) advance(ctx context.Context, t *ticket) error {
	first, err := zkformat.Token(t.zxid, r.def.TokenOffset)
	if err != nil {
		return err
	}
	t.token += first
	if t.alone && t.permitsInUse+r.claim.Permits <= r.def.Permits {
		r.arrived()
	} else {
		position := r.joinLine(lineID{session: t.session, queue: t.site.Queue})
		r.arrived()
		if err := r.awaitFront(ctx, t, position); err != nil {
			return err
		}
	}
	if t.site.Leases != "" {
		if err := r.takePermits(ctx, t); err != nil {
			return err
		}
	}
	// The listing may have come from a server that is cut off. It is true as long as the session is certain to be alive.
	if t.ValidFor() == 0 {
		return context.Cause(t.session.Context())
	}
	t.grant(r.def.Permits)
	return nil
}

// refresh brings the definition up to date, before a write that checks its stamp or a count of permits.
func (r *request) refresh(ctx context.Context) error {
	if !r.def.IsOutdated() {
		return nil
	}
	def, err := r.claim.Current(ctx)
	if err == nil {
		r.def = sourceOf(def)
	}
	return err
}

// hasGrace reports whether an obstacle that seems about to go may still be believed. Each new blocker has a grace of its own.
func (r *request) hasGrace(o *obstacle) bool {
	if r.graceEnds.IsZero() || o.blocker != r.outwaited {
		r.outwaited, r.graceEnds = o.blocker, time.Now().Add(lock.IdleGrace)
	}
	return time.Now().Before(r.graceEnds)
}

// await blocks until the obstacle has changed, or there is another reason to look again.
func (r *request) await(ctx context.Context, o *obstacle, lookAgain <-chan struct{}) error {
	deadline, verdict := r.claim.Deadline, lock.ErrBusy
	var expired, graceOver <-chan time.Time
	if o.transient {
		graceOver = time.After(time.Until(r.graceEnds))
	}
	if r.isTry && o.transient {
		deadline, verdict = time.Time{}, errNoAnswer
	}
	if !deadline.IsZero() {
		if !time.Now().Before(deadline) {
			return r.gaveUp(lock.ErrBusy)
		}
		expired = time.After(time.Until(deadline))
	}
	r.verdict.Store(&verdict)
	select {
	case <-o.changed:
	case <-o.permitsChanged:
	case <-o.idleChanged:
	case <-o.resized:
	case <-lookAgain:
	case <-graceOver:
	case <-expired:
		return r.gaveUp(lock.ErrBusy)
	case <-ctx.Done():
		return r.gaveUp(verdict)
	}
	r.verdict.Store(nil)
	return nil
}

func placeLost(format string, args ...any) error { return lock.Errorf(lock.ErrLost, format, args...) }

func (r *request) gaveUp(verdict error) error { return cmp.Or(r.queue.Reachable(), verdict) }
