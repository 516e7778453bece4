package controllers

import (
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/priorityqueue"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/zklease/zklease/controllers/zkadmin"
	"github.com/zklease/zklease/internal/lock"
)

const (
	// statusGap is the least time between two writes of a lock's status.
	statusGap = time.Second
	// sampleGap is a little longer, so that a sample seldom has to wait to be written.
	sampleGap = statusGap + 100*time.Millisecond
	// sampleLag lets a brief grant end unseen. Caught, it would cost two writes of status.
	sampleLag = 100 * time.Millisecond
	// maxSampleGap is for locks with so many nodes that a sample is costly.
	maxSampleGap = 3 * time.Second
)

// lockQueue is the lock reconciler's work queue. What people change goes first
// and at once. What changes in ZooKeeper is paced, as a hot lock never stops changing.
type lockQueue struct {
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

func newLockQueue() *lockQueue {
	return &lockQueue{
		PriorityQueue: priorityqueue.New("lock", func(o *priorityqueue.Opts[reconcile.Request]) { o.RateLimiter = retrySoon() }),
		paces:         map[lock.Ref]pace{},
	}
}

// retrySoon caps the back-off, which by default would leave a lock broken for a quarter of an hour.
func retrySoon() workqueue.TypedRateLimiter[reconcile.Request] {
	return workqueue.NewTypedItemExponentialFailureRateLimiter[reconcile.Request](10*time.Millisecond, 10*time.Second)
}

func refOf(object client.Object) lock.Ref {
	return lock.Ref{Namespace: object.GetNamespace(), Name: object.GetName()}
}

func requestFor(ref lock.Ref) reconcile.Request {
	return reconcile.Request{NamespacedName: types.NamespacedName(ref)}
}

func (q *lockQueue) now(ref lock.Ref) { q.Add(requestFor(ref)) }

// soon asks for the lock's next sample.
func (q *lockQueue) soon(ref lock.Ref) {
	q.adjust(ref, func(pace *pace) { pace.changed = true })
	pace := q.pace(ref)
	q.after(ref, max(time.Until(pace.sampled.Add(min(max(20*pace.cost, sampleGap), maxSampleGap))), sampleLag))
}

// hurry brings forward the samples that a namespace's locks are waiting for.
func (q *lockQueue) hurry(namespace string) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for ref, pace := range q.paces {
		if pace.changed && ref.Namespace == namespace {
			q.now(ref)
		}
	}
}

func (q *lockQueue) after(ref lock.Ref, delay time.Duration) {
	q.AddWithOpts(priorityqueue.AddOpts{After: max(delay, 0), Priority: new(handler.LowPriority)}, requestFor(ref))
}

func (q *lockQueue) pace(ref lock.Ref) pace {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.paces[ref]
}

func (q *lockQueue) adjust(ref lock.Ref, change func(*pace)) {
	q.mu.Lock()
	defer q.mu.Unlock()
	pace := q.paces[ref]
	change(&pace)
	q.paces[ref] = pace
}

// lostRace reports whether a reconcile's error is worth a quiet second try.
func (q *lockQueue) lostRace(ref lock.Ref, err error) (lost bool) {
	q.adjust(ref, func(pace *pace) {
		if pace.races++; !zkadmin.IsTransient(err) {
			pace.races = 0
		}
		lost = 0 < pace.races && pace.races <= maxRaces
	})
	return lost
}

func (q *lockQueue) forget(ref lock.Ref) {
	q.mu.Lock()
	defer q.mu.Unlock()
	delete(q.paces, ref)
}
