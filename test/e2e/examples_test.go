//go:build e2e

package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/zklease/zklease/api/v1alpha1"
	"github.com/zklease/zklease/test/e2e/cluster"
	"github.com/zklease/zklease/test/testbed"
)

const examples = "../../examples/"

// example is one of examples/ in a namespace of its own.
type example struct {
	*cluster.Namespace
	t *testing.T
}

func newExample(t *testing.T) example {
	t.Parallel()
	return example{kube.NewNamespace(t), t}
}

// gate declares an example's lock ahead of it, and holds it. The function that it returns lets
// go once that many callers wait, so that they contend however far apart their pods start.
func (e example) gate(lock string, spec v1alpha1.DistributedLockSpec, options ...string) (open func(waiting int32)) {
	e.Declare(lock, spec)
	api := e.Start(cluster.Labelled("gate")).API()
	lease := api.MustAcquire(e.t, lock, options...)
	return func(waiting int32) {
		e.AwaitLock(lock, func(status v1alpha1.DistributedLockStatus) bool { return status.Waiting == waiting })
		api.Release(e.t.Context(), lease.ID)
	}
}

// times waits until the container of count pods has printed a line that begins with text, and returns when, in order.
func (e example) times(count int, app, container, text string) (times []time.Time) {
	e.t.Helper()
	e.Eventually(func() error {
		log, err := kube.Kubectl("logs", "--namespace", e.Name, "--selector", "app="+app, "--container", container, "--timestamps")
		times = nil
		for line := range strings.Lines(log) {
			stamp, rest, _ := strings.Cut(line, " ")
			if at, err := time.Parse(time.RFC3339Nano, stamp); err == nil && strings.HasPrefix(rest, text) {
				times = append(times, at)
			}
		}
		if err == nil && len(times) != count {
			err = fmt.Errorf("%d lines begin with %q, want %d:\n%s", len(times), text, count, log)
		}
		return err
	})
	slices.SortFunc(times, time.Time.Compare)
	return times
}

// waited wants later to have started after the work of earlier. A log's times can be late, so half of it will do.
func (e example) waited(earlier, later time.Time, work time.Duration) {
	e.t.Helper()
	if gap := later.Sub(earlier); gap < work/2 {
		e.t.Errorf("it started %v after work that takes %v", gap, work)
	}
}

func (e example) await(verb ...string) {
	e.t.Helper()
	e.Kubectl(append(verb, "--timeout", cluster.Patience.String())...)
}

func (e example) awaitJob(name string) (log string) {
	e.t.Helper()
	e.await("wait", "--for=condition=Complete", "job/"+name)
	return e.Kubectl("logs", "job/"+name, "--container", "app")
}

func TestExampleMigration(t *testing.T) {
	e := newExample(t)
	open := e.gate("migrations", v1alpha1.DistributedLockSpec{})
	e.Kubectl("apply", "-f", examples+"migration")
	open(2)
	e.await("rollout", "status", "deployment/shop")
	started := e.times(2, "shop", "migrate", "started")
	e.waited(started[0], started[1], 3*time.Second)
}

func TestExampleCronJob(t *testing.T) {
	e := newExample(t)
	open := e.gate("report", v1alpha1.DistributedLockSpec{})
	e.Kubectl("apply", "-f", examples+"cronjob")
	// A scheduled run would be one more contender.
	e.Kubectl("patch", "cronjob", "report", "--patch", `{"spec": {"suspend": true}}`)

	e.Kubectl("create", "job", "busy", "--from", "cronjob/report")
	if log := e.awaitJob("busy"); !strings.Contains(log, "skipped") || strings.Contains(log, "started") {
		t.Errorf("while the lock was held, it printed %q", log)
	}
	open(0)
	e.Kubectl("create", "job", "free", "--from", "cronjob/report")
	if log := e.awaitJob("free"); !strings.Contains(log, "finished") {
		t.Errorf("with the lock free, it printed %q", log)
	}
}

func TestExampleVendorAPI(t *testing.T) {
	e := newExample(t)
	open := e.gate("vendor-api", v1alpha1.DistributedLockSpec{Type: v1alpha1.Semaphore, Permits: new(int32(3))}, "permits=3")
	e.Kubectl("apply", "-f", examples+"vendor-api")
	open(4)
	e.awaitJob("sync")
	started, finished := e.times(4, "sync", "app", "started"), e.times(4, "sync", "app", "finished")
	e.waited(started[0], started[3], 3*time.Second)
	if started[2].After(finished[0]) {
		t.Errorf("three never ran at once: they started at %v and finished at %v", started, finished)
	}
}

func TestExamplePythonOrders(t *testing.T) {
	e := newExample(t)
	open := e.gate("orders", v1alpha1.DistributedLockSpec{Keyed: true}, "key=1001")
	e.Kubectl("apply", "-k", examples+"python-orders")
	open(2)
	e.awaitJob("orders")
	first, second := e.times(2, "orders", "app", "started order 1001"), e.times(2, "orders", "app", "started order 1002")
	e.waited(first[0], first[1], 2*time.Second)
	if finished := e.times(2, "orders", "app", "finished order 1001"); second[0].After(finished[1]) {
		t.Error("two orders were never worked on at once")
	}
}

func TestExampleLeaderElection(t *testing.T) {
	e := newExample(t)
	// settled waits for one leader and one standby, neither of them in old.
	settled := func(old ...string) (pods []string, token int64) {
		e.await("rollout", "status", "deployment/scheduler")
		e.AwaitLock("scheduler", func(status v1alpha1.DistributedLockStatus) bool {
			if len(status.Holders) != 1 || len(status.Waiters) != 1 {
				return false
			}
			pods = []string{status.Holders[0].Pod, status.Waiters[0].Pod}
			return !slices.Contains(old, pods[0]) && !slices.Contains(old, pods[1])
		})
		const leading = "leading with token "
		_, rest, _ := strings.Cut(e.Pod(pods[0]).AwaitLog("app", leading), leading)
		_, err := fmt.Sscan(rest, &token)
		testbed.Must(t, err)
		if log := e.Pod(pods[1]).AwaitLog("app", "waiting for scheduler"); strings.Contains(log, leading) {
			t.Errorf("the standby printed %q", log)
		}
		return pods, token
	}
	e.Kubectl("apply", "-f", examples+"leader-election")
	old, before := settled()
	e.Kubectl("rollout", "restart", "deployment/scheduler")
	if _, after := settled(old...); after <= before {
		t.Errorf("token %d follows %d", after, before)
	}
}

func TestExampleFencing(t *testing.T) {
	e := newExample(t)
	e.Kubectl("apply", "-k", examples+"fencing")
	if log := e.awaitJob("writers"); !strings.Contains(log, "stale fencing token") || !strings.HasSuffix(log, "The ledger has: first holder; second holder") {
		t.Errorf("it printed:\n%s", log)
	}
}
