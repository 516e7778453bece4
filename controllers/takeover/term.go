package takeover

import (
	"cmp"
	"context"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/zklease/zklease/api/v1alpha1"
	"github.com/zklease/zklease/controllers/ensemble"
	"github.com/zklease/zklease/controllers/report"
	"github.com/zklease/zklease/controllers/schedule"
	"github.com/zklease/zklease/controllers/state"
	"github.com/zklease/zklease/controllers/zkadmin"
	"github.com/zklease/zklease/internal/lock"
	"github.com/zklease/zklease/internal/zookeeper/zksession"
)

// termLength bounds how long a change goes unnoticed that fires no watch: one to an ACL, or to the state Secret.
const termLength = 5 * time.Minute

// Term is the operator's hold on the tree, over one connection. Each term checks
// everything afresh. An election breaks every connection, so it has one epoch.
type Term struct {
	*zkadmin.Tree
	TokenOffset int64

	mu sync.Mutex
	// pending are the locks from before the term that have yet to be reconciled in it.
	pending  sets.Set[lock.Ref]
	caughtUp chan struct{}
}

// Reconciled counts locks as dealt with. After the last, sidecars are told that no other lock exists.
func (t *Term) Reconciled(refs ...lock.Ref) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.pending != nil && t.pending.Delete(refs...).Len() == 0 {
		t.pending = nil
		close(t.caughtUp)
	}
}

// serve runs one term.
func (r *Runner) serve(ctx context.Context, session *zksession.Session) error {
	config := zkadmin.Config{Key: r.secrets.Key, Sealed: r.config.Sealed}
	zooKeeper, err := zkadmin.TakeOver(session, config, func() error {
		_, err := r.update(ctx, func(*state.Record) {})
		return err
	})
	if err != nil {
		return err
	}
	if err := r.examine(ctx, zooKeeper); err != nil {
		return err
	}
	record, err := r.awaitSafeToPublish(ctx, zooKeeper)
	if err != nil {
		return err
	}
	r.noteEpoch(record)
	declared := schedule.Declared(ctx, r.cache)
	term := &Term{Tree: zooKeeper, TokenOffset: record.TokenOffset, pending: sets.New(declared...), caughtUp: make(chan struct{})}
	term.Reconciled()
	r.set(term, nil)
	// A definition with no resource is an orphan, which its reconcile retires.
	r.wake(append(declared, term.Claimants()...))

	expiry := time.After(termLength)
	var markerDisturbed <-chan struct{}
	for caughtUp := term.caughtUp; err == nil; {
		select {
		case <-caughtUp:
			caughtUp = nil
			r.races = 0
			r.announce(term, len(declared))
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
func (r *Runner) examine(ctx context.Context, zooKeeper *zkadmin.Tree) error {
	settings, err := ensemble.Examine(ctx, r.config.ZooKeeper)
	if err != nil {
		return err
	}
	safety := settings.Condition()
	if last := r.Safety.Swap(&safety); safety.Status != metav1.ConditionTrue && (last == nil || *last != safety) {
		r.log.Warn("ZooKeeper's settings may be unsafe", "reason", safety.Reason, "cause", safety.Message)
	}
	if !settings.SkipsACLs || r.config.AcceptSkipACL {
		return nil
	}
	return cmp.Or[error](zooKeeper.Suspend(), report.Refuse(v1alpha1.ReasonACLsSkipped,
		"ZooKeeper ignores ACLs, so whoever reaches it can read and free every lock: remove skipACL=yes from its servers, "+
			"or accept that with externalZooKeeper.acceptSkipACL=true (--accept-skip-acl)"))
}

func (r *Runner) announce(term *Term, locks int) {
	if !r.announced {
		r.announced = true
		r.log.Info("serving", "locks", locks, "tokenOffset", term.TokenOffset)
	}
}
