package robustness

import (
	"bufio"
	"encoding/json"
	"net/http"
	"sync"
	"testing"
	"time"

	"github.com/zklease/zklease/api/v1alpha1"
	"github.com/zklease/zklease/test/testbed"
)

// promises keeps asking about a lease, as a careful holder would, and remembers the furthest.
type promises struct {
	mu       sync.Mutex
	promised time.Time
}

func follow(t *testing.T, api testbed.API, grant testbed.Reply) *promises {
	p := &promises{promised: promisedUntil(grant)}
	go func() {
		for reply := grant; reply.Status == http.StatusOK; reply = api.Look(t.Context(), grant.ID) {
			p.mu.Lock()
			if until := promisedUntil(reply); until.After(p.promised) {
				p.promised = until
			}
			p.mu.Unlock()
			time.Sleep(20 * time.Millisecond)
		}
	}()
	return p
}

func (p *promises) wantOverBefore(t *testing.T, successor testbed.Reply) {
	t.Helper()
	p.mu.Lock()
	defer p.mu.Unlock()
	if overlap := p.promised.Sub(successor.Received); overlap > 0 {
		t.Errorf("two holders: the successor was granted while the holder still had a promise of %v", overlap)
	}
}

// contest is a mutex that one pod holds and another waits for.
type contest struct {
	lock         *v1alpha1.DistributedLock
	holder, next *pod
	held         testbed.Reply
	promises     *promises
	waiter       <-chan testbed.Reply
}

func (c *cluster) newContest(t *testing.T, holder, next *pod) *contest {
	t.Helper()
	k := &contest{lock: declare(t, c.Stack, spec{}), holder: holder, next: next}
	k.held = holder.MustAcquire(t, k.lock.Name)
	k.promises = follow(t, holder.API, k.held)
	k.waiter = queue(t, next.API, k.lock.Name, 1)
	return k
}

// awaitSuccessor checks that the lock passes on only after the holder's promises have run out.
func (k *contest) awaitSuccessor(t *testing.T) testbed.Reply {
	t.Helper()
	successor := awaitGrant(t, k.waiter)
	k.promises.wantOverBefore(t, successor)
	wantHigherToken(t, k.held, successor)
	return successor
}

func (k *contest) wantLost(t *testing.T) {
	t.Helper()
	testbed.Must(t, k.holder.Look(t.Context(), k.held.ID).Want(http.StatusGone))
}

// wantStaysLost checks, once the fault has ended, that the old holder neither returns nor frees its successor.
func (k *contest) wantStaysLost(t *testing.T, successor testbed.Reply) {
	t.Helper()
	wantBusy(t, k.holder.API, k.lock.Name)
	k.wantLost(t)
	testbed.Must(t, k.holder.Release(t.Context(), k.held.ID).Want(http.StatusGone))
	wantBusy(t, k.holder.API, k.lock.Name)
	k.next.MustRelease(t, successor.ID)
	wantHigherToken(t, successor, k.holder.MustAcquire(t, k.lock.Name))
}

func TestHolderHearsFirstWhenItsLinkDropsPackets(t *testing.T) {
	c := sharedCluster(t)
	k := c.newContest(t, c.newPod(t, shortSession), c.newPod(t, longSession))
	watch, err := k.holder.Open(t.Context(), http.MethodGet, "/v1/leases/"+k.held.ID+"/watch", "")
	testbed.Must(t, err)
	defer watch.Body.Close()

	k.holder.links.drop()
	successor := k.awaitSuccessor(t)
	k.wantLost(t)

	var last testbed.Lease
	lines := bufio.NewScanner(watch.Body)
	for lines.Scan() {
		testbed.Must(t, json.Unmarshal(lines.Bytes(), &last))
	}
	if last.State != "lost" || lines.Err() == nil {
		t.Errorf("the watch ended with %+v and the error %v, want lost and an abort", last, lines.Err())
	}
	k.holder.links.heal()
	k.wantStaysLost(t, successor)
}

func TestHolderHearsFirstWhenItsRequestsStall(t *testing.T) {
	c := sharedCluster(t)
	k := c.newContest(t, c.newPod(t, shortSession), c.newPod(t, longSession))
	k.holder.links.each(func(p *testbed.Proxy) { p.Stall(testbed.ToServer) })
	successor := k.awaitSuccessor(t)
	k.wantLost(t)
	k.holder.links.heal()
	k.wantStaysLost(t, successor)
}

func TestHolderHearsFirstOnACutOffFollower(t *testing.T) {
	c := wholeCluster(t)
	_, followers := roles(t, c.ZooKeeper)
	c.testStrandedHolder(t, followers[0], c.ZooKeeper.Isolate)
}

func TestHolderHearsFirstOnADeposedLeader(t *testing.T) {
	c := wholeCluster(t)
	leader, _ := roles(t, c.ZooKeeper)
	c.testStrandedHolder(t, leader, c.ZooKeeper.Depose)
}

// testStrandedHolder cuts the holder's only server off from its peers. It goes on answering for a while.
func (c *cluster) testStrandedHolder(t *testing.T, server *testbed.Server, cut func(*testbed.Server)) {
	k := c.newContest(t, c.newPod(t, shortSession, server), c.newPod(t, longSession, others(c.ZooKeeper, server)...))
	cut(server)
	successor := k.awaitSuccessor(t)
	k.wantLost(t)
	c.ZooKeeper.Heal()
	k.wantStaysLost(t, successor)
}

func TestFrozenSidecarWakesUpKnowingItHasLost(t *testing.T) {
	c := sharedCluster(t)
	k := c.newContest(t, c.newPod(t, shortSession), c.newPod(t, longSession))
	k.holder.Freeze()
	successor := k.awaitSuccessor(t)
	// With the link down, only its own clock can tell it.
	k.holder.links.drop()
	k.holder.Thaw()
	k.wantLost(t)
	k.holder.links.heal()
	k.wantStaysLost(t, successor)
}

func TestRestartedSidecarDoesNotCutItsPromisesShort(t *testing.T) {
	for name, end := range map[string]func(*testbed.Process){
		"killed": (*testbed.Process).Kill, "terminated": (*testbed.Process).Stop,
	} {
		t.Run(name, func(t *testing.T) {
			c := sharedCluster(t)
			k := c.newContest(t, c.newPod(t, shortSession), c.newPod(t, longSession))
			end(&k.holder.Process)
			testbed.Must(t, k.holder.Start())
			k.wantLost(t)
			k.wantStaysLost(t, k.awaitSuccessor(t))
		})
	}
}

func TestOldLeasesStayLostWhenZooKeeperReturnsWithTheirNodes(t *testing.T) {
	c := wholeCluster(t)
	k := c.newContest(t, c.newPod(t, shortSession), c.newPod(t, longSession))
	c.ZooKeeper.Kill()
	time.Sleep(shortSession) // The length of the outage.
	k.wantLost(t)
	testbed.Must(t, c.ZooKeeper.Start())
	k.wantStaysLost(t, k.awaitSuccessor(t))
}

func TestLeasesAndTokensSurviveARollingRestart(t *testing.T) {
	c := wholeCluster(t)
	k := c.newContest(t, c.newPod(t, longSession), c.newPod(t, longSession))
	other := declare(t, c.Stack, spec{}).Name
	last := k.next.MustAcquire(t, other)
	leader, followers := roles(t, c.ZooKeeper)
	for _, server := range append(followers, leader) {
		server.Stop()
		testbed.Must(t, server.Start())
		release(t, k.next.API, last.ID)
		grant := k.next.MustAcquire(t, other)
		wantHigherToken(t, last, grant)
		last = grant
	}
	wantWaiting(t, k.waiter)
	release(t, k.holder.API, k.held.ID)
	wantHigherToken(t, k.held, awaitGrant(t, k.waiter))
}

// release fails unless the lease was held to the end. The sidecar may still be reconnecting.
func release(t *testing.T, api testbed.API, id string) {
	t.Helper()
	if reply := api.Release(t.Context(), id); reply.Status != http.StatusAccepted {
		testbed.Must(t, reply.Want(http.StatusNoContent))
	}
}
