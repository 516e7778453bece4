package conformance

import (
	"fmt"
	"runtime"
	"slices"
	"sync"
	"testing"

	"github.com/zklease/zklease/test/testbed"
)

func TestReadersShareAndWritersDoNot(t *testing.T) {
	forEach(t, slices.Concat(one(readWrite), strict(readWrite)), func(w *world) {
		writes := func(caller, round int) bool { return (caller+round)%4 == 0 }
		var mu sync.Mutex
		var readers, writers int
		var highestToken int64
		w.contend(15, func(caller, round int) []string {
			return []string{map[bool]string{false: "mode=read", true: "mode=write"}[writes(caller, round)]}
		}, func(caller, round int, lease testbed.Reply) (err error) {
			mine := map[bool]*int{false: &readers, true: &writers}[writes(caller, round)]
			mu.Lock()
			*mine++
			if writers > 0 && (readers+writers > 1 || lease.Token <= highestToken) {
				err = fmt.Errorf("%d readers and %d writers hold, and token %d follows %d", readers, writers, lease.Token, highestToken)
			}
			highestToken = max(highestToken, lease.Token)
			mu.Unlock()
			runtime.Gosched()
			mu.Lock()
			*mine--
			mu.Unlock()
			return err
		})
	})
}

func TestReadersQueueBehindAWaitingWriter(t *testing.T) {
	forEach(t, one(readWrite), func(w *world) {
		first, second := w.a.MustAcquire(w, it, "mode=read"), w.b.MustAcquire(w, it, "mode=read")
		writer := w.queue(w.c)
		outlastBatching()
		w.isBusy(w.a, it, "mode=read")
		late := []*pending{w.queue(w.a, "mode=read"), w.queue(w.b, "mode=read")}

		w.b.MustRelease(w, second.ID)
		w.awaitCount(1, 3)
		w.a.MustRelease(w, first.ID)
		write := writer.granted()
		w.awaitCount(1, 2)
		w.c.MustRelease(w, write.ID)
		for _, reader := range late {
			reader.granted()
		}
	})
}

func TestReadersGoAheadWhenTheWriterBeforeThemGivesUp(t *testing.T) {
	forEach(t, one(readWrite), func(w *world) {
		w.a.MustAcquire(w, it, "mode=read")
		writer, reader := w.queue(w.b), w.queue(w.c, "mode=read")
		writer.hangUp()
		reader.granted()
	})
}
