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

// errStartOver is wrapped by whatever costs a caller its place but not its request.
var errStartOver = errors.New("the request must queue again")

// transientGrace is how long after it began a request may outstay its deadline,
// when all that is in its way is about to go.
const transientGrace = time.Second

// request is one call of Acquire, over as many tickets as it takes.
type request struct {
	store *Store
	claim lock.Claim
	began time.Time
	def   *definition
	// letNextIn is set from when the request may make a ticket until it has one.
	letNextIn func()
	// verdict is the error to give if the caller's time ends while ZooKeeper is still being waited for.
	verdict atomic.Pointer[error]
}

// Acquire implements lock.Store.
func (s *Store) Acquire(ctx context.Context, claim lock.Claim) (lock.Grant, error) {
	r := &request{store: s, claim: claim, began: time.Now()}
	done := claim.Retain()
	granted, err := detached(ctx, s, (*ticket).discard, func() (*ticket, error) {
		defer done()
		return r.run(ctx)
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

func (r *request) arrived() {
	if r.letNextIn != nil {
		r.letNextIn()
		r.letNextIn = nil
	}
}

func (r *request) run(ctx context.Context) (_ *ticket, err error) {
	defer r.arrived()
	for attempt := 0; ; attempt++ {
		if r.letNextIn == nil {
			if r.letNextIn, err = r.store.arrivals.enter(ctx, r.queueID()); err != nil {
				return nil, cmp.Or(r.store.Reachable(), err)
			}
		}
		granted, err := r.attempt(ctx)
		if !errors.Is(err, errStartOver) && !errors.Is(err, zksession.ErrEnded) {
			return granted, r.explain(err)
		}
		err = unavailable(err)
		r.verdict.Store(&err)
		if !timing.Pause(ctx, min(time.Duration(attempt)*20*time.Millisecond, 500*time.Millisecond)) {
			return nil, err
		}
	}
}

// explain keeps the errors that callers know, and reports any other as the store's failure.
func (r *request) explain(err error) error {
	for _, kind := range []error{lock.ErrBusy, lock.ErrDeleted, lock.ErrWouldDeadlock} {
		if errors.Is(err, kind) {
			return err
		}
	}
	return r.store.explain(err)
}

func (r *request) attempt(ctx context.Context) (*ticket, error) {
	r.def = nil
	if err := r.refresh(ctx); err != nil {
		return nil, err
	}
	if err := r.def.session.AwaitConnection(ctx); err != nil {
		return nil, err
	}
	t, err := r.enqueue()
	if err != nil {
		return nil, err
	}
	if t.node.WornOut() {
		r.arrived()
		t.discard()
		return nil, r.awaitRecycling(ctx, t.site)
	}
	if err := r.advance(ctx, t); err != nil {
		r.verdict.Store(new(r.explain(err)))
		t.discard()
		if errors.Is(err, lock.ErrBusy) && ctx.Err() == nil {
			return nil, r.busy(t.session)
		}
		return nil, err
	}
	return t, nil
}

// advance takes a ticket from the back of its queue to a grant.
func (r *request) advance(ctx context.Context, t *ticket) (err error) {
	if t.token, err = zkformat.Token(t.zxid, r.def.TokenOffset); err != nil {
		return err
	}
	if t.alone {
		r.arrived()
	} else {
		place := r.joinLine(t)
		r.arrived()
		if err := r.awaitFront(ctx, t, place); err != nil {
			return err
		}
	}
	if t.site.Leases != "" {
		if err := r.takePermits(ctx, t); err != nil {
			return err
		}
	}
	if err := r.refresh(ctx); err != nil {
		return err
	}
	// The listing may have come from a server that is cut off. It is true as long as the session is certain to be alive.
	if t.ValidFor() == 0 {
		return context.Cause(t.session.Context())
	}
	t.grant()
	return nil
}

// refresh brings the definition up to date, and fails if that ends the request or its ticket.
func (r *request) refresh(ctx context.Context) error {
	for r.def == nil || r.def.IsOutdated() {
		if err := r.claim.Recheck(ctx, r.store); err != nil {
			return err
		}
		def, err := r.store.definition(ctx, r.claim.Lock.Ref)
		if r.claim.Lock.IsOutdated() {
			continue
		}
		if err != nil {
			return err
		}
		if r.def != nil && r.def.session != def.session {
			return context.Cause(r.def.session.Context())
		}
		r.def = def
	}
	return nil
}

// hurried reports whether it matters to the request that an obstacle is transient.
func (r *request) hurried() bool {
	return !r.claim.Deadline.IsZero() && r.claim.Deadline.Before(r.began.Add(transientGrace))
}

// await blocks until it is worth looking again: the obstacle has changed, or another request has asked about it.
func (r *request) await(ctx context.Context, transient bool, changed, asked <-chan struct{}) error {
	var expired <-chan time.Time
	if deadline := r.claim.Deadline; !deadline.IsZero() {
		if transient && r.hurried() {
			deadline = r.began.Add(transientGrace)
		}
		if !time.Now().Before(deadline) {
			return r.gaveUp()
		}
		expired = time.After(time.Until(deadline))
	}
	r.verdict.Store(&lock.ErrBusy)
	select {
	case <-changed:
	case <-asked:
	case <-r.def.Outdated:
	case <-expired:
		return r.gaveUp()
	case <-ctx.Done():
		return r.gaveUp()
	}
	r.verdict.Store(nil)
	return r.refresh(ctx)
}

func (r *request) gaveUp() error {
	if err := r.store.Reachable(); err != nil {
		return err
	}
	return lock.ErrBusy
}

func startOver(format string, args ...any) error {
	return lock.Errorf(errStartOver, format, args...)
}
