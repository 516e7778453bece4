package conformance

import (
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/zklease/zklease/internal/lock"
)

// reuse takes the lock as a pod does that comes to keep it, and returns just after a release.
func (w *world) reuse(p *pod, options ...string) {
	w.Helper()
	for range 8 {
		time.Sleep(3 * time.Millisecond)
		p.MustRelease(w, p.MustAcquire(w, it, options...).ID)
	}
}

func TestALockThatIsOnlyKeptIsFreeAndHasNoHolder(t *testing.T) {
	forEach(t, slices.Concat(exclusive, strict(mutex)), func(w *world) {
		for _, other := range []*pod{w.a, w.b} {
			w.reuse(w.a)
			w.isFree(other, it)
		}
		w.reuse(w.a)
		w.must(w.count(it, 0, 0))
	})
}

func TestAWriterGetsALockThatReadersOnlyKeep(t *testing.T) {
	forEach(t, one(readWrite), func(w *world) {
		w.reuse(w.a, "mode=read")
		w.reuse(w.b, "mode=read")
		w.reuse(w.a, "mode=read")
		w.isFree(w.c, it)
	})
}

func TestALongHoldOnAKeptPlaceIsBusyAndShown(t *testing.T) {
	forEach(t, exclusive, func(w *world) {
		w.reuse(w.a)
		lease := w.a.MustAcquire(w, it, "owner=nightly")
		reply := w.try(w.b, it)
		w.refused(reply, "busy")
		// A try that had only waited out its grace would have left the warning there.
		places, err := w.backend.places(w.ref(it))
		w.must(err)
		at := slices.IndexFunc(places, func(place lock.Place) bool { return place.Granted })
		if at < 0 || places[at].Note.MayIdle || places[at].Note.Front[0].Owner != "nightly" {
			w.Fatalf("after %v, the store has %+v", reply, places)
		}
		w.a.MustRelease(w, lease.ID)
		w.isFree(w.b, it)
	})
}

func TestATryFindsAnIdlePermitAmongManyNewerOnes(t *testing.T) {
	const limit = 30
	forEach(t, one(semaphore(limit)), func(w *world) {
		w.reuse(w.a)
		for range limit - 1 {
			w.b.MustAcquire(w, it)
			w.isFree(w.a, it)
		}
		w.isFree(w.c, it)
	})
}

func TestAKeptLockIsNotGrantedOnceItIsDeleted(t *testing.T) {
	keeps := func(b backend, _ lock.Definition) bool {
		_, isRedis := b.(redis)
		return !isRedis
	}
	forEachWhere(t, exclusive, keeps, func(w *world) {
		w.reuse(w.a)
		w.must(w.backend.close(w.ref(it), ""))
		outlastBatching()
		if reply := w.try(w.a, it); reply.Status == http.StatusOK {
			w.Fatalf("got %v", reply)
		}
	})
}
