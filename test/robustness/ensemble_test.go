package robustness

import (
	"flag"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/zklease/zklease/internal/lock"
	"github.com/zklease/zklease/test/testbed"
)

var leaderCuts = flag.Int("cuts", 1, "how often to cut the leader off silently")

// These are what the chart gives its sidecars.
const defaultSession, defaultTick = 15 * time.Second, 2 * time.Second

// defaultHolder is a sidecar with the chart's settings, and a lease that it must not lose.
type defaultHolder struct {
	*testbed.Sidecar
	links links
	held  testbed.Reply
}

// awaitRenewal waits until the lease is promised for longer than it could have been before now.
func (h *defaultHolder) awaitRenewal(t *testing.T) (least time.Duration) {
	t.Helper()
	least, after := defaultSession, time.Now()
	testbed.Eventually(t, func() error {
		reply := h.Look(t.Context(), h.held.ID)
		testbed.Must(t, reply.Want(http.StatusOK))
		if least = min(least, time.Duration(reply.ValidForMs)*time.Millisecond); !promisedUntil(reply).After(after.Add(defaultSession)) {
			return fmt.Errorf("not renewed: %v", reply)
		}
		return nil
	})
	return least
}

// It is not parallel: with default settings there are only seconds to spare, which a dozen servers
// starting beside it would use up.
func TestDefaultLeasesSurviveALostLeaderAndAFiveSecondOutage(t *testing.T) {
	z := testbed.NewZooKeeper(t, testbed.ZooKeeperOptions{Bundled: true, Partitionable: true})
	z.Publish(t, lock.Definition{Ref: mutex, Type: lock.Mutex, Keyed: true})
	holders := make([]*defaultHolder, len(z.Servers))
	for i := range holders {
		l, err := startLinks(z.Servers)
		testbed.Must(t, err)
		defer l.each((*testbed.Proxy).Close)
		holders[i] = &defaultHolder{links: l, Sidecar: testbed.NewSidecar(t, testbed.SidecarOptions{ZooKeeper: l.connectString(), Tick: defaultTick})}
		holders[i].held = holders[i].MustAcquire(t, mutex.Name, fmt.Sprint("key=", i))
	}

	for range *leaderCuts {
		// There is a holder on each server, so the leader has one too.
		for i, h := range holders {
			h.moveTo(t, i)
		}
		// A lease has more time than usual just after a handshake.
		awaitRenewals(t, holders)
		leader, _ := roles(t, z)
		z.Isolate(leader)
		for _, h := range holders {
			for i, server := range z.Servers {
				if server == leader {
					h.links[i].Drop()
				}
			}
		}
		t.Logf("a lease was down to %v", awaitRenewals(t, holders))
		z.Heal()
		for _, h := range holders {
			h.links.heal()
		}
		awaitWholeQuorum(t, z)
	}

	leader, _ := roles(t, z)
	leader.Kill()
	awaitRenewals(t, holders)

	h := holders[0]
	h.links.drop()
	time.Sleep(5 * time.Second) // The length of the outage.
	h.links.heal()
	h.awaitRenewal(t)
	h.MustRelease(t, h.held.ID)
}

// moveTo returns once the sidecar is connected to that server.
func (h *defaultHolder) moveTo(t *testing.T, server int) {
	t.Helper()
	defer h.links.heal()
	for i, link := range h.links {
		if i != server {
			link.Refuse()
		}
	}
	testbed.Eventually(t, func() error { return h.Call(t.Context(), http.MethodGet, "/v1/locks", "").Want(http.StatusOK) })
}

// awaitRenewals returns the least that any holder had left meanwhile.
func awaitRenewals(t *testing.T, holders []*defaultHolder) time.Duration {
	t.Helper()
	left := make([]time.Duration, len(holders))
	var looking sync.WaitGroup
	for i, h := range holders {
		looking.Go(func() { t.Run(h.Pod, func(t *testing.T) { left[i] = h.awaitRenewal(t) }) })
	}
	if looking.Wait(); t.Failed() {
		t.FailNow()
	}
	return slices.Min(left)
}

func awaitWholeQuorum(t *testing.T, z *testbed.ZooKeeper) {
	t.Helper()
	testbed.Eventually(t, func() error {
		leader, followers := roles(t, z)
		if count, err := leader.Metric("zk_synced_followers"); err != nil || int(count) != len(followers) {
			return fmt.Errorf("the leader has %d followers (%w)", count, err)
		}
		return nil
	})
	testbed.Must(t, z.Start())
}
