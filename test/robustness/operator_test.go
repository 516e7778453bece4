package robustness

import (
	"net/http"
	"testing"
	"time"

	"github.com/zklease/zklease/api/v1alpha1"
	"github.com/zklease/zklease/test/testbed"
	"github.com/zklease/zklease/test/testbed/kube"
)

func TestOperatorRestartGrantsNothingOnAFullSemaphore(t *testing.T) {
	c := wholeCluster(t)
	lock := declare(t, c.Stack, semaphore(2)).Name
	a, b := c.newPod(t, longSession), c.newPod(t, longSession)
	first, second := a.MustAcquire(t, lock), b.MustAcquire(t, lock)
	waiter := queue(t, b.API, lock, 1)

	c.Operator.Kill()
	wantBusy(t, a.API, lock)
	testbed.Must(t, c.Operator.Start())
	declare(t, c.Stack, spec{}) // Ready shows that it is at work again.
	wantBusy(t, a.API, lock)
	wantWaiting(t, waiter)

	// Locks need no operator.
	c.Operator.Kill()
	a.MustRelease(t, first.ID)
	awaitGrant(t, waiter)
	wantBusy(t, a.API, lock)
	b.MustRelease(t, second.ID)
}

func TestPermitsGoFromZeroToOneToThreeToOne(t *testing.T) {
	c := sharedCluster(t)
	lock := declare(t, c.Stack, semaphore(0))
	p := c.newPod(t, longSession)
	var waiters []<-chan testbed.Reply
	for i := range 4 {
		waiters = append(waiters, queue(t, p.API, lock.Name, i+1))
	}

	testbed.Must(t, resize(t.Context(), c.Stack, lock, 1))
	holders := []testbed.Reply{awaitGrant(t, waiters[0])}
	wantBusy(t, p.API, lock.Name)
	wantWaiting(t, waiters[1])

	testbed.Must(t, resize(t.Context(), c.Stack, lock, 3))
	holders = append(holders, awaitGrant(t, waiters[1]), awaitGrant(t, waiters[2]))

	testbed.Must(t, resize(t.Context(), c.Stack, lock, 1))
	for _, holder := range holders {
		wantBusy(t, p.API, lock.Name)
		wantWaiting(t, waiters[3])
		p.MustRelease(t, holder.ID)
	}
	awaitGrant(t, waiters[3])
}

func TestTokensRiseWhenALockIsDeletedAndMadeAgain(t *testing.T) {
	c := sharedCluster(t)
	lock := declare(t, c.Stack, spec{})
	p := c.newPod(t, longSession)
	before := p.MustAcquire(t, lock.Name)
	p.MustRelease(t, before.ID)
	testbed.Must(t, recreate(t.Context(), c.Stack, lock))
	var after testbed.Reply
	testbed.Eventually(t, func() error { // Its server may be a moment behind the operator's.
		after = p.Acquire(t.Context(), lock.Name)
		return after.Want(http.StatusOK)
	})
	wantHigherToken(t, before, after)
}

func TestAllRecoversUnaidedWhenZooKeeperLosesItsData(t *testing.T) {
	t.Parallel()
	stack := kube.NewStack(t, kube.StackOptions{
		ZooKeeper: testbed.ZooKeeperOptions{MaxSession: 20 * time.Second},
	})
	lock := declare(t, stack, spec{Fairness: v1alpha1.FairnessStrict}).Name
	holder := stack.NewSidecar(t, testbed.SidecarOptions{SessionTimeout: longSession})
	// Enough writes that the new tree's own counter cannot catch up by chance.
	for range 100 {
		holder.MustRelease(t, holder.MustAcquire(t, lock).ID)
	}
	held := holder.MustAcquire(t, lock)
	promised := follow(t, holder.API, held)
	// A frozen holder cannot be warned, so its whole promise has to be waited out.
	holder.Freeze()

	testbed.Must(t, stack.ZooKeeper.Wipe())
	testbed.Must(t, stack.ZooKeeper.Start())
	newcomer := stack.NewSidecar(t, testbed.SidecarOptions{SessionTimeout: longSession})
	answer := make(chan testbed.Reply, 1)
	go func() { answer <- newcomer.Acquire(t.Context(), lock) }()
	successor := awaitGrant(t, answer)
	promised.wantOverBefore(t, successor)
	wantHigherToken(t, held, successor)

	holder.Thaw()
	testbed.Must(t, holder.Look(t.Context(), held.ID).Want(http.StatusGone))
	wantBusy(t, holder.API, lock)
	newcomer.MustRelease(t, successor.ID)
	wantHigherToken(t, successor, holder.MustAcquire(t, lock))
}
