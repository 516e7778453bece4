package httpapi_test

import (
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
)

func (p *pod) acquireMany(body string) answer { return p.call("POST", "/v1/acquire", body) }

func TestOneLeaseTakesAnyMixOfLocks(t *testing.T) {
	t.Parallel()
	p := newPod(t)
	held := p.want(p.acquireMany(`{"wait":"5s","owner":"me","locks":[
		{"name":"three","permits":2}, {"name":"rw","mode":"read"}, "mutex",
		{"name":"orders","key":"b"}, {"name":"orders","key":"a"}, {"name":"shared","namespace":"team"}]}`), 200)

	var tokens []string
	for i, locked := range held.Locks {
		tokens = append(tokens, fmt.Sprint(locked.Token))
		held.Locks[i].Token = 0
	}
	p.equal(held.Header.Get("Zklease-Token"), strings.Join(tokens, ","))
	p.equal(held.Locks, []part{
		{Name: "three", Namespace: "default", Permits: 2},
		{Name: "rw", Namespace: "default", Mode: "read"},
		{Name: "mutex", Namespace: "default"},
		{Name: "orders", Namespace: "default", Key: "b"},
		{Name: "orders", Namespace: "default", Key: "a"},
		{Name: "shared", Namespace: "team"},
	})

	rivals := [][2]string{{"three", "permits=2"}, {"rw", "mode=write"}, {"mutex", ""}, {"orders", "key=a"}, {"orders", "key=b"}, {"shared", "namespace=team"}}
	for _, rival := range rivals {
		p.want(p.acquire(rival[0], "wait=0&"+rival[1]), 409, "busy", rival[0])
	}
	p.want(p.release(held.ID), 204)
	for _, rival := range rivals {
		p.want(p.acquire(rival[0], "wait=0&"+rival[1]), 200)
	}
}

func TestAFailedMultiLockHoldsNothing(t *testing.T) {
	t.Parallel()
	a := newPod(t)
	b := a.neighbor("pod-b")
	// Locks are taken by name, so the one that fails comes after others that must be given back.
	a.want(a.acquire("three", "permits=3"), 200)
	nothingHeld := func() {
		t.Helper()
		b.equal(len(b.get("/v1/leases").Leases), 0)
		a.want(a.release(a.want(a.acquireMany(`{"locks":["mutex","rw"],"wait":0}`), 200).ID), 204)
	}
	for last, code := range map[string]string{
		`"three"`: "busy", `{"name":"three","permits":4}`: "would_deadlock", `"unknown"`: "unknown_lock", `{"name":"three","mode":"read"}`: "invalid",
	} {
		b.equal(b.acquireMany(`{"wait":"50ms","locks":["mutex","rw",`+last+`]}`).Code, code)
		nothingHeld()
	}

	waiter := later(func() answer { return b.acquireMany(`{"locks":["mutex","rw","three"]}`) })
	a.awaitOccupancy("three", 3, 1)
	a.locks.Close(ref("three"), "")
	b.want(<-waiter, 409, "lock_deleted")
	nothingHeld()
}

func TestOppositeOrdersNeverDeadlock(t *testing.T) {
	t.Parallel()
	a := newPod(t)
	var inside atomic.Int32
	var callers sync.WaitGroup
	for _, p := range []*pod{a, a.neighbor("pod-b")} {
		for _, body := range []string{
			`{"locks":["mutex","rw",{"name":"orders","key":"a"},{"name":"orders","key":"b"}]}`,
			`{"locks":[{"name":"orders","key":"b"},{"name":"orders","key":"a"},"rw","mutex"]}`,
			`{"locks":[{"name":"orders","key":"a"},{"name":"orders","key":"b"}]}`,
			`{"locks":[{"name":"orders","key":"b"},{"name":"orders","key":"a"}]}`,
		} {
			callers.Go(func() {
				for range 40 {
					held := p.acquireMany(body)
					alone := inside.Add(1) == 1
					stillHeld := p.get("/v1/leases/" + held.ID)
					inside.Add(-1)
					if released := p.release(held.ID); !alone || stillHeld.HTTP != 200 || released.HTTP != 204 {
						t.Errorf("alone: %v, acquire: %d %s, release: %d", alone, held.HTTP, held.Text, released.HTTP)
						return
					}
				}
			})
		}
	}
	callers.Wait()
}

func TestAMalformedListIsExplained(t *testing.T) {
	t.Parallel()
	p := newPod(t)
	for body, cause := range map[string]string{
		``:                                   "locks must be a JSON list",
		`{"locks":[]}`:                       "at least one lock",
		`locks=mutex,rw`:                     "locks must be a JSON list",
		`["mutex","rw"]`:                     "must be an object",
		`{"locks":["mutex","MUTEX"]}`:        "mutex twice",
		`{"locks":["mutex",{}]}`:             "locks[1]: the name of the lock is empty",
		`{"locks":["mutex",null]}`:           "locks[1]",
		`{"locks":[7]}`:                      "locks[0]",
		`{"locks":[{"name":"rw","wait":1}]}`: `locks[0]: unknown option "wait"`,
		`{"locks":["rw"],"mode":"read"}`:     `unknown option "mode"`,
		`{"locks":[{"name":"rw","mode":"read"}, "rw" ]}`: "rw twice",
	} {
		p.want(p.acquireMany(body), 400, "invalid", cause)
	}
	p.equal(len(p.get("/v1/leases").Leases), 0)
}
