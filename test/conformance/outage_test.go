package conformance

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/zklease/zklease/internal/lock"
	"github.com/zklease/zklease/test/testbed"
)

// Redis goes on granting to a pod that cannot learn from ZooKeeper whether the lock still exists.
func TestAPodThatLosesZooKeeperKeepsNoLockThatItCannotGrant(t *testing.T) {
	t.Parallel()
	for name, body := range map[string]string{"queued": `{"locks":["it"]}`, "part of a multi-lock granted": `{"locks":["earlier","it"]}`} {
		t.Run(name, func(t *testing.T) {
			forEachWhere(t, one(mutex), canLosePlaces, func(w *world) {
				config := ensemble.config
				link := testbed.NewProxy(w, config.Connect)
				config.Connect, config.Timeout = link.Addr(), 3*time.Second
				cutOff := w.startPodOn(&zooKeeper{config: config}, w.namespace, "cut-off")
				w.declare("earlier", mutex)
				held := w.a.MustAcquire(w, it)
				waiter := w.queueBy(cutOff, it, func(ctx context.Context) testbed.Reply { return cutOff.acquireAll(ctx, body) })

				link.Refuse()
				// The sidecar's count of the session's time runs out before the server's.
				testbed.Eventually(w, func() error {
					if boxes, err := ensemble.mailboxes(lock.Pod{Namespace: w.namespace, Name: cutOff.name}); err != nil || len(boxes) > 0 {
						return fmt.Errorf("its session lasts, with the mailboxes %v (%w)", boxes, err)
					}
					return nil
				})
				w.c.MustRelease(w, w.c.MustAcquire(w, "earlier").ID)
				w.a.MustRelease(w, held.ID)
				w.c.MustRelease(w, w.c.MustAcquire(w, it).ID)
				waiter.stillWaits()
				link.Heal()
				cutOff.MustRelease(w, waiter.granted().ID)
			})
		})
	}
}
