// Package pods acts on the kubelet's word. It tells a sidecar that one of its
// containers has ended, and tells the lock controller that a whole pod has.
package pods

import (
	"context"
	"errors"
	"log/slog"
	"reflect"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	expiring "k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/client-go/tools/events"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/zklease/zklease/controllers/schedule"
	"github.com/zklease/zklease/controllers/takeover"
	"github.com/zklease/zklease/controllers/zkadmin"
	"github.com/zklease/zklease/internal/lock"
	"github.com/zklease/zklease/internal/zookeeper/zksession"
)

// Controller watches the pods that have a sidecar.
type Controller struct {
	cache, live client.Reader
	takeover    *takeover.Runner
	queue       *schedule.Queue
	events      events.EventRecorder
	log         *slog.Logger

	// ended holds the uids of ended pods, for as long as their sessions can outlive them.
	ended *expiring.Expiring
	// vanished says, by uid, whether a holder's pod that is not in the cache is gone or only unlabelled.
	vanished *expiring.Expiring

	mu sync.Mutex
	// seen is who was in the last sample of each lock that is in use, by pod uid.
	seen map[lock.Ref]map[string]sighting
}

// Setup adds a controller to a manager.
func Setup(mgr manager.Manager, runner *takeover.Runner, queue *schedule.Queue, recorder events.EventRecorder, log *slog.Logger) (*Controller, error) {
	c := &Controller{
		cache: mgr.GetCache(), live: mgr.GetAPIReader(), takeover: runner, queue: queue, events: recorder, log: log,
		ended: expiring.NewExpiring(), vanished: expiring.NewExpiring(), seen: map[lock.Ref]map[string]sighting{},
	}
	// A deleted pod is gone a moment after its last status, so its end is noted here rather than in a reconcile.
	news := predicate.Funcs{
		CreateFunc: func(e event.CreateEvent) bool { return !c.noteEnd(e.Object) },
		UpdateFunc: func(e event.UpdateEvent) bool {
			return !c.noteEnd(e.ObjectNew) && !reflect.DeepEqual(containersOf(e.ObjectOld.(*corev1.Pod)), containersOf(e.ObjectNew.(*corev1.Pod)))
		},
		DeleteFunc: func(e event.DeleteEvent) bool {
			if !c.noteEnd(e.Object) {
				c.vanished.Delete(string(e.Object.GetUID()))
				c.wakeLocks(string(e.Object.GetUID()))
			}
			return false
		},
	}
	return c, builder.ControllerManagedBy(mgr).Named("pod").
		For(&corev1.Pod{}, builder.WithPredicates(news)).
		WithOptions(controller.Options{MaxConcurrentReconciles: 4, ReconciliationTimeout: schedule.ReconcileTimeout, RateLimiter: schedule.RetrySoon()}).
		Complete(reconcile.AsReconciler(mgr.GetClient(), c))
}

func (c *Controller) noteEnd(pod client.Object) bool {
	if !hasEnded(pod.(*corev1.Pod)) {
		return false
	}
	// An election starts a session's time again, so one timeout is not enough.
	c.ended.Set(string(pod.GetUID()), true, 5*zksession.MaxTimeout)
	c.wakeLocks(string(pod.GetUID()))
	// A Job often takes its lock and ends between two samples.
	c.queue.Hurry(pod.GetNamespace())
	return true
}

// Reconcile implements reconcile.ObjectReconciler.
func (c *Controller) Reconcile(_ context.Context, pod *corev1.Pod) (reconcile.Result, error) {
	identity := lock.Pod{Namespace: pod.Namespace, Name: pod.Name, UID: string(pod.UID)}
	containers := containersOf(pod)
	defer c.wakeLocks(identity.UID)
	var lastCrash time.Time
	for _, container := range containers {
		lastCrash = later(lastCrash, container.DeadBefore)
	}
	if lastCrash.IsZero() {
		return reconcile.Result{}, nil
	}
	again := reconcile.Result{RequeueAfter: 500 * time.Millisecond}
	term, _ := c.takeover.Current()
	if term == nil {
		return again, nil
	}

	switch err := term.TellContainers(identity, containers); {
	case errors.Is(err, zkadmin.ErrNoMailbox) && time.Since(lastCrash) > zksession.MaxTimeout:
		// A sidecar with no mailbox has no session. If it has a lease all the same, Observe tells it later.
		return reconcile.Result{}, nil
	case errors.Is(err, zkadmin.ErrNoMailbox), zkadmin.IsTransient(err):
		return again, nil
	default:
		return reconcile.Result{}, err
	}
}

// containers reports false if the pod is not in the cache.
func (c *Controller) containers(ctx context.Context, identity lock.Pod) (lock.Containers, bool) {
	var pod corev1.Pod
	if c.cache.Get(ctx, client.ObjectKey{Namespace: identity.Namespace, Name: identity.Name}, &pod, client.UnsafeDisableDeepCopy) != nil || string(pod.UID) != identity.UID {
		return nil, false
	}
	return containersOf(&pod), true
}

// Suspicion says why a holder may be dead, if there is a reason to think so.
func (c *Controller) Suspicion(ctx context.Context, holder lock.Occupant) string {
	if holder.PodUID == "" {
		return ""
	}
	if containers, known := c.containers(ctx, lock.Pod{Namespace: holder.Namespace, Name: holder.Pod, UID: holder.PodUID}); known {
		return containers.Judge(holder.Caller).Why
	}
	vanished, known := c.vanished.Get(holder.PodUID)
	if !known {
		var pod corev1.Pod
		err := c.live.Get(ctx, client.ObjectKey{Namespace: holder.Namespace, Name: holder.Pod}, &pod)
		vanished = apierrors.IsNotFound(err) || err == nil && string(pod.UID) != holder.PodUID
		c.vanished.Set(holder.PodUID, vanished, time.Minute)
	}
	if vanished.(bool) {
		return "its Pod was deleted, but its sidecar may still be running"
	}
	return ""
}
