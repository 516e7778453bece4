package redisstore_test

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-zookeeper/zk"
	"github.com/redis/go-redis/v9"

	"github.com/zklease/zklease/internal/lock"
	"github.com/zklease/zklease/internal/zookeeper/zkformat"
	"github.com/zklease/zklease/internal/zookeeper/zksession"
	"github.com/zklease/zklease/internal/zookeeper/zktree"
	"github.com/zklease/zklease/test/testbed"
)

// TestAFailoverToAServerThatLags is the reason that ZooKeeper is the default. In both halves a pod
// takes a lock while one server hears nothing, the primary dies, and a second pod asks that server.
func TestAFailoverToAServerThatLags(t *testing.T) {
	t.Parallel()
	t.Run("Redis has two holders", func(t *testing.T) {
		t.Parallel()
		primary := testbed.NewRedis(t, testbed.RedisOptions{Config: []string{"repl-diskless-sync-delay 0"}})
		replication := testbed.NewProxy(t, primary.Addr)
		replica := testbed.NewRedis(t, testbed.RedisOptions{Config: []string{"replicaof 127.0.0.1 " + portOf(replication.Addr())}})
		awaitInfo(t, &redis.Options{Addr: replica.Addr}, "master_link_status:up")
		sentinel := testbed.NewRedis(t, testbed.RedisOptions{Sentinel: true, Config: []string{
			"requirepass secret", "sentinel monitor main 127.0.0.1 " + portOf(primary.Addr) + " 1", "sentinel down-after-milliseconds main 2000",
		}})
		awaitInfo(t, &redis.Options{Addr: sentinel.Addr, Password: "secret"}, "slaves=1")
		ensemble := testbed.NewZooKeeper(t, testbed.ZooKeeperOptions{})
		publish(t, ensemble, &lock.Redis{Addresses: sentinel.Addr, Primary: "main", SentinelPassword: "secret"})
		a, b := newSidecar(t, ensemble, ensemble.ConnectString()), newSidecar(t, ensemble, ensemble.ConnectString())

		replication.Drop()
		first := a.MustAcquire(t, "it")
		primary.Kill()
		second := b.MustAcquire(t, "it")
		if promised := first.Sent.Add(time.Duration(first.ValidForMs) * time.Millisecond); second.Received.After(promised) {
			t.Fatalf("the second pod was granted only at %v, and the first was promised until %v", second.Received, promised)
		}
		if second.Token <= first.Token {
			t.Fatalf("token %d came after %d, so fencing would not stop the first holder", second.Token, first.Token)
		}
		testbed.Eventually(t, func() error { return a.Look(t.Context(), first.ID).Want(http.StatusGone) })
	})

	t.Run("ZooKeeper has one", func(t *testing.T) {
		t.Parallel()
		ensemble := testbed.NewZooKeeper(t, testbed.ZooKeeperOptions{Nodes: 3, Partitionable: true})
		publish(t, ensemble, nil)
		leader, err := ensemble.Leader()
		testbed.Must(t, err)
		followers := slices.DeleteFunc(slices.Clone(ensemble.Servers), func(s *testbed.Server) bool { return s == leader })
		lagging := followers[0]
		a, b := newSidecar(t, ensemble, leader.Addr+","+followers[1].Addr), newSidecar(t, ensemble, lagging.Addr)

		ensemble.Isolate(lagging)
		first := a.MustAcquire(t, "it")
		leader.Kill()
		ensemble.Heal()
		var second testbed.Reply
		testbed.Eventually(t, func() error {
			if second = b.Acquire(t.Context(), "it", "wait=0"); second.Code == "unavailable" {
				return fmt.Errorf("%v", second)
			}
			return nil
		})
		testbed.Must(t, cmp.Or(second.Want(http.StatusConflict), a.Look(t.Context(), first.ID).Want(http.StatusOK)))
	})
}

func TestAPlannedFailoverUnderLoadLeavesNoKeyBusy(t *testing.T) {
	s := newSite(t, testbed.RedisOptions{Config: []string{"repl-diskless-sync-delay 0"}})
	replica := testbed.NewRedis(t, testbed.RedisOptions{Config: []string{"replicaof 127.0.0.1 " + portOf(s.server.Addr)}})
	awaitInfo(t, &redis.Options{Addr: replica.Addr}, "master_link_status:up")
	sentinel := testbed.NewRedis(t, testbed.RedisOptions{Sentinel: true, Config: []string{"sentinel monitor main 127.0.0.1 " + portOf(s.server.Addr) + " 1"}})
	awaitInfo(t, &redis.Options{Addr: sentinel.Addr}, "slaves=1")
	busy, idle := s.newPod("busy", longTTL), s.newPod("idle", longTTL)
	busy.def.Redis = &lock.Redis{Addresses: sentinel.Addr, Primary: "main"}
	idle.def.Redis = &lock.Redis{Addresses: replica.Addr}

	const keys = 16
	load, stop := context.WithCancel(t.Context())
	var callers sync.WaitGroup
	defer callers.Wait()
	defer stop()
	for key := range keys {
		callers.Go(func() {
			for load.Err() == nil {
				// A failover may refuse a request, or lose a lock.
				if held, err := busy.acquire(time.Second, lock.Claim{Key: fmt.Sprint(key), Deadline: time.Now()}); err == nil {
					time.Sleep(10 * time.Millisecond)
					_ = held.Release(t.Context())
				}
			}
		})
	}
	admin := redis.NewSentinelClient(&redis.Options{Addr: sentinel.Addr})
	defer admin.Close()
	testbed.Eventually(t, func() error { return admin.Failover(t.Context(), "main").Err() })
	awaitInfo(t, &redis.Options{Addr: replica.Addr}, "role:master")
	// The pod falls silent before the sentinel has told it.
	stop()
	callers.Wait()
	for key := range keys {
		_, err := idle.acquire(longTTL/3, lock.Claim{Key: fmt.Sprint(key)})
		testbed.Must(t, err)
	}
}

func newSidecar(t *testing.T, ensemble *testbed.ZooKeeper, servers string) *testbed.Sidecar {
	return testbed.NewSidecar(t, testbed.SidecarOptions{ZooKeeper: servers, Tick: ensemble.Tick, SessionTimeout: 30 * time.Second})
}

// publish declares the mutex "it".
func publish(t *testing.T, ensemble *testbed.ZooKeeper, server *lock.Redis) {
	session, err := zksession.Open(t.Context(), zksession.Config{Connect: ensemble.ConnectString(), Timeout: 30 * time.Second, TickTime: ensemble.Tick})
	testbed.Must(t, err)
	defer session.Close()
	anyone := zk.WorldACL(zk.PermAll)
	def := lock.Definition{Ref: lock.Ref{Namespace: "default", Name: "it"}, UID: "first", Type: lock.Mutex, Redis: server}
	for _, node := range []string{zkformat.Serving, zkformat.DefinitionsDir("default"), "/it"} {
		testbed.Must(t, session.Ensure(node, anyone, anyone))
	}
	testbed.Must(t, zktree.Publish(session, &zkformat.Published{Definition: def, Path: "/it", ACL: anyone}, zktree.Unpublished, anyone))
}

func awaitInfo(t *testing.T, server *redis.Options, text string) {
	client := redis.NewClient(server)
	defer client.Close()
	testbed.Eventually(t, func() error {
		info, err := client.Info(t.Context()).Result()
		if err == nil && !strings.Contains(info, text) {
			return fmt.Errorf("%s does not say %s", server.Addr, text)
		}
		return err
	})
}
