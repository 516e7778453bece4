package controllers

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
	"github.com/zklease/zklease/controllers/state"
	"github.com/zklease/zklease/controllers/zkadmin"
	"github.com/zklease/zklease/internal/lock"
	"github.com/zklease/zklease/internal/timing"
	"github.com/zklease/zklease/internal/zookeeper/zksession"
)

const (
	// outageGrace lets ZooKeeper hold an election without every lock's status being written twice.
	outageGrace = 3 * time.Second
	// maxRaces is how often in a row a failure can pass for a lost race. After that it is reported.
	maxRaces = 20
)

var (
	errDeposed  = errors.New("another operator has taken over")
	errTermOver = errors.New("the tree must be taken over again")
)

func isFatal(err error) bool {
	return errors.Is(err, errDeposed) || errors.Is(err, state.ErrKeyChanged)
}

// steward runs in the leader. It keeps a session to ZooKeeper, takes over the
// tree on it, and hands that to the reconcilers once it is safe to publish.
type steward struct {
	config  Config
	secrets *state.Store
	cache   client.Reader
	queue   *lockQueue
	redis   zkadmin.Redis
	log     *slog.Logger
	keeper  *zksession.Keeper
	// id tells this process from other operators.
	id string
	// races counts the attempts since a term last began to serve.
	races int
	// announced keeps a term that follows on from the last out of the log.
	announced bool
	// tokenEpoch is ZooKeeper's epoch plus the token offset.
	tokenEpoch atomic.Int64
	// safety is the EnsembleSafe condition, once there has been an examination.
	safety atomic.Pointer[metav1.Condition]

	mu   sync.Mutex
	term *term
	// refusal is why there is no term although ZooKeeper answers, and outage is set once it has long not answered.
	refusal, outage *zkadmin.Refusal
}

func newSteward(config Config, secrets *state.Store, cache client.Reader, queue *lockQueue, redis zkadmin.Redis, log *slog.Logger) (s *steward, err error) {
	s = &steward{config: config, secrets: secrets, cache: cache, queue: queue, redis: redis, log: log, id: uuid.NewString()}
	config.ZooKeeper.OnWatch = s.onWatch
	s.keeper, err = zksession.NewKeeper(config.ZooKeeper)
	return s, err
}

// current returns the term to work in, or why locks are unusable. With neither,
// it is too early to say. All locks are reconciled when the answer changes.
func (s *steward) current() (*term, *zkadmin.Refusal) {
	_, err := s.keeper.Current()
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case err != nil:
		return nil, s.outage
	case s.term != nil && s.term.Reachable():
		return s.term, nil
	}
	return nil, s.refusal
}

func (s *steward) set(term *term, refusal *zkadmin.Refusal) (changed bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	changed = refusal != nil && (s.refusal == nil || *s.refusal != *refusal)
	s.term, s.refusal = term, refusal
	return changed
}

// refuse makes every lock say why it is unusable.
func (s *steward) refuse(ctx context.Context, refusal *zkadmin.Refusal) {
	s.announced = false
	if s.set(nil, refusal) {
		s.log.Warn("no lock can be published", "reason", refusal.Reason, "cause", refusal.Message)
		s.wake(s.declared(ctx))
	}
}

func (s *steward) onWatch(node string) {
	s.mu.Lock()
	term := s.term
	s.mu.Unlock()
	if term == nil {
		return
	}
	if ref, ok := term.LockAt(node); ok {
		s.queue.soon(ref)
	}
}

// declared lists the DistributedLocks.
func (s *steward) declared(ctx context.Context) []lock.Ref {
	var list v1alpha1.DistributedLockList
	// The cache was filled before this operator was elected, so this fails only as it stops.
	_ = s.cache.List(ctx, &list, client.UnsafeDisableDeepCopy)
	refs := make([]lock.Ref, len(list.Items))
	for i := range list.Items {
		refs[i] = refOf(&list.Items[i])
	}
	return refs
}

func (s *steward) wake(refs []lock.Ref) {
	for _, ref := range refs {
		s.queue.after(ref, 0)
	}
}

// Start implements manager.Runnable. It fails only if this process must not go on.
func (s *steward) Start(ctx context.Context) error {
	if _, err := s.secrets.Update(ctx, func(record *state.Record) error { record.Leader = s.id; return nil }); err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	defer running.Wait()
	defer cancel()
	running.Go(func() { s.keeper.Run(ctx) })
	running.Go(func() { s.watchForOutage(ctx) })

	for {
		session, err := s.keeper.Await(ctx)
		if err == nil {
			err = s.serve(ctx, session)
		}
		refusal, refused := errors.AsType[*zkadmin.Refusal](err)
		switch {
		case ctx.Err() != nil:
			return nil
		case isFatal(err):
			return err
		case errors.Is(err, errTermOver), zkadmin.IsTransient(err) && s.races < maxRaces:
			s.races++
			s.set(nil, nil)
			timing.Pause(ctx, 50*time.Millisecond)
			continue
		case !refused:
			refusal = zkadmin.Refuse(v1alpha1.ReasonZooKeeperUnavailable, "the operator cannot take charge of ZooKeeper: %v", err)
		}
		s.refuse(ctx, refusal)
		timing.Pause(ctx, time.Second)
	}
}

func (s *steward) watchForOutage(ctx context.Context) {
	for reached := time.Now(); timing.Pause(ctx, outageGrace/10); {
		_, err := s.keeper.Current()
		s.mu.Lock()
		began := err != nil && s.outage == nil && time.Since(reached) > outageGrace
		if err == nil {
			reached, s.outage = time.Now(), nil
		} else if began {
			s.outage = zkadmin.Refuse(v1alpha1.ReasonZooKeeperUnavailable, "the operator %v", err)
		}
		s.mu.Unlock()
		if began {
			s.wake(s.declared(ctx))
		}
	}
}
