package controllers

import (
	"context"
	"errors"
	"fmt"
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

	"github.com/zklease/zklease/controllers/zkadmin"
	"github.com/zklease/zklease/internal/lock"
	"github.com/zklease/zklease/internal/zookeeper/zkformat"
	"github.com/zklease/zklease/internal/zookeeper/zksession"
)

// podWatcher acts on the kubelet's word. It tells a sidecar that one of its
// containers has ended, and tells the lock reconciler that a whole pod has.
type podWatcher struct {
	cache, live client.Reader
	steward     *steward
	queue       *lockQueue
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

// sighting is the little that is kept of a pod's places in one lock, as there can be very many.
type sighting struct {
	published *zkformat.Published
	// holders have no Owner.
	holders []lock.Caller
}

func newPodWatcher(mgr manager.Manager, steward *steward, queue *lockQueue, recorder events.EventRecorder) *podWatcher {
	return &podWatcher{
		cache: mgr.GetCache(), live: mgr.GetAPIReader(), steward: steward, queue: queue, events: recorder, log: steward.log,
		ended: expiring.NewExpiring(), vanished: expiring.NewExpiring(), seen: map[lock.Ref]map[string]sighting{},
	}
}

func (w *podWatcher) setup(mgr manager.Manager) error {
	// A deleted pod is gone a moment after its last status, so its end is noted here rather than in a reconcile.
	news := predicate.Funcs{
		CreateFunc: func(e event.CreateEvent) bool { return !w.noteEnd(e.Object) },
		UpdateFunc: func(e event.UpdateEvent) bool {
			return !w.noteEnd(e.ObjectNew) && !reflect.DeepEqual(containersOf(e.ObjectOld.(*corev1.Pod)), containersOf(e.ObjectNew.(*corev1.Pod)))
		},
		DeleteFunc: func(e event.DeleteEvent) bool {
			if !w.noteEnd(e.Object) {
				w.vanished.Delete(string(e.Object.GetUID()))
				w.wakeLocks(string(e.Object.GetUID()))
			}
			return false
		},
	}
	return builder.ControllerManagedBy(mgr).Named("pod").
		For(&corev1.Pod{}, builder.WithPredicates(news)).
		WithOptions(controller.Options{MaxConcurrentReconciles: 4, ReconciliationTimeout: reconcileTimeout, RateLimiter: retrySoon()}).
		Complete(reconcile.AsReconciler(mgr.GetClient(), w))
}

func (w *podWatcher) noteEnd(pod client.Object) bool {
	if !hasEnded(pod.(*corev1.Pod)) {
		return false
	}
	// An election starts a session's time again, so one timeout is not enough.
	w.ended.Set(string(pod.GetUID()), true, 5*zksession.MaxTimeout)
	w.wakeLocks(string(pod.GetUID()))
	// A Job often takes its lock and ends between two samples.
	w.queue.hurry(pod.GetNamespace())
	return true
}

// Reconcile implements reconcile.ObjectReconciler.
func (w *podWatcher) Reconcile(_ context.Context, pod *corev1.Pod) (reconcile.Result, error) {
	identity := lock.Pod{Namespace: pod.Namespace, Name: pod.Name, UID: string(pod.UID)}
	containers := containersOf(pod)
	defer w.wakeLocks(identity.UID)
	var lastCrash time.Time
	for _, container := range containers {
		lastCrash = later(lastCrash, container.DeadBefore)
	}
	if lastCrash.IsZero() {
		return reconcile.Result{}, nil
	}
	again := reconcile.Result{RequeueAfter: 500 * time.Millisecond}
	term, _ := w.steward.current()
	if term == nil {
		return again, nil
	}

	// Once the sidecar has been told, the leases are no longer there to see.
	before := w.sightings(identity.UID)
	news, err := term.TellContainers(identity, containers)
	switch {
	case errors.Is(err, zkadmin.ErrNoMailbox) && time.Since(lastCrash) > zksession.MaxTimeout:
		// A sidecar with no mailbox has no session, and so no lease.
		return reconcile.Result{}, nil
	case errors.Is(err, zkadmin.ErrNoMailbox), zkadmin.IsTransient(err):
		return again, nil
	case err != nil || !news:
		return reconcile.Result{}, err
	}
	for _, sighting := range before {
		for _, holder := range sighting.holders {
			if verdict := containers.Judge(holder.Container, holder.Since); verdict.Dead {
				w.noteFreed(sighting.published, identity, "container", verdict.Why)
			}
		}
	}
	return reconcile.Result{}, nil
}

// remind tells the sidecars of a Redis lock's dead holders again. Such a lease
// outlasts its sidecar's session, and the news may have gone with the old mailbox.
func (w *podWatcher) remind(ctx context.Context, term *term, found standing) error {
	if found.published == nil || found.published.Redis == nil {
		return nil
	}
	for _, holder := range found.Occupancy().Holders {
		containers, known := w.containers(ctx, holder)
		if known && containers.Judge(holder.Container, holder.Since).Dead {
			_, err := term.TellContainers(lock.Pod{Namespace: holder.Namespace, Name: holder.Pod, UID: holder.PodUID}, containers)
			if err != nil && !errors.Is(err, zkadmin.ErrNoMailbox) {
				return err
			}
		}
	}
	return nil
}

// containers reports false if the holder's pod is not in the cache.
func (w *podWatcher) containers(ctx context.Context, holder lock.Occupant) (lock.Containers, bool) {
	var pod corev1.Pod
	if w.cache.Get(ctx, client.ObjectKey{Namespace: holder.Namespace, Name: holder.Pod}, &pod) != nil || string(pod.UID) != holder.PodUID {
		return nil, false
	}
	return containersOf(&pod), true
}

func (w *podWatcher) saw(ref lock.Ref, found standing) {
	pods, occupancy := map[string]sighting{}, found.Occupancy()
	for _, entry := range found.Places {
		if entry.Note != nil {
			pods[entry.Note.Pod.UID] = sighting{published: found.published}
		}
	}
	for _, holder := range occupancy.Holders {
		if pod, known := pods[holder.PodUID]; known {
			pod.holders = append(pod.holders, lock.Caller{Container: holder.Container, Since: holder.Since})
			pods[holder.PodUID] = pod
		}
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(pods) == 0 {
		delete(w.seen, ref)
	} else {
		w.seen[ref] = pods
	}
}

// sightings returns one for each lock in whose last sample a pod had a place.
func (w *podWatcher) sightings(podUID string) (found []sighting) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, pods := range w.seen {
		if pod, seen := pods[podUID]; seen {
			found = append(found, pod)
		}
	}
	return found
}

// wakeLocks can pass over a lock that the pod joined since its last sample, because that one is due already.
func (w *podWatcher) wakeLocks(podUID string) {
	for _, sighting := range w.sightings(podUID) {
		w.queue.now(sighting.published.Ref)
	}
}

func (w *podWatcher) ofEndedPods(entries []lock.Place) (dead []lock.Place) {
	for _, entry := range entries {
		if entry.Note == nil {
			continue
		}
		if _, ended := w.ended.Get(entry.Note.Pod.UID); ended {
			dead = append(dead, entry)
		}
	}
	return dead
}

func (w *podWatcher) noteEvicted(published *zkformat.Published, entries []lock.Place) {
	for _, entry := range entries {
		if entry.Granted {
			w.noteFreed(published, entry.Note.Pod, "pod", "the pod has ended")
		}
	}
}

func (w *podWatcher) noteFreed(published *zkformat.Published, pod lock.Pod, ended, why string) {
	w.log.Info("freed a dead holder's lease", "lock", published.Ref, "pod", pod.Namespace+"/"+pod.Name, "cause", why)
	warn(w.events, lockReference(published.Ref, published.UID), podReference(pod), "LeaseFreed", "Release",
		fmt.Sprintf("Freed a lease of pod %s/%s: %s", pod.Namespace, pod.Name, why))
	freedLeases.WithLabelValues(ended).Inc()
}

// suspicion says why a holder may be dead, if there is a reason to think so.
func (w *podWatcher) suspicion(ctx context.Context, holder lock.Occupant) string {
	if holder.PodUID == "" {
		return ""
	}
	if containers, known := w.containers(ctx, holder); known {
		return containers.Judge(holder.Container, holder.Since).Why
	}
	vanished, known := w.vanished.Get(holder.PodUID)
	if !known {
		var pod corev1.Pod
		err := w.live.Get(ctx, client.ObjectKey{Namespace: holder.Namespace, Name: holder.Pod}, &pod)
		vanished = apierrors.IsNotFound(err) || err == nil && string(pod.UID) != holder.PodUID
		w.vanished.Set(holder.PodUID, vanished, time.Minute)
	}
	if vanished.(bool) {
		return "its Pod was deleted, but its sidecar may still be running"
	}
	return ""
}
