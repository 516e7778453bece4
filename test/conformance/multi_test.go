package conformance

import (
	"context"
	"fmt"
	"net/http"
	"sync/atomic"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/zklease/zklease/test/testbed"
)

func (p *pod) acquireAll(ctx context.Context, body string) testbed.Reply {
	return p.Call(ctx, http.MethodPost, "/v1/acquire", body)
}

func TestSeveralLocksAreAllOrNone(t *testing.T) {
	forEach(t, exclusive, func(w *world) {
		const both = `{"locks":[{"name":"later"},{"name":"it"}],"wait":0}`
		w.declare("later", mutex)
		obstacle := w.a.MustAcquire(w, "later")
		w.refused(w.b.acquireAll(w.Context(), both), "busy")
		w.isFree(w.c, it)
		w.a.MustRelease(w, obstacle.ID)

		lease := w.b.acquireAll(w.Context(), both)
		if w.must(lease.Want(http.StatusOK)); len(lease.Locks) != 2 || lease.Locks[0].Token <= obstacle.Token {
			w.Fatalf("%v follows %v", lease, obstacle)
		}
		w.isBusy(w.c, it)
		w.isBusy(w.c, "later")
		w.b.MustRelease(w, lease.ID)
		w.isFree(w.c, it)
		w.isFree(w.c, "later")
	})
}

func TestLocksListedInAnyOrderNeverDeadlock(t *testing.T) {
	forEach(t, keyed(exclusive...), func(w *world) {
		const keys = 3
		var inside [keys]atomic.Int64
		group, ctx := errgroup.WithContext(w.Context())
		for caller := range 6 {
			p, first, second := w.pods[caller%3], caller%keys, (caller+1+caller/keys)%keys
			body := fmt.Sprintf(`{"locks":[{"name":"it","key":"%d"},{"name":"it","key":"%d"}],"wait":60}`, first, second)
			group.Go(func() error {
				for range 10 {
					lease := p.acquireAll(ctx, body)
					if holders := inside[first].Add(1) + inside[second].Add(1); lease.Status != http.StatusOK || holders != 2 {
						return fmt.Errorf("got %v, with %d holders of two keys", lease, holders)
					}
					inside[first].Add(-1)
					inside[second].Add(-1)
					if err := p.Release(ctx, lease.ID).Want(http.StatusNoContent); err != nil {
						return err
					}
				}
				return nil
			})
		}
		w.must(group.Wait())
	})
}

func TestSeveralLocksKeepNoneThatComesAfterOneTheyWaitFor(t *testing.T) {
	forEach(t, exclusive, func(w *world) {
		w.declare("later", mutex)
		obstacle := w.a.MustAcquire(w, it)
		both := w.queueBy(w.b, it, func(ctx context.Context) testbed.Reply { return w.b.acquireAll(ctx, `{"locks":["later","it"]}`) })
		w.a.MustRelease(w, w.a.MustAcquire(w, "later").ID)
		w.a.MustRelease(w, obstacle.ID)
		both.granted()
		w.isBusy(w.c, "later")
	})
}

func (w *world) queueForBoth() (obstacle testbed.Reply, both *pending) {
	w.Helper()
	w.declare("later", mutex)
	obstacle = w.a.MustAcquire(w, "later")
	return obstacle, w.queueBy(w.b, "later", func(ctx context.Context) testbed.Reply { return w.b.acquireAll(ctx, `{"locks":["it","later"]}`) })
}

func TestAHangUpGivesBackTheLocksTakenSoFar(t *testing.T) {
	forEach(t, exclusive, func(w *world) {
		_, both := w.queueForBoth()
		both.hangUp()
		w.c.MustAcquire(w, it)
	})
}

func TestSeveralLocksAreNotGrantedIfOneWasDeletedMeanwhile(t *testing.T) {
	forEach(t, one(mutex), func(w *world) {
		obstacle, both := w.queueForBoth()
		w.must(w.backend.close(w.ref(it), ""))
		w.a.Release(w.Context(), obstacle.ID)
		both.refused("lock_deleted")
		w.isFree(w.c, "later")
	})
}
