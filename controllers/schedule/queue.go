// Package schedule decides when each lock is reconciled.
package schedule

import (
	"context"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/priorityqueue"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/zklease/zklease/api/v1alpha1"
	"github.com/zklease/zklease/internal/lock"
)

const (
	// ReconcileTimeout bounds a reconcile's calls to Kubernetes. Those to ZooKeeper end with their session.
	ReconcileTimeout = 2 * time.Minute
	// MaxRaces is how often in a row a failure can pass for a lost race. After that it is reported.
	MaxRaces = 20
	// StatusGap is the least time between two writes of a lock's status.
	StatusGap = time.Second
	// sampleGap is a little longer, so that a sample seldom has to wait to be written.
	sampleGap = StatusGap + 100*time.Millisecond
	// sampleLag lets a brief grant end unseen. Caught, it would cost two writes of status.
	sampleLag = 100 * time.Millisecond
	// maxSampleGap is for locks with so many nodes that a sample is costly.
	maxSampleGap = 3 * time.Second
)

// Queue is the lock reconciler's work queue. What people change goes first
// and at once. What changes in ZooKeeper is paced, as a hot lock never stops changing.
type Queue struct {
	priorityqueue.PriorityQueue[reconcile.Request]

	mu    sync.Mutex
	paces map[lock.Ref]pace
}

type pace struct {
	sampled, written time.Time
	// cost is how long the last survey took.
	cost time.Duration
	// changed means that the last sample is out of date.
	changed bool
	// races counts the reconciles in a row that have lost one.
	races int
}

// NewQueue returns an empty one.
func NewQueue() *Queue {
	return &Queue{
		PriorityQueue: priorityqueue.New("lock", func(o *priorityqueue.Opts[reconcile.Request]) { o.RateLimiter = RetrySoon() }),
		paces:         map[lock.Ref]pace{},
	}
}

// RetrySoon caps the back-off, which by default would leave a lock broken for a quarter of an hour.
func RetrySoon() workqueue.TypedRateLimiter[reconcile.Request] {
	return workqueue.NewTypedItemExponentialFailureRateLimiter[reconcile.Request](10*time.Millisecond, 10*time.Second)
}

// RefOf names a DistributedLock.
func RefOf(object client.Object) lock.Ref { return lock.Ref(client.ObjectKeyFromObject(object)) }

// Declared lists the DistributedLocks. The cache was filled before this operator was elected, so that fails only as it stops.
func Declared(ctx context.Context, cache client.Reader, options ...client.ListOption) []lock.Ref {
	var list v1alpha1.DistributedLockList
	_ = cache.List(ctx, &list, append(options, client.UnsafeDisableDeepCopy)...)
	refs := make([]lock.Ref, len(list.Items))
	for i := range list.Items {
		refs[i] = RefOf(&list.Items[i])
	}
	return refs
}

func requestFor(ref lock.Ref) reconcile.Request {
	return reconcile.Request{NamespacedName: types.NamespacedName(ref)}
}

// Now puts a lock first.
func (q *Queue) Now(ref lock.Ref) { q.Add(requestFor(ref)) }

// Soon asks for the lock's next sample.
func (q *Queue) Soon(ref lock.Ref) {
	q.adjust(ref, func(pace *pace) { pace.changed = true })
	pace := q.pace(ref)
	q.After(ref, max(time.Until(pace.sampled.Add(min(max(20*pace.cost, sampleGap), maxSampleGap))), sampleLag))
}

// Hurry brings forward the samples that a namespace's locks are waiting for.
func (q *Queue) Hurry(namespace string) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for ref, pace := range q.paces {
		if pace.changed && ref.Namespace == namespace {
			q.Now(ref)
		}
	}
}

// After asks for a reconcile, behind what people change.
func (q *Queue) After(ref lock.Ref, delay time.Duration) {
	q.AddWithOpts(priorityqueue.AddOpts{After: max(delay, 0), Priority: new(handler.LowPriority)}, requestFor(ref))
}

func (q *Queue) pace(ref lock.Ref) pace {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.paces[ref]
}

func (q *Queue) adjust(ref lock.Ref, change func(*pace)) {
	q.mu.Lock()
	defer q.mu.Unlock()
	pace := q.paces[ref]
	change(&pace)
	q.paces[ref] = pace
}

// LostRace reports whether a reconcile that may have lost one is worth a quiet second try.
func (q *Queue) LostRace(ref lock.Ref, transient bool) (lost bool) {
	q.adjust(ref, func(pace *pace) {
		if pace.races++; !transient {
			pace.races = 0
		}
		lost = 0 < pace.races && pace.races <= MaxRaces
	})
	return lost
}

// Begin is called as a reconcile starts.
func (q *Queue) Begin(ref lock.Ref) {
	q.adjust(ref, func(pace *pace) { pace.sampled, pace.changed = time.Now(), false })
}

// NoteCost records how long a survey took.
func (q *Queue) NoteCost(ref lock.Ref, cost time.Duration) {
	q.adjust(ref, func(pace *pace) { pace.cost = cost })
}

// NoteWritten records a write of status.
func (q *Queue) NoteWritten(ref lock.Ref) {
	q.adjust(ref, func(pace *pace) { pace.written = time.Now() })
}

// UntilWritable is how long it is until status may be written again.
func (q *Queue) UntilWritable(ref lock.Ref) time.Duration {
	return time.Until(q.pace(ref).written.Add(StatusGap))
}

// Drop is for a lock that has gone.
func (q *Queue) Drop(ref lock.Ref) {
	q.mu.Lock()
	defer q.mu.Unlock()
	delete(q.paces, ref)
}
