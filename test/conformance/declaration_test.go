package conformance

import (
	"context"
	"net/http"
	"testing"

	"github.com/zklease/zklease/internal/lock"
	"github.com/zklease/zklease/test/testbed"
)

func TestALockIsUnknownUntilItIsDeclared(t *testing.T) {
	forEach(t, one(mutex), func(w *world) {
		w.refused(w.try(w.a, "new"), "unknown_lock")
		w.declare("new", mutex)
		w.isFree(w.a, "new")
	})
}

func TestDeletionFailsWaitersAndSparesTheHolder(t *testing.T) {
	forEach(t, exclusive, func(w *world) {
		lease := w.a.MustAcquire(w, it)
		waiters := []*pending{w.queue(w.a), w.queue(w.b)}
		w.must(w.backend.close(w.ref(it), ""))
		for _, waiter := range waiters {
			waiter.refused("lock_deleted")
		}
		w.refused(w.try(w.c, it), "lock_deleted")
		w.must(w.a.Look(w.Context(), lease.ID).Want(http.StatusOK))
		w.awaitCount(1, 0)
		w.a.MustRelease(w, lease.ID)

		w.declare(it, w.def)
		var successor testbed.Reply
		testbed.Eventually(w, func() error {
			successor = w.try(w.b, it)
			return successor.Want(http.StatusOK)
		})
		if w.def.Type != lock.Semaphore && successor.Token <= lease.Token {
			w.Errorf("the new lock's token %d follows %d", successor.Token, lease.Token)
		}
	})
}

func TestAnotherNamespaceContendsOnlyWhileTheLockIsShared(t *testing.T) {
	forEach(t, exclusive, func(w *world) {
		guest, theirs := w.startPod("guest-of-"+w.namespace, "guest"), "namespace="+w.namespace
		w.refused(w.try(guest, it), "unknown_lock")
		w.refused(w.try(guest, it, theirs), "unknown_lock")

		w.declare(it, w.def, "guest-of-"+w.namespace)
		lease := guest.MustAcquire(w, it, theirs)
		w.isBusy(w.a, it)
		waiter := w.queueBy(guest, it, func(ctx context.Context) testbed.Reply { return guest.Acquire(ctx, it, theirs) })

		w.declare(it, w.def)
		waiter.refused("lock_deleted")
		guest.MustRelease(w, lease.ID)
		w.a.MustAcquire(w, it)
	})
}
