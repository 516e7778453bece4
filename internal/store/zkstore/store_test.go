package zkstore_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/zklease/zklease/internal/lock"
	"github.com/zklease/zklease/internal/zookeeper/zkformat"
	"github.com/zklease/zklease/internal/zookeeper/zksession"
	"github.com/zklease/zklease/internal/zookeeper/zktree"
	"github.com/zklease/zklease/test/testbed"
)

func TestLostRepliesLeaveNothingBehind(t *testing.T) {
	for name, c := range map[string]struct {
		def   lock.Definition
		claim lock.Claim
		// acquire is a part of the request whose reply is lost.
		acquire string
	}{
		"ticket":          {lock.Definition{Type: lock.Mutex}, lock.Claim{}, "-lock-"},
		"new key":         {lock.Definition{Type: lock.Mutex, Keyed: true}, lock.Claim{Key: "k"}, "-lock-"},
		"gate":            {lock.Definition{Type: lock.Semaphore, Permits: 3, Keyed: true}, lock.Claim{Key: "k", Permits: 1}, "-lock-"},
		"several permits": {lock.Definition{Type: lock.Semaphore, Permits: 3, Keyed: true}, lock.Claim{Key: "k", Permits: 3}, "-lease-"},
	} {
		t.Run(name, func(t *testing.T) {
			p := newTree(t, c.def).newPod("a")
			site := p.Site(c.claim.Key)
			parent, nodes := site.Queue, 1
			if site.Leases != "" {
				parent, nodes = site.Leases, c.claim.Permits
			}
			lost := p.link.LoseReply(c.acquire)
			grant := p.mustAcquire(c.claim)
			<-lost
			held := p.awaitChildren(parent, nodes)

			p.link.LoseReply(held[0])
			testbed.Must(t, grant.Release(t.Context()))
			p.awaitChildren(p.Path, 0)
		})
	}
}

func TestATicketThatCannotBeReadAfterALostReplyIsRemoved(t *testing.T) {
	p := newTree(t, lock.Definition{Type: lock.Mutex}).newPod("a")
	p.ACL = zk.WorldACL(zk.PermWrite)
	testbed.Must(t, zktree.Publish(p.admin, &p.Published, zksession.AnyVersion, anyone))
	p.link.LoseReply("-lock-")
	if _, err := p.acquire(t.Context(), lock.Claim{}); !errors.Is(err, lock.ErrUnavailable) {
		t.Fatalf("got %v, want ZooKeeper's refusal", err)
	}
	p.awaitChildren(p.Path, 0)
}

func TestDowngradeSurvivesALostReplyAndKeepsItsPlace(t *testing.T) {
	tr := newTree(t, lock.Definition{Type: lock.ReadWrite})
	a, b := tr.newPod("a"), tr.newPod("b")
	grant := a.mustAcquire(lock.Claim{Mode: lock.Write})
	writer := b.queue(lock.Claim{Mode: lock.Write})
	tr.awaitChildren(tr.Path, 2)

	a.link.LoseReply(string(zkformat.KindRead))
	testbed.Must(t, grant.Downgrade(t.Context()))
	occupancy, err := b.occupancy()
	if err != nil || len(occupancy.Holders) != 1 || occupancy.Holders[0].Pod != "a" || occupancy.Holders[0].Mode != lock.Read || len(occupancy.Waiters) != 1 {
		t.Fatalf("got %+v (%v), want a reading and b waiting", occupancy, err)
	}
	testbed.Must(t, grant.Release(t.Context()))
	_, err = writer()
	testbed.Must(t, err)
}

func TestHolderLearnsThatItsNodeWasDeleted(t *testing.T) {
	p := newTree(t, lock.Definition{Type: lock.Mutex}).newPod("a")
	grant := p.mustAcquire(lock.Claim{})
	p.delete(p.awaitChildren(p.Path, 1)[0])
	testbed.Eventually(t, func() error {
		if grant.ValidFor() > 0 {
			return errors.New("the grant is still valid")
		}
		return nil
	})
	if err := grant.Release(t.Context()); !errors.Is(err, lock.ErrLost) {
		t.Fatalf("the release gave %v", err)
	}
}

func TestWaiterWhoseNodeWasDeletedIsNotGranted(t *testing.T) {
	tr := newTree(t, lock.Definition{Type: lock.Mutex})
	holder := tr.newPod("a").mustAcquire(lock.Claim{})
	held := tr.awaitChildren(tr.Path, 1)[0]
	waiter := tr.newPod("b").queue(lock.Claim{})
	dead := slices.DeleteFunc(tr.awaitChildren(tr.Path, 2), func(node string) bool { return node == held })[0]
	tr.delete(dead)

	testbed.Must(t, holder.Release(t.Context()))
	if _, err := waiter(); !errors.Is(err, lock.ErrLost) {
		t.Fatalf("got %v, want its place reported lost", err)
	}
}

func TestStaleDefinitionGrantsNothing(t *testing.T) {
	p := newTree(t, lock.Definition{Type: lock.Semaphore, Permits: 1}).newPod("a")
	stale, err := p.Definition(t.Context(), p.Ref)
	testbed.Must(t, err)

	// The pod does not hear that the lock is made anew, with the same version in ZooKeeper.
	p.link.Stall(testbed.ToClient)
	testbed.Must(t, zktree.Withdraw(p.admin, p.Ref, 0))
	p.UID = "second"
	testbed.Must(t, zktree.Publish(p.admin, &p.Published, zktree.Unpublished, anyone))
	claim := p.complete(lock.Claim{Lock: stale, Permits: 1})
	ctx, cancel := context.WithTimeout(t.Context(), 500*time.Millisecond)
	defer cancel()
	if _, err := p.Acquire(ctx, claim); !errors.Is(err, lock.ErrUnavailable) {
		t.Fatalf("got %v without an answer from ZooKeeper", err)
	}
	p.link.Heal()
	claim.Current = func(context.Context) (*lock.Definition, error) { return nil, lock.ErrDeleted }
	if _, err := p.Acquire(t.Context(), claim); !errors.Is(err, lock.ErrDeleted) {
		t.Fatalf("got %v, want the lock reported deleted", err)
	}
	if _, stat, _ := p.admin.Get(p.Path); stat.Cversion != 0 {
		t.Fatal("the stale sidecar made nodes")
	}
}

func TestCallersKeepTheirOrderWhileALockIsSuspended(t *testing.T) {
	p := newTree(t, lock.Definition{Type: lock.Mutex}).newPod("a")
	stamp := zkformat.StampPath(p.Ref, p.Encode())
	p.delete(stamp)
	var outcomes []func() (lock.Grant, error)
	for range 5 {
		outcomes = append(outcomes, p.queue(lock.Claim{}))
		// Only callers this far apart are promised an order.
		time.Sleep(100 * time.Millisecond)
	}
	_, err := p.admin.Write(zksession.Create(stamp, nil, anyone, 0))
	testbed.Must(t, err)
	for _, outcome := range outcomes {
		grant, err := outcome()
		testbed.Must(t, err)
		testbed.Must(t, grant.Release(t.Context()))
	}
}

func TestMostPermitsOnTheLongestKey(t *testing.T) {
	p := newTree(t, lock.Definition{Type: lock.Semaphore, Permits: 1000, Keyed: true}).newPod("a")
	claim := lock.Claim{Key: strings.Repeat("🔒", 64), Permits: 1000}
	grant := p.mustAcquire(claim)
	occupancy, err := p.occupancy()
	if err != nil || len(occupancy.Holders) != 1 || occupancy.Held() != 1000 || occupancy.Holders[0].Key != claim.Key {
		t.Fatalf("got %+v (%v), want one holder of 1000 permits", occupancy, err)
	}
	testbed.Must(t, grant.Release(t.Context()))
	p.awaitChildren(p.Path, 0)
}

func TestCallerThatLeavesDuringItsCreateLeavesNoNode(t *testing.T) {
	p := newTree(t, lock.Definition{Type: lock.Mutex}).newPod("a")
	testbed.Must(t, p.mustAcquire(lock.Claim{}).Release(t.Context()))
	p.link.Stall(testbed.ToClient)
	ctx, hangUp := context.WithCancel(t.Context())
	outcome := make(chan error)
	go func() {
		_, err := p.acquire(ctx, lock.Claim{})
		outcome <- err
	}()
	p.awaitChildren(p.Path, 1)
	hangUp()
	if err := <-outcome; !errors.Is(err, lock.ErrUnavailable) {
		t.Fatalf("got %v, want the store reported out of reach", err)
	}
	p.link.Heal()
	p.awaitChildren(p.Path, 0)
}

func TestWaitsBehindAForeignNodeThatItCannotRead(t *testing.T) {
	p := newTree(t, lock.Definition{Type: lock.Mutex}).newPod("a")
	made, err := p.admin.Write(zksession.Create(p.Path+"/x-lock-", nil, zk.DigestACL(zk.PermAll, "them", "secret"), zk.FlagEphemeral|zk.FlagSequence))
	testbed.Must(t, err)
	if _, err := p.acquire(t.Context(), lock.Claim{Deadline: time.Now()}); !errors.Is(err, lock.ErrBusy) {
		t.Fatalf("got %v, want busy", err)
	}
	waiter := p.queue(lock.Claim{})
	p.awaitChildren(p.Path, 2)
	p.delete(made[0].Path)
	_, err = waiter()
	testbed.Must(t, err)
}

func TestNoteFollowsTheCallers(t *testing.T) {
	p := newTree(t, lock.Definition{Type: lock.Mutex}).newPod("a")
	var callers atomic.Pointer[lock.Callers]
	callers.Store(&lock.Callers{Front: []lock.Caller{{Owner: "first"}}})
	p.mustAcquire(lock.Claim{Callers: callers.Load})
	callers.Store(&lock.Callers{Front: []lock.Caller{{Owner: "second"}}, Behind: []lock.Caller{{Owner: "third"}}})
	testbed.Eventually(t, func() error {
		got, err := p.occupancy()
		if err == nil && (len(got.Waiters) != 1 || got.Waiters[0].Owner != "third" || got.Holders[0].Owner != "second") {
			return fmt.Errorf("got %+v", got)
		}
		return err
	})
}

func TestMissingDefinitionIsAnOutageUntilTheOperatorServes(t *testing.T) {
	p := newTree(t, lock.Definition{Type: lock.Mutex}).newPod("a")
	absent := lock.Ref{Namespace: "default", Name: "absent"}
	if _, err := p.Definition(t.Context(), absent); !errors.Is(err, lock.ErrUnknownLock) {
		t.Fatalf("got %v, want an unknown lock", err)
	}
	p.delete(zkformat.Serving)
	ctx, cancel := context.WithTimeout(t.Context(), time.Second)
	defer cancel()
	if _, err := p.Definition(ctx, absent); !errors.Is(err, lock.ErrUnavailable) {
		t.Fatalf("got %v, want an outage", err)
	}
}

func TestManyTriesAtOnceAllFindTheirFreePermits(t *testing.T) {
	const tries = 40
	p := newTree(t, lock.Definition{Type: lock.Semaphore, Permits: tries}).newPod("a")
	testbed.Must(t, p.mustAcquire(lock.Claim{Permits: 1}).Release(t.Context()))
	var outcomes []func() (lock.Grant, error)
	for range tries {
		outcomes = append(outcomes, p.queue(lock.Claim{Permits: 1, Deadline: time.Now()}))
	}
	for _, outcome := range outcomes {
		_, err := outcome()
		testbed.Must(t, err)
	}
}
