// Package locks keeps ZooKeeper in line with the DistributedLocks, and their status in line with the stores.
package locks

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"maps"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/tools/events"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/zklease/zklease/api/v1alpha1"
	"github.com/zklease/zklease/controllers/backend"
	"github.com/zklease/zklease/controllers/pods"
	"github.com/zklease/zklease/controllers/report"
	"github.com/zklease/zklease/controllers/schedule"
	"github.com/zklease/zklease/controllers/takeover"
	"github.com/zklease/zklease/controllers/zkadmin"
	"github.com/zklease/zklease/internal/lock"
	"github.com/zklease/zklease/internal/zookeeper/zkformat"
)

// Reconciler is the controller of DistributedLocks.
type Reconciler struct {
	// Client reads from the cache, and Live from the API server.
	Client   client.Client
	Live     client.Reader
	Events   events.EventRecorder
	Takeover *takeover.Runner
	Queue    *schedule.Queue
	Pods     *pods.Controller
	Backends map[lock.Backend]backend.Backend
	// OperatorLease is the namespace/name of the Lease that shows status to be fresh.
	OperatorLease string
	Log           *slog.Logger
}

// Setup adds the controller to a manager.
func (r *Reconciler) Setup(mgr manager.Manager) error {
	urgent := predicate.Funcs{UpdateFunc: func(e event.UpdateEvent) bool {
		before, after := e.ObjectOld, e.ObjectNew
		if before.GetUID() != after.GetUID() || before.GetGeneration() != after.GetGeneration() || !maps.Equal(before.GetAnnotations(), after.GetAnnotations()) {
			return true
		}
		r.Queue.Soon(schedule.RefOf(after))
		return false
	}}
	return builder.ControllerManagedBy(mgr).Named("lock").
		For(&v1alpha1.DistributedLock{}, builder.WithPredicates(urgent)).
		WithOptions(controller.Options{
			// A reconcile mostly waits, and ZooKeeper takes writes that pile up as one.
			MaxConcurrentReconciles: 16,
			ReconciliationTimeout:   schedule.ReconcileTimeout,
			NewQueue: func(string, workqueue.TypedRateLimiter[reconcile.Request]) workqueue.TypedRateLimitingInterface[reconcile.Request] {
				return r.Queue
			},
		}).Complete(r)
}

// pass is one reconcile of one lock, and what its steps have found.
type pass struct {
	*Reconciler
	ref  lock.Ref
	term *takeover.Term
	// resource is nil if there is none.
	resource *v1alpha1.DistributedLock
	// Lock is what is published under the name. Its definition may be nil, or a deleted predecessor's.
	backend.Lock
	// want is what should be published, or nil.
	want *zkformat.Published
	// refusal is why the lock is not Ready, or nil.
	refusal *report.Refusal
	// sample is nil until the queues have been read.
	sample *lock.Sample
}

// steps stop at the first that fails.
var steps = []func(*pass, context.Context) error{
	(*pass).readDefinition,
	(*pass).admit,
	(*pass).confirmCache,
	(*pass).retireDeleted,
	(*pass).publish,
	(*pass).retireRefused,
	(*pass).sampleQueues,
	(*pass).observePods,
	(*pass).keepFinalizer,
	(*pass).answerReleases,
}

// Reconcile implements reconcile.Reconciler.
func (r *Reconciler) Reconcile(ctx context.Context, request reconcile.Request) (_ reconcile.Result, err error) {
	p := &pass{Reconciler: r, ref: lock.Ref(request.NamespacedName)}
	r.Queue.Begin(p.ref)
	if p.resource, err = getLock(ctx, r.Client, p.ref); err != nil {
		return reconcile.Result{}, err
	}
	known, err := p.run(ctx)
	if known && p.resource != nil {
		err = cmp.Or(p.writeStatus(ctx), err)
	}
	switch {
	case p.resource == nil && p.Published == nil && err == nil:
		r.Queue.Drop(p.ref)
	case apierrors.IsConflict(err), apierrors.IsNotFound(err), errors.Is(err, errCacheBehind):
		r.Queue.Soon(p.ref)
		err = nil
	case known && p.sample == nil:
		// The lock could not be published or read, as status now says. The error makes the retries back off.
	case zkadmin.IsTransient(err), errors.Is(err, zkadmin.ErrNoMailbox):
		r.Log.Debug("lost a race in ZooKeeper", "lock", p.ref, "error", err)
		return reconcile.Result{RequeueAfter: 100 * time.Millisecond}, nil
	}
	return reconcile.Result{}, err
}

// run takes the steps, and reports whether it knows how the lock stands. A failure that status explains goes into p.refusal.
func (p *pass) run(ctx context.Context) (known bool, err error) {
	if p.term, p.refusal = p.Takeover.Current(); p.term == nil {
		return p.refusal != nil, nil
	}
	for _, step := range steps {
		if err = step(p, ctx); err != nil {
			break
		}
	}
	if errors.Is(err, errCacheBehind) || p.Queue.LostRace(p.ref, p.sample == nil && zkadmin.IsTransient(err)) {
		return false, err
	}
	// A lock that failed counts too. Sidecars are then told that it is not Ready, as
	// its status says, and one lock cannot keep every unknown name looking like an outage.
	p.term.Reconciled(p.ref)
	if p.sample != nil {
		return true, err
	}
	if !errors.As(err, &p.refusal) {
		p.refusal = report.Refuse(v1alpha1.ReasonZooKeeperUnavailable, "the operator cannot publish this lock: %v", err)
	} else if p.resource != nil {
		// The backend has logged it, and status asks for another look.
		return true, nil
	}
	return true, err
}

// getLock returns nil if there is no such resource.
func getLock(ctx context.Context, reader client.Reader, ref lock.Ref) (*v1alpha1.DistributedLock, error) {
	var resource v1alpha1.DistributedLock
	if err := reader.Get(ctx, client.ObjectKey(ref), &resource); err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	return &resource, nil
}
