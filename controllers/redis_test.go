package controllers_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/zklease/zklease/api/v1alpha1"
	"github.com/zklease/zklease/internal/zookeeper/zkformat"
	"github.com/zklease/zklease/test/testbed"
	"github.com/zklease/zklease/test/testbed/kube"
)

var inRedis = spec{Backend: v1alpha1.BackendRedis}

func TestARedisLockShowsItsQueueAndDrainsWhenDeleted(tt *testing.T) {
	t := parallelTeam(tt)
	declared := t.declare("cache", inRedis)
	if declared.Ensemble != redisServer.Addr || declared.Path != "zklease:"+t.namespace+":cache:" {
		t.Fatalf("the status is %+v", declared)
	}
	a, b := t.sidecar("a"), t.sidecar("b")
	held := a.MustAcquire(t, "cache", "owner=warmer")
	waiter := t.queue(b, "cache")
	if s := t.awaitCounts("cache", 1, 1); s.Holders[0].Pod != "a" || s.Holders[0].Owner != "warmer" || s.Waiters[0].Pod != "b" {
		t.Fatalf("the status is %+v", s)
	}

	t.delete("cache")
	t.wantProblem(<-waiter, "lock_deleted")
	t.awaitReason("cache", v1alpha1.ReasonDeleting)
	// A successor in ZooKeeper would not see this holder, so only the operator keeps them apart.
	t.patch("cache", `{"metadata":{"finalizers":null}}`)
	t.awaitGone("cache")
	t.apply("cache", spec{})
	t.awaitReason("cache", v1alpha1.ReasonPredecessorHeld)
	a.MustRelease(t, held.ID)
	t.awaitReason("cache", v1alpha1.ReasonPublished)
	t.awaitGrant(b, "cache")
}

func TestAForcedReleaseTellsOnlyTheHolderOfARedisLock(tt *testing.T) {
	t := parallelTeam(tt)
	t.declare("cache", inRedis)
	a, b := t.sidecar("a"), t.sidecar("b")
	held := a.MustAcquire(t, "cache")
	waiter := t.queue(b, "cache")
	t.awaitCounts("cache", 1, 1)
	request, err := json.Marshal(v1alpha1.ReleaseRequest{Pod: "a", Expires: metav1.NewTime(time.Now().Add(testbed.Patience))})
	t.must(err)
	t.patch("cache", fmt.Sprintf(`{"metadata":{"annotations":{"%sone":%q}}}`, v1alpha1.ReleaseAnnotationPrefix, request))
	t.awaitEvent("cache", "ForcedRelease", "/a")
	if metrics := (testbed.API{URL: "http://" + metricsAddress}).Call(t.Context(), http.MethodGet, "/metrics", ""); strings.Contains(metrics.Body, "forced_releases_total 0\n") {
		t.Error("the forced release was not counted")
	}
	testbed.Eventually(t, func() error { return a.Look(t.Context(), held.ID).Want(http.StatusGone) })
	t.wantProblem(a.Release(t.Context(), held.ID), "lease_lost")
	b.MustRelease(t, (<-waiter).ID)
	t.awaitCounts("cache", 0, 0)
}

func TestTheDeadLetGoOfRedisLocks(tt *testing.T) {
	t := parallelTeam(tt)
	t.declare("jobs", spec{Backend: v1alpha1.BackendRedis, Keyed: true})
	pod, sidecar := t.pod("web")
	other := t.sidecar("other")
	sidecar.MustAcquire(t, "jobs", "key=app", "container=app")
	sidecar.MustAcquire(t, "jobs", "key=helper", "container=helper")
	t.awaitCounts("jobs", 2, 0)

	t.crash(pod, corev1.PodRunning, 0)
	t.must(other.Acquire(t.Context(), "jobs", "key=app", "wait=30s").Want(http.StatusOK))
	t.wantProblem(other.Acquire(t.Context(), "jobs", "key=helper", "wait=0"), "busy")
	sidecar.Kill()
	t.crash(pod, corev1.PodFailed, 1)
	t.must(other.Acquire(t.Context(), "jobs", "key=helper", "wait=30s").Want(http.StatusOK))
}

func TestARedisLeaseOutlastsItsSessionAndStillHearsOfACrash(tt *testing.T) {
	t := parallelTeam(tt)
	t.declare("cache", inRedis)
	// Its own sidecar stays idle, and this one speaks for it through a proxy.
	pod, _ := t.pod("web")
	link := testbed.NewProxy(t, t.stack.ZooKeeper.ConnectString())
	sidecar := t.stack.NewSidecar(t, testbed.SidecarOptions{
		Namespace: t.namespace, Pod: "web", ZooKeeper: link.Addr(), SessionTimeout: 6 * time.Second, Args: []string{"--pod-uid", string(pod.UID)},
	})
	held := t.awaitGrant(sidecar, "cache", "container=app")
	admin := t.connectAsAdmin()
	awaitMailboxes := func(count int) {
		testbed.Eventually(t, func() error {
			names, _, err := admin.Children(zkformat.MailboxesDir(t.namespace))
			if err == nil && len(names) != count {
				return fmt.Errorf("the mailboxes are %v", names)
			}
			return err
		})
	}
	awaitMailboxes(2)

	link.Refuse()
	t.crash(pod, corev1.PodRunning, 0)
	awaitMailboxes(1)
	t.must(sidecar.Look(t.Context(), held.ID).Want(http.StatusOK))
	link.Heal()
	testbed.Eventually(t, func() error { return sidecar.Look(t.Context(), held.ID).Want(http.StatusGone) })
}

func TestARedisLockSaysWhatIsWrongWithRedis(tt *testing.T) {
	tt.Parallel()
	t := newTeam(tt, kube.NewStack(tt, kube.StackOptions{}))
	t.apply("cache", inRedis)
	t.awaitReason("cache", v1alpha1.ReasonRedisNotConfigured, "redis.address")

	server := testbed.NewRedis(t, testbed.RedisOptions{Config: []string{"requirepass first"}})
	link := testbed.NewProxy(t, server.Addr)
	admin := redis.NewClient(&redis.Options{Addr: server.Addr, Password: "first"})
	defer admin.Close()
	password := filepath.Join(t.TempDir(), "password")
	t.must(os.WriteFile(password, []byte("mistaken"), 0o600))
	operator, unconfigured := t.stack.Operator, t.stack.Operator.Command
	restart := func(command []string) {
		operator.Stop()
		operator.Command = command
		t.must(operator.Start())
	}
	restart(slices.Concat(unconfigured, []string{"--redis", link.Addr(), "--redis-password-file", password}))
	t.awaitReason("cache", v1alpha1.ReasonRedisUnavailable, "WRONGPASS")
	t.must(os.WriteFile(password, []byte("first\n"), 0o600))
	t.awaitReason("cache", v1alpha1.ReasonPublished)

	// A sidecar connects only for a lock that is in Redis.
	t.declare("db", spec{})
	sidecar := t.sidecar("a", "--session-timeout=60s")
	sidecar.MustAcquire(t, "db")
	if clients := admin.ClientList(t.Context()).Val(); strings.Contains(clients, "sub=1") {
		t.Fatalf("the sidecar has connected:\n%s", clients)
	}
	held := sidecar.MustAcquire(t, "cache")

	link.Refuse()
	t.awaitReason("cache", v1alpha1.ReasonRedisUnavailable)
	t.wantProblem(t.sidecar("b").Acquire(t.Context(), "cache", "wait=0"), "unavailable")
	link.Heal()
	t.awaitReason("cache", v1alpha1.ReasonPublished)

	t.must(admin.ConfigSet(t.Context(), "maxmemory-policy", "allkeys-lru").Err())
	t.awaitReason("cache", v1alpha1.ReasonRedisUnsuitable, "allkeys-lru")
	if reply := <-t.queue(sidecar, "cache"); reply.Code != "unknown_lock" || !strings.Contains(reply.Body, "not Ready (RedisUnsuitable)") {
		t.Fatalf("a lock that is not Ready answered %v", reply)
	}
	sidecar.MustRelease(t, held.ID)
	t.must(admin.ConfigSet(t.Context(), "maxmemory-policy", "noeviction").Err())
	t.awaitReason("cache", v1alpha1.ReasonPublished)
	t.awaitGrant(sidecar, "cache")

	// With Redis gone for good, the lock can go once the operator has been told so.
	server.Kill()
	t.delete("cache")
	t.awaitReason("cache", v1alpha1.ReasonRedisUnavailable)
	restart(unconfigured)
	t.awaitGone("cache")
	if log := operator.Output() + sidecar.Output(); strings.Contains(log, "mistaken") {
		t.Fatalf("a password is in the log:\n%s", log)
	}
}
