// Package takeover puts the leading operator in charge of ZooKeeper, and holds everything back after a loss of data.
package takeover

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/google/uuid"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/zklease/zklease/api/v1alpha1"
	"github.com/zklease/zklease/controllers/report"
	"github.com/zklease/zklease/controllers/schedule"
	"github.com/zklease/zklease/controllers/state"
	"github.com/zklease/zklease/controllers/zkadmin"
	"github.com/zklease/zklease/internal/lock"
	"github.com/zklease/zklease/internal/timing"
	"github.com/zklease/zklease/internal/zookeeper/zksession"
)

// outageGrace lets ZooKeeper hold an election without every lock's status being written twice.
const outageGrace = 3 * time.Second

var (
	errDeposed  = errors.New("another operator has taken over")
	errTermOver = errors.New("the tree must be taken over again")
)

func isFatal(err error) bool {
	return errors.Is(err, errDeposed) || errors.Is(err, state.ErrKeyChanged)
}

// Config says which ZooKeeper to take over, and how.
type Config struct {
	ZooKeeper zksession.Config
	// Sealed keeps everyone else from creating nodes outside the locks that admit them.
	Sealed        bool
	AcceptSkipACL bool
}

// Runner runs in the leader. It keeps a session to ZooKeeper, takes over the
// tree on it, and hands that to the reconcilers once it is safe to publish.
type Runner struct {
	// TokenEpoch is ZooKeeper's epoch plus the token offset.
	TokenEpoch atomic.Int64
	// Safety is the EnsembleSafe condition, once there has been an examination.
	Safety atomic.Pointer[metav1.Condition]

	config  Config
	secrets *state.Store
	cache   client.Reader
	queue   *schedule.Queue
	log     *slog.Logger
	keeper  *zksession.Keeper
	// id tells this process from other operators.
	id string
	// races counts the attempts since a term last began to serve.
	races int
	// announced keeps a term that follows on from the last out of the log.
	announced bool

	mu   sync.Mutex
	term *Term
	// refusal is why there is no term although ZooKeeper answers, and outage is set once it has long not answered.
	refusal, outage *report.Refusal
}

// NewRunner returns a runner to add to a manager.
func NewRunner(config Config, secrets *state.Store, cache client.Reader, queue *schedule.Queue, log *slog.Logger) (r *Runner, err error) {
	r = &Runner{config: config, secrets: secrets, cache: cache, queue: queue, log: log, id: uuid.NewString()}
	config.ZooKeeper.OnWatch = r.onWatch
	r.keeper, err = zksession.NewKeeper(config.ZooKeeper)
	return r, err
}

// Current returns the term to work in, or why locks are unusable. With neither,
// it is too early to say. All locks are reconciled when the answer changes.
func (r *Runner) Current() (*Term, *report.Refusal) {
	connected := r.Connected()
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case !connected:
		return nil, r.outage
	case r.term != nil && r.term.Reachable():
		return r.term, nil
	}
	return nil, r.refusal
}

// Connected reports whether ZooKeeper can be reached.
func (r *Runner) Connected() bool {
	_, err := r.keeper.Current()
	return err == nil
}

func (r *Runner) set(term *Term, refusal *report.Refusal) (changed bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	changed = refusal != nil && (r.refusal == nil || *r.refusal != *refusal)
	r.term, r.refusal = term, refusal
	return changed
}

// refuse makes every lock say why it is unusable.
func (r *Runner) refuse(ctx context.Context, refusal *report.Refusal) {
	r.announced = false
	if r.set(nil, refusal) {
		r.log.Warn("no lock can be published", "reason", refusal.Reason, "cause", refusal.Message)
		r.wake(schedule.Declared(ctx, r.cache))
	}
}

func (r *Runner) onWatch(node string) {
	r.mu.Lock()
	term := r.term
	r.mu.Unlock()
	if term == nil {
		return
	}
	if ref, ok := term.LockAt(node); ok {
		r.queue.Soon(ref)
	}
}

func (r *Runner) wake(refs []lock.Ref) {
	for _, ref := range refs {
		r.queue.After(ref, 0)
	}
}

// Start implements manager.Runnable. It fails only if this process must not go on.
func (r *Runner) Start(ctx context.Context) error {
	if _, err := r.secrets.Update(ctx, func(record *state.Record) error { record.Leader = r.id; return nil }); err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	defer running.Wait()
	defer cancel()
	running.Go(func() { r.keeper.Run(ctx) })
	running.Go(func() { r.watchForOutage(ctx) })

	for {
		session, err := r.keeper.Await(ctx)
		if err == nil {
			err = r.serve(ctx, session)
		}
		refusal, refused := errors.AsType[*report.Refusal](err)
		switch {
		case ctx.Err() != nil:
			return nil
		case isFatal(err):
			return err
		case errors.Is(err, errTermOver), zkadmin.IsTransient(err) && r.races < schedule.MaxRaces:
			r.races++
			r.set(nil, nil)
			timing.Pause(ctx, 50*time.Millisecond)
			continue
		case !refused:
			refusal = report.Refuse(v1alpha1.ReasonZooKeeperUnavailable, "the operator cannot take charge of ZooKeeper: %v", err)
		}
		r.refuse(ctx, refusal)
		timing.Pause(ctx, time.Second)
	}
}

func (r *Runner) watchForOutage(ctx context.Context) {
	for reached := time.Now(); timing.Pause(ctx, outageGrace/10); {
		_, err := r.keeper.Current()
		r.mu.Lock()
		began := err != nil && r.outage == nil && time.Since(reached) > outageGrace
		if err == nil {
			reached, r.outage = time.Now(), nil
		} else if began {
			r.outage = report.Refuse(v1alpha1.ReasonZooKeeperUnavailable, "the operator %v", err)
		}
		r.mu.Unlock()
		if began {
			r.wake(schedule.Declared(ctx, r.cache))
		}
	}
}
