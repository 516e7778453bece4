package controllers

import (
	"cmp"
	"context"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/zklease/zklease/api/v1alpha1"
	"github.com/zklease/zklease/controllers/ensemble"
	"github.com/zklease/zklease/controllers/state"
	"github.com/zklease/zklease/controllers/zkadmin"
	"github.com/zklease/zklease/internal/lock"
	"github.com/zklease/zklease/internal/zookeeper/zkformat"
	"github.com/zklease/zklease/internal/zookeeper/zksession"
)

const (
	// termLength bounds how long a change goes unnoticed that fires no watch: one to an ACL, or to the state Secret.
	termLength = 5 * time.Minute
	// missedElections is how many ZooKeeper may have held, unseen by the operator, before it lost its data.
	missedElections = 64
)

// term is the operator's hold on the tree, over one connection. Each term checks
// everything afresh. An election breaks every connection, so it has one epoch.
type term struct {
	*zkadmin.Tree
	tokenOffset int64

	mu sync.Mutex
	// pending are the locks from before the term that have yet to be reconciled in it.
	pending  sets.Set[lock.Ref]
	caughtUp chan struct{}
}

func (t *term) reconciled(refs ...lock.Ref) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.pending != nil && t.pending.Delete(refs...).Len() == 0 {
		t.pending = nil
		close(t.caughtUp)
	}
}

// serve runs one term.
func (s *steward) serve(ctx context.Context, session *zksession.Session) error {
	config := zkadmin.Config{Key: s.secrets.Key, Sealed: s.config.OwnEnsemble && s.config.SealRoot, Redis: s.redis}
	zooKeeper, err := zkadmin.TakeOver(session, config, func() error {
		_, err := s.update(ctx, func(*state.Record) {})
		return err
	})
	if err != nil {
		return err
	}
	if err := s.examine(ctx, zooKeeper); err != nil {
		return err
	}
	record, err := s.reckon(ctx, zooKeeper)
	if err != nil {
		return err
	}
	s.noteEpoch(record)
	declared := s.declared(ctx)
	term := &term{Tree: zooKeeper, tokenOffset: record.TokenOffset, pending: sets.New(declared...), caughtUp: make(chan struct{})}
	term.reconciled()
	s.set(term, nil)
	// A definition with no resource is an orphan, which its reconcile retires.
	s.wake(append(declared, term.Claimants()...))

	expiry := time.After(termLength)
	var markerDisturbed <-chan struct{}
	for caughtUp := term.caughtUp; err == nil; {
		select {
		case <-caughtUp:
			caughtUp = nil
			s.races = 0
			s.announce(term, len(declared))
			if markerDisturbed, err = term.Serve(); err == nil {
				err = term.PruneNamespaces()
			}
		case <-expiry:
			term.ShedWatches()
			err = errTermOver
		case <-markerDisturbed:
			err = errTermOver
		case <-term.Disturbed:
			err = errTermOver
		case <-ctx.Done():
			err = ctx.Err()
		}
	}
	return err
}

// examine notes what is unsafe in the ensemble's settings, and refuses one that seals nothing.
func (s *steward) examine(ctx context.Context, zooKeeper *zkadmin.Tree) error {
	settings, err := ensemble.Examine(ctx, s.config.ZooKeeper)
	if err != nil {
		return err
	}
	safety := settings.Condition()
	if last := s.safety.Swap(&safety); safety.Status != metav1.ConditionTrue && (last == nil || *last != safety) {
		s.log.Warn("ZooKeeper's settings may be unsafe", "reason", safety.Reason, "cause", safety.Message)
	}
	if !settings.SkipsACLs || s.config.AcceptSkipACL {
		return nil
	}
	return cmp.Or[error](zooKeeper.Suspend(), zkadmin.Refuse(v1alpha1.ReasonACLsSkipped,
		"ZooKeeper ignores ACLs, so whoever reaches it can read and free every lock: remove skipACL=yes from its servers, "+
			"or accept that with externalZooKeeper.acceptSkipACL=true (--accept-skip-acl)"))
}

func (s *steward) announce(term *term, locks int) {
	if !s.announced {
		s.announced = true
		s.log.Info("serving", "locks", locks, "tokenOffset", term.tokenOffset)
	}
}

// update changes the state Secret, unless a later operator has put its name there.
func (s *steward) update(ctx context.Context, change func(*state.Record)) (state.Record, error) {
	return s.secrets.Update(ctx, func(record *state.Record) error {
		if record.Leader != s.id {
			return errDeposed
		}
		change(record)
		return nil
	})
}

// observe records what the operator must know if ZooKeeper loses its data, and reports whether it has.
func (s *steward) observe(ctx context.Context, zooKeeper *zkadmin.Tree) (record state.Record, lost bool, err error) {
	epoch, err := zooKeeper.Epoch()
	if err != nil {
		return record, false, err
	}
	longest, err := s.longestSession(ctx)
	if err != nil {
		return record, false, err
	}
	record, err = s.update(ctx, func(record *state.Record) {
		record.LongestSession = max(record.LongestSession, longest)
		// The Secret may have come from a backup that is older than the last raise.
		record.TokenOffset = max(record.TokenOffset, zooKeeper.PublishedOffset)
		// An epoch that has gone back is a backup that was restored.
		lost = record.Tree != "" && (record.Tree != zooKeeper.Identity || epoch < record.HighestEpoch)
		if !lost {
			record.Tree, record.HighestEpoch = zooKeeper.Identity, epoch
		}
	})
	return record, lost, err
}

// longestSession finds out by asking for the longest that a sidecar would count on.
func (s *steward) longestSession(ctx context.Context) (time.Duration, error) {
	config := s.config.ZooKeeper
	ctx, cancel := context.WithTimeout(ctx, config.Timeout)
	defer cancel()
	config.Timeout, config.Log = zksession.MaxTimeout, nil
	probe, err := zksession.Open(ctx, config)
	if err != nil {
		return 0, err
	}
	defer probe.Close()
	return probe.Timeout(), nil
}

// reckon returns once it is safe to publish. In a tree that has lost its data, that
// is when the holders that it forgot have run out of time, and tokens are above theirs.
func (s *steward) reckon(ctx context.Context, zooKeeper *zkadmin.Tree) (state.Record, error) {
	record, lost, err := s.observe(ctx, zooKeeper)
	if err != nil || !lost {
		return record, err
	}
	if err := zooKeeper.Suspend(); err != nil {
		return record, err
	}
	s.refuse(ctx, zkadmin.Refuse(v1alpha1.ReasonRecovering,
		"ZooKeeper has lost or changed its data, so holders that it has forgotten may still be at work: locks come back at %s, when their leases have run out",
		time.Now().Add(record.LongestSession).UTC().Format(time.RFC3339)))
	select {
	case <-time.After(record.LongestSession):
	case <-zooKeeper.Disturbed:
		return record, errTermOver
	case <-ctx.Done():
		return record, ctx.Err()
	}
	epoch, err := zooKeeper.Epoch()
	if err != nil {
		return record, err
	}
	return s.update(ctx, func(record *state.Record) {
		record.TokenOffset += record.HighestEpoch + missedElections
		record.Tree, record.HighestEpoch = zooKeeper.Identity, epoch
	})
}

func (s *steward) noteEpoch(record state.Record) {
	epoch := record.HighestEpoch + record.TokenOffset
	if s.tokenEpoch.Swap(epoch) != epoch && epoch >= zkformat.Epochs*3/4 {
		s.log.Warn("fencing tokens are running out, and no lock is granted without one", "electionsLeft", zkformat.Epochs-1-epoch)
	}
}
