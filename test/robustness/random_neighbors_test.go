package robustness

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/zklease/zklease/api/v1alpha1"
	"github.com/zklease/zklease/test/testbed"
)

// neighbors are two pods in namespaces of their own. One asks for far more than it may have.
// The other has the chart's settings and one lease, which no fault of the run excuses it from losing.
type neighbors struct {
	noisy, bystander *pod
	keys, paused     *v1alpha1.DistributedLock
	held             testbed.Reply
}

var noisyFaults = []fault{
	{"fill a pod with long keys, and kill -9 it", func(s *saboteur) error {
		// Each of these bytes takes three in a path.
		long := url.QueryEscape(strings.Repeat("é", 110))
		return s.flood(s.keys.Name, func() string { return "key=" + uuid.NewString() + long }, func() error { return s.restart(&s.noisy.Process) })
	}},
	{"fill a pod with waiters, and reset its connection", func(s *saboteur) error {
		long := "key=" + url.QueryEscape(strings.Repeat("é", 128))
		return s.flood(s.paused.Name, func() string { return long }, func() error { s.noisy.links.each((*testbed.Proxy).Reset); return nil })
	}},
}

func newNeighbors(t *testing.T, c *cluster) (n neighbors) {
	paused := semaphore(0)
	paused.Keyed = true
	var keysErr, pausedErr error
	n.keys, keysErr = c.Declare(t.Context(), "noisy", "keys", spec{Keyed: true})
	n.paused, pausedErr = c.Declare(t.Context(), "noisy", "paused", paused)
	_, err := c.Declare(t.Context(), "bystander", "db", spec{})
	testbed.Must(t, errors.Join(keysErr, pausedErr, err))
	n.noisy = c.newPodWith(t, testbed.SidecarOptions{Namespace: "noisy", SessionTimeout: shortSession})
	n.bystander = c.newPodWith(t, testbed.SidecarOptions{Namespace: "bystander", SessionTimeout: defaultSession, Tick: defaultTick})
	n.held = n.bystander.MustAcquire(t, "db")
	return n
}

// flood has the noisy pod ask until it has been refused many times, and then does it some harm. Its waiters hang up afterwards.
func (s *saboteur) flood(lock string, options func() string, harm func() error) error {
	const callers, enough = 1200, 100
	ctx, hangUp := context.WithCancel(s.t.Context())
	var calls sync.WaitGroup
	defer calls.Wait()
	defer hangUp()
	var refused atomic.Int64
	for range callers {
		calls.Go(func() {
			for ctx.Err() == nil && refused.Load() < enough {
				switch reply := s.noisy.Acquire(ctx, lock, options()); {
				case reply.Code == "too_many":
					refused.Add(1)
				case reply.Status != http.StatusOK && reply.Err == nil && reply.Code != "unavailable" && reply.Code != "lease_lost":
					s.t.Errorf("the noisy pod got %v", reply)
					return
				}
			}
		})
		time.Sleep(2 * time.Millisecond) // So that the other callers get some of the machine.
	}
	if err := testbed.Poll(func() error {
		if count := refused.Load(); count < enough {
			return fmt.Errorf("the noisy pod was refused %d times", count)
		}
		return nil
	}); err != nil {
		return err
	}
	if lock == s.keys.Name {
		// No request may be left to take a key from the restarted sidecar.
		calls.Wait()
	}
	return harm()
}
