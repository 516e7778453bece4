package robustness

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/zklease/zklease/api/v1alpha1"
	"github.com/zklease/zklease/internal/zookeeper/zksession"
	"github.com/zklease/zklease/test/testbed"
)

func TestWaiterWhoseNodeIsDeletedIsNotGrantedOnIt(t *testing.T) {
	c := sharedCluster(t)
	tree := asOperator(t, c.Stack)
	lock := declare(t, c.Stack, spec{})
	holder, robbed, third := c.newPod(t, longSession), c.newPod(t, longSession), c.newPod(t, longSession)
	held := holder.MustAcquire(t, lock.Name)
	holders := awaitNodes(t, tree, lock, 1)[0]
	robbedAnswer := queue(t, robbed.API, lock.Name, 1)
	waiters := slices.DeleteFunc(awaitNodes(t, tree, lock, 2), func(node string) bool { return node == holders })[0]
	thirdAnswer := queue(t, third.API, lock.Name, 2)

	_, err := tree.Write(zksession.Delete(waiters, zksession.AnyVersion))
	testbed.Must(t, err)
	holder.MustRelease(t, held.ID)
	successor := awaitGrant(t, thirdAnswer)

	awaitNodes(t, tree, lock, 2) // It has queued again.
	wantWaiting(t, robbedAnswer)
	third.MustRelease(t, successor.ID)
	wantHigherToken(t, successor, awaitGrant(t, robbedAnswer))
}

func TestWaiterWhoseSessionExpiredIsNotGrantedOnItsOldPlace(t *testing.T) {
	c := sharedCluster(t)
	tree := asOperator(t, c.Stack)
	k := c.newContest(t, c.newPod(t, longSession), c.newPod(t, shortSession))
	k.next.Freeze()
	awaitNodes(t, tree, k.lock, 1)
	k.holder.MustRelease(t, k.held.ID)
	successor := k.holder.MustAcquire(t, k.lock.Name)

	k.next.Thaw()
	awaitNodes(t, tree, k.lock, 2) // It has queued again.
	wantWaiting(t, k.waiter)
	k.holder.MustRelease(t, successor.ID)
	wantHigherToken(t, successor, awaitGrant(t, k.waiter))
}

func TestLostReplyToACreateLeavesOneEntry(t *testing.T) {
	for name, test := range map[string]struct {
		spec     spec
		options  []string
		lostNode string
		nodes    int
	}{
		"mutex":     {lostNode: "-lock-", nodes: 1},
		"writer":    {spec: spec{Type: v1alpha1.ReadWrite}, lostNode: "-__WRIT__", nodes: 1},
		"key":       {spec: spec{Keyed: true}, options: []string{"key=k"}, lostNode: "-lock-", nodes: 2},
		"gate":      {spec: semaphore(3), options: []string{"permits=3"}, lostNode: "/locks/_c_", nodes: 3},
		"3 permits": {spec: semaphore(3), options: []string{"permits=3"}, lostNode: "/leases/_c_", nodes: 3},
	} {
		t.Run(name, func(t *testing.T) {
			c := sharedCluster(t)
			tree := asOperator(t, c.Stack)
			lock := declare(t, c.Stack, test.spec)
			p := c.newPod(t, longSession, c.ZooKeeper.Servers[0])

			lost := p.links[0].LoseReply(test.lostNode)
			grant := p.MustAcquire(t, lock.Name, test.options...)
			select {
			case <-lost:
			case <-time.After(testbed.Patience):
				t.Fatal("no reply was lost")
			}
			awaitNodes(t, tree, lock, test.nodes)
			p.MustRelease(t, grant.ID)
			awaitNodes(t, tree, lock, 0)
			p.MustAcquire(t, lock.Name, test.options...)
		})
	}
}

func TestReleaseInAShortCutCompletesOnReconnect(t *testing.T) {
	c := sharedCluster(t)
	k := c.newContest(t, c.newPod(t, longSession), c.newPod(t, longSession))
	kept := k.holder.MustAcquire(t, declare(t, c.Stack, spec{}).Name)

	k.holder.links.each((*testbed.Proxy).Refuse)
	testbed.Must(t, k.holder.Release(t.Context(), k.held.ID).Want(http.StatusAccepted))
	wantWaiting(t, k.waiter)
	k.holder.links.heal()

	awaitGrant(t, k.waiter)
	// The session lives, so it was the delete that freed the lock.
	k.holder.MustRelease(t, kept.ID)
}

func TestCallersThatGiveUpDuringACutLeaveNothing(t *testing.T) {
	c := sharedCluster(t)
	tree := asOperator(t, c.Stack)
	lock := declare(t, c.Stack, spec{})
	p := c.newPod(t, longSession)
	p.MustRelease(t, p.MustAcquire(t, lock.Name).ID)
	kept := p.MustAcquire(t, declare(t, c.Stack, spec{}).Name)
	awaitNodes(t, tree, lock, 0)

	p.links.each(func(proxy *testbed.Proxy) { proxy.Stall(testbed.ToClient) })
	ctx, hangUp := context.WithCancel(t.Context())
	go p.Acquire(ctx, lock.Name)
	awaitNodes(t, tree, lock, 1)
	hangUp()
	// The promise is 2.25 s. What matters here is that the answer does not wait for ZooKeeper.
	reply := p.Acquire(t.Context(), lock.Name, "wait=0")
	if took := reply.Received.Sub(reply.Sent); reply.Status == http.StatusOK || reply.Err != nil || took > 6*time.Second {
		t.Errorf("got %v after %v, want a prompt refusal", reply, took)
	}

	p.links.each((*testbed.Proxy).Reset)
	p.links.heal()
	awaitNodes(t, tree, lock, 0)
	release(t, p.API, kept.ID)
}

func TestHundredCallersOfOneSidecarReachTheExactTotal(t *testing.T) {
	c := sharedCluster(t)
	lock := declare(t, c.Stack, spec{}).Name
	p := c.newPod(t, longSession)
	const callers, each = 100, 5
	var total atomic.Int64
	inParallel(t, callers, each, func(int) error {
		return withLock(t.Context(), p.API, lock, "", func() {
			seen := total.Load()
			time.Sleep(100 * time.Microsecond) // Room for an intruder to read the same number.
			total.Store(seen + 1)
		})
	})
	if got := total.Load(); got != callers*each {
		t.Errorf("counted to %d, want %d", got, callers*each)
	}
}

func TestKeysChurnWithoutAnError(t *testing.T) {
	for name, s := range map[string]spec{"mutex": {}, "semaphore": semaphore(1)} {
		t.Run(name, func(t *testing.T) {
			c := sharedCluster(t)
			s.Keyed = true
			lock := declare(t, c.Stack, s)
			pods := []*pod{c.newPod(t, longSession), c.newPod(t, longSession)}
			// With about as many keys as callers, each key's parent is forever being made and removed.
			var next atomic.Int64
			inParallel(t, 4, 100, func(caller int) error {
				return withLock(t.Context(), pods[caller%2].API, lock.Name, fmt.Sprint("key=", next.Add(1)%3), func() {})
			})
			awaitNodes(t, asOperator(t, c.Stack), lock, 0)
		})
	}
}

// inParallel has each caller do its work so many times, and fails the test at an error.
func inParallel(t *testing.T, callers, times int, work func(caller int) error) {
	t.Helper()
	var group errgroup.Group
	for caller := range callers {
		group.Go(func() (err error) {
			for i := 0; i < times && err == nil; i++ {
				err = work(caller)
			}
			return err
		})
	}
	testbed.Must(t, group.Wait())
}

func withLock(ctx context.Context, api testbed.API, lock, options string, work func()) error {
	ctx, cancel := context.WithTimeout(ctx, testbed.Patience)
	defer cancel()
	grant := api.Acquire(ctx, lock, options)
	if err := grant.Want(http.StatusOK); err != nil {
		return err
	}
	work()
	if reply := api.Release(ctx, grant.ID); reply.Status != http.StatusAccepted {
		return reply.Want(http.StatusNoContent)
	}
	return nil
}
