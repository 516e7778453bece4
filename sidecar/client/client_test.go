package client_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/zklease/zklease/internal/lock"
	"github.com/zklease/zklease/internal/store/memstore"
	"github.com/zklease/zklease/sidecar"
	"github.com/zklease/zklease/sidecar/budget"
	"github.com/zklease/zklease/sidecar/client"
	leases "github.com/zklease/zklease/sidecar/lease"
	"github.com/zklease/zklease/test/testbed"
)

// TestMain serves the examples.
func TestMain(m *testing.M) {
	server := httptest.NewServer(newSidecar(time.Minute).API)
	os.Setenv("ZKLEASE_URL", server.URL)
	goleak.VerifyTestMain(closing{m, server})
}

type closing struct {
	m      *testing.M
	server *httptest.Server
}

func (c closing) Run() int {
	defer c.server.Close()
	return c.m.Run()
}

func newSidecar(validFor time.Duration) *sidecar.Server {
	locks, pod := memstore.New(validFor), lock.Pod{Namespace: "default", Name: "app-0"}
	for name, def := range map[string]lock.Definition{
		"db": {Type: lock.Mutex}, "accounts": {Type: lock.Mutex, Keyed: true}, "config": {Type: lock.ReadWrite},
	} {
		def.Ref = lock.Ref{Namespace: pod.Namespace, Name: name}
		if err := locks.Declare(def); err != nil {
			panic(err)
		}
	}
	return sidecar.NewServer(locks.Store(pod), locks.Store(pod), pod, "test", budget.DefaultMemoryLimit, slog.New(slog.DiscardHandler))
}

func connect(t *testing.T, api http.Handler) (*client.Client, *httptest.Server) {
	server := httptest.NewServer(api)
	t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	c, err := client.New(" " + strings.TrimPrefix(server.URL, "http://") + "/ ")
	testbed.Must(t, err)
	return c, server
}

var db = client.Lock{Name: "db"}

func acquire(t *testing.T, c *client.Client, options ...client.Option) *client.Lease {
	t.Helper()
	lease, err := c.Acquire(t.Context(), db, options...)
	testbed.Must(t, err)
	t.Cleanup(func() { _ = lease.Release() })
	return lease
}

func wantError(t *testing.T, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got %v, want %v", err, want)
	}
}

func wantEnd(t *testing.T, lease *client.Lease, want error) {
	t.Helper()
	testbed.Eventually(t, func() error {
		if cause := context.Cause(lease.Context()); !errors.Is(cause, want) {
			return fmt.Errorf("the lease's cause is %v, want %v", cause, want) //nolint:errorlint // The cause may be nil.
		}
		return nil
	})
}

func TestALeaseOutlivesTheContextOfItsWaitAndItsFirstValidity(t *testing.T) {
	t.Parallel()
	const validFor = 2 * time.Second
	c, _ := connect(t, newSidecar(validFor).API)
	ctx, cancel := context.WithCancel(t.Context())
	lease, err := c.Acquire(ctx, db, client.Wait(0))
	testbed.Must(t, err)
	cancel()

	_, err = c.Acquire(t.Context(), db, client.Wait(validFor))
	wantError(t, err, client.ErrBusy)
	testbed.Must(t, context.Cause(lease.Context()))
	testbed.Must(t, lease.Release())
	testbed.Must(t, lease.Release())
	if wantEnd(t, lease, client.ErrReleased); lease.ValidFor() != 0 {
		t.Errorf("a released lease is valid for %v", lease.ValidFor())
	}
	acquire(t, c, client.Wait(0))
}

func TestACancelledWaitLeavesTheQueue(t *testing.T) {
	t.Parallel()
	c, _ := connect(t, newSidecar(time.Minute).API)
	lease := acquire(t, c)
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	_, err := c.Acquire(ctx, db)
	wantError(t, err, context.DeadlineExceeded)
	testbed.Must(t, lease.Release())
	acquire(t, c, client.Wait(testbed.Patience))
}

func TestALostLeaseKeepsOthersOutUntilItsHolderHasStopped(t *testing.T) {
	t.Parallel()
	server := newSidecar(time.Minute)
	c, _ := connect(t, server.API)
	lease := acquire(t, c)
	server.Leases.Revoke("an admin wanted it", func(string, leases.Want) bool { return true })
	wantEnd(t, lease, client.ErrLost)
	if cause := context.Cause(lease.Context()); !strings.Contains(cause.Error(), "an admin wanted it") || lease.ValidFor() == 0 {
		t.Errorf("the lease ended with %v, and %v to stop in", cause, lease.ValidFor())
	}
	_, err := c.Acquire(t.Context(), db, client.Wait(0))
	wantError(t, err, client.ErrBusy)
	wantError(t, lease.Release(), client.ErrLost)
	acquire(t, c, client.Wait(0))
}

func TestABrokenConnectionLeavesTimeToStopOnlyIfTheSidecarDied(t *testing.T) {
	t.Parallel()
	for _, died := range []bool{false, true} {
		c, server := connect(t, newSidecar(time.Hour).API)
		lease := acquire(t, c)
		if died {
			testbed.Must(t, server.Listener.Close())
		}
		server.CloseClientConnections()
		if wantEnd(t, lease, client.ErrLost); (lease.ValidFor() > 0) != died {
			t.Errorf("died is %v, and there is %v to stop in", died, lease.ValidFor())
		}
	}
}

// The stream goes on saying held, as lines that lay in a buffer would.
func TestValidityCountsFromTheQuestionAndNeverFromTheStream(t *testing.T) {
	t.Parallel()
	const validFor, delay = 2 * time.Second, 300 * time.Millisecond
	api := newSidecar(validFor).API
	var answered atomic.Pointer[time.Time]
	c, _ := connect(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.Method != http.MethodGet:
			api.ServeHTTP(w, r)
		case answered.CompareAndSwap(nil, new(time.Now())):
			api.ServeHTTP(w, r)
			time.Sleep(delay)
		default:
			<-r.Context().Done()
		}
	}))
	lease := acquire(t, c)
	wantEnd(t, lease, client.ErrLost)
	if until := time.Now().Add(lease.ValidFor()); lease.ValidFor() > 0 && until.After(answered.Load().Add(validFor)) {
		t.Errorf("the lease claims %v more than it was given", until.Sub(answered.Load().Add(validFor)))
	}

	_, err := c.Acquire(t.Context(), db, client.Wait(0))
	wantError(t, err, client.ErrBusy)
	testbed.Must(t, lease.Release())
}

func TestRefusalsCanBeToldApart(t *testing.T) {
	t.Parallel()
	c, server := connect(t, newSidecar(time.Minute).API)
	for lock, want := range map[client.Lock]error{
		{Name: "nope"}: client.ErrUnknownLock, {Name: "accounts"}: client.ErrInvalid, {Name: "accounts", Key: "\xff"}: client.ErrInvalid,
	} {
		_, err := c.Acquire(t.Context(), lock)
		wantError(t, err, want)
	}
	lease := acquire(t, c)
	_, err := c.Acquire(t.Context(), db, client.Reenter(lease.ID))
	wantError(t, err, client.ErrWouldDeadlock)
	wantError(t, c.Release(t.Context(), ".."), client.ErrUnknownLease)

	testbed.Must(t, lease.Release())
	server.Close()
	_, err = c.Acquire(t.Context(), db)
	wantError(t, err, client.ErrNoAnswer)
}

func TestAnotherServersAnswerIsNoLease(t *testing.T) {
	t.Parallel()
	for _, status := range []int{http.StatusOK, http.StatusFound, http.StatusNotFound} {
		c, _ := connect(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(status)
			fmt.Fprint(w, "{}")
		}))
		if lease, err := c.Acquire(t.Context(), db); err == nil {
			t.Errorf("status %d gave %+v", status, lease)
		}
	}
}
