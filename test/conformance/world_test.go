package conformance

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/zklease/zklease/internal/lock"
	"github.com/zklease/zklease/sidecar"
	"github.com/zklease/zklease/test/testbed"
)

// it is the name of the lock that every test starts with.
const it = "it"

var (
	mutex     = lock.Definition{Type: lock.Mutex}
	reentrant = lock.Definition{Type: lock.ReentrantMutex}
	readWrite = lock.Definition{Type: lock.ReadWrite}
	// exclusive are the locks that admit one holder when asked without options.
	exclusive = []lock.Definition{mutex, reentrant, readWrite, semaphore(1)}
)

func semaphore(permits int) lock.Definition {
	return lock.Definition{Type: lock.Semaphore, Permits: permits}
}

func one(def lock.Definition) []lock.Definition { return []lock.Definition{def} }

func varied(defs []lock.Definition, change func(*lock.Definition)) []lock.Definition {
	defs = slices.Clone(defs)
	for i := range defs {
		change(&defs[i])
	}
	return defs
}

func keyed(defs ...lock.Definition) []lock.Definition {
	return varied(defs, func(def *lock.Definition) { def.Keyed = true })
}

func strict(defs ...lock.Definition) []lock.Definition {
	return varied(defs, func(def *lock.Definition) { def.Strict = true })
}

// world is a namespace of its own on one store, with three pods.
type world struct {
	*testing.T
	backend   backend
	namespace string
	// def is how the lock "it" was first declared.
	def     lock.Definition
	a, b, c *pod
	pods    []*pod
}

type pod struct {
	testbed.API
	name    string
	metrics testbed.API
	stop    func()
}

var namespaces atomic.Int64

// forEach runs a test for each of the locks, on each store that serves its type.
func forEach(t *testing.T, defs []lock.Definition, test func(w *world)) {
	forEachWhere(t, defs, nil, test)
}

func forEachWhere(t *testing.T, defs []lock.Definition, suits func(backend, lock.Definition) bool, test func(w *world)) {
	t.Parallel()
	for name, backend := range backends {
		for _, def := range defs {
			if !backend.serves(def.Type) || suits != nil && !suits(backend, def) {
				continue
			}
			t.Run(name+"/"+string(def.Type), func(t *testing.T) {
				t.Parallel()
				test(newWorld(t, backend, def))
			})
		}
	}
}

// forEachAlone runs a test on each store while no other test runs.
func forEachAlone(t *testing.T, def lock.Definition, test func(w *world)) {
	for name, backend := range backends {
		if backend.serves(def.Type) {
			t.Run(name, func(t *testing.T) { test(newWorld(t, backend, def)) })
		}
	}
}

func newWorld(t *testing.T, backend backend, def lock.Definition) *world {
	w := &world{T: t, backend: backend, namespace: fmt.Sprint("team-", namespaces.Add(1)), def: def}
	w.declare(it, def)
	w.a, w.b, w.c = w.startPod(w.namespace, "a"), w.startPod(w.namespace, "b"), w.startPod(w.namespace, "c")
	w.pods = []*pod{w.a, w.b, w.c}
	t.Cleanup(w.checkNothingIsLeft)
	return w
}

func (w *world) must(err error) {
	w.Helper()
	testbed.Must(w, err)
}

func (w *world) ref(name string) lock.Ref { return lock.Ref{Namespace: w.namespace, Name: name} }

func (w *world) declare(name string, def lock.Definition, sharedWith ...string) {
	w.Helper()
	def.Ref = w.ref(name)
	w.must(w.backend.declare(def, sharedWith...))
}

func (w *world) startPod(namespace, name string) *pod {
	return w.startPodOn(w.backend, namespace, name)
}

func (w *world) startPodOn(b backend, namespace, name string) *pod {
	listen, err := testbed.FreeAddr()
	w.must(err)
	metrics, err := testbed.FreeAddr()
	w.must(err)
	ctx, cancel := context.WithCancel(context.Background())
	stopped := make(chan error)
	log := slog.New(slog.NewTextHandler(w.Output(), &slog.HandlerOptions{Level: slog.LevelError}))
	go func() {
		stopped <- b.serve(ctx, sidecar.Config{Listen: listen, MetricsListen: metrics, Pod: lock.Pod{Namespace: namespace, Name: name}}, log)
	}()
	p := &pod{API: testbed.API{URL: "http://" + listen}, name: name, metrics: testbed.API{URL: "http://" + metrics}}
	p.stop = sync.OnceFunc(func() {
		cancel()
		w.must(<-stopped)
	})
	w.Cleanup(p.stop)
	testbed.Eventually(w, func() error { return p.get("/v1/locks", new(any)) })
	return p
}

func (p *pod) get(path string, body any) error {
	reply := p.Call(context.Background(), http.MethodGet, path, "")
	return cmp.Or(reply.Want(http.StatusOK), json.Unmarshal([]byte(reply.Body), body))
}

func (p *pod) releaseAll() error {
	var held struct{ Leases []testbed.Lease }
	err := p.get("/v1/leases", &held)
	for _, lease := range held.Leases {
		p.Release(context.Background(), lease.ID)
	}
	return err
}

// waiting counts the pod's waiting requests, with the retries that no queue shows.
func (p *pod) waiting(t testing.TB) int {
	t.Helper()
	_, rest, _ := strings.Cut(p.metrics.Call(t.Context(), http.MethodGet, "/metrics", "").Body, "\nzklease_sidecar_waiting ")
	var count int
	_, err := fmt.Sscan(rest, &count)
	testbed.Must(t, err)
	return count
}

// checkNothingIsLeft releases what the test still holds. Whatever it did, every queue must then empty.
func (w *world) checkNothingIsLeft() {
	if w.Failed() || w.pods == nil {
		return
	}
	testbed.Eventually(w, func() error {
		for _, p := range w.pods {
			w.must(p.releaseAll())
		}
		var declared struct{ Locks []struct{ Name string } }
		w.must(w.a.get("/v1/locks", &declared))
		for _, def := range declared.Locks {
			if err := w.count(def.Name, 0, 0); err != nil {
				return err
			}
		}
		return nil
	})
}

type status struct {
	Permits          int
	Fairness         string
	Deleting         bool
	Held, Waiting    int
	Holders, Waiters []lock.Occupant
}

func (w *world) status(nameAndQuery string) (s status) {
	w.Helper()
	w.must(w.c.get("/v1/locks/"+nameAndQuery, &s))
	return s
}

func (w *world) count(name string, held, waiting int) error {
	var s status
	if err := w.c.get("/v1/locks/"+name, &s); err != nil || s.Held == held && s.Waiting == waiting {
		return err
	}
	return fmt.Errorf("lock %s is %+v, want %d held and %d waiting", name, s, held, waiting)
}

func (w *world) awaitCount(held, waiting int) {
	w.Helper()
	testbed.Eventually(w, func() error { return w.count(it, held, waiting) })
}

// pending is a request that is waiting for its answer.
type pending struct {
	w      *world
	pod    *pod
	hangUp context.CancelFunc
	reply  chan testbed.Reply
}

func (w *world) begin(p *pod, call func(context.Context) testbed.Reply) *pending {
	ctx, cancel := context.WithTimeout(w.Context(), testbed.Patience)
	request := &pending{w, p, cancel, make(chan testbed.Reply, 1)}
	go func() { request.reply <- call(ctx) }()
	return request
}

// queue asks for the lock, and returns once the request is in its queue.
func (w *world) queue(p *pod, options ...string) *pending {
	w.Helper()
	return w.queueBy(p, it, func(ctx context.Context) testbed.Reply { return p.Acquire(ctx, it, options...) })
}

func (w *world) queueBy(p *pod, name string, call func(context.Context) testbed.Reply) *pending {
	w.Helper()
	before := w.status(name)
	request := w.begin(p, call)
	testbed.Eventually(w, func() error {
		request.stillWaits()
		return w.count(name, before.Held, before.Waiting+1)
	})
	return request
}

func (r *pending) stillWaits() {
	r.w.Helper()
	select {
	case reply := <-r.reply:
		r.w.Fatalf("pod %s should be waiting, and got %v", r.pod.name, reply)
	default:
	}
}

func (r *pending) granted() testbed.Reply {
	r.w.Helper()
	reply := <-r.reply
	r.w.must(reply.Want(http.StatusOK))
	return reply
}

func (r *pending) refused(code string) {
	r.w.Helper()
	r.w.refused(<-r.reply, code)
}

func (w *world) refused(reply testbed.Reply, code string) {
	w.Helper()
	if reply.Code != code {
		w.Fatalf("got %v, want the code %s", reply, code)
	}
}

// try asks once.
func (w *world) try(p *pod, name string, options ...string) testbed.Reply {
	return p.Acquire(w.Context(), name, append(slices.Clip(options), "wait=0")...)
}

func (w *world) isBusy(p *pod, name string, options ...string) {
	w.Helper()
	w.refused(w.try(p, name, options...), "busy")
}

func (w *world) isFree(p *pod, name string) {
	w.Helper()
	reply := w.try(p, name)
	w.must(reply.Want(http.StatusOK))
	p.MustRelease(w, reply.ID)
}

// outlastBatching lets enough time pass that the next caller may not overtake the last.
func outlastBatching() { time.Sleep(60 * time.Millisecond) }
