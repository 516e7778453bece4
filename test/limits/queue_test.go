package limits

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/zklease/zklease/internal/lock"
	"github.com/zklease/zklease/internal/zookeeper/zkformat"
	"github.com/zklease/zklease/internal/zookeeper/zksession"
	"github.com/zklease/zklease/test/testbed"
)

const waiters = 2000

func TestLongQueueCostsInProportionToItsLength(t *testing.T) {
	def := declare(t, zooKeeper, lock.Definition{Type: lock.Semaphore, Permits: 1, Strict: true})
	pods := []pod{newPod(t), newPod(t), newPod(t)}
	held := pods[0].MustAcquire(t, def.Name)
	var holding atomic.Int64
	holding.Store(1)
	goOn := make(chan struct{})
	queued := gather(t, waiters, func(ctx context.Context, i int) testbed.Reply {
		p := pods[i%len(pods)]
		reply := p.Acquire(ctx, def.Name)
		if reply.Status != http.StatusOK {
			return reply
		}
		if holders := holding.Add(1); holders > 2 {
			t.Errorf("%d holders", holders)
		}
		select {
		case <-goOn:
		case <-ctx.Done():
		}
		holding.Add(-1)
		return p.Release(ctx, reply.ID)
	})
	awaitNodes(t, zooKeeper, queueOf(def), waiters)

	def.Permits++
	zooKeeper.Publish(t, def)
	awaitNodes(t, zooKeeper, queueOf(def), waiters-1)
	wantRead(t, 2, "queueing and a resize", pods...)

	for _, p := range pods {
		p.link.Reset()
	}
	testbed.Eventually(t, func() error { return pods[0].Acquire(t.Context(), def.Name, "wait=0").Want(http.StatusConflict) })
	wantRead(t, 3, "a broken connection", pods...)

	holding.Add(-1)
	pods[0].MustRelease(t, held.ID)
	close(goOn)
	queued.wantAll(t, http.StatusNoContent)
	wantRead(t, 20, "serving them all", pods...)
}

func TestWritersAndReadersOfALongQueueExcludeEachOther(t *testing.T) {
	def := declare(t, zooKeeper, lock.Definition{Type: lock.ReadWrite, Strict: true})
	pods := []pod{newPod(t), newPod(t)}
	held := pods[0].MustAcquire(t, def.Name)
	const count, writer = 600, 1 << 20
	var inside atomic.Int64
	queued := gather(t, count, func(ctx context.Context, i int) testbed.Reply {
		p, mode := pods[i%len(pods)], []string{"write", "write", "read"}[i%3]
		reply, weight := p.Acquire(ctx, def.Name, "mode="+mode), map[string]int64{"read": 1, "write": writer}[mode]
		if now := inside.Add(weight); now > writer {
			t.Errorf("a caller may %s beside others: %#x", mode, now)
		}
		if mode == "write" && i%5 == 0 {
			// The writer behind it has a listing without the reader that this leaves.
			reader := p.Acquire(ctx, def.Name, "mode=read", "reenter="+reply.ID)
			inside.Add(1 - weight)
			p.Release(ctx, reply.ID)
			p.Acquire(ctx, def.Name, "wait=0") // It takes long enough for that writer to look.
			reply, weight = reader, 1
		}
		inside.Add(-weight)
		return p.Release(ctx, reply.ID)
	})
	awaitNodes(t, zooKeeper, queueOf(def), count+1)
	pods[0].MustRelease(t, held.ID)
	queued.wantAll(t, http.StatusNoContent)
}

func TestWaiterDeepInAQueueIsNotGrantedOnANodeThatWasDeleted(t *testing.T) {
	def := declare(t, zooKeeper, lock.Definition{Type: lock.Mutex, Strict: true})
	p, admin := newPod(t), zooKeeper.Session(t)
	held := p.MustAcquire(t, def.Name)
	const count = 400
	queued := gather(t, count, func(ctx context.Context, i int) testbed.Reply {
		return p.Acquire(ctx, def.Name, fmt.Sprint("owner=", i))
	})
	awaitNodes(t, zooKeeper, queueOf(def), count+1)
	// The second of these is granted on a listing of them all.
	for range 2 {
		p.MustRelease(t, held.ID)
		held = <-queued.replies
	}
	names, _, err := admin.Children(queueOf(def))
	testbed.Must(t, err)
	next := zkformat.ParseNodes(names)[1:]
	_, err = admin.Write(zksession.Delete(queueOf(def)+"/"+next[0].Name, zksession.AnyVersion))
	testbed.Must(t, err)
	survivor, _, err := admin.Get(queueOf(def) + "/" + next[1].Name)
	testbed.Must(t, err)

	p.MustRelease(t, held.ID)
	// Tickets that one write made share its zxid, so the note says whose a node is.
	if note, _ := lock.DecodeNote(survivor); (<-queued.replies).Owner != note.Front[0].Owner {
		t.Error("the lock did not go to the waiter whose node is first")
	}
}

func TestWaitersThatTimeOutTogetherShareOneLookAtTheQueue(t *testing.T) {
	t.Parallel()
	def := declare(t, zooKeeper, lock.Definition{Type: lock.Mutex, Strict: true})
	holder, p := newPod(t), newPod(t)
	holder.MustAcquire(t, def.Name)
	deadline := time.Now().Add(10 * time.Second)
	queued := gather(t, waiters/2, func(ctx context.Context, _ int) testbed.Reply {
		return p.Acquire(ctx, def.Name, fmt.Sprint("wait=", max(time.Until(deadline), 0).Milliseconds(), "ms"))
	})
	queued.wantAll(t, http.StatusConflict)
	awaitNodes(t, zooKeeper, queueOf(def), 1)
	wantRead(t, 2, "they have all given up", p)
}

func TestFillingALargeSemaphoreListsNothing(t *testing.T) {
	def := declare(t, zooKeeper, lock.Definition{Type: lock.Semaphore, Permits: 1000, Strict: true})
	p := newPod(t)
	for range def.Permits {
		p.MustAcquire(t, def.Name)
	}
	wantRead(t, 1, "taking every permit", p)
	testbed.Must(t, p.Acquire(t.Context(), def.Name, "wait=0").Want(http.StatusConflict))
}

// What a waiter is charged for is its four goroutines.
func TestWaitersTakeNoMoreThroughAnOutage(t *testing.T) {
	t.Parallel()
	def := declare(t, zooKeeper, lock.Definition{Type: lock.Semaphore, Strict: true})
	metrics, err := testbed.FreeAddr()
	testbed.Must(t, err)
	p := newPod(t, "--metrics-listen", metrics, "--session-timeout", "4s")
	const count = 200
	queued := gather(t, count, func(ctx context.Context, _ int) testbed.Reply { return p.Acquire(ctx, def.Name) })
	awaitNodes(t, zooKeeper, queueOf(def), count)

	p.link.Refuse()
	testbed.Eventually(t, func() error {
		if !strings.Contains(p.Output(), "cannot open a ZooKeeper session") {
			return errors.New("the outage has not outlasted two sessions")
		}
		return nil
	})
	reply := testbed.API{URL: "http://" + metrics}.Call(t.Context(), http.MethodGet, "/metrics", "")
	_, text, _ := strings.Cut(reply.Body, "\ngo_goroutines ")
	var goroutines int
	if _, err := fmt.Sscan(text, &goroutines); err != nil || goroutines > 4*count+40 {
		t.Errorf("%d waiters have %d goroutines (%v)", count, goroutines, err)
	}

	p.link.Heal()
	def.Permits = count
	zooKeeper.Publish(t, def)
	queued.wantAll(t, http.StatusOK)
}
