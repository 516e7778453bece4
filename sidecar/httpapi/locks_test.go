package httpapi_test

import (
	"testing"

	"github.com/zklease/zklease/internal/lock"
	"github.com/zklease/zklease/test/testbed"
)

func TestLocksAreListedAndShown(t *testing.T) {
	t.Parallel()
	a := newPod(t)
	b := a.neighbor("pod-b")
	testbed.Must(t, a.locks.Declare(lock.Definition{Ref: ref("paused"), Type: lock.Semaphore, Strict: true}))
	var names []string
	for _, listed := range a.want(a.get("/v1/locks"), 200).Locks {
		names = append(names, listed.Name)
	}
	a.equal(names, []string{"files", "mutex", "orders", "paused", "reentrant", "rw", "three"})
	a.equal(a.get("/v1/locks/paused").Text, `{"name":"paused","namespace":"default","type":"Semaphore","permits":0,"keyed":false,`+
		`"fairness":"Strict","held":0,"waiting":0,"holders":[],"waiters":[]}`+"\n")
	a.equal(a.want(a.get("/v1/locks/shared?namespace=team"), 200).Namespace, "team")

	held := a.want(a.acquire("three", "permits=2&owner=first&container=app"), 200)
	waiter := later(func() answer { return b.acquire("three", "permits=3&owner=second") })
	a.awaitOccupancy("three", 2, 1)
	shown := b.get("/v1/locks/three")
	a.equal(shown.Holders, []part{{Namespace: "default", Pod: "pod-a", Owner: "first", Permits: 2}})
	a.equal(shown.Waiters, []part{{Namespace: "default", Pod: "pod-b", Owner: "second", Permits: 3}})
	a.release(held.ID)
	b.want(<-waiter, 200)

	a.want(a.acquire("files", "key=a&mode=read"), 200)
	a.want(a.acquire("files", "key=b"), 200)
	a.equal(a.get("/v1/locks/files").Held, 2)
	a.equal(a.get("/v1/locks/files?key=a").Holders, []part{{Namespace: "default", Pod: "pod-a", Key: "a", Mode: "read"}})
	a.want(a.get("/v1/locks/mutex?key=a"), 400, "not keyed")
}

func TestAnUnknownLockSaysHowToDeclareOne(t *testing.T) {
	t.Parallel()
	p := newPod(t)
	p.want(p.acquire("nothing", ""), 404, "unknown_lock", "namespace default", "kind: DistributedLock", "name: nothing")
	p.want(p.acquire("mutex", "namespace=team"), 404, "unknown_lock", "namespace team")
	p.want(p.acquire("order_42", ""), 404, "unknown_lock", "spec.keyed")
}
