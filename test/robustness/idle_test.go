package robustness

import (
	"context"
	"net/http"
	"testing"
	"time"

	"github.com/zklease/zklease/api/v1alpha1"
	"github.com/zklease/zklease/test/testbed"
)

// keep uses a lock until the pod has been granted it on a place that it kept, and returns just after that release.
func keep(t *testing.T, p *pod, lock string) {
	t.Helper()
	for last, deadline := int64(0), time.Now().Add(testbed.Patience); ; time.Sleep(5 * time.Millisecond) {
		lease := p.MustAcquire(t, lock)
		if p.MustRelease(t, lease.ID); lease.Token == last+1 {
			return
		}
		if last = lease.Token; time.Now().After(deadline) {
			t.Fatal("the pod keeps no place")
		}
	}
}

var keepable = map[string]spec{"mutex": {}, "writer": {Type: v1alpha1.ReadWrite}, "semaphore": semaphore(1)}

func TestAPodThatIsCutOffSoonStopsGrantingOnAKeptPlace(t *testing.T) {
	for name, s := range keepable {
		t.Run(name, func(t *testing.T) {
			c := sharedCluster(t)
			lock, p := declare(t, c.Stack, s), c.newPod(t, longSession)
			keep(t, p, lock.Name)
			p.links.each((*testbed.Proxy).Drop)
			for cut := time.Now(); ; time.Sleep(5 * time.Millisecond) {
				reply := p.Acquire(t.Context(), lock.Name, "wait=100ms")
				if reply.Status != http.StatusOK {
					testbed.Must(t, reply.Want(http.StatusServiceUnavailable))
					return
				}
				if reply.Sent.Sub(cut) > 50*time.Millisecond {
					t.Fatalf("%v was granted %v after the cut, when anyone might have been waiting", reply, reply.Sent.Sub(cut))
				}
				p.Release(t.Context(), reply.ID)
			}
		})
	}
}

func TestAPodThatStopsLeavesNoKeptPlace(t *testing.T) {
	c := sharedCluster(t)
	lock, p := declare(t, c.Stack, spec{}), c.newPod(t, longSession)
	keep(t, p, lock.Name)
	p.Stop()
	c.newPod(t, longSession).MustAcquire(t, lock.Name, "wait=0")
}

// checkKeptMeansFree has a sidecar of the release try for locks that a newer one only keeps.
func (w *world) checkKeptMeansFree(keeper, released *pod) {
	for _, s := range keepable {
		lock := declare(w.t, w.Stack, s)
		keep(w.t, keeper, lock.Name)
		reply := released.Acquire(context.Background(), lock.Name, "wait=0")
		testbed.Must(w.t, reply.Want(http.StatusOK))
		released.MustRelease(w.t, reply.ID)
	}
}
