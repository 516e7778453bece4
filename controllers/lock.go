package controllers

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/tools/events"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/zklease/zklease/api/v1alpha1"
	"github.com/zklease/zklease/controllers/zkadmin"
	"github.com/zklease/zklease/internal/lock"
	"github.com/zklease/zklease/internal/zookeeper/zkformat"
)

// errCacheBehind ends a reconcile that the cache's next event will repeat.
var errCacheBehind = errors.New("the cache is behind the API server")

// lockReconciler keeps ZooKeeper in line with the DistributedLocks, and their status in line with ZooKeeper.
type lockReconciler struct {
	config  Config
	client  client.Client
	live    client.Reader
	events  events.EventRecorder
	steward *steward
	queue   *lockQueue
	pods    *podWatcher
	redis   *redisWatcher
	log     *slog.Logger
}

// standing is how a lock stands in ZooKeeper.
type standing struct {
	// refusal is nil if the lock is usable.
	refusal *zkadmin.Refusal
	// published is the definition under the lock's name, if any, and Sample is of its queues.
	published *zkformat.Published
	lock.Sample
}

func (r *lockReconciler) setup(ctx context.Context, mgr manager.Manager) error {
	if err := indexPaths(ctx, mgr.GetFieldIndexer()); err != nil {
		return err
	}
	urgent := predicate.Funcs{UpdateFunc: func(e event.UpdateEvent) bool {
		before, after := e.ObjectOld, e.ObjectNew
		if before.GetUID() != after.GetUID() || before.GetGeneration() != after.GetGeneration() || !maps.Equal(before.GetAnnotations(), after.GetAnnotations()) {
			return true
		}
		r.queue.soon(refOf(after))
		return false
	}}
	return builder.ControllerManagedBy(mgr).Named("lock").
		For(&v1alpha1.DistributedLock{}, builder.WithPredicates(urgent)).
		WithOptions(controller.Options{
			// A reconcile mostly waits, and ZooKeeper takes writes that pile up as one.
			MaxConcurrentReconciles: 16,
			ReconciliationTimeout:   reconcileTimeout,
			NewQueue: func(string, workqueue.TypedRateLimiter[reconcile.Request]) workqueue.TypedRateLimitingInterface[reconcile.Request] {
				return r.queue
			},
		}).Complete(r)
}

// Reconcile implements reconcile.Reconciler.
func (r *lockReconciler) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	ref := lock.Ref(request.NamespacedName)
	r.queue.adjust(ref, func(pace *pace) { pace.sampled, pace.changed = time.Now(), false })
	err := r.reconcile(ctx, ref)
	if apierrors.IsConflict(err) || apierrors.IsNotFound(err) || errors.Is(err, errCacheBehind) {
		r.queue.soon(ref)
		err = nil
	} else if zkadmin.IsTransient(err) || errors.Is(err, zkadmin.ErrNoMailbox) {
		r.log.Debug("lost a race in ZooKeeper", "lock", ref, "error", err)
		return reconcile.Result{RequeueAfter: 100 * time.Millisecond}, nil
	}
	return reconcile.Result{}, err
}

func (r *lockReconciler) reconcile(ctx context.Context, ref lock.Ref) error {
	resource, err := getLock(ctx, r.client, ref)
	if err != nil {
		return err
	}
	term, refusal := r.steward.current()
	if term == nil {
		if resource == nil || refusal == nil {
			return nil
		}
		return r.report(ctx, resource, standing{refusal: refusal})
	}

	found, err := r.converge(ctx, term, ref, resource)
	if errors.Is(err, errCacheBehind) || r.queue.lostRace(ref, err) {
		return err
	}
	term.reconciled(ref)
	r.redis.saw(ref, resource, found)
	if outage, ok := errors.AsType[*zkadmin.Refusal](err); ok && outage.Reason == v1alpha1.ReasonRedisUnavailable && resource != nil {
		return r.report(ctx, resource, standing{refusal: outage})
	}
	if err != nil {
		found = standing{refusal: zkadmin.Refuse(v1alpha1.ReasonZooKeeperUnavailable, "the operator cannot publish this lock: %v", err)}
		if resource == nil {
			return found.refusal
		}
		return cmp.Or[error](r.report(ctx, resource, found), found.refusal)
	}
	r.pods.saw(ref, found)
	if err := r.pods.remind(ctx, term, found); err != nil {
		return err
	}
	if resource == nil {
		if found.published == nil {
			r.queue.forget(ref)
		}
		return nil
	}

	// The finalizer only keeps the resource in sight. Safety rests on the definition, so publishing need not wait for it.
	published := found.published != nil && found.published.UID == string(resource.UID)
	if err := r.setFinalizer(ctx, resource, published); err != nil || resource.DeletionTimestamp != nil && !published {
		return err
	}
	if err := r.answerReleases(ctx, term, resource, found); err != nil {
		return err
	}
	return r.report(ctx, resource, found)
}

// getLock returns nil if there is no such resource.
func getLock(ctx context.Context, reader client.Reader, ref lock.Ref) (*v1alpha1.DistributedLock, error) {
	var resource v1alpha1.DistributedLock
	if err := reader.Get(ctx, client.ObjectKey(ref), &resource); err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	return &resource, nil
}

// converge publishes the resource, which may be nil, or else retires what is published under its name.
func (r *lockReconciler) converge(ctx context.Context, term *term, ref lock.Ref, resource *v1alpha1.DistributedLock) (found standing, err error) {
	nodes := term.Lock(ref)
	before, err := nodes.Published()
	if err != nil {
		return found, err
	}
	want := definitionOf(resource, term.tokenOffset)
	if want != nil && inRedis(resource) {
		if want.Redis, err = r.redis.server(ctx); err != nil {
			return found, err
		}
	}
	if before != nil && !before.Deleting && !sameSpec(before, want) {
		if err := r.confirm(ctx, ref, resource); err != nil {
			return found, err
		}
	}

	if before != nil && (want == nil || before.UID != want.UID) {
		if found.published, err = nodes.Retire(); err != nil {
			return found, err
		}
		if found.published != nil {
			found.refusal = refuseWhileDraining(resource, found.published)
			return found, r.sample(nodes, &found)
		}
		before, nodes = nil, term.Lock(ref)
	}
	if want != nil {
		if err = r.admit(ctx, resource, before != nil); err == nil {
			err = nodes.Publish(want)
		}
		if err == nil {
			r.noteResize(resource, before, want)
			found.published = want
			return found, r.sample(nodes, &found)
		}
		if !errors.As(err, &found.refusal) {
			return found, err
		}
	}
	// A lock that is not Ready must not be granted either.
	if found.published, err = nodes.Retire(); err != nil || found.published == nil {
		return found, err
	}
	return found, r.sample(nodes, &found)
}

// definitionOf returns nil for a resource that is gone or going.
func definitionOf(resource *v1alpha1.DistributedLock, tokenOffset int64) *zkformat.Published {
	if resource == nil || resource.DeletionTimestamp != nil {
		return nil
	}
	spec := resource.Spec
	want := &zkformat.Published{
		Definition: lock.Definition{
			Ref:    refOf(resource),
			UID:    string(resource.UID),
			Type:   lock.Type(spec.Type),
			Keyed:  spec.Keyed,
			Strict: spec.Fairness == v1alpha1.FairnessStrict,
		},
		Path:        spec.Path,
		Open:        spec.Access == v1alpha1.AccessOpen,
		SharedWith:  slices.DeleteFunc(slices.Sorted(slices.Values(spec.SharedWith)), func(name string) bool { return name == resource.Namespace }),
		TokenOffset: tokenOffset,
	}
	if spec.Permits != nil {
		want.Permits = int(*spec.Permits)
	}
	if want.Path == "" {
		want.Path = zkformat.DefaultPath(want.Ref)
	}
	return want
}

func sameSpec(published, want *zkformat.Published) bool {
	bare := *published
	bare.ACL = nil
	return want != nil && bytes.Equal(bare.Encode(), want.Encode())
}

// confirm checks the cached resource, which may be nil, before a definition is changed to match
// it. A new leader's cache can be older than what its predecessor published.
func (r *lockReconciler) confirm(ctx context.Context, ref lock.Ref, cached *v1alpha1.DistributedLock) error {
	live, err := getLock(ctx, r.live, ref)
	if err != nil {
		return err
	}
	if (live == nil) != (cached == nil) || live != nil && (live.UID != cached.UID || live.Generation != cached.Generation) {
		return errCacheBehind
	}
	return nil
}

func refuseWhileDraining(resource *v1alpha1.DistributedLock, draining *zkformat.Published) *zkadmin.Refusal {
	if resource != nil && string(resource.UID) != draining.UID {
		return zkadmin.Refuse(v1alpha1.ReasonPredecessorHeld, "a deleted lock of this name still has holders: this one is Ready when they have released")
	}
	return zkadmin.Refuse(v1alpha1.ReasonDeleting, "the lock grants nothing more, and goes when its holders have released")
}

// sample reads the lock's queues, and clears them of what the dead have left.
func (r *lockReconciler) sample(nodes *zkadmin.Lock, found *standing) (err error) {
	began := time.Now()
	if found.Sample, err = nodes.Survey(found.published); err != nil {
		return err
	}
	r.queue.adjust(found.published.Ref, func(pace *pace) { pace.cost = time.Since(began) })

	if dead := r.pods.ofEndedPods(found.Places); len(dead) > 0 {
		if err := nodes.Evict(found.published, dead); err != nil {
			return err
		}
		r.pods.noteEvicted(found.published, dead)
		if found.Sample, err = nodes.Survey(found.published); err != nil {
			return err
		}
	}
	if nodes.Unwatched() {
		r.queue.soon(found.published.Ref)
	}
	return nodes.Tidy(found.published)
}

func (r *lockReconciler) noteResize(resource *v1alpha1.DistributedLock, before, after *zkformat.Published) {
	if before != nil && before.Permits != after.Permits {
		r.log.Info("resized a semaphore", "lock", after.Ref, "from", before.Permits, "to", after.Permits)
		r.events.Eventf(resource, nil, corev1.EventTypeNormal, "Resized", "Publish", "Permits went from %d to %d", before.Permits, after.Permits)
	}
}

func (r *lockReconciler) setFinalizer(ctx context.Context, resource *v1alpha1.DistributedLock, wanted bool) error {
	// The API server takes no new finalizer on what is being deleted.
	if wanted == controllerutil.ContainsFinalizer(resource, v1alpha1.Finalizer) || wanted && resource.DeletionTimestamp != nil {
		return nil
	}
	patch := client.MergeFromWithOptions(resource.DeepCopy(), client.MergeFromWithOptimisticLock{})
	if wanted {
		controllerutil.AddFinalizer(resource, v1alpha1.Finalizer)
	} else {
		controllerutil.RemoveFinalizer(resource, v1alpha1.Finalizer)
	}
	return r.client.Patch(ctx, resource, patch)
}
