package controllers_test

import (
	"bytes"
	"fmt"
	"net/http"
	"testing"

	"github.com/zklease/zklease/api/v1alpha1"
	"github.com/zklease/zklease/internal/zookeeper/zkformat"
	"github.com/zklease/zklease/internal/zookeeper/zksession"
	"github.com/zklease/zklease/test/testbed"
)

func TestReadyMeansUsable(tt *testing.T) {
	t := parallelTeam(tt)
	pod := t.sidecar("a")
	t.wantProblem(pod.Acquire(t.Context(), "db"), "unknown_lock")
	got := t.declare("db", spec{})
	t.must(pod.Acquire(t.Context(), "db", "wait=0").Want(http.StatusOK))
	if got.Path != zkformat.DefaultPath(t.ref("db")) || got.Ensemble != stack.ZooKeeper.ConnectString() {
		t.Errorf("status says %s on %s", got.Path, got.Ensemble)
	}
}

func TestResizingWakesWaitersAndEvictsNoOne(tt *testing.T) {
	t := parallelTeam(tt)
	t.declare("api", semaphore(0))
	pod := t.sidecar("a")
	waiter := t.queue(pod, "api", "permits=2")
	t.awaitCounts("api", 0, 1)

	t.patch("api", `{"spec":{"permits":3}}`)
	held := <-waiter
	t.must(held.Want(http.StatusOK))
	t.awaitEvent("api", "Resized", "from 0 to 3")

	t.patch("api", `{"spec":{"permits":1}}`)
	t.awaitCounts("api", 2, 0)
	t.wantProblem(pod.Acquire(t.Context(), "api", "wait=0"), "busy")
	t.awaitEvent("api", "Resized", "from 3 to 1")
	pod.MustRelease(t, held.ID)
	pod.MustAcquire(t, "api", "wait=0")
}

func TestDeletionWaitsForHolders(tt *testing.T) {
	t := parallelTeam(tt)
	got := t.declare("api", semaphore(1))
	pod := t.sidecar("a")
	held := pod.MustAcquire(t, "api")
	waiter := t.queue(t.sidecar("b"), "api")
	t.awaitCounts("api", 1, 1)

	t.delete("api")
	t.wantProblem(<-waiter, "lock_deleted")
	t.awaitReason("api", v1alpha1.ReasonDeleting)
	t.awaitCounts("api", 1, 0)
	pod.MustRelease(t, held.ID)
	t.awaitGone("api")
	t.connectAsAdmin().awaitMissing(got.Path, zkformat.DefinitionPath(t.ref("api")))
}

func TestNoSuccessorWhileOldHoldersRemain(tt *testing.T) {
	t := parallelTeam(tt)
	path := "/" + t.namespace + "/a/lock"
	t.declare("db", spec{Path: path, Keyed: true})
	pod := t.sidecar("a")
	held := pod.MustAcquire(t, "db", "key=k")
	t.delete("db")
	t.awaitReason("db", v1alpha1.ReasonDeleting)
	t.patch("db", `{"metadata":{"finalizers":null}}`)
	t.awaitGone("db")

	t.apply("same-path", spec{Path: path})
	t.apply("db", spec{})
	t.awaitReason("same-path", v1alpha1.ReasonPathConflict, t.namespace+"/db")
	t.awaitReason("db", v1alpha1.ReasonPredecessorHeld)
	t.wantProblem(pod.Acquire(t.Context(), "db", "wait=0", "key=other"), "lock_deleted")

	pod.MustRelease(t, held.ID)
	for _, name := range []string{"db", "same-path"} {
		t.awaitReason(name, v1alpha1.ReasonPublished)
		if next := pod.MustAcquire(t, name, "wait=0"); next.Token <= held.Token {
			t.Errorf("the token of %s went from %d to %d", name, held.Token, next.Token)
		} else {
			pod.MustRelease(t, next.ID)
		}
	}
	t.delete("same-path")
	t.connectAsAdmin().awaitMissing("/" + t.namespace)
}

func TestRepairs(t *testing.T) {
	t.Parallel()
	for name, damage := range map[string]func(z zooKeeper, definition, stamp, path string){
		"path removed":       func(z zooKeeper, _, _, path string) { z.removeAll(path) },
		"gate removed":       func(z zooKeeper, _, _, path string) { z.removeAll(path + "/locks") },
		"stamp removed":      func(z zooKeeper, _, stamp, _ string) { z.removeAll(stamp) },
		"definition removed": func(z zooKeeper, definition, _, _ string) { z.removeAll(definition) },
		"namespace removed":  func(z zooKeeper, _, _, _ string) { z.removeAll(zkformat.NamespaceDir(z.t.namespace)) },
		"definition garbled": func(z zooKeeper, definition, _, _ string) { z.do(zksession.Set(definition, []byte("?"), -1)) },
		"permits changed": func(z zooKeeper, definition, _, _ string) {
			data, _, err := z.Get(definition)
			z.t.must(err)
			z.do(zksession.Set(definition, bytes.Replace(data, []byte(`"permits":2`), []byte(`"permits":9`), 1), -1))
		},
	} {
		t.Run(name, func(tt *testing.T) {
			t := parallelTeam(tt)
			path, definition := t.declare("api", semaphore(2)).Path, zkformat.DefinitionPath(t.ref("api"))
			member := t.connectAsMember()
			before, _, err := member.Get(definition)
			t.must(err)
			stamp := zkformat.StampPath(t.ref("api"), before)

			damage(t.connectAsAdmin(), definition, stamp, path)
			testbed.Eventually(t, func() error {
				if now, _, err := member.Get(definition); !bytes.Equal(now, before) {
					return fmt.Errorf("the definition is %q (%w)", now, err)
				}
				return nil
			})
			for _, node := range []string{stamp, path + "/locks", path + "/leases", zkformat.MailboxesDir(t.namespace)} {
				member.awaitNode(node)
			}
		})
	}
}

func TestDamageThatCannotBeRepairedShowsInStatus(tt *testing.T) {
	t := parallelTeam(tt)
	t.declare("db", spec{})
	admin, clutter := t.connectAsAdmin(), zkformat.DefinitionPath(t.ref("db"))+"/clutter"
	admin.do(zksession.Create(clutter, nil, everyone, 0), zksession.Create(clutter+"/child", nil, everyone, 0))
	t.awaitReason("db", v1alpha1.ReasonZooKeeperUnavailable, clutter)
	admin.removeAll(clutter + "/child")
	t.awaitReason("db", v1alpha1.ReasonPublished)
}

func TestKeysThatACrashLeavesAreSwept(tt *testing.T) {
	t := parallelTeam(tt)
	keyed := semaphore(1)
	keyed.Keyed = true
	path := t.declare("tenants", keyed).Path
	crashing := t.sidecar("crashing", "--session-timeout=4s")
	for key := range 30 {
		crashing.MustAcquire(t, "tenants", fmt.Sprint("key=", key))
	}
	living := t.sidecar("living")
	held := living.MustAcquire(t, "tenants", "key=kept")
	crashing.Kill()

	admin := t.connectAsAdmin()
	testbed.Eventually(t, func() error {
		if keys, _, err := admin.Children(path); len(keys) != 1 || keys[0] != "kept" {
			return fmt.Errorf("the keys are %v (%w)", keys, err)
		}
		return nil
	})
	living.MustRelease(t, held.ID)
}
