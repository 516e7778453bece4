package conformance

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/zklease/zklease/internal/lock"
	"github.com/zklease/zklease/test/testbed"
)

func TestFirstComeFirstServed(t *testing.T) {
	forEach(t, slices.Concat(exclusive, strict(mutex)), func(w *world) {
		holder, lease := w.a, w.a.MustAcquire(w, it, "owner=first")
		var waiters []*pending
		for i, p := range []*pod{w.b, w.a, w.c, w.b} {
			if !w.def.Strict {
				outlastBatching()
			}
			waiters = append(waiters, w.queue(p, fmt.Sprint("owner=", i)))
		}
		s := w.status(it)
		var listed []string
		for _, occupant := range slices.Concat(s.Holders, s.Waiters) {
			listed = append(listed, occupant.Pod+":"+occupant.Owner)
		}
		if want := []string{"a:first", "b:0", "a:1", "c:2", "b:3"}; !slices.Equal(listed, want) {
			w.Errorf("status lists %v, want %v", listed, want)
		}
		for i, next := range waiters {
			holder.MustRelease(w, lease.ID)
			holder, lease = next.pod, next.granted()
			for _, later := range waiters[i+1:] {
				later.stillWaits()
			}
		}
	})
}

func TestABusyPodDoesNotStarveAnother(t *testing.T) {
	forEach(t, exclusive, func(w *world) {
		ctx, stop := context.WithCancel(w.Context())
		defer stop()
		for range 4 {
			go func() {
				for ctx.Err() == nil {
					w.a.Release(ctx, w.a.Acquire(ctx, it).ID)
				}
			}()
		}
		for range 3 {
			w.b.MustRelease(w, w.b.MustAcquire(w, it).ID)
		}
	})
}

func TestAWaitRunsOutAndLeavesTheQueue(t *testing.T) {
	forEach(t, exclusive, func(w *world) {
		lease := w.a.MustAcquire(w, it)
		for _, p := range []*pod{w.a, w.b} {
			reply := p.Acquire(w.Context(), it, "wait=100ms")
			if w.refused(reply, "busy"); reply.Received.Sub(reply.Sent) < 100*time.Millisecond {
				w.Errorf("pod %s gave up after %v", p.name, reply.Received.Sub(reply.Sent))
			}
		}
		w.a.MustRelease(w, lease.ID)
		w.isFree(w.c, it)
	})
}

func TestAWaiterThatHangsUpLetsNoOneJumpTheHolder(t *testing.T) {
	forEach(t, exclusive, func(w *world) {
		lease := w.a.MustAcquire(w, it)
		gone, last := w.queue(w.b), w.queue(w.c)
		gone.hangUp()
		w.awaitCount(1, 1)
		last.stillWaits()
		w.a.MustRelease(w, lease.ID)
		last.granted()
	})
}

func TestHangUpsThatRaceGrantsLeaveNothingHeld(t *testing.T) {
	forEach(t, exclusive, func(w *world) {
		var callers []*pending
		for i := range 60 {
			p := w.pods[i%3]
			caller := w.begin(p, func(ctx context.Context) testbed.Reply { return p.Acquire(ctx, it, "hold=true") })
			time.AfterFunc(time.Duration(i)*500*time.Microsecond, caller.hangUp)
			callers = append(callers, caller)
		}
		for _, caller := range callers {
			<-caller.reply
		}
		w.c.MustAcquire(w, it)
	})
}

// stream is the answer to hold=true, or to a watch.
type stream struct {
	io.Closer
	lines *bufio.Scanner
}

func (w *world) open(p *pod, method, path, body string) stream {
	w.Helper()
	response, err := p.Open(w.Context(), method, path, body) //nolint:bodyclose // It closes with the test's context.
	w.must(err)
	return stream{response.Body, bufio.NewScanner(response.Body)}
}

// last reads to the end of the stream.
func (s stream) last() (lease testbed.Lease, err error) {
	for s.lines.Scan() {
		if err := json.Unmarshal(s.lines.Bytes(), &lease); err != nil {
			return lease, err
		}
	}
	return lease, s.lines.Err()
}

func TestAHeldConnectionIsTheLease(t *testing.T) {
	forEach(t, exclusive, func(w *world) {
		connection := w.open(w.a, http.MethodPost, "/v1/locks/it/acquire", "hold=true")
		next := w.queue(w.b)
		w.must(connection.Close())
		next.granted()
	})
}

func TestAWatchEndsWithTheRelease(t *testing.T) {
	forEach(t, one(mutex), func(w *world) {
		lease := w.a.MustAcquire(w, it)
		watch := w.open(w.a, http.MethodGet, "/v1/leases/"+lease.ID+"/watch", "")
		w.a.MustRelease(w, lease.ID)
		if last, err := watch.last(); err != nil || last.State != "released" {
			w.Errorf("the watch ended with %+v, %v", last, err)
		}
	})
}

func TestATTLPassesTheLockOnAndTellsTheHolder(t *testing.T) {
	forEach(t, exclusive, func(w *world) {
		const ttl = 200 * time.Millisecond
		lease := w.a.MustAcquire(w, it, "ttl="+ttl.String())
		next := w.b.MustAcquire(w, it)
		if held := next.Received.Sub(lease.Sent); held < ttl || w.def.Type != lock.Semaphore && next.Token <= lease.Token {
			w.Errorf("after %v, %v was followed by %v", held, lease, next)
		}
		w.refused(w.a.Look(w.Context(), lease.ID), "lease_lost")
		w.refused(w.a.Release(w.Context(), lease.ID), "lease_lost")
		w.isBusy(w.c, it)
	})
}
