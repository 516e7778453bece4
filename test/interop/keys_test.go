package interop

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"net/http"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/zklease/zklease/api/v1alpha1"
	"github.com/zklease/zklease/internal/lock"
	"github.com/zklease/zklease/internal/zookeeper/zkformat"
	"github.com/zklease/zklease/internal/zookeeper/zksession"
	"github.com/zklease/zklease/sidecar"
	"github.com/zklease/zklease/test/testbed"
)

// These tests read the whole server's counters, so none runs in parallel.

var keyCount = flag.Int("keys", 10_000, "how many keys TestKeysLeaveNothingBehind uses")

const (
	shortSession = 5 * time.Second
	callers      = 32
)

// keyedLocks declares a sealed, keyed lock of each type.
func keyedLocks(t *testing.T) []place {
	var locks []place
	for _, spec := range []v1alpha1.DistributedLockSpec{mutex, {Type: v1alpha1.ReentrantMutex}, readWrite, twins["semaphore mutex"].spec} {
		spec.Keyed = true
		name := newPlace(t).name
		locks = append(locks, place{name, stack.MustDeclare(t, name, spec).Status.Path})
	}
	return locks
}

type serverCounts struct{ nodes, watches int64 }

func countOnServer(t *testing.T) serverCounts {
	nodes, nodesErr := stack.ZooKeeper.Servers[0].Metric("zk_znode_count")
	watches, watchesErr := stack.ZooKeeper.Servers[0].Metric("zk_watch_count")
	testbed.Must(t, errors.Join(nodesErr, watchesErr))
	return serverCounts{nodes, watches}
}

// countAtRest waits until the counts have lasted longer than the operator takes to look again.
func countAtRest(t *testing.T) serverCounts {
	counts, since := countOnServer(t), time.Now()
	testbed.Eventually(t, func() error {
		if now := countOnServer(t); now != counts {
			counts, since = now, time.Now()
		}
		if time.Since(since) < 2*time.Second {
			return fmt.Errorf("the server is not at rest: %+v", counts)
		}
		return nil
	})
	return counts
}

func awaitCounts(t *testing.T, want serverCounts) {
	t.Helper()
	testbed.Eventually(t, func() error {
		if got := countOnServer(t); got != want {
			return fmt.Errorf("the server has %+v, and began with %+v", got, want)
		}
		return nil
	})
}

// embeddedSidecar runs in this process, where its heap can be measured exactly.
func embeddedSidecar(t *testing.T) testbed.API {
	listen, err := testbed.FreeAddr()
	testbed.Must(t, err)
	config := sidecar.Config{Listen: listen, Pod: lock.Pod{Namespace: "default", Name: "embedded"}, ZooKeeper: zksession.Config{
		Connect: stack.ZooKeeper.ConnectString(), Timeout: 30 * time.Second, TickTime: stack.ZooKeeper.Tick,
		Credentials: []string{zkformat.NamespaceCredentials(stack.Key, "default")},
	}}
	var running sync.WaitGroup
	running.Go(func() {
		if err := sidecar.Run(t.Context(), config, slog.New(slog.DiscardHandler)); err != nil {
			t.Error(err)
		}
	})
	t.Cleanup(running.Wait)
	api := testbed.API{URL: "http://" + listen}
	testbed.Eventually(t, func() error { return api.Call(t.Context(), "GET", "/v1/locks", "").Want(http.StatusOK) })
	return api
}

func liveHeap() int64 {
	// The second collection empties the pools.
	runtime.GC()
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func forKeys(t *testing.T, from, to int, use func(ctx context.Context, n int, key string) error) {
	t.Helper()
	group, ctx := errgroup.WithContext(t.Context())
	group.SetLimit(callers)
	for n := from; n < to && ctx.Err() == nil; n++ {
		group.Go(func() error { return use(ctx, n, fmt.Sprintf("key=注文/%d", n)) })
	}
	testbed.Must(t, group.Wait())
}

func TestKeysLeaveNothingBehind(t *testing.T) {
	locks, api := keyedLocks(t), embeddedSidecar(t)
	use := func(ctx context.Context, n int, key string) error {
		name := locks[n%len(locks)].name
		held := api.Acquire(ctx, name, key)
		if err := held.Want(http.StatusOK); err != nil {
			return err
		}
		// Some keys get a waiter, whose watch could stay behind. A few last long enough for the holder and the operator to watch them too.
		wait := map[int]string{1: "wait=5ms", 11: "wait=5ms", 21: "wait=400ms"}[n%101]
		if wait != "" {
			if rival := api.Acquire(ctx, name, key, wait); rival.Code != "busy" {
				return fmt.Errorf("a rival for %s got %v", key, rival)
			}
		}
		return api.Release(ctx, held.ID).Want(http.StatusNoContent)
	}
	for _, p := range locks {
		testbed.Must(t, api.Call(t.Context(), "GET", "/v1/locks/"+p.name, "").Want(http.StatusOK))
	}
	counts := countAtRest(t)

	// Connections, maps and the runtime's own tables first grow to fit this many callers.
	const warmUp = 1000
	forKeys(t, 0, warmUp, use)
	awaitCounts(t, counts)
	heap, began := liveHeap(), time.Now()
	forKeys(t, warmUp, warmUp+*keyCount, use)
	took := time.Since(began)
	awaitCounts(t, counts)

	// This allows for a busier moment than the warm-up had. Over 10,000 keys it is 52 bytes for each.
	const slack = 512 << 10
	var after int64
	testbed.Eventually(t, func() error {
		if after = liveHeap(); after > heap+slack {
			return fmt.Errorf("the live heap grew from %d KiB to %d KiB", heap>>10, after>>10)
		}
		return nil
	})
	t.Logf("%d keys in %v; before and after, %+v; live heap %d KiB before, %d KiB after", *keyCount, took.Round(time.Second), counts, heap>>10, after>>10)
}

func TestAKilledSidecarsKeysLeaveNothingBehind(t *testing.T) {
	locks := keyedLocks(t)
	counts := countAtRest(t)
	doomed := stack.NewSidecar(t, testbed.SidecarOptions{SessionTimeout: shortSession})
	const each = 100
	forKeys(t, 0, each*len(locks), func(ctx context.Context, n int, key string) error {
		return doomed.Acquire(ctx, locks[n%len(locks)].name, key).Want(http.StatusOK)
	})
	for _, p := range locks {
		p.awaitStatus(t, func(status v1alpha1.DistributedLockStatus) error {
			if status.Held != each {
				return fmt.Errorf("%d are held", status.Held)
			}
			return nil
		})
	}
	peak := countOnServer(t)

	doomed.Kill()
	awaitCounts(t, counts)
	t.Logf("before and after, %+v; while %d keys were held, %+v", counts, each*len(locks), peak)
}

func TestAnyKeyIsALockOfItsOwn(t *testing.T) {
	t.Parallel()
	keys := []string{
		"a", "A", "a.", "a%2F", "a%252F", "%2F", ".", "..", "%20", "%00", "%0A", "%C3%A9", "e%CC%81", "%EF%BF%BF", "🔒", "zookeeper", "locks", "leases",
		"a%2Flocks", "lock-0000000001", strings.Repeat("🔒", 64), strings.Repeat("🔒", 63),
	}
	for _, p := range keyedLocks(t) {
		var ids []string
		for _, key := range keys {
			ids = append(ids, podA.MustAcquire(t, p.name, "key="+key).ID)
		}
		p.awaitQueue(t, len(keys), 0)
		forKeys(t, 0, len(keys), func(ctx context.Context, n int, _ string) error {
			return errors.Join(
				podB.Acquire(ctx, p.name, "key="+keys[n], "wait=0").Want(http.StatusConflict),
				podA.Release(ctx, ids[n]).Want(http.StatusNoContent))
		})
	}
}
