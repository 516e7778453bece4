package metrics

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/zklease/zklease/internal/lock"
	"github.com/zklease/zklease/internal/store/memstore"
	"github.com/zklease/zklease/sidecar/budget"
	"github.com/zklease/zklease/sidecar/lease"
	"github.com/zklease/zklease/test/testbed"
)

type pod struct {
	*lease.Table
	metrics http.Handler
}

func ref(name string) lock.Ref { return lock.Ref{Namespace: "shop", Name: name} }

func newPod(t testing.TB, names ...string) pod {
	locks := memstore.New(time.Minute)
	for _, name := range names {
		testbed.Must(t, locks.Declare(lock.Definition{Ref: ref(name), Type: lock.Mutex, Keyed: true}))
	}
	store := locks.Store(lock.Pod{Namespace: "shop"})
	table := lease.NewTable(store, store, budget.New(budget.DefaultMemoryLimit), "pod", slog.New(slog.DiscardHandler))
	return pod{table, Observe(table, store)}
}

// ask leaves the outcome to the metrics.
func (p pod) ask(ctx context.Context, name string, options lease.Options) *lease.Lease {
	granted, _ := p.Acquire(ctx, lease.Request{Locks: []lease.Want{{Ref: ref(name), Key: "customer-7"}}, Options: options})
	return granted
}

func (p pod) shows(t *testing.T, lines ...string) (text string) {
	t.Helper()
	synctest.Wait()
	reply := httptest.NewRecorder()
	p.metrics.ServeHTTP(reply, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	text = reply.Body.String()
	for _, line := range lines {
		if !strings.Contains(text, "\n"+prefix+strings.ReplaceAll(line, "DB", `lock="db",lock_namespace="shop"`)+"\n") {
			t.Fatalf("no %s in:\n%s", line, text)
		}
	}
	return text
}

func TestMetricsFollowLeases(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, forever := newPod(t, "db"), lease.Options{Wait: lease.Forever}
		first := p.ask(t.Context(), "db", forever)
		p.ask(t.Context(), "db", lease.Options{})
		impatient, hangUp := context.WithCancel(t.Context())
		go p.ask(impatient, "db", forever)
		go p.ask(t.Context(), "db", lease.Options{Wait: lease.Forever, TTL: 4 * time.Second})
		time.Sleep(3 * time.Second)
		p.shows(t, "waiting 2", "held{DB} 1", "oldest_lease_age_seconds{DB} 3", "zookeeper_connected 1",
			`acquires_total{DB,outcome="busy"} 1`, `leases_lost_total{cause="store",DB} 0`)

		hangUp()
		p.shows(t, "waiting 1", `acquires_total{DB,outcome="abandoned"} 1`)
		testbed.Must(t, p.Release(first.ID))
		time.Sleep(5 * time.Second)
		p.ask(t.Context(), "db", forever)
		p.Reclaim(lock.Containers{{Name: "app", DeadBefore: time.Now().Add(time.Second)}})
		text := p.shows(t, "waiting 0", `acquires_total{DB,outcome="granted"} 3`, "wait_seconds_sum{DB} 3", "hold_seconds_sum{DB} 7",
			`leases_lost_total{cause="ttl",DB} 1`, `leases_lost_total{cause="revocation",DB} 1`)
		if strings.Contains(text, "customer-7") || strings.Contains(text, prefix+"held") {
			t.Errorf("a key, or a lease that has ended, is in:\n%s", text)
		}
	})
}

func TestSeriesAreBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var names []string
		for i := range maxLocks + 2 {
			names = append(names, fmt.Sprint("lock-", i))
		}
		p := newPod(t, names...)
		for _, name := range append([]string{"typo"}, names...) {
			p.ask(t.Context(), name, lease.Options{})
		}
		text := p.shows(t, `acquires_total{lock="",lock_namespace="",outcome="unknown_lock"} 1`, `held{lock="",lock_namespace=""} 2`)
		if strings.Contains(text, "typo") || strings.Contains(text, names[maxLocks]) {
			t.Errorf("too many locks are in:\n%s", text)
		}
	})
}

func BenchmarkObserveOneLease(b *testing.B) {
	observer, want := newPod(b).Observer, lease.Want{Ref: ref("db")}
	wants, locked := []lease.Want{want}, []lease.Locked{{Want: want}}
	for b.Loop() {
		observer.Answered(wants, time.Millisecond, nil, false)
		observer.Ended(locked, time.Millisecond, lease.ByRelease)
	}
}
