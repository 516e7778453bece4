package conformance

import (
	"net/http"
	"testing"

	"github.com/zklease/zklease/internal/lock"
)

func TestTheLastReleaseOfReenteredLeasesFreesTheLock(t *testing.T) {
	forEach(t, []lock.Definition{reentrant, readWrite}, func(w *world) {
		outer := w.a.MustAcquire(w, it)
		next := w.queue(w.b)
		inner := w.try(w.a, it, "reenter="+outer.ID)
		if w.must(inner.Want(http.StatusOK)); inner.Token != outer.Token || inner.ID == outer.ID {
			w.Fatalf("re-entering %v gave %v", outer, inner)
		}
		w.a.MustRelease(w, outer.ID)
		w.awaitCount(1, 1)
		next.stillWaits()
		w.a.MustRelease(w, inner.ID)
		next.granted()
	})
}

func TestOnlyALeaseIDReenters(t *testing.T) {
	forEach(t, one(reentrant), func(w *world) {
		lease := w.a.MustAcquire(w, it, "owner=MainThread")
		w.isBusy(w.a, it, "owner=MainThread")
		w.refused(w.try(w.b, it, "reenter="+lease.ID), "unknown_lease")
	})
}

func TestAMutexRefusesReentry(t *testing.T) {
	forEach(t, one(mutex), func(w *world) {
		w.refused(w.try(w.a, it, "reenter="+w.a.MustAcquire(w, it).ID), "would_deadlock")
	})
}

func TestAReaderCannotUpgrade(t *testing.T) {
	forEach(t, one(readWrite), func(w *world) {
		w.refused(w.try(w.a, it, "mode=write", "reenter="+w.a.MustAcquire(w, it, "mode=read").ID), "would_deadlock")
	})
}

func TestADowngradeAdmitsReadersButNoWriter(t *testing.T) {
	forEach(t, one(readWrite), func(w *world) {
		write := w.a.MustAcquire(w, it)
		reader, writer := w.queue(w.b, "mode=read"), w.queue(w.c)
		read := w.a.MustAcquire(w, it, "mode=read", "reenter="+write.ID)
		reader.stillWaits()
		w.a.MustRelease(w, write.ID)
		w.b.MustRelease(w, reader.granted().ID)
		w.awaitCount(1, 1)
		writer.stillWaits()
		w.a.MustRelease(w, read.ID)
		writer.granted()
	})
}
