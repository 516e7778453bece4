package schedule

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/zklease/zklease/internal/lock"
)

func TestHurryBringsForwardOnlyANamespacesChangedLocks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		queue := NewQueue()
		defer queue.ShutDown()
		changed, quiet, elsewhere := lock.Ref{Namespace: "a", Name: "changed"}, lock.Ref{Namespace: "a", Name: "quiet"}, lock.Ref{Namespace: "b", Name: "changed"}
		for _, ref := range []lock.Ref{changed, quiet, elsewhere} {
			queue.adjust(ref, func(pace *pace) { pace.sampled = time.Now() })
		}
		queue.Soon(changed)
		queue.Soon(elsewhere)
		queue.Hurry("a")

		began := time.Now()
		if first, _ := queue.Get(); first != requestFor(changed) || time.Since(began) > 0 {
			t.Fatalf("got %v after %v", first, time.Since(began))
		}
		if second, _ := queue.Get(); second != requestFor(elsewhere) || time.Since(began) < sampleGap {
			t.Fatalf("then got %v after %v", second, time.Since(began))
		}
	})
}
