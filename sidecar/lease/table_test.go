package lease_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/zklease/zklease/internal/lock"
	"github.com/zklease/zklease/sidecar/lease"
	"github.com/zklease/zklease/sidecar/turns"
	"github.com/zklease/zklease/test/testbed"
)

// These tests are about callers that wait, which the model has none of. They run in virtual time.

func request(names ...string) lease.Request {
	request := lease.Request{Options: lease.Options{Wait: lease.Forever}}
	for _, name := range names {
		request.Locks = append(request.Locks, lease.Want{Ref: ref(name)})
	}
	return request
}

type outcome struct {
	*lease.Lease
	err error
}

// queue returns once the request is answered or waits.
func queue(ctx context.Context, table *lease.Table, request lease.Request) <-chan outcome {
	done := make(chan outcome, 1)
	go func() {
		held, err := table.Acquire(ctx, request)
		done <- outcome{held, err}
	}()
	synctest.Wait()
	return done
}

func mustAcquire(t *testing.T, table *lease.Table, names ...string) *lease.Lease {
	t.Helper()
	held, err := table.Acquire(t.Context(), request(names...))
	testbed.Must(t, err)
	return held
}

func wantError(t *testing.T, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Fatalf("got %v, want %v", got, want)
	}
}

func (c *cluster) wantUse(t *testing.T, name string, held, waiting int) {
	t.Helper()
	synctest.Wait()
	if got := c.occupancy(lease.Want{Ref: ref(name)}); got.Held() != held || len(got.Waiters) != waiting {
		t.Fatalf("%s has %+v, want %d held and %d waiting", name, got, held, waiting)
	}
}

func TestATTLCountsFromTheGrant(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		table := newCluster().newTable("a")
		first, timed := mustAcquire(t, table, "mutex"), request("mutex")
		timed.TTL = time.Second
		waiter := queue(t.Context(), table, timed)
		time.Sleep(time.Hour)
		testbed.Must(t, table.Release(first.ID))
		if got := <-waiter; got.err != nil || got.ValidFor != time.Second {
			t.Fatalf("got %+v", got)
		}
	})
}

func TestOneWaitCoversAllLocksOfARequest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCluster()
		table := c.newTable("a")
		first, both := mustAcquire(t, table, "mutex"), request("mutex", "reentrant")
		mustAcquire(t, table, "reentrant")
		both.Wait = time.Minute
		began, waiter := time.Now(), queue(t.Context(), table, both)
		time.Sleep(40 * time.Second)
		testbed.Must(t, table.Release(first.ID))
		wantError(t, (<-waiter).err, lock.ErrBusy)
		if waited := time.Since(began); waited != time.Minute {
			t.Errorf("answered after %v", waited)
		}
		c.wantUse(t, "mutex", 0, 0)
	})
}

func TestAMultiLockStartsOverIfAnEarlyLockSlipsAway(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCluster()
		a, b := c.newTable("a"), c.newTable("b")
		late := mustAcquire(t, b, "reentrant")
		waiter := queue(t.Context(), a, request("mutex", "reentrant"))
		c.revokeGrant(c.newestGrant(lease.Want{Ref: ref("mutex")}).Token())
		early := mustAcquire(t, b, "mutex")

		testbed.Must(t, b.Release(late.ID))
		c.wantUse(t, "reentrant", 0, 0)
		c.wantUse(t, "mutex", 1, 1)
		testbed.Must(t, b.Release(early.ID))
		if got := <-waiter; got.err != nil || got.Locks[0].Token <= early.Locks[0].Token {
			t.Fatalf("got %+v after %+v", got, early)
		}
	})
}

func TestAMultiLockFailsIfAnEarlyLockIsDeleted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCluster()
		table := c.newTable("a")
		late := mustAcquire(t, table, "reentrant")
		waiter := queue(t.Context(), table, request("mutex", "reentrant"))
		c.locks.Close(ref("mutex"), "")
		testbed.Must(t, table.Release(late.ID))
		wantError(t, (<-waiter).err, lock.ErrDeleted)
		c.wantUse(t, "reentrant", 0, 0)
	})
}

func TestACallerThatHasLeftIsGrantedNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCluster()
		ctx, hangUp := context.WithCancel(t.Context())
		hangUp()
		if held, err := c.newTable("a").Acquire(ctx, request("mutex", "semaphore")); err == nil {
			t.Fatalf("got %+v", held)
		}
		c.wantUse(t, "mutex", 0, 0)
		c.wantUse(t, "semaphore", 0, 0)
	})
}

func TestARetryCarriesOnWhenTheFirstCallerLeaves(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCluster()
		table := c.newTable("a")
		held, keyed := mustAcquire(t, table, "mutex"), request("mutex")
		keyed.IdempotencyKey = "key"
		ctx, hangUp := context.WithCancel(t.Context())
		queue(ctx, table, keyed)
		retry := queue(t.Context(), table, keyed)
		c.wantUse(t, "mutex", 1, 1)
		hangUp()
		c.wantUse(t, "mutex", 1, 1)
		testbed.Must(t, table.Release(held.ID))
		testbed.Must(t, (<-retry).err)
	})
}

func TestAWatchProlongsWhatARevokedHolderWasPromised(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		table := newCluster().newTable("a")
		held := mustAcquire(t, table, "mutex")
		watch, err := table.Watch(held.ID)
		testbed.Must(t, err)
		time.Sleep(time.Minute)
		promised := time.Now().Add(watch.Now().ValidFor)

		revoke(table, held.ID, "an admin took it")
		<-watch.Ended
		if last := watch.Now(); last.State != lease.Lost || last.Reason != "an admin took it" || last.ValidFor != 0 {
			t.Errorf("got %+v", last)
		}
		if next := mustAcquire(t, table, "mutex"); !next.Granted.Equal(promised.Add(deliveryTime)) {
			t.Errorf("passed on at %v, and was promised until %v", next.Granted, promised)
		}
	})
}

func TestAMultiLockIsNotGrantedOnASemaphoreThatWasPausedMeanwhile(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCluster()
		testbed.Must(t, c.locks.Declare(lock.Definition{Ref: ref("z"), Type: lock.Mutex}))
		table := c.newTable("a")
		held := mustAcquire(t, table, "z")
		both := lease.Request{Locks: []lease.Want{{Ref: ref("semaphore")}, {Ref: ref("z")}}, Options: lease.Options{Wait: time.Minute}}
		outcome := queue(t.Context(), table, both)
		testbed.Must(t, c.locks.Declare(lock.Definition{Ref: ref("semaphore"), Type: lock.Semaphore}))
		testbed.Must(t, table.Release(held.ID))
		wantError(t, (<-outcome).err, lock.ErrBusy)
	})
}

func TestARiderIsNotGivenThePermitOfASemaphoreThatWasPaused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCluster()
		store := c.locks.Store(lock.Pod{Namespace: "default"})
		table := newTable(store, turns.New(store), "a")
		// Brief holds make standing by worthwhile.
		for range 20 {
			testbed.Must(t, table.Release(mustAcquire(t, table, "semaphore").ID))
		}
		held := mustAcquire(t, table, "semaphore")
		queue(t.Context(), table, request("semaphore"))
		if _, waiting := table.Peek(); waiting != 1 {
			t.Fatalf("%d callers wait, want one to stand by", waiting)
		}
		testbed.Must(t, c.locks.Declare(lock.Definition{Ref: ref("semaphore"), Type: lock.Semaphore}))
		testbed.Must(t, table.Release(held.ID))
		time.Sleep(time.Second)
		c.wantUse(t, "semaphore", 0, 1)
	})
}

func TestARetryKeepsItsOwnDeadline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		table := newCluster().newTable("a")
		mustAcquire(t, table, "mutex")
		began := time.Now()
		ask := func(wait time.Duration) <-chan outcome {
			keyed := request("mutex")
			keyed.IdempotencyKey, keyed.Wait = "key", wait
			return queue(t.Context(), table, keyed)
		}
		first, shorter, longer := ask(time.Minute), ask(10*time.Second), ask(time.Hour)
		for i, want := range []time.Duration{10 * time.Second, time.Minute, time.Hour} {
			wantError(t, (<-[]<-chan outcome{shorter, first, longer}[i]).err, lock.ErrBusy)
			if waited := time.Since(began); waited < want || waited > want+250*time.Millisecond {
				t.Errorf("wait=%v was answered after %v", want, waited)
			}
		}
	})
}

func TestStatusNamesWhoeverHoldsNow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCluster()
		table, again := c.newTable("a"), request("reentrant")
		outer := mustAcquire(t, table, "reentrant")
		again.Reenter, again.Owner, again.IdempotencyKey = outer.ID, "inner", "key"
		testbed.Must(t, (<-queue(t.Context(), table, again)).err)
		testbed.Must(t, table.Release(outer.ID))
		time.Sleep(time.Second)
		testbed.Must(t, (<-queue(t.Context(), table, again)).err)
		if holder := c.occupancy(again.Locks[0]).Holders[0]; holder.Owner != "inner" || !holder.Asked.Equal(time.Now()) {
			t.Fatalf("the holder is %+v", holder)
		}
	})
}

func TestCloseTellsEveryoneAndFreesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCluster()
		table := c.newTable("a")
		held := mustAcquire(t, table, "mutex")
		waiter := queue(t.Context(), table, request("mutex"))
		table.Close()
		wantError(t, (<-waiter).err, lock.ErrUnavailable)
		wantError(t, (<-queue(t.Context(), table, request("semaphore"))).err, lock.ErrUnavailable)
		_, err := table.Get(held.ID)
		wantError(t, err, lock.ErrLost)
		c.wantUse(t, "mutex", 1, 0)
	})
}

func TestARestartedSidecarKnowsItsOwnOldLeases(t *testing.T) {
	c := newCluster()
	held := mustAcquire(t, c.newTable("a"), "mutex")
	if err := c.newTable("a").Release(held.ID); !errors.Is(err, lock.ErrLost) || !strings.Contains(err.Error(), "restarted") {
		t.Errorf("got %v", err)
	}
	wantError(t, c.newTable("a").Release(held.ID[:len(held.ID)-1]), lock.ErrUnknownLease)
	wantError(t, c.newTable("b").Release(held.ID), lock.ErrUnknownLease)
}

func TestOnlySoManyLostLeasesAreRemembered(t *testing.T) {
	table := newCluster().newTable("a")
	var ids []string
	for range lease.Capacity + 1 {
		ids = append(ids, mustAcquire(t, table, "mutex").ID)
		table.Reclaim(lock.Containers{{Name: "app", DeadBefore: time.Now().Add(time.Second)}})
	}
	wantError(t, table.Release(ids[0]), lock.ErrUnknownLease)
	wantError(t, table.Release(ids[1]), lock.ErrLost)
}
